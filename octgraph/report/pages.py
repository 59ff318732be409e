"""`report.html` for a scan and `index.html` for a results folder. Neither uses the network."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from octgraph.measure.etdrs import RADII_UM, SECTORS
from octgraph.report.bscans import bscan_sections, central_bscan, cross_section
from octgraph.report.disc import disc_section
from octgraph.report.maps import LAYERS, UNCERTAINTY_LIMITS_UM, charts
from octgraph.report.pictures import RAMP, SURFACE_COLOURS
from octgraph.report.vessels import vessel_section
from octgraph.result import Result

_SIGNATURE = b'<meta name="generator" content="octgraph">'
_URGENCY = {"failed": 0, "review": 1, "ok": 2}


def report_page(result: Result, record: Mapping[str, Any]) -> str:
    """The report of one scan, whose `result.json` is `record`."""
    path = result.scan.path
    is_simulated = any("simul" in source for source in result.scan.geometry.sources.values())
    return render(
        "report.html",
        title=path.absolute().name if path else "Simulated eye" if is_simulated else "Scan",
        result=result,
        record=record,
        geometry=result.scan.geometry,
        bscans=bscan_sections(result),
        central=central_bscan(result),
        across=cross_section(result),
        charts=charts(result),
        disc=disc_section(result),
        vessels=vessel_section(result),
    )


def index_page(rows: Sequence[Mapping[str, object]]) -> str:
    """The list of a table's scans, with the doubtful ones first."""
    return render(
        "index.html",
        title="Results",
        rows=sorted(rows, key=lambda row: _URGENCY.get(str(row.get("status")), 0)),
        counts=Counter(row.get("status") for row in rows),
    )


def is_our_page(path: Path) -> bool:
    """Whether octgraph wrote this page."""
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1024)


def render(template: str, **values: object) -> str:
    """One of our templates, in which every value is escaped."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("octgraph.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = _figure
    environment.globals.update(
        LAYERS=LAYERS,
        RADII_UM=RADII_UM,
        RAMP=RAMP,
        SECTORS=SECTORS,
        SURFACE_COLOURS=SURFACE_COLOURS,
        UNCERTAINTY_LIMITS_UM=UNCERTAINTY_LIMITS_UM,
    )
    return environment


def _figure(value: str | float | None, decimals: int = 0) -> str:
    try:
        number = float(math.nan if value is None else value)
    except ValueError:
        number = math.nan
    return "–" if math.isnan(number) else f"{number:.{decimals}f}"
