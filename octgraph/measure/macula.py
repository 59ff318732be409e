"""The macular measurements of one scan, and why any are missing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from octgraph.measure.annulus import measure_annulus
from octgraph.measure.columns import MACULAR
from octgraph.measure.etdrs import LEAST_COVERAGE, RADII_UM, SECTORS, Grid, name_sectors, volume_mm3
from octgraph.measure.fovea import Fovea, find_fovea
from octgraph.measure.maps import distance_um
from octgraph.measure.thickness import Map
from octgraph.ops.gaps import filled
from octgraph.result import Point
from octgraph.scan import Geometry

WIDEST_BSCAN_STEP_UM = 500
_MOST_OFFSET_UM = 1000
_MOST_SHAKE_UM = 7


@dataclass
class Macula:
    """The fields of `Result` that are measured here."""

    measurements: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MACULAR, math.nan))
    fovea: Point | None = None
    grid_centre: Point | None = None
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def measure_macula(
    thickness: Mapping[str, Map],
    geometry: Geometry,
    *,
    centre: str = "fovea",
    placed: Point | None = None,
) -> Macula:
    """Every column of `MACULAR`, with the grid on the fovea or on the scan's centre.

    A fovea that a person has `placed` is believed, and the grid lies on it.
    """
    macula = Macula()
    if geometry.region == "disc":
        macula.notes.append("This is a scan of the disc, so it has no macular measurements.")
        return macula
    for layer, values in thickness.items():
        if np.isfinite(values).mean() >= LEAST_COVERAGE:
            macula.measurements[f"{layer}_scan_mean_um"] = float(np.nanmean(values))

    shape, step_um = thickness["retina"].shape, geometry.bscan_step_um
    if shape[0] == 1 or step_um is None or step_um > WIDEST_BSCAN_STEP_UM:
        macula.notes.append(
            f"ETDRS sectors need a raster of B-scans at most {WIDEST_BSCAN_STEP_UM} µm apart."
        )
        return macula
    spacing_um, retina_um = (step_um, geometry.spacing_x_um), thickness["retina"]
    middle = Point(*((count - 1) * step / 2 for count, step in zip(shape, spacing_um, strict=True)))
    shaky = np.zeros(len(SECTORS), bool)
    if placed:
        macula.fovea = macula.grid_centre = placed
    else:
        fovea = find_fovea(thickness, spacing_um)
        if fovea and (
            (fovea.may_be_disc and geometry.region is None)
            or _may_be_hidden(fovea.place, middle, retina_um, spacing_um)
        ):
            fovea = None
        _place_grid(macula, fovea, middle, centre, geometry)
        if macula.grid_centre and centre != "scan":
            near_um = RADII_UM[0] if fovea else _MOST_OFFSET_UM
            shaky = _shaky(retina_um, macula.grid_centre, near_um, spacing_um)
    if macula.fovea:
        macula.measurements.update(fovea_x_um=macula.fovea.x_um, fovea_y_um=macula.fovea.y_um)
    if place := macula.grid_centre:
        _measure_sectors(macula, Grid(place, shape, spacing_um), thickness, geometry, shaky)
        if not shaky.any():
            ring = measure_annulus(thickness["gcipl"], place, spacing_um, geometry.eye)
            macula.measurements |= ring
    return macula


def _place_grid(
    macula: Macula, fovea: Fovea | None, middle: Point, centre: str, geometry: Geometry
) -> None:
    if fovea:
        macula.fovea = fovea.place
        macula.grid_centre = middle if centre == "scan" else fovea.place
        if centre != "scan" and (fovea.is_faint or fovea.may_be_disc):
            macula.reasons.append("The fovea is faint, so check where the grid lies.")
        if (offset_um := math.dist(fovea.place, middle)) > _MOST_OFFSET_UM:
            macula.reasons.append(
                f"The fovea lies {offset_um / 1000:.1f} mm off the scan's centre."
            )
    elif centre == "scan":
        macula.grid_centre = middle
        macula.reasons.append("No fovea was found, so the scan may be off centre.")
    elif geometry.region == "macula":
        macula.grid_centre = middle
        macula.reasons.append("No fovea was found, so the grid lies on the scan's centre.")
    else:
        macula.reasons.append(
            "No fovea was found, so there are no ETDRS sectors. If the scan shows the macula, "
            "give scan.region=macula to lay the grid on its centre."
        )


def _may_be_hidden(
    found: Point, middle: Point, retina_um: Map, spacing_um: tuple[float, float]
) -> bool:
    """Whether the true fovea is more likely in a gap at the scan's centre than where `found`."""
    if math.dist(found, middle) <= _MOST_OFFSET_UM:
        return False
    central = retina_um[distance_um(retina_um.shape, middle, spacing_um) < _MOST_OFFSET_UM]
    return bool(np.isfinite(central).mean() < LEAST_COVERAGE)


def _shaky(
    retina_um: Map, centre: Point, near_um: float, spacing_um: tuple[float, float]
) -> NDArray[np.bool_]:
    """The sectors that depend on where, in a gap `near_um` from `centre`, the fovea really lies."""
    is_near = distance_um(retina_um.shape, centre, spacing_um) < near_um
    shaky = np.zeros(len(SECTORS), bool)
    if np.isnan(retina_um[is_near]).any():
        doubt_um = ndimage.distance_transform_edt(np.isnan(retina_um), spacing_um)[is_near].max()
        # Filled, so that a sector that slides into the gap can still be compared.
        whole = filled(retina_um, spacing_um)
        means = Grid(centre, whole.shape, spacing_um).means(whole)
        for step in min(doubt_um, near_um) * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            moved = Grid(Point(*(centre + step)), whole.shape, spacing_um).means(whole)
            shaky |= abs(moved - means) > _MOST_SHAKE_UM
    return shaky


def _measure_sectors(
    macula: Macula,
    grid: Grid,
    thickness: Mapping[str, Map],
    geometry: Geometry,
    shaky: NDArray[np.bool_],
) -> None:
    for layer, values in thickness.items():
        means = np.where(shaky, np.nan, grid.means(values))
        for sector, mean in name_sectors(means, geometry.eye).items():
            macula.measurements[f"{layer}_{sector}_um"] = mean
        macula.measurements[f"{layer}_volume_mm3"] = volume_mm3(means)

    is_outside = np.isnan(grid.means(np.ones_like(thickness["retina"])))
    is_unseen = np.isnan(grid.means(thickness["retina"])) & ~is_outside
    if is_outside.any():
        macula.notes.append(f"The scan covers less than 90 % of {_count(is_outside.sum())}.")
    if is_unseen.any():
        macula.reasons.append(f"Too little retina can be seen in {_count(is_unseen.sum())}.")
    if unplaced := (shaky & ~is_unseen & ~is_outside).sum():
        macula.reasons.append(f"The fovea may lie in a gap, which unsettles {_count(unplaced)}.")
    if geometry.eye is None:
        macula.notes.append("Nasal and temporal sectors need the eye: give scan.eye=OD or OS.")


def _count(sectors: int | np.integer) -> str:
    return "one sector, left empty" if sectors == 1 else f"{sectors} sectors, left empty"
