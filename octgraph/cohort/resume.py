"""Which of a cohort's results still stand, so that a rerun does only what is missing."""

from pathlib import Path

from octgraph.cohort import fingerprints, folders
from octgraph.cohort.tasks import Job, Outcome, Task, failure
from octgraph.io.exports import FORMATS
from octgraph.io.record import find_record


def marks(job: Job, task: Task) -> dict[str, str | None]:
    """The fingerprints that a result of this scan would get now."""
    is_file = folders.address_of(task.entry)
    state = fingerprints.of_input(task.entry, job.facts) if is_file else "none"
    return {"settings": job.settings, "input": state}


def current_folder(job: Job, task: Task) -> Path | None:
    """The folder whose result a new analysis would only repeat, if there is one."""
    for folder in () if task.entry.faults else (job.output / name for name in task.folders):
        made = folders.fingerprints_in(find_record(folder))
        is_alike = made.get("settings") == job.settings and made.get("input")
        if is_alike and made == marks(job, task) and _is_whole(folder):
            return folder
    return None


def missing_exports(job: Job, folder: Path) -> list[str]:
    """The formats that this run asks for, and that a result's folder lacks."""
    written = (find_record(folder) or {}).get("exports", ())
    return [
        kind
        for kind in job.exports
        if not all(name in written and (folder / name).exists() for name in FORMATS[kind])
    ]


def stored_outcome(task: Task, folder: Path, *, is_reused: bool) -> Outcome:
    """From the record, which also holds the corrections that were carried over."""
    if not (record := find_record(folder)):
        return failure(task, f"Its result in {folder} cannot be read back.")
    reason = " ".join(record["reasons"])
    return Outcome(task.number, task.entry.name, record["status"], reason, folder.name, is_reused)


def _is_whole(folder: Path) -> bool:
    """Whether the files that every result has are there. A power cut can leave them empty."""
    files = (folder / name for name in ("surfaces.npz", "report.html"))
    return all(path.is_file() and path.stat().st_size for path in files)
