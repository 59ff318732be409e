"""Costs as the integer weights of nodes, so that every sum a solver takes is exact.

A height's excess is its cost above the least in its column. Excesses are capped at a ceiling
that no optimum can reach, and rounded to a step: the smallest power of two with which the
weights of the whole graph sum to less than 2^60.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octgraph.errors import InputError
from octgraph.graph.arrays import Indices
from octgraph.graph.closure import FORBIDDEN, Graph
from octgraph.graph.jit import kernel, signed
from octgraph.graph.problem import Problem

WEIGHT_BITS = 60
Floats = NDArray[np.floating[Any]]


class Weights(NamedTuple):
    """All that is needed to work out the weights of any column."""

    cost: Floats  # [column, depth]
    least: Floats  # [column]
    ceiling: float
    step: float


def float_type(cost: NDArray[Any]) -> np.dtype[Any]:
    """float32 if that holds every value of the cost's type, else float64."""
    return np.dtype(np.float32 if np.can_cast(cost.dtype, np.float32) else np.float64)


def checked_cost(problem: Problem) -> Floats:
    """The cost as contiguous floats, `[column, depth]`."""
    cost = np.ascontiguousarray(problem.cost, float_type(problem.cost)).reshape(-1, problem.depth)
    if not float(cost.min()) > -FORBIDDEN:
        column, row = divmod(int(cost.argmin()), problem.depth)
        raise InputError(
            f"cost{[*problem.locate(column), row]} is {cost[column, row]}. "
            "Costs must be numbers above -1e200; +inf forbids a height."
        )
    # Numba would compile every kernel again for a writable array.
    cost.flags.writeable = False
    return cost


def least_costs(graph: Graph, cost: Floats) -> Floats:
    """The least cost that each column could pay if it had no links."""
    least = np.empty(len(cost), cost.dtype)
    _find_least(graph, cost, least)
    return least


def total_excess(cost: Floats, least: Floats, rows: NDArray[Any]) -> float:
    """What choosing `rows` costs, above the sum of the columns' least costs."""
    chosen = cost.ravel()[np.arange(0, cost.size, cost.shape[1]) + rows]
    return float(np.subtract(chosen, least, dtype=np.float64).sum())


def scale_costs(graph: Graph, cost: Floats, least: Floats, excess: float) -> Weights:
    """The finest weights, given that some solution has a total excess of `excess`."""
    ceiling = 2 * excess  # one such height costs more than that whole solution
    _, bits = math.frexp(_variation(graph, cost, least, ceiling))
    return Weights(cost, least, ceiling, math.ldexp(1.0, max(bits - WEIGHT_BITS, -1000)))


def require_exact(weights: Weights, excess: float) -> None:
    """Refuse integer costs that may have been rounded on their way to the weights."""
    if (excess > 0 and weights.step > 1) or float(np.abs(weights.least).max()) + excess >= 2**53:
        raise InputError(
            "These integer costs are too large to sum exactly. Scale them down, or pass floats."
        )


@kernel
def write_weights(graph: Graph, weights: Weights, columns: Indices, nodes: NDArray[Any]) -> None:
    """Set the `mass` of each node of `columns` to what its column saves by rising past it."""
    scale = 1 / weights.step
    for column in columns:
        start, least = signed(graph.first_node[column]), np.float64(weights.least[column])
        cost = weights.cost[column, graph.lowest[column] :]
        before = np.int64(np.rint(min(cost[0] - least, weights.ceiling) * scale))
        for row in range(graph.first_node[column + 1] - start):
            after = np.int64(np.rint(min(cost[row + 1] - least, weights.ceiling) * scale))
            nodes[start + row].mass, before = before - after, after


@kernel
def _find_least(graph: Graph, cost: Floats, least: Floats) -> None:
    for column in range(len(cost)):
        values = cost[column, graph.lowest[column] :]
        found = values[0]
        for row in range(signed(graph.first_node[column + 1] - graph.first_node[column])):
            found = min(found, values[row + 1])
        least[column] = found


@kernel
def _variation(graph: Graph, cost: Floats, least: Floats, ceiling: float) -> float:
    """The sum of the sizes of all weights, which bounds every flow."""
    total = 0.0
    for column in range(len(cost)):
        values, floor = cost[column, graph.lowest[column] :], np.float64(least[column])
        before, column_total = min(values[0] - floor, ceiling), 0.0
        for row in range(signed(graph.first_node[column + 1] - graph.first_node[column])):
            after = min(values[row + 1] - floor, ceiling)
            column_total += abs(after - before)
            before = after
        total += column_total
    return total
