"""The reference solver: PyMaxflow's Boykov-Kolmogorov cut, on the same graph with explicit arcs.

PyMaxflow is under the GPL, so it is optional and nothing else imports it.
"""

from typing import Any

import numpy as np

from octgraph.errors import SettingError, TooLargeError
from octgraph.graph.arrays import Indices, Integers
from octgraph.graph.closure import Graph
from octgraph.graph.jit import kernel, signed
from octgraph.graph.machine import require_memory
from octgraph.graph.weights import WEIGHT_BITS, Weights, write_weights

INFINITE = 2 ** (WEIGHT_BITS + 1)
ARCS_AT_ONCE = 2**16  # a batch stays in the processor's cache


def best_closure(graph: Graph, weights: Weights, threads: int) -> Integers:
    """How many nodes of each column lie in the smallest closure of greatest weight."""
    return cut_network(graph, build_network(graph, weights))


def build_network(graph: Graph, weights: Weights) -> Any:
    """The flow network, with arcs and terminals reversed.

    PyMaxflow gives undecided nodes to the source, so the closure has to be the sink's side.
    """
    try:
        import maxflow
    except ImportError:
        raise SettingError(
            "solver=pymaxflow needs PyMaxflow, which is under the GPL: "
            "pip install 'octgraph[pymaxflow]'"
        ) from None
    if np.dtype(np.long).itemsize < 8:
        raise SettingError("PyMaxflow's integers are too short on this system. Use pseudoflow.")
    degree = np.diff(graph.first_arcs).astype(np.int64)
    most_arcs = np.diff(graph.first_node) * (degree + 1)
    arcs = int(most_arcs.sum())
    require_memory(80 * graph.nodes + 64 * arcs, f"PyMaxflow's network of {arcs:,} arcs")
    if arcs >= 2**30:
        raise TooLargeError(f"PyMaxflow cannot number {arcs:,} arcs. Use solver=pseudoflow.")

    network = maxflow.Graph[int](graph.nodes, arcs)
    if graph.nodes == 0:
        return network
    nodes = np.empty(graph.nodes, [("mass", np.int64)])
    write_weights(graph, weights, np.arange(len(degree), dtype=np.int32), nodes)
    weight = nodes["mass"]
    network.add_grid_tedges(network.add_nodes(graph.nodes), (-weight).clip(0), weight.clip(0))
    batch = np.empty((2, ARCS_AT_ONCE + most_arcs.max()), np.int32)
    forward, backward = np.full(batch.shape[1], INFINITE), np.zeros(batch.shape[1], np.int64)
    column = 0
    while column < len(degree):
        column, count = _list_arcs(graph, column, batch)
        if count:
            network.add_edges(batch[1, :count], batch[0, :count], forward[:count], backward[:count])
    return network


def cut_network(graph: Graph, network: Any) -> Integers:
    """Find the minimum cut, and count the closure's nodes in each column."""
    inside = np.zeros(graph.nodes + 1, np.int64)
    if graph.nodes:
        network.maxflow()
        np.cumsum(network.get_grid_segments(np.arange(graph.nodes)), out=inside[1:])
    return np.diff(inside[graph.first_node])


@kernel
def _list_arcs(graph: Graph, column: int, batch: Indices) -> tuple[int, int]:
    """List the arcs of whole columns from `column` on. Returns the next column and the count."""
    count = 0
    while column < graph.lowest.size and count < ARCS_AT_ONCE:
        start = signed(graph.first_node[column])
        for node in range(start, graph.first_node[column + 1]):
            if node > start:
                batch[0, count], batch[1, count] = node, node - 1
                count += 1
            for index in range(graph.first_arcs[column], graph.first_arcs[column + 1]):
                link = graph.arcs[index]
                if node + link.shift >= graph.first_node[link.neighbour]:
                    batch[0, count], batch[1, count] = node, node + link.shift
                    count += 1
        column += 1
    return column, count
