"""Our solver against PyMaxflow and OR-Tools, as the Markdown tables of docs/solver.md."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
from solver_peers import Clock, OrTools, PyMaxflow, Run, enough, run_peer
from solver_problems import growth_rows, lee2009_problems, made_up_rows, product_rows, size

from octgraph.graph import Problem, solve
from octgraph.graph.closure import Graph
from octgraph.graph.solvers import prepare
from octgraph.graph.weights import Costs

# A peer's solve is stopped once it has taken both of these.
PATIENCE_S, PATIENCE_TIMES_OURS = 1.0, 10
COLUMNS = (
    *("Nodes", "Ours", "2 threads", "Setup", "PyMaxflow", "OR-Tools"),
    *("× PyMaxflow", "2 threads", "× best solve", "Bytes a node"),
)


class Ours(NamedTuple):
    nodes: int
    one_thread: float
    two_threads: float
    setup: float  # the part of `one_thread` that the peers get for free
    peak_bytes: int


def main(clock: Clock = time.perf_counter) -> None:
    lee2009 = lee2009_problems()
    numbered = [(f"{n}: {size(one.cost.shape)}", [one]) for n, one in enumerate(lee2009, 1)]
    tables = {
        "`lee2009`": [*numbered, (f"**All {len(lee2009)}**", lee2009)],
        "Other models": list(product_rows()),
        "Made up": list(made_up_rows()),
    }
    problems = dict.fromkeys(one for rows in tables.values() for _, row in rows for one in row)
    # All of ours come first, because a fork slows the next write to each page of memory.
    ours = {problem: time_ours(problem, clock) for problem in problems}
    show_growth(clock)
    peers: dict[Problem, list[Run]] = {}
    for title, rows in tables.items():
        show_header(title, *COLUMNS)
        for name, row in rows:
            for problem in row:
                patience = max(PATIENCE_S, PATIENCE_TIMES_OURS * ours[problem][0].one_thread)
                if problem not in peers:
                    limit_s = 0 if problem in lee2009 else patience
                    peers[problem] = time_peers(problem, ours[problem][1], limit_s, clock)
            show_row(name, [ours[one][0] for one in row], [peers[one] for one in row])


def timed(clock: Clock, function: Callable[[], object]) -> float:
    seconds: list[float] = []
    while not enough(seconds):
        start = clock()
        function()
        seconds.append(clock() - start)
    return median(seconds)


def weighted_graph(problem: Problem) -> tuple[Graph, np.ndarray]:
    graph, cost = prepare(problem)
    costs = Costs(graph, cost)
    return graph, costs.weights(costs.scale())


def time_ours(problem: Problem, clock: Clock) -> tuple[Ours, np.ndarray]:
    heights = solve(problem, threads=1)  # also loads the compiled code
    one, two = (timed(clock, lambda n=n: solve(problem, threads=n)) for n in (1, 2))
    setup = timed(clock, lambda: weighted_graph(problem))
    tracemalloc.start()
    same = solve(problem, threads=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(heights, same)
    return Ours(prepare(problem)[0].nodes, one, two, setup, peak_bytes), heights


def time_peers(problem: Problem, heights: np.ndarray, limit_s: float, clock: Clock) -> list[Run]:
    graph, weights = weighted_graph(problem)
    runs = [run_peer(peer, graph, weights, limit_s, clock) for peer in (PyMaxflow, OrTools)]
    cuts = (heights - problem.offset).ravel() - graph.lowest
    assert all(run.cuts is None or np.array_equal(run.cuts, cuts) for run in runs)
    return runs


def show_row(name: str, our_runs: list[Ours], peer_runs: list[list[Run]]) -> None:
    """The sums over a row's problems. ">" marks what follows from a peer that was stopped."""
    ours = Ours(*map(sum, zip(*our_runs, strict=True)))
    peers = [
        (
            sum(run.build for run in runs),
            sum(run.solve for run in runs),
            ">" if any(run.cuts is None for run in runs) else "",
        )
        for runs in zip(*peer_runs, strict=True)
    ]
    build, cut, over = peers[0]
    best, best_over = min(peer[1:] for peer in peers)
    show_cells(
        name,
        f"{ours.nodes:,}",
        *(figure(1e3 * seconds) for seconds in (ours.one_thread, ours.two_threads, ours.setup)),
        *(f"{figure(1e3 * b)} + {mark}{figure(1e3 * s)}" for b, s, mark in peers),
        *(over + figure((build + cut) / time) for time in (ours.one_thread, ours.two_threads)),
        best_over + figure(best / ours.one_thread),
        f"{ours.peak_bytes / ours.nodes:.1f}",
    )


def show_growth(clock: Clock) -> None:
    show_header("Nanoseconds a node", "32×32 columns", "100×100", "316×316")
    for name, problems in growth_rows():
        seconds = [timed(clock, lambda p=p: solve(p, threads=1)) for p in problems]
        nodes = [prepare(problem)[0].nodes for problem in problems]
        show_cells(name, *map(figure, 1e9 * np.divide(seconds, nodes)))


def show_header(title: str, *columns: str) -> None:
    print()
    show_cells(title, *columns)
    print("|---|" + "--:|" * len(columns))


def show_cells(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    main(time.process_time if parser.parse_args().cpu_time else time.perf_counter)
