"""A first manifest for a folder of scans, from what their headers tell."""

import os
import secrets
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from octgraph.errors import InputError
from octgraph.io.discovery import find_scans
from octgraph.io.facts import ESTIMATE, FACTS, is_plausible, settle
from octgraph.io.formats import choose_scan, list_scans
from octgraph.io.manifest import Entry
from octgraph.io.tables import write_table

COLUMNS = ("scan", "subject", *FACTS, "device", "surfaces", "grader", "remark")


def draft_manifest(folder: Path, output: Path) -> list[dict[str, str]]:
    """Write a row for each scan under `folder` to `output`, a new file, and return the rows.

    A person's key is drawn at random, so nothing about the person can be worked out from it.
    """
    if os.path.lexists(output):
        raise InputError(f"{output} exists, and may hold your edits. Give another output=FILE.")
    keys: dict[str, str] = defaultdict(lambda: f"s{secrets.token_hex(6)}")
    rows = [_row(entry, output.parent, keys) for entry in find_scans([str(folder)])]
    output.parent.mkdir(parents=True, exist_ok=True)
    write_table(output, rows, COLUMNS)
    return rows


def _row(entry: Entry, home: Path, keys: Mapping[str, str]) -> dict[str, str]:
    name = Path(os.path.relpath(entry.path, home)).as_posix()
    if name.startswith("../"):  # From behind a link, `..` leads elsewhere.
        name = Path(os.path.relpath(entry.path, home.resolve())).as_posix()
    # Otherwise a spreadsheet would run a name that begins with =, and ~ would mean home.
    name = name if name[0].isalnum() or name[0] == "." else f"./{name}"
    name += f"#{entry.series}" if entry.series else ""
    try:
        stored = choose_scan(list_scans(entry.path), entry.path, entry.series)
    except InputError as error:
        cause = str(error).replace(str(entry.path), "It").splitlines()[0]
        return {"scan": name, "remark": cause}
    told, sources = settle({**stored.rounded_facts(), "manifest": entry.facts})
    facts = {fact: value for fact, value in told.items() if is_plausible(fact, value)}
    needed = ["spacing_x_um", "spacing_z_um", "eye"]
    needed += ["spacing_y_um"] if facts.get("pattern", "raster") == "raster" else []
    person = " ".join(stored.person.casefold().split())
    subject = entry.subject or (keys[person] if person else "")
    missing = [fact for fact in needed if fact not in facts] + ([] if subject else ["subject"])
    remarks = [f"Fill in {', '.join(missing)}."] if missing else []
    if ESTIMATE in sources.values():
        remarks.append(f"The lateral spacing is an {ESTIMATE}.")
    return {
        "scan": name,
        "subject": subject,
        **{
            fact: value if isinstance(value, str) else f"{value:.6g}"
            for fact, value in facts.items()
        },
        "device": stored.device or "",
        **({"surfaces": name, "grader": "scanner"} if stored.has_contours else {}),
        "remark": " ".join(remarks),
    }
