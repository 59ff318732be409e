"""The folder that `infer` writes: a folder for each scan, one table and one index."""

import csv
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from octgraph.errors import InputError
from octgraph.io.atomic import write_atomically
from octgraph.io.results import identify, stored_scan
from octgraph.io.tables import read_table, write_table
from octgraph.measure.macula import COLUMNS as MEASUREMENTS
from octgraph.report.pages import index_page, is_our_page
from octgraph.scan import Scan

Row: TypeAlias = Mapping[str, object]

LEADING = ("scan", "folder", "status", "reason")
TRAILING = ("grid_centre", "notes", "model", "path")
OWN_COLUMNS = (*LEADING, *MEASUREMENTS, *TRAILING)
_LONGEST_NAME = 100


class Output:
    """A results folder. It may hold earlier results and the user's own files, and keeps both."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.table, self.index = folder / "measurements.csv", folder / "index.html"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, but output must be a folder.")
        if self.index.exists() and not is_our_page(self.index):
            raise _not_ours(self.index)
        self._listed = {row["folder"]: row["path"] for row in self._earlier_rows()}
        folder.mkdir(parents=True, exist_ok=True)

    def folder_for(self, scan: Scan, name: str) -> Path:
        """The folder of this scan's earlier result, or else a free one named after it."""
        identity = identify(scan)
        stem = re.sub(r"[^\w-]+", "_", name).strip("_-").encode()[:_LONGEST_NAME]
        plain = stem.decode(errors="ignore") or "scan"
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        folders = [self.folder / f"{plain}{end}" for end in ("", f"-{digest[:8]}", f"-{digest}")]
        earlier = [folder for folder in folders if stored_scan(folder) == identity]
        # A name that the table gives to another scan is taken, even if that folder was deleted.
        path = identity["path"] or ""
        free = [f for f in folders if not f.exists() and self._listed.get(f.name, path) == path]
        return (earlier or free or folders[-1:])[0]

    def publish(self, rows: Sequence[Row]) -> None:
        """Write the table and the index: the rows of other scans from earlier runs, then `rows`.

        A row replaces the earlier one of the same result, and keeps the cells that the user added
        to it. A failure replaces only an earlier failure, never a result.
        """
        tried = {row["path"] for row in rows}
        redone = {row["folder"] for row in rows if row["folder"]}
        earlier = self._earlier_rows()
        by_folder: dict[object, Row] = {row["folder"]: row for row in earlier if row["folder"]}
        table: list[Row] = [
            row
            for row in earlier
            if (row["folder"] not in redone if row["folder"] else row["path"] not in tried)
        ]
        table += [{**by_folder.get(row["folder"], {}), **row} for row in rows]
        carried = dict.fromkeys(key for row in table for key in row if key not in OWN_COLUMNS)
        write_table(self.table, table, [*LEADING, *carried, *MEASUREMENTS, *TRAILING])
        write_atomically(self.index, index_page(table))

    def _earlier_rows(self) -> list[dict[str, str]]:
        if not self.table.exists():
            return []
        try:
            rows = read_table(self.table)
        except (UnicodeDecodeError, csv.Error):
            raise _not_ours(self.table) from None
        if not rows or not {*LEADING, *TRAILING} <= rows[0].keys():
            raise _not_ours(self.table)
        return [dict.fromkeys(rows[0], "") | row for row in rows if any(row.values())]


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not as octgraph writes it, so it will not be overwritten.\n"
        "Move it, or choose another folder with output=..."
    )
