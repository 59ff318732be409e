"""Laying views of one eye over each other: two scans, or a scan and a photograph."""
