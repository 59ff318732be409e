"""What passes between a run and its workers. A Dask scheduler loads this, so it needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig

from octgraph.io.manifest import Entry


class Task(NamedTuple):
    """A scan, its place in the cohort, and the names of its folders."""

    number: int
    entry: Entry
    folders: tuple[str, ...]


class Outcome(NamedTuple):
    """What became of a scan. Its measurements are on disk, so that a cohort's take no memory."""

    number: int
    scan: str
    status: str
    reason: str
    folder: str = ""
    is_reused: bool = False


def failure(task: Task, reason: str) -> Outcome:
    return Outcome(task.number, task.entry.name, "failed", " ".join(reason.splitlines()))


@dataclass(frozen=True)
class Job:
    """What all the scans of a run share."""

    config: DictConfig
    facts: Mapping[str, str]
    exports: Sequence[str]
    method: str
    """The fingerprint of the settings and the weights, which every worker must reproduce."""
    settings: str
    """The fingerprint that results carry. It also covers the code."""
    directory: Path
    output: Path
