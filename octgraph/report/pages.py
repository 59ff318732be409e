"""`report.html` for a scan and `index.html` for a results folder. Neither uses the network."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from octgraph.measure.etdrs import RADII_UM, SECTORS
from octgraph.report.bscans import bscan_sections, central_bscan, cross_section
from octgraph.report.disc import disc_section
from octgraph.report.maps import LAYERS, UNCERTAINTY_LIMITS_UM, charts, sides
from octgraph.report.pictures import OVERLAY_COLOURS, RAMP, SURFACE_COLOURS
from octgraph.report.vessels import vessel_section
from octgraph.result import Result

_SIGNATURE = b'<meta name="generator" content="octgraph">'
_URGENCY = {"failed": 0, "review": 1, "ok": 2}
_HEADLINES = (
    ("Central subfield", "retina_centre_um", 0, "µm"),
    ("Retinal volume", "retina_volume_mm3", 2, "mm³"),
    ("Mean retina", "retina_scan_mean_um", 0, "µm"),
    ("Mean GCIPL", "gcipl_scan_mean_um", 0, "µm"),
    ("Mean RNFL on the circle", "rnfl_circle_mean_um", 0, "µm"),
    ("Minimum rim width", "mrw_mean_um", 0, "µm"),
    ("Disc area", "disc_area_mm2", 2, "mm²"),
    ("Rim area", "rim_area_mm2", 2, "mm²"),
    ("Cup volume", "cup_volume_mm3", 3, "mm³"),
    ("Vertical cup-to-disc", "cup_to_disc_vertical", 2, ""),
)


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
        sides=sides(result),
        headlines=headlines(record["measurements"]),
        disc=disc_section(result),
        vessels=vessel_section(result),
    )


def headlines(measurements: Mapping[str, float | None]) -> list[tuple[str, str, str]]:
    """The label, the figure and the unit of each main measurement that a scan has."""
    shown = [
        (label, _figure(measurements.get(column), decimals), unit)
        for label, column, decimals, unit in _HEADLINES
    ]
    return [each for each in shown if each[1] != _figure(None)]


def by_urgency(rows: Iterable[Mapping[str, object]]) -> list[Mapping[str, object]]:
    """A table's rows, with the failed and the doubtful first."""
    return sorted(rows, key=lambda row: _URGENCY.get(str(row.get("status")), 0))


def index_page(rows: Sequence[Mapping[str, object]], *, in_viewer: bool = False) -> str:
    """The list of a table's scans, with the doubtful ones first."""
    return render(
        "index.html",
        title="Results",
        rows=by_urgency(rows),
        in_viewer=in_viewer,
        urgency=_URGENCY,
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
        OVERLAY_COLOURS=OVERLAY_COLOURS,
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
