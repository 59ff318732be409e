"""Which columns of a table are octgraph's and which were added by people, from run to run."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

from octgraph.cohort.rows import GENERAL, LEADING, TRAILING, Row
from octgraph.io.atomic import write_atomically
from octgraph.measure.columns import MACULAR

_FORMAT_VERSION = 1
_FIXED = frozenset((*LEADING, *GENERAL, *MACULAR, *TRAILING))


@dataclass
class Columns:
    """Every column that octgraph has written beyond the fixed ones, and people's own cells."""

    carried: dict[str, None] = field(default_factory=dict)
    """From manifests."""
    found: dict[str, None] = field(default_factory=dict)
    typed: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the scan's path. They wait here while a scan's row is out of the table."""

    @classmethod
    def read(cls, path: Path) -> "Columns":
        try:
            stored = json.loads(path.read_bytes())
            return cls(**stored) if stored.pop("format_version") == _FORMAT_VERSION else cls()
        except (OSError, ValueError, LookupError, TypeError):
            return cls()

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps({"format_version": _FORMAT_VERSION, **asdict(self)}))

    def note_found(self, row: Row) -> None:
        self.found |= dict.fromkeys(filter(self._is_foreign, row))

    def note_typed(self, row: dict[str, str]) -> None:
        self.typed.pop(row["path"], None)
        cells = {key: row[key] for key in filter(self._is_foreign, row) if row[key]}
        if cells and row["path"]:
            self.typed[row["path"]] = cells

    def with_typed(self, row: Row) -> Row:
        return {**self.typed.get(str(row["path"]), {}), **row}

    def in_order(self, used: Collection[str]) -> list[str]:
        """The header of a table whose rows have the columns `used`."""
        carried = [key for key in used if key in self.carried and key not in _FIXED]
        found = [key for key in used if key in self.found]
        typed = [key for cells in self.typed.values() for key in cells]
        header = (*LEADING, *carried, *GENERAL, *MACULAR, *found, *TRAILING, *typed)
        return list(dict.fromkeys(header))

    def _is_foreign(self, key: str) -> bool:
        return key not in _FIXED and key not in self.carried and key not in self.found
