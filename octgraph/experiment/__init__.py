"""Data sets, folds, training, scoring and statistics."""
