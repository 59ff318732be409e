"""Measurements of speed and accuracy. Run them from the checkout, as modules."""
