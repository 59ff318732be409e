"""From a problem to its heights, by either solver."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octgraph.errors import SettingError
from octgraph.graph.arrays import Integers
from octgraph.graph.closure import Graph, allowed_rows, build_graph
from octgraph.graph.machine import require_memory, thread_count
from octgraph.graph.problem import Problem
from octgraph.graph.weights import (
    Floats,
    Weights,
    checked_cost,
    float_type,
    least_costs,
    require_exact,
    scale_costs,
    total_excess,
)

SOLVERS = {"pseudoflow": "octgraph.graph.schedule", "pymaxflow": "octgraph.graph.reference"}
# Float costs are searched again if the step is coarser than this share of a column's mean excess.
PRECISION = 2.0**-24


def solve(problem: Problem, solver: str = "pseudoflow", *, threads: int | None = None) -> Integers:
    """The heights of least total cost; among equal optima, the smallest in every column.

    The result does not depend on `solver` or on `threads`. See `optimal_surfaces` for both.
    """
    if solver not in SOLVERS:
        raise SettingError(f"Unknown solver {solver!r}. Choose {' or '.join(SOLVERS)}.")
    best_closure = import_module(SOLVERS[solver]).best_closure
    count = thread_count(threads)
    if problem.columns == 0:
        return np.zeros(problem.shape, np.int64)
    graph, cost = prepare(problem)
    whole = problem.cost.dtype.kind != "f"
    rows = _best_rows(graph, cost, whole, lambda weights: best_closure(graph, weights, count))
    return np.asarray(problem.offset + rows.reshape(problem.shape))


def prepare(problem: Problem) -> tuple[Graph, Floats]:
    """The tightened graph and the checked costs, which both solvers start from."""
    what = f"A search of {problem.columns:,} columns by {problem.depth:,} heights"
    # Bytes: the bookkeeping of columns and links, a copy of the cost if it needs one, the nodes.
    needed = 60 * problem.columns + 56 * sum(map(len, problem.links))
    if problem.cost.dtype != float_type(problem.cost) or not problem.cost.flags.c_contiguous:
        needed += problem.cost.size * float_type(problem.cost).itemsize
    require_memory(needed, what)
    lowest, highest = allowed_rows(problem)
    require_memory(needed + 26 * int((highest - lowest).sum()), what)
    cost = checked_cost(problem)
    return build_graph(problem, cost, lowest, highest), cost


def _best_rows(
    graph: Graph, cost: Floats, whole: bool, search: Callable[[Weights], NDArray[Any]]
) -> Integers:
    """Search, and search again if huge costs made the step coarse and proved to be avoidable."""
    least = least_costs(graph, cost)
    excess = total_excess(cost, least, graph.lowest)
    weights = scale_costs(graph, cost, least, excess)
    while True:
        rows: Integers = np.add(search(weights), graph.lowest, dtype=np.int64)
        excess = total_excess(cost, least, rows)
        if excess == 0 or weights.step <= (1 if whole else PRECISION * excess / len(cost)):
            break
        finer = scale_costs(graph, cost, least, excess)
        if finer.step > weights.step / (2 if whole else 16):
            break
        weights = finer
    if whole:
        require_exact(weights, excess)
    return rows
