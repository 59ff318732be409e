"""Retinal vessels: their map from above, their surface in 3-D and their centrelines."""
