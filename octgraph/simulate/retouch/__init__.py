"""Other anatomy and disease, painted into B-scans that are already traced."""
