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
        begin, end = trees[tree, 0], trees[tree, 1]
        for place in range(end - 1, begin - 1, -1):
            if stop[0]:
                return
            parent = order.columns[place]
            for index in range(graph.first_arcs[parent], graph.first_arcs[parent + 1]):
                child, least = graph.arcs[index].neighbour, graph.arcs[index].shift
                if order.rank[child] > place:
                    _fold(graph, parent, child, least, _most(graph, parent, child), nodes, scratch)
        root = order.columns[begin]
        cut[root] = _best_cut(nodes, signed(graph.first_node[root]), graph.first_node[root + 1])
        for place in range(begin, end):
            parent = order.columns[place]
            for index in range(graph.first_arcs[parent], graph.first_arcs[parent + 1]):
                child, least = graph.arcs[index].neighbour, graph.arcs[index].shift
                if order.rank[child] > place:
                    low = max(signed(graph.first_node[child]), cut[parent] + least)
                    high = cut[parent] + _most(graph, parent, child)
                    cut[child] = _best_cut(nodes, low, min(graph.first_node[child + 1], high))


@helper
def _most(graph: Graph, parent: int, child: int) -> int:
    """The most by which the child's cut may exceed the parent's."""
    index = signed(graph.first_arcs[child])
    while graph.arcs[index].neighbour != parent:
        index += 1
    return -signed(graph.arcs[index].shift)


@helper
def _best_cut(nodes: NDArray[Any], low: int, high: int) -> int:
    gain, best, cut = 0, 0, low
    for node in range(low, high):
        gain += nodes[node].mass
        if gain > best:
            best, cut = gain, node + 1
    return cut


@helper
def _fold(
    graph: Graph,
    parent: int,
    child: int,
    least: int,
    most: int,
    nodes: NDArray[Any],
    best: Integers,
) -> None:
    """Add to the parent's weights the most that the child can gain at each of its heights."""
    start, finish = signed(graph.first_node[child]), signed(graph.first_node[child + 1])
    parent_start = signed(graph.first_node[parent])
    parent_nodes = graph.first_node[parent + 1] - parent_start
    window = most - least + 1
    origin = parent_start + least  # the cut that best[0] stands for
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
