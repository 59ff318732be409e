"""The work on one scan of a cohort, wherever it runs."""

import errno
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from octgraph.analysis import Analyser
from octgraph.cohort import fingerprints, folders
from octgraph.cohort.tasks import Job, Outcome, Task, failure
from octgraph.errors import OctgraphError, SettingError
from octgraph.io import results
from octgraph.io.manifest import Entry
from octgraph.io.reading import read_entry
from octgraph.io.record import find_record
from octgraph.scan import Scan


def start(job: Job) -> Callable[[Task], Outcome]:
    """Get ready in a worker's process, which may be on another machine."""
    if not (job.directory.is_dir() and job.output.is_dir()):
        raise SettingError(
            f"A worker cannot see {job.output} or {job.directory}. "
            "All the machines of a cluster must have these folders under the same paths."
        )
    os.chdir(job.directory)
    analyser = Analyser(job.config)
    if fingerprints.of_method(analyser) != job.method:
        raise SettingError("A worker has another version of octgraph, or of a model's weights.")
    return partial(run, job, analyser)


def run(job: Job, analyser: Analyser, task: Task) -> Outcome:
    """Reuse or make a scan's result. Only a fault that would fail every scan is raised."""
    try:
        return _outcome(job, analyser, task)
    except SettingError:
        raise
    except OctgraphError as error:
        return failure(task, str(error))
    except MemoryError:
        return failure(task, "There is not enough memory for this scan.")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OctgraphError(
                f"There is no room left in {job.output}. "
                "Make some, and run the same command to go on."
            ) from None
        return failure(task, f"Its result cannot be written: {error.strerror or error}.")
    except Exception as error:
        return failure(task, f"Unexpected {type(error).__name__}: {error}")


def _outcome(job: Job, analyser: Analyser, task: Task) -> Outcome:
    entry, own = task.entry, [job.output / name for name in task.folders]
    # Taken before reading, so that a file that is still being copied is read again next time.
    state = fingerprints.of_input(entry, job.facts) if folders.address_of(entry) else "none"
    marks = {"settings": job.settings, "input": state}
    for folder in own if state and not entry.faults else ():
        is_current = folders.fingerprints_in(find_record(folder)) == marks
        if is_current and folders.is_whole(folder):
            return _stored(task, folder)._replace(is_reused=True)

    started = time.perf_counter()
    scan = _read(job, entry)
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


def _read(job: Job, entry: Entry) -> Scan:
    if entry not in folders.SIMULATED:
        return read_entry(entry, **job.facts)
    from octgraph.simulate import simulate_disc, simulate_eye

    is_eye = entry == folders.SIMULATED[0]
    return simulate_eye(0)[0] if is_eye else simulate_disc(2, scanner="cirrus").scan


def _stored(task: Task, folder: Path) -> Outcome:
    """From the record, which also holds the corrections that were carried over."""
    if not (record := find_record(folder)):
        return failure(task, f"Its result in {folder} cannot be read back.")
    reason = " ".join(record["reasons"])
    return Outcome(task.number, task.entry.name, record["status"], reason, folder.name)
