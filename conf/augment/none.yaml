# Whole examples, as they are.
{}
