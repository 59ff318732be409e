"""The work on one scan of a cohort, wherever it runs."""

import errno
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig

from octgraph.analysis import Analyser
from octgraph.cohort import fingerprints, folders
from octgraph.errors import OctgraphError, SettingError
from octgraph.io import results
from octgraph.io.manifest import Entry
from octgraph.io.reading import read_entry
from octgraph.scan import Scan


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
    method: str
    """The fingerprint of the settings and the weights, which every worker must reproduce."""
    settings: str
    """The fingerprint that results carry. It also covers the code."""
    directory: Path
    output: Path

    def start(self) -> Callable[[Task], Outcome]:
        """Get ready in a worker's process, which may be on another machine."""
        if not (self.directory.is_dir() and self.output.is_dir()):
            raise SettingError(
                f"A worker cannot see {self.output} or {self.directory}. "
                "All the machines of a cluster must have these folders under the same paths."
            )
        os.chdir(self.directory)
        analyser = Analyser(self.config)
        if fingerprints.of_method(analyser) != self.method:
            raise SettingError("A worker has another version of octgraph, or of a model's weights.")
        return partial(self.run, analyser)

    def run(self, analyser: Analyser, task: Task) -> Outcome:
        """Reuse or make a scan's result. Only a fault that would fail every scan is raised."""
        try:
            return self._outcome(analyser, task)
        except SettingError:
            raise
        except OctgraphError as error:
            return failure(task, str(error))
        except MemoryError:
            return failure(task, "There is not enough memory for this scan.")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OctgraphError(
                    f"There is no room left in {self.output}. "
                    "Make some, and run the same command to go on."
                ) from None
            return failure(task, f"Its result cannot be written: {error.strerror or error}.")
        except Exception as error:
            return failure(task, f"Unexpected {type(error).__name__}: {error}")

    def _outcome(self, analyser: Analyser, task: Task) -> Outcome:
        entry, own = task.entry, [self.output / name for name in task.folders]
        # Taken before reading, so that a file that is still being copied is read again next time.
        state = fingerprints.of_input(entry, self.facts) if folders.address_of(entry) else "none"
        marks = {"settings": self.settings, "input": state}
        for folder in own if state and not entry.faults else ():
            is_current = folders.fingerprints_in(folders.read_record(folder)) == marks
            if is_current and folders.is_whole(folder):
                return _stored(task, folder)._replace(is_reused=True)

        started = time.perf_counter()
        scan = self._read(entry)
        seconds = time.perf_counter() - started
        result = analyser(scan)
        result = replace(
            result,
            config={**result.config, "fingerprints": marks},
            seconds={"read": seconds, **result.seconds},
        )
        record = results.record(result)
        folder = folders.folder_for(record["scan"]["sha256"], own)
        folders.set_aside(folder, record)
        result.save(folder)
        return _stored(task, folder)

    def _read(self, entry: Entry) -> Scan:
        if entry not in folders.SIMULATED:
            return read_entry(entry, **self.facts)
        from octgraph.simulate import simulate_disc, simulate_eye

        is_eye = entry == folders.SIMULATED[0]
        return simulate_eye(0)[0] if is_eye else simulate_disc(2, scanner="cirrus").scan


def _stored(task: Task, folder: Path) -> Outcome:
    """From the record, which also holds the corrections that were carried over."""
    if not (record := folders.read_record(folder)):
        return failure(task, f"Its result in {folder} cannot be read back.")
    reason = " ".join(record["reasons"])
    return Outcome(task.number, task.entry.name, record["status"], reason, folder.name)
