"""Finding the retinal surfaces."""
