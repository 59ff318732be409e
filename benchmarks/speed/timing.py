"""Timing calls and commands by the clock."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_RUNS, _LONG_S = 3, 5.0


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None
    """The peak resident memory of a command and its workers."""


def time_call(job: Callable[[], object]) -> Cost:
    """The median of three calls, or one call if that takes over five seconds."""
    runs: list[float] = []
    while len(runs) < _RUNS and max(runs, default=0) < _LONG_S:
        started = time.perf_counter()
        job()
        runs.append(time.perf_counter() - started)
    return Cost(statistics.median(runs))


def time_command(*words: object, status: int = 0, env: Mapping[str, str] | None = None) -> Cost:
    """One run of `octgraph WORDS` in an empty folder, from its start to its exit."""
    command = [str(Path(sys.executable).with_name("octgraph")), *map(str, words)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.03)
        seconds = time.perf_counter() - started
        if process.returncode != status:
            log.seek(0)
            raise subprocess.SubprocessError(f"{' '.join(command)} said:\n{log.read()}")
    return Cost(seconds, peak / 1e6)


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]], *, labels: int = 1) -> None:
    """A Markdown table, whose columns after the first `labels` are numbers."""
    header = list(header)
    print("|", " | ".join(header), "|")
    print("|---" * labels + "|--:" * (len(header) - labels) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()
