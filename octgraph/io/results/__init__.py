"""The folder of a result: writing it, and reading it back."""
