"""One scan of a cohort, from its file to its saved result, wherever that runs."""

import errno
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from octgraph.analysis import Analyser
from octgraph.cohort import fingerprints, folders, resume
from octgraph.cohort.gpus import take_gpu
from octgraph.cohort.tasks import Job, Outcome, Task, failure
from octgraph.errors import OctgraphError, SettingError
from octgraph.io.manifest import Entry
from octgraph.io.reading import read_entry
from octgraph.io.results import writing
from octgraph.io.results.reading import add_exports
from octgraph.scan import Scan


def start(job: Job) -> Callable[[Task], Outcome]:
    """Get ready in a worker's process, which may be on another machine."""
    if not (job.directory.is_dir() and job.output.is_dir()):
        raise SettingError(
            f"A worker cannot see {job.output} or {job.directory}. "
            "All the machines of a cluster must have these folders under the same paths."
        )
    os.chdir(job.directory)
    if fingerprints.of_method(job.config) != job.method:
        raise SettingError("A worker has another version of octgraph, or of a model's weights.")
    job.config.device = take_gpu(job.config.device, job.output / folders.STATE)
    return partial(run, job, Analyser(job.config))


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
    if not (folder := resume.current_folder(job, task)):
        return resume.stored_outcome(task, _analyse(job, analyser, task), is_reused=False)
    if formats := resume.missing_exports(job, folder):
        add_exports(folder, formats)
    return resume.stored_outcome(task, folder, is_reused=True)


def _analyse(job: Job, analyser: Analyser, task: Task) -> Path:
    # Taken before reading, so that a file that is still being copied is read again next time.
    marks = resume.marks(job, task)
    started = time.perf_counter()
    scan = _read(job, task.entry)
    seconds = time.perf_counter() - started
    result = analyser(scan)
    result = replace(
        result,
        config={**result.config, "fingerprints": marks},
        seconds={"read": seconds, **result.seconds},
    )
    record = writing.record(result)
    folder = folders.folder_for(record["scan"]["sha256"], [job.output / n for n in task.folders])
    folders.set_aside(folder, record)
    result.save(folder)
    return folder


def _read(job: Job, entry: Entry) -> Scan:
    if entry not in folders.SIMULATED:
        return read_entry(entry, **job.facts)
    from octgraph.simulate import simulate_disc, simulate_eye

    is_eye = entry == folders.SIMULATED[0]
    return simulate_eye(0)[0] if is_eye else simulate_disc(2, scanner="cirrus").scan
