"""CSV tables in which users' text stays text when a spreadsheet opens them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from octgraph.io.atomic import replacing

_FORMULA = re.compile(r"'*\s*[-=+@]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def write_table(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write what `table_text` gives, atomically and a row at a time."""
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        _write(file, rows, columns)


def table_text(rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None) -> str:
    """`rows` as CSV. `columns` defaults to every key, in order of first appearance.

    None and NaN leave a cell empty. Text that a spreadsheet would run gets a leading apostrophe.
    """
    text = io.StringIO()
    _write(text, rows, columns)
    return text.getvalue()


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a table that `write_table` wrote, with its apostrophes taken off again."""
    return list(stream_table(path))


def stream_table(path: Path) -> Iterator[dict[str, str]]:
    """The rows of `read_table`, one at a time. A short row is filled with empty cells."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        records = csv.reader(file)
        names = [as_typed(cell) for cell in next(records, [])]
        for record in filter(None, records):
            yield dict.fromkeys(names, "") | dict(zip(names, map(as_typed, record), strict=False))


def _write(
    file: TextIO, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None
) -> None:
    if not columns:
        rows = list(rows)
        columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(value)
    return f"'{text}" if _is_formula(text) else text


def as_typed(cell: str) -> str:
    """A cell without the apostrophe that `write_table` may have given it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)
