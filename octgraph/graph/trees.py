"""Dynamic programming, which is exact where the links form a chain or any other tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octgraph.graph.arrays import Indices, Integers
from octgraph.graph.closure import Graph
from octgraph.graph.components import Order
from octgraph.graph.jit import helper, kernel, signed
from octgraph.graph.machine import Flag

IMPOSSIBLE = -(2**62)


@kernel
def solve_trees(
    graph: Graph,
    order: Order,
    trees: Indices,
    nodes: NDArray[Any],
    cut: NDArray[np.uint32],
    scratch: Integers,
    stop: Flag,
) -> None:
    """Set `cut` to each column's first node outside the best closure.

    `trees` holds slices of the order. The `mass` of the nodes holds their weights, and is
    overwritten. `scratch` is three times as long as a column.
    """
    for tree in range(len(trees)):
        for place in range(trees[tree, 1] - 1, trees[tree, 0], -1):
            if stop[0]:
                return
            column = order.columns[place]
            _fold(graph, column, _end_to_parent(graph, order, column), nodes, scratch)
        for place in range(trees[tree, 0], trees[tree, 1]):
            column = order.columns[place]
            low, high = signed(graph.first_node[column]), signed(graph.first_node[column + 1])
            if place > trees[tree, 0]:
                end = _end_to_parent(graph, order, column)
                low = max(low, cut[end.neighbour] - end.most)
                high = min(high, cut[end.neighbour] - end.least)
            gain, best, cut[column] = 0, 0, low
            for node in range(low, high):
                gain += nodes[node].mass
                if gain > best:
                    best, cut[column] = gain, node + 1


@helper
def _end_to_parent(graph: Graph, order: Order, column: int) -> Any:
    index = signed(graph.first_end[column])
    while order.rank[graph.ends[index].neighbour] > order.rank[column]:
        index += 1
    return graph.ends[index]


@helper
def _fold(graph: Graph, column: int, end: Any, nodes: NDArray[Any], best: Integers) -> None:
    """Add to the parent's weights the most that `column` can gain at each of its heights."""
    start, finish = signed(graph.first_node[column]), signed(graph.first_node[column + 1])
    parent_start = signed(graph.first_node[end.neighbour])
    parent_nodes = graph.first_node[end.neighbour + 1] - parent_start
    window = end.most - end.least + 1
    origin = parent_start - end.most  # the cut that best[0] stands for
    for index in range(parent_nodes + window):
        best[index] = IMPOSSIBLE
    gain = best[start - origin] = 0
    for node in range(start, finish):
        gain += nodes[node].mass
        best[node + 1 - origin] = gain
    width = 1
    while width < window:  # a sliding maximum, by doubling
        step = min(width, window - width)
        width += step
        for index in range(parent_nodes + window - width + 1):
            best[index] = max(best[index], best[index + step])
    for index in range(parent_nodes):
        nodes[parent_start + index].mass += best[index + 1] - best[index]
