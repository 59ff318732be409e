"""A problem as a closure graph whose arcs are computed, not stored.

A column with n heights left has n - 1 nodes, and its k-th node means "the height is above the
k-th". Each node implies the one before it, and one node in each linked column. A choice of
heights is therefore a set of nodes closed under implication: a prefix of every column.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octgraph.errors import InfeasibleError, InputError, TooLargeError
from octgraph.graph.arrays import Indices, Integers
from octgraph.graph.jit import kernel, signed
from octgraph.graph.problem import Problem

# One end of a link: least <= (the neighbour's row of the cost) - (this column's row) <= most.
END = np.dtype([("neighbour", np.uint32), ("least", np.int32), ("most", np.int32)], align=True)
# All the arcs from a column to a neighbour: node v implies node v + shift, if that is one of the
# neighbour's. Each link gives one such family each way.
ARCS = np.dtype([("neighbour", np.uint32), ("shift", np.int32)], align=True)
MAX_NODES = 2**31 - 1
# Costs this large count as +inf, so that no sum of the others can overflow a float.
FORBIDDEN = 1e200


class Graph(NamedTuple):
    """Where each column's nodes and families of arcs begin, and those families."""

    first_node: NDArray[np.uint32]  # [column + 1]
    first_arcs: NDArray[np.uint32]  # [column + 1]
    arcs: NDArray[Any]
    lowest: Indices  # [column], the first row of the cost that can be chosen

    @property
    def nodes(self) -> int:
        return int(self.first_node[-1])


def allowed_rows(problem: Problem) -> tuple[Indices, Indices]:
    """The first and the last row of each column's cost that lie within its bounds."""
    lowest = np.clip(problem.lowest - problem.offset, 0, problem.depth)
    highest = np.clip(problem.highest - problem.offset, -1, problem.depth - 1)
    return lowest.astype(np.int32).ravel(), highest.astype(np.int32).ravel()


def build_graph(problem: Problem, cost: NDArray[Any], lowest: Indices, highest: Indices) -> Graph:
    """The graph of the heights that are part of some solution. Tightens the rows in place."""
    if max(problem.columns * problem.depth, 2 * sum(map(len, problem.links))) > MAX_NODES:
        raise TooLargeError(f"A search takes at most {MAX_NODES:,} costs, and half as many links.")
    first_end, ends = _link_ends(problem)
    if (column := _tighten(cost, first_end, ends, lowest, highest)) >= 0:
        raise InfeasibleError(
            f"No heights satisfy all the limits: none is left for column {problem.locate(column)}."
            " Loosen the smoothness, separation or bounds, or search a deeper band."
        )
    first_node = np.zeros(problem.columns + 1, np.uint32)
    np.cumsum(highest - lowest, out=first_node[1:].view(np.int32))
    graph = Graph(first_node, np.zeros_like(first_node), np.empty(len(ends), ARCS), lowest)
    _find_arcs(first_end, ends, graph)
    return graph


def _link_ends(problem: Problem) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """Both ends of every link, sorted by column."""
    links = np.empty((4, sum(map(len, problem.links))), np.int64)
    done = 0
    for group in problem.links:
        parts = group.first, group.second, group.least, group.most
        for row, part in zip(links, parts, strict=True):
            row[done : done + part.size].reshape(part.shape)[...] = part
        done += len(group)
    for number in (links[:2].min(), links[:2].max()) if done else ():
        if not 0 <= number < problem.columns:
            raise InputError(f"A link names column {number}; the cost has {problem.columns}.")
    if (reversed_links := np.flatnonzero(links[2] > links[3])).size:
        first, second, least, most = links[:, reversed_links[0]]
        raise InfeasibleError(
            f"No heights satisfy all the limits: from column {problem.locate(first)} to "
            f"{problem.locate(second)}, the least difference, {least}, exceeds the most, {most}."
        )
    first_end, ends = np.zeros(problem.columns + 2, np.uint32), np.empty(2 * done, END)
    _sort_ends(links, problem.offset.flatten(), problem.depth, first_end, ends)
    return first_end[:-1], ends


@kernel
def _sort_ends(
    links: Integers, offset: Integers, depth: int, first_end: NDArray[np.uint32], ends: NDArray[Any]
) -> None:
    for link in range(links.shape[1]):
        first_end[links[0, link] + 2] += 1
        first_end[links[1, link] + 2] += 1
    for column in range(1, first_end.size):
        first_end[column] += first_end[column - 1]
    for link in range(links.shape[1]):
        first, second = links[0, link], links[1, link]
        step = offset[second] - offset[first]
        least = min(max(links[2, link] - step, -depth), depth)
        most = min(max(links[3, link] - step, -depth), depth)
        end = ends[first_end[first + 1]]
        end.neighbour, end.least, end.most = second, least, most
        first_end[first + 1] += 1
        end = ends[first_end[second + 1]]
        end.neighbour, end.least, end.most = first, -most, -least
        first_end[second + 1] += 1


@kernel
def _tighten(
    cost: NDArray[Any],
    first_end: NDArray[np.uint32],
    ends: NDArray[Any],
    lowest: Indices,
    highest: Indices,
) -> int:
    """Shrink the ranges until `lowest` and `highest` are each a solution of finite cost.

    Returns a column that has no height left, or -1.
    """
    columns = lowest.size
    queue = np.empty(columns, np.uint32)  # a ring
    queued = np.empty(columns, np.bool_)
    for column in range(columns):
        queue[column], queued[column] = column, True
    head, tail, waiting = 0, 0, columns
    while waiting:
        column = queue[head]
        head = head + 1 if head + 1 < columns else 0
        waiting -= 1
        queued[column] = False
        while lowest[column] <= highest[column] and cost[column, lowest[column]] >= FORBIDDEN:
            lowest[column] += 1
        while lowest[column] <= highest[column] and cost[column, highest[column]] >= FORBIDDEN:
            highest[column] -= 1
        if lowest[column] > highest[column]:
            return int(column)
        for index in range(first_end[column], first_end[column + 1]):
            other = ends[index].neighbour
            low, high = lowest[column] + ends[index].least, highest[column] + ends[index].most
            if low > lowest[other] or high < highest[other]:
                lowest[other], highest[other] = max(low, lowest[other]), min(high, highest[other])
                if lowest[other] > highest[other]:
                    return int(other)
                if not queued[other]:
                    queue[tail], queued[other] = other, True
                    tail = tail + 1 if tail + 1 < columns else 0
                    waiting += 1
    return -1


@kernel
def _find_arcs(first_end: NDArray[np.uint32], ends: NDArray[Any], graph: Graph) -> None:
    """Restate the links in node numbers, and drop those that the ranges already satisfy."""
    first_node, first_arcs, arcs, lowest = graph
    kept = 0
    for column in range(lowest.size):
        start = signed(first_node[column])
        nodes = first_node[column + 1] - start
        for index in range(first_end[column], first_end[column + 1]):
            other = ends[index].neighbour
            other_start = signed(first_node[other])
            step = lowest[other] - lowest[column]
            least, most = max(ends[index].least - step, -nodes), ends[index].most - step
            if other != column and (least > -nodes or most < first_node[other + 1] - other_start):
                arcs[kept].neighbour, arcs[kept].shift = other, least + other_start - start
                kept += 1
        first_arcs[column + 1] = kept
