"""A folder for each scan: its name, the record in it, and the results that it held before."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from octgraph.io.atomic import partial_beside, write_atomically
from octgraph.io.manifest import Entry
from octgraph.io.provenance import digest
from octgraph.io.record import AUTOMATIC, FILES, RECORD, Record, find_record, locked, record_bytes

EARLIER, STATE = "earlier", ".octgraph"
SIMULATED = (Entry(name="simulated eye", path=Path()), Entry(name="simulated disc", path=Path()))
_LONGEST_NAME = 100


def address_of(entry: Entry) -> str:
    return "" if entry in SIMULATED else entry.address


def fingerprints_in(record: Record | None) -> Mapping[str, str | None]:
    return (record and record["config"].get("fingerprints")) or {}


def assign(entries: Sequence[Entry], output: Path) -> Iterator[tuple[str, ...]]:
    """For each scan, the folders in `output` that hold its results, or else one new name.

    Names are settled before any work, so they do not depend on which scan finishes first.
    """
    owned, taken = defaultdict[str, list[str]](list), {EARLIER}
    for name in sorted(path.name for path in output.iterdir()):
        taken.add(name.casefold())
        if not name.startswith(".") and (record := find_record(output / name)):
            owned[record["scan"]["path"]].append(name)
    for entry in entries:
        address = address_of(entry)
        name = _plain_name(entry)
        if address and name.casefold() in taken:
            name = f"{name}-{digest([address])[:8]}"
        if address not in owned:
            taken.add(name.casefold())
        yield tuple(owned.get(address, [name]))


def folder_for(sha256: str | None, folders: Sequence[Path]) -> Path:
    """Of a scan's folders, the one for this content. A file that has changed gets a new one."""
    for folder in folders:
        record = find_record(folder)
        if record["scan"]["sha256"] == sha256 if record else not os.path.lexists(folder):
            return folder
    return folders[0].with_name(f"{folders[0].name}-{digest([sha256])[:8]}")


def set_aside(folder: Path, successor: Record) -> None:
    """Prepare to replace a result: keep a copy unless `successor` repeats it, and mark it as due.

    The mark makes a rerun finish a replacement that was cut short, whatever its settings.
    """
    if find_record(folder):
        with locked(folder):
            _set_aside(folder, find_record(folder) or successor, successor)


def _set_aside(folder: Path, record: Record, successor: Record) -> None:
    copy = folder / EARLIER / _version(record)
    if _version(record) != _version(successor) and not copy.exists():
        partial = partial_beside(folder)
        partial.mkdir()
        for name in {*FILES, *record.get("exports", ())} & {path.name for path in folder.iterdir()}:
            shutil.copyfile(folder / name, partial / name)
        if (folder / AUTOMATIC).is_dir():
            shutil.copytree(folder / AUTOMATIC, partial / AUTOMATIC)
        copy.parent.mkdir(exist_ok=True)
        partial.rename(copy)
    record["config"]["fingerprints"] = {**fingerprints_in(record), "input": None}
    write_atomically(folder / RECORD, record_bytes(record))


def _version(record: Record) -> str:
    settings = fingerprints_in(record).get("settings")
    made = digest([settings, record["geometry"], record["measurements"]])
    return f"{_safe(str(record['config'].get('model_name')))}-{made[:8]}"


def _plain_name(entry: Entry) -> str:
    path = Path(os.path.abspath(entry.path))  # noqa: PTH100 (resolves `..`, but not links)
    is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
    stem = path.name if is_folder else path.stem.removesuffix(".nii")
    series = f"_{entry.series}" if entry.series else ""
    return _safe(entry.name if entry in SIMULATED else stem) + series


def _safe(text: str) -> str:
    plain = re.sub(r"[^\w-]+", "_", text).strip("_-").encode()[:_LONGEST_NAME]
    return plain.decode(errors="ignore") or "scan"
