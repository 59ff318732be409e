"""`result.json`, and the names of the files beside it. Reading it needs no torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock

from octgraph.errors import InputError

Record: TypeAlias = dict[str, Any]

FORMAT = {"format": "octgraph result", "format_version": 1}
RECORD, CORRECTIONS, SCAN_COPY = "result.json", "corrections.json", "scan_copy.npy"
DISC_FILE, PHOTOGRAPH_FILE = "disc.npz", "photograph.npz"
VESSEL_FILES = ("vessels.npz", "vessels.ply", "vessel_segments.csv", "vessel_branchings.csv")
FILES = (
    "surfaces.npz",
    "uncertainty.npz",
    DISC_FILE,
    *VESSEL_FILES,
    PHOTOGRAPH_FILE,
    SCAN_COPY,
    CORRECTIONS,
    "report.html",
    "preview.jpg",
    RECORD,
)
"""In the order in which they are replaced: the record, which vouches for the others, last."""
AUTOMATIC = "automatic"
"""The folder that keeps what the models found, inside that of a corrected result."""


def find_record(folder: Path) -> Record | None:
    """The content of a folder's `result.json`, if it holds one of this format."""
    try:
        record: Record = json.loads((folder / RECORD).read_bytes())
        is_whole = {"path", "sha256"} <= record["scan"].keys() and "config" in record
        return record if is_whole and FORMAT.items() <= record.items() else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def read_record(folder: Path) -> Record:
    """The content of a result's `result.json`."""
    if record := find_record(folder):
        return record
    raise InputError(f"{folder} holds no result that this version of octgraph wrote.")


def locked(folder: Path) -> FileLock:
    """Held while a saved result is changed, since a correction may be saved at any moment."""
    return FileLock(folder / ".lock")


def record_bytes(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, indent=1, default=str).encode()


def stored_scan(folder: Path) -> dict[str, str | None] | None:
    """The identity of the scan whose result lies in `folder`, if one of this format does."""
    record = find_record(folder)
    return {key: record["scan"][key] for key in ("path", "sha256")} if record else None
