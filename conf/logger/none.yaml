# No logs. The tables are written all the same.
{}
