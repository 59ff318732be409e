"""The ganglion cell and inner plexiform layers in an elliptical ring about the fovea."""

import math

import numpy as np
from scipy import ndimage

from octgraph.measure.columns import ANNULUS
from octgraph.measure.etdrs import LEAST_COVERAGE
from octgraph.measure.thickness import Map
from octgraph.result import Point
from octgraph.scan import Eye

INNER_UM, OUTER_UM = (500, 600), (2000, 2400)
"""The semi-axes (y, x) of the two ellipses."""
_SECTORS, _SPOKES, _STEPS = 6, 360, 90


def measure_annulus(
    gcipl_um: Map, centre: Point, spacing_um: tuple[float, float], eye: Eye | None
) -> dict[str, float]:
    """Every column of `ANNULUS`. The mean needs all six sectors, and the minimum every spoke."""
    # From the superior sector's edge, through the nasal side.
    angle = np.radians((np.arange(_SPOKES) + 0.5) * 360 / _SPOKES - 30)[:, None]
    up, right = np.cos(angle), np.sin(angle) * (-1 if eye == "OS" else 1)
    inner, outer = (1 / np.hypot(up / y, right / x) for y, x in (INNER_UM, OUTER_UM))
    radius = inner + (outer - inner) * (np.arange(_STEPS) + 0.5) / _STEPS
    places = np.stack(
        [
            (centre.y_um - radius * up) / spacing_um[0],
            (centre.x_um + radius * right) / spacing_um[1],
        ]
    )
    extent = np.reshape(gcipl_um.shape, (2, 1, 1))
    inside = ((places >= -0.5) & (places <= extent - 0.5)).all(0)
    total, known = (
        inside * ndimage.map_coordinates(each.astype(float), places, order=1, mode="nearest")
        for each in (np.nan_to_num(gcipl_um), np.isfinite(gcipl_um))
    )

    def means(weights: Map, groups: int) -> Map:
        whole, seen, summed = (
            (weights * each).reshape(groups, -1).sum(1) for each in (1, known, total)
        )
        return np.asarray(summed / np.where(seen >= LEAST_COVERAGE * whole, seen, np.nan))

    area = radius * (outer - inner)
    sectors = means(area, _SECTORS)
    mean = np.average(sectors, weights=area.reshape(_SECTORS, -1).sum(1))
    if eye is None:
        sectors[[1, 2, 4, 5]] = math.nan
    values = (mean, means(np.ones_like(area), _SPOKES).min(), *sectors)
    return dict(zip(ANNULUS, map(float, values), strict=True))
