"""The `octgraph` command."""
