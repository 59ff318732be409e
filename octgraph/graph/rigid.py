"""Columns that must move together, merged into one.

A flow would have to cross such a group from end to end. Merged, a grid at smoothness 0 along y
is a chain, and a ring at smoothness 0 a single column.
"""

import numpy as np

from octgraph.graph.arrays import Indices, Integers
from octgraph.graph.closure import Graph
from octgraph.graph.jit import kernel


def merge_rigid(graph: Graph, weights: Integers) -> tuple[Graph, Integers, Indices]:
    """The graph of the groups, its weights, and each column's group."""
    from scipy.sparse import coo_array  # as slow to import as Numba, and seldom needed
    from scipy.sparse.csgraph import connected_components

    columns = len(graph.lowest)
    tail = np.repeat(np.arange(columns, dtype=np.int32), np.diff(graph.first_arcs))
    head, shift = graph.arcs["neighbour"].astype(np.int32), graph.arcs["shift"]
    # No cut can fall along an arc of shift 0, so around a cycle of them all cuts are equal.
    level = shift == 0
    arcs = coo_array((level[level], (tail[level], head[level])), (columns, columns))
    count, group = connected_components(arcs.tocsr(), connection="strong")

    nodes = np.zeros(count + 1, np.uint32)
    nodes[1:][group] = np.diff(graph.first_node)
    tail, head = group[tail], group[head]
    between = tail != head
    pairs, pair = np.unique(tail[between] * np.int64(count) + head[between], return_inverse=True)
    strictest = np.full(len(pairs), shift.min())
    np.maximum.at(strictest, pair, shift[between])
    merged = Graph(
        first_node=np.cumsum(nodes, dtype=np.uint32),
        first_arcs=np.searchsorted(pairs, np.arange(count + 1) * count).astype(np.uint32),
        arcs=np.empty(len(pairs), graph.arcs.dtype),
        lowest=np.zeros(count, graph.lowest.dtype),
        rigid_links=0,
    )
    merged.arcs["neighbour"], merged.arcs["shift"] = pairs % count, strictest
    sums = np.zeros(merged.nodes, np.int64)
    _add_weights(graph, weights, group, merged, sums)
    return merged, sums, group


@kernel
def _add_weights(
    graph: Graph, weights: Integers, group: Indices, merged: Graph, sums: Integers
) -> None:
    for column in range(group.size):
        own = weights[graph.first_node[column] : graph.first_node[column + 1]]
        total = sums[merged.first_node[group[column]] :]
        for node in range(own.size):
            total[node] += own[node]
