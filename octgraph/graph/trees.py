"""Dynamic programming, which is exact where the links form a chain or any other tree."""

from octgraph.graph.arrays import Integers, Rows
from octgraph.graph.closure import Graph
from octgraph.graph.components import Order, Pieces
from octgraph.graph.jit import helper, kernel, signed
from octgraph.graph.machine import Flag

IMPOSSIBLE = -(2**62)
UNBOUNDED = 2**31


@kernel
def solve_columns(graph: Graph, weights: Integers, cuts: Rows) -> None:
    """Set `cuts` to the best for each column alone."""
    for column in range(cuts.size):
        cuts[column] = _best_cut(graph, weights, column, 0, UNBOUNDED)


@kernel
def solve_trees(
    graph: Graph,
    order: Order,
    pieces: Pieces,
    weights: Integers,
    cuts: Rows,
    scratch: Integers,
    stop: Flag,
) -> None:
    """Set the `cuts` of those `pieces` that are trees, and overwrite their `weights`.

    `scratch` has two rows, each three times as long as any column.
    """
    for piece in range(len(pieces.is_tree)):
        if not pieces.is_tree[piece]:
            continue
        begin, end = pieces.limits[piece], pieces.limits[piece + 1]
        for place in range(end - 1, begin - 1, -1):
            if stop[0]:
                return
            parent = order.columns[place]
            for index in range(graph.first_arcs[parent], graph.first_arcs[parent + 1]):
                child, least = graph.arcs[index].neighbour, signed(graph.arcs[index].shift)
                if order.rank[child] > place:
                    most = _most(graph, parent, child)
                    _fold(graph, weights, parent, child, least, most, scratch)
        root = order.columns[begin]
        cuts[root] = _best_cut(graph, weights, root, 0, UNBOUNDED)
        for place in range(begin, end):
            parent = order.columns[place]
            for index in range(graph.first_arcs[parent], graph.first_arcs[parent + 1]):
                child, least = graph.arcs[index].neighbour, graph.arcs[index].shift
                if order.rank[child] > place:
                    low, high = cuts[parent] + least, cuts[parent] + _most(graph, parent, child)
                    cuts[child] = _best_cut(graph, weights, child, max(0, low), high)


@helper
def _most(graph: Graph, parent: int, child: int) -> int:
    """The most by which the child's cut may exceed the parent's."""
    index = signed(graph.first_arcs[child])
    while graph.arcs[index].neighbour != parent:
        index += 1
    return -signed(graph.arcs[index].shift)


@helper
def _best_cut(graph: Graph, weights: Integers, column: int, low: int, high: int) -> int:
    own = weights[graph.first_node[column] : graph.first_node[column + 1]][low:high]
    gain = best = cut = 0
    for node in range(own.size):
        gain += own[node]
        if gain > best:
            best, cut = gain, node + 1
    return low + cut


@helper
def _fold(
    graph: Graph, weights: Integers, parent: int, child: int, least: int, most: int, rows: Integers
) -> None:
    """Add to the parent's weights the most that the child can gain at each of its cuts."""
    total = weights[graph.first_node[parent] : graph.first_node[parent + 1]]
    own = weights[graph.first_node[child] : graph.first_node[child + 1]]
    best, spare = rows[0], rows[1]  # best[0] stands for the child's cut `least`
    window = most - least + 1
    for index in range(total.size + window):
        best[index] = IMPOSSIBLE
    gains = best[-least:]
    gain = gains[0] = 0
    for node in range(own.size):
        gain += own[node]
        gains[node + 1] = gain
    width = 1
    while width < window:  # a sliding maximum, by doubling
        step = min(width, window - width)
        width += step
        ahead = best[step:]
        for index in range(total.size + window - width + 1):
            spare[index] = max(best[index], ahead[index])
        best, spare = spare, best
    for node in range(total.size):
        total[node] += best[node + 1] - best[node]
