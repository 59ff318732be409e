"""Retinal surfaces in OCT scans, by exact graph search."""
