"""Our solver against PyMaxflow, on the graphs that a layer model builds for a Cirrus-sized cube.

Our times cover all of `solve`. PyMaxflow is handed the same tightened graph and integer scale
for free, and its arcs are listed by compiled code and added in bulk.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from inputs import cirrus_sized_cube

from octgraph.config import build_model, compose
from octgraph.graph import Problem, reference, solve
from octgraph.graph.solvers import prepare
from octgraph.graph.weights import Costs

Clock = Callable[[], float]


class Row(NamedTuple):
    nodes: int
    one_thread: float
    two_threads: float
    build: float
    cut: float
    peak_bytes: int


def model_problems(name: str) -> list[Problem]:
    model = build_model(compose("infer", [f"model={name}"]))
    with mock.patch("octgraph.graph.surfaces.solve", wraps=solve) as recorder:
        model.segment(cirrus_sized_cube())
    return [call.args[0] for call in recorder.call_args_list]


def timed(clock: Clock, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    start = clock()
    result = function(*arguments, **options)
    return clock() - start, result


def measure(problem: Problem, clock: Clock, with_reference: bool) -> Row:
    """Each solver runs once on each graph, so that neither is given the best of several."""
    one_thread, heights = timed(clock, solve, problem, threads=1)
    two_threads, same = timed(clock, solve, problem, threads=2)
    assert np.array_equal(heights, same)
    tracemalloc.start()
    solve(problem, threads=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    graph, cost = prepare(problem)
    build = cut = np.nan
    if with_reference:
        costs = Costs(graph, cost)
        weights = costs.weights(costs.scale())
        build, network = timed(clock, reference.build_network, graph, weights)
        cut, closure = timed(clock, reference.cut_network, graph, network)
        assert np.array_equal((heights - problem.offset).ravel(), closure + graph.lowest)
    return Row(graph.nodes, one_thread, two_threads, build, cut, peak_bytes)


def show(name: str, row: Row) -> None:
    theirs = row.build + row.cut
    print(
        f"{name:18}{row.nodes:12,}{row.one_thread:9.3f}{row.two_threads:9.3f}{row.build:9.3f}"
        f"{row.cut:9.3f}{theirs / row.one_thread:8.1f}{theirs / row.two_threads:8.1f}"
        f"{row.cut / row.one_thread:10.1f}{row.peak_bytes / max(row.nodes, 1):9.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lee2009")
    parser.add_argument("--no-reference", action="store_true", help="skip PyMaxflow")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    problems = model_problems(options.model)
    warm_up = Problem(np.zeros((2, 2), np.float32))
    measure(warm_up, clock, not options.no_reference)

    print(f"{'':30}{'ours, s':>18}{'PyMaxflow, s':>18}{'times faster':>16}{'than its':>10}")
    print(
        f"{'cost':18}{'nodes':>12}{'1 thread':>9}{'2':>9}{'build':>9}{'solve':>9}{'1':>8}{'2':>8}"
        f"{'solve, 1':>10}{'B/node':>9}"
    )
    rows = []
    for problem in problems:
        rows.append(measure(problem, clock, not options.no_reference))
        show("×".join(map(str, problem.cost.shape)), rows[-1])
    show(f"all {len(rows)}", Row(*map(sum, zip(*rows, strict=True))))
    most = max(row.peak_bytes / max(row.nodes, 1) for row in rows)
    print(f"Peak memory: {max(row.peak_bytes for row in rows) / 1e6:.0f} MB beside the costs.")
    print(f"No graph takes more than {most:.1f} bytes a node.")


if __name__ == "__main__":
    main()
