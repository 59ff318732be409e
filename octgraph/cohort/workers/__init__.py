"""Where scans are analysed: in child processes, on this machine or on a Dask cluster."""
