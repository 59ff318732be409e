"""The parts of a graph that no link joins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octgraph.graph.arrays import Indices
from octgraph.graph.closure import Graph
from octgraph.graph.jit import kernel


class Order(NamedTuple):
    """The columns, component by component, each breadth first.

    A slice of `columns` is thus a compact slab with a short seam, whatever the adjacency.
    """

    columns: Indices
    rank: Indices  # each column's place in `columns`


def find_components(graph: Graph) -> tuple[Order, Indices, NDArray[np.bool_]]:
    """The order, each component's `[begin, end)` in it, and whether it is free of cycles."""
    count = len(graph.lowest)
    order = Order(np.empty(count, np.int32), np.full(count, -1, np.int32))
    limits, is_tree = np.zeros(count + 1, np.int32), np.empty(count, np.bool_)
    found = _visit(graph, order, limits, is_tree)
    return order, np.stack([limits[:found], limits[1 : found + 1]], 1), is_tree[:found].copy()


@kernel
def _visit(graph: Graph, order: Order, limits: Indices, is_tree: NDArray[np.bool_]) -> int:
    columns, rank = order
    found, head, tail = 0, 0, 0
    for seed in range(rank.size):
        if rank[seed] >= 0:
            continue
        columns[tail], rank[seed] = seed, tail
        tail += 1
        link_ends = 0
        while head < tail:
            column = columns[head]
            head += 1
            for index in range(graph.first_arcs[column], graph.first_arcs[column + 1]):
                link_ends += 1
                other = graph.arcs[index].neighbour
                if rank[other] < 0:
                    columns[tail], rank[other] = other, tail
                    tail += 1
        is_tree[found] = link_ends == 2 * (tail - limits[found] - 1)
        found += 1
        limits[found] = tail
    return found
