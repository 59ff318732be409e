"""Our solver: shares a graph among threads, and gives each part to the method that suits it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octgraph.graph import pseudoflow
from octgraph.graph.arrays import Indices
from octgraph.graph.closure import Graph
from octgraph.graph.components import Order, find_components
from octgraph.graph.machine import Flag, run_tasks
from octgraph.graph.trees import solve_trees
from octgraph.graph.weights import Weights, write_weights

NODES_A_THREAD = 50_000  # less work than this does not pay for a thread
BATCHES_A_THREAD = 8  # components differ in difficulty, so threads take a few at a time
LABELS = pseudoflow.ASLEEP


class Task(NamedTuple):
    """Adjacent slices of the order, for one thread to solve one by one."""

    pieces: Indices  # [piece, 2]
    is_tree: NDArray[np.bool_]  # [piece]
    fresh: bool = True  # False where slabs that are already solved are joined


def best_closure(graph: Graph, weights: Weights, threads: int) -> NDArray[np.uint32]:
    """How many nodes of each column lie in the smallest closure of greatest weight."""
    threads = max(1, min(threads, graph.nodes // NODES_A_THREAD))
    order, stages = plan(graph, threads)
    forest = pseudoflow.empty_forest(graph)

    def work(task: Task, stop: Flag) -> None:
        if task.fresh:
            columns = order.columns[task.pieces[0, 0] : task.pieces[-1, 1]]
            write_weights(graph, weights, columns, forest.nodes)
        if len(trees := task.pieces[task.is_tree]):
            scratch = np.empty(3 * weights.cost.shape[1], np.int64)
            solve_trees(graph, order, trees, forest.nodes, forest.cut, scratch, stop)
        if len(pieces := task.pieces[~task.is_tree]):
            # Running out of labels only starts them again from 0.
            queues = np.empty(min(LABELS, 1024 + graph.nodes // 64), np.uint32)
            pseudoflow.solve_pieces(graph, order, pieces, forest, task.fresh, queues, stop)

    for tasks in stages:
        if graph.nodes >= NODES_A_THREAD:
            run_tasks(work, tasks, threads)
            continue
        for task in tasks:  # over too soon for Ctrl-C to need a thread
            work(task, np.zeros(1, np.bool_))
    np.subtract(forest.cut, graph.first_node[:-1], out=forest.cut)
    return forest.cut


def plan(graph: Graph, threads: int) -> tuple[Order, list[list[Task]]]:
    """Stages of tasks. Those of one stage share no column, so they can run at once.

    A component too large for one thread is cut into slabs, which later stages join in pairs.
    """
    order, components, is_tree = find_components(graph)
    nodes_before = np.zeros(len(order.columns) + 1, np.int64)
    np.cumsum(np.diff(graph.first_node)[order.columns], out=nodes_before[1:])
    first, last = nodes_before[components].T
    share = max(1, graph.nodes // threads)
    slab_counts = np.where(is_tree, 0, np.rint((last - first) / share)).astype(np.int64)

    stages: list[list[Task]] = [[]]
    alone = slab_counts > 0
    for index in np.flatnonzero(alone):
        targets = np.linspace(first[index], last[index], slab_counts[index] + 1)[1:-1]
        limits = sorted({*components[index], *np.searchsorted(nodes_before, targets)})
        for begin, end in pairwise(limits):
            order.columns[begin:end].sort()  # the order of memory is the fastest to visit
            stages[0].append(_slab(begin, end, fresh=True))
        for stage, joins in enumerate(_joins(limits), start=1):
            stages += [[] for _ in range(len(stages), stage + 1)]
            stages[stage] += joins

    batch = first // max(1, share // BATCHES_A_THREAD)
    breaks = np.flatnonzero((batch[1:] != batch[:-1]) | alone[1:] | alone[:-1]) + 1
    for begin, end in pairwise([0, *breaks, len(components)]):
        if not alone[begin]:
            stages[0].append(Task(components[begin:end], is_tree[begin:end]))
    return order, stages


def _joins(limits: list[int]) -> list[list[Task]]:
    """The stages that join the slabs between `limits` into one."""
    if len(limits) <= 2:
        return []
    joins = [_slab(*pair, fresh=False) for pair in pairwise(limits[::2])]
    return [joins, *_joins([*limits[:-1:2], limits[-1]])]


def _slab(begin: int, end: int, *, fresh: bool) -> Task:
    return Task(np.array([[begin, end]], np.int32), np.zeros(1, np.bool_), fresh)
