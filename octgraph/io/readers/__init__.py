"""A module for each file format of scans. `io/formats.py` chooses among them."""
