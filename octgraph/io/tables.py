"""CSV tables in which users' text stays text when a spreadsheet opens them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from octgraph.io.atomic import write_atomically

_FORMULA = re.compile(r"'*\s*[-=+@]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def write_table(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write `table_text` atomically."""
    write_atomically(path, table_text(rows, columns))


def table_text(rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None) -> str:
    """`rows` as CSV. `columns` defaults to every key, in order of first appearance.

    None and NaN leave a cell empty. Text that a spreadsheet would run gets a leading apostrophe.
    """
    rows = list(rows)
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a table that `write_table` wrote, with its apostrophes taken off again."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [[_text(cell) for cell in row] for row in csv.reader(file)]
    return [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(value)
    return f"'{text}" if _is_formula(text) else text


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)
