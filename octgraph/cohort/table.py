"""The table and the index of a results folder. Rows are streamed, never all held in memory."""

import csv
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from octgraph.cohort.columns import Columns
from octgraph.cohort.folders import EARLIER, STATE
from octgraph.cohort.rows import LEADING, Row, findings
from octgraph.errors import InputError
from octgraph.io.atomic import PARTIALS, write_atomically
from octgraph.io.manifest import split_series
from octgraph.io.record import find_record
from octgraph.io.tables import stream_table, write_table
from octgraph.report.index import index_page, is_our_page

TABLE, INDEX = "measurements.csv", "index.html"


class Output:
    """A results folder. It may hold earlier results and the user's own files, and keeps both."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.table, self.index = folder, folder / TABLE, folder / INDEX
        self.kept: Path | None = None
        """The copy of the table as it was, if this run changed or dropped a figure in it."""
        self._written: int | None = None
        self._state = folder / STATE / "columns.json"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, but output must be a folder.")
        if self.index.exists() and not is_our_page(self.index):
            raise _not_ours(self.index)
        for _ in self.rows():
            pass
        self._is_new = not folder.exists()
        (folder / STATE).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and afterwards clear away what a killed one left half written."""
        try:
            lock = FileLock(self.folder / STATE / "run.lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.folder}. Wait for it, or choose another output."
            ) from None
        with lock:
            try:
                yield
            finally:
                with suppress(OSError), self._locked():
                    for path in self.folder.glob(PARTIALS):
                        shutil.rmtree(path) if path.is_dir() else path.unlink()
                # A model that cannot be built, for one, leaves nothing behind.
                if self._is_new and [path.name for path in self.folder.iterdir()] == [STATE]:
                    shutil.rmtree(self.folder, ignore_errors=True)

    def rows(self) -> Iterator[dict[str, str]]:
        """The rows of the table as it stands."""
        is_empty, has_rows = not self.table.exists() or not self.table.stat().st_size, False
        try:
            for row in () if is_empty else stream_table(self.table):
                if not {*LEADING, "settings", "path"} <= row.keys():
                    raise _not_ours(self.table)
                if any(row.values()):
                    has_rows = True
                    yield row
        except (UnicodeDecodeError, csv.Error):
            raise _not_ours(self.table) from None
        if not (is_empty or has_rows):
            raise _not_ours(self.table)

    def publish(
        self,
        rows: Callable[[], Iterable[Row]],
        *,
        paths: Collection[str],
        carried: Iterable[str],
        settings: str,
    ) -> None:
        """Write the rows of other scans that were made with the same `settings`, then `rows()`.

        `paths` are the scans in `rows()`, and `carried` the columns from their manifests.
        """

        def is_other(row: Row) -> bool:
            if not row["path"] or row["path"] in paths or row["settings"] != settings:
                return False
            # The failure of a mistyped name, or of a file that was removed, is no longer news.
            return bool(row["folder"]) or os.path.lexists(split_series(Path(str(row["path"])))[0])

        with self._locked():
            state, used, at_risk = Columns.read(self._state), dict[str, None](), set[int]()
            for row in self.rows():
                state.note_typed(row)
                if is_other(row):
                    used |= dict.fromkeys(filter(row.get, row))
                elif row["status"] != "failed":
                    at_risk.add(_digest(row))
            state.carried |= dict.fromkeys(carried)
            for new in rows():
                state.note_found(new)
                used |= dict.fromkeys(new)
                at_risk.discard(_digest(state.with_typed(new)))
            if at_risk:
                self._keep_a_copy()
            state.write(self._state)
            table = chain(filter(is_other, self.rows()), map(state.with_typed, rows()))
            self._write(table, state.in_order(used))

    def refresh(self, name: str) -> None:
        """Bring the row of the scan folder `name` up to date with its record."""
        with self._locked():
            record, first = find_record(self.folder / name), next(self.rows(), None)
            if record and first:
                cells, state = findings(record), Columns.read(self._state)
                state.note_found(cells)
                state.write(self._state)
                rows = (row | cells if row["folder"] == name else row for row in self.rows())
                self._write(rows, list(first | cells))

    def _locked(self) -> FileLock:
        return FileLock(self.folder / STATE / "table.lock")

    def _keep_a_copy(self) -> None:
        if self.kept and self.table.stat().st_mtime_ns == self._written:
            return  # The copy already holds all that this run did not write itself.
        stem = f"measurements_{time.strftime('%Y-%m-%d_%H%M%S')}"
        (self.folder / EARLIER).mkdir(exist_ok=True)
        same_second = len(list((self.folder / EARLIER).glob(f"{stem}*")))
        self.kept = self.folder / EARLIER / f"{stem}{f'_{same_second}' * bool(same_second)}.csv"
        shutil.copyfile(self.table, self.kept)

    def _write(self, rows: Iterable[Row], columns: list[str]) -> None:
        write_table(self.table, rows, columns)
        self._written = self.table.stat().st_mtime_ns
        write_atomically(self.index, index_page(self.rows()))


def refresh(scan_folder: Path) -> None:
    """After a correction, rewrite that scan's row in the table and the index above it, if any."""
    folder = scan_folder.resolve()
    if (folder.parent / TABLE).exists():
        Output(folder.parent).refresh(folder.name)


def _digest(row: Row) -> int:
    return hash(frozenset((key, str(cell)) for key, cell in row.items() if cell not in (None, "")))


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not as octgraph writes it, so it will not be overwritten.\n"
        "Move it, or choose another folder with output=..."
    )
