"""Optimal surfaces by exact graph search. This package knows nothing of eyes."""

from octgraph.graph.builders import grid_problem, mesh_problem, ring_problem
from octgraph.graph.problem import Links, Problem
from octgraph.graph.solvers import SOLVERS, solve
from octgraph.graph.surfaces import optimal_surfaces

__all__ = [
    "SOLVERS",
    "Links",
    "Problem",
    "grid_problem",
    "mesh_problem",
    "optimal_surfaces",
    "ring_problem",
    "solve",
]
