"""The figures that `octgraph evaluate` does not give. The manual names each command."""
