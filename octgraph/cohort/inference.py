"""Analysing many scans, so that a bad one costs only its own row."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, cast

from omegaconf import DictConfig, OmegaConf

from octgraph.analysis import Analyser
from octgraph.cohort.output import OWN_COLUMNS, Output, Row
from octgraph.errors import OctgraphError, SettingError
from octgraph.io.discovery import find_scans
from octgraph.io.facts import FACTS
from octgraph.io.manifest import Entry
from octgraph.io.reading import read_entry
from octgraph.io.results import rounded
from octgraph.result import Result
from octgraph.scan import Scan

Progress: TypeAlias = Callable[[Row, int, int], None]
"""Called with each finished row, its number and the number of scans."""

SIMULATED = Entry(name="simulated eye", path=Path())


def infer(config: DictConfig, progress: Progress | None = None) -> list[Row]:
    """Analyse `config.inputs`, or a simulated eye, into `config.output`; return their rows."""
    settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    given = {key: str(value) for key, value in settings["scan"].items() if value is not None}
    inputs, folder = [str(path) for path in settings["inputs"]], Path(settings["output"])
    if not inputs and given.keys() & FACTS:
        raise SettingError("scan.* describes a scan, but none was named.")
    entries = find_scans(inputs, skip=[folder]) if inputs else [SIMULATED]
    analyser = Analyser(config)
    output = Output(folder)
    rows: list[Row] = []
    try:
        for entry in entries:
            rows.append(_row(entry, given, analyser, output))
            if progress:
                progress(rows[-1], len(rows), len(entries))
    finally:  # An interrupted run keeps what it finished.
        if rows:
            output.publish(rows)
    return rows


def _row(entry: Entry, given: Mapping[str, str], analyser: Analyser, output: Output) -> Row:
    carried = {**entry.columns, **given}
    row: dict[str, object] = {
        "scan": entry.name,
        "folder": "",
        **{f"manifest_{key}" if key in OWN_COLUMNS else key: carried[key] for key in carried},
        "model": analyser.settings["model_name"],
        "path": "" if entry is SIMULATED else os.path.realpath(entry.path),
    }
    try:
        started = time.perf_counter()
        scan = _read(entry, {key: given[key] for key in given.keys() & FACTS})
        seconds = time.perf_counter() - started
        result = analyser(scan)
        result = replace(result, seconds={"read": seconds, **result.seconds})
        folder = result.save(output.folder_for(scan, _short_name(entry)))
    except SettingError:
        raise  # It would fail every scan.
    except Exception as error:
        return {**row, "status": "failed", "reason": _cause(error)}
    return {**row, "folder": folder.name, **_findings(result)}


def _read(entry: Entry, facts: Mapping[str, str]) -> Scan:
    if entry is not SIMULATED:
        return read_entry(entry, **facts)
    from octgraph.simulate import simulate_eye

    scan, _ = simulate_eye(0)
    return scan


def _short_name(entry: Entry) -> str:
    path = Path(os.path.abspath(entry.path))  # noqa: PTH100 (resolves `..`, but not links)
    return entry.name if entry is SIMULATED else path.name if path.is_dir() else path.stem


def _findings(result: Result) -> Row:
    on_fovea = result.grid_centre == result.fovea
    return {
        "status": result.status,
        "reason": " ".join(result.reasons),
        **{fact: getattr(result.scan.geometry, fact) for fact in FACTS},
        **rounded(result.measurements),
        "grid_centre": result.grid_centre and ("fovea" if on_fovea else "scan"),
        "notes": " ".join(result.notes),
    }


def _cause(error: Exception) -> str:
    if isinstance(error, OctgraphError):
        return " ".join(str(error).splitlines())
    if isinstance(error, OSError):
        return f"Its result cannot be written: {error.strerror}."
    return " ".join(f"Unexpected {type(error).__name__}: {error}".splitlines())
