"""A module for each file format of scans, and what they share. `io/formats.py` chooses."""
