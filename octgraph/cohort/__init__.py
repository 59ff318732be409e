"""Many scans, one table."""
