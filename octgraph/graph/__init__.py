"""Optimal surfaces by exact graph search."""

from octgraph.graph.surfaces import optimal_surfaces

__all__ = ["optimal_surfaces"]
