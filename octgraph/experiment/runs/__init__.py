"""A run's folder: writing it, going on with it and reading it."""
