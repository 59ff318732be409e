"""Sectors round the optic disc.

Angles are in degrees, from temporal (0) through superior, nasal and inferior, in either eye.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from octgraph.measure.etdrs import LEAST_COVERAGE
from octgraph.measure.thickness import Map
from octgraph.scan import Eye

Sectors: TypeAlias = Mapping[str, tuple[float, float]]

QUADRANTS: Sectors = {
    "temporal": (-45, 45),
    "superior": (45, 135),
    "nasal": (135, 225),
    "inferior": (225, 315),
}
SIX: Sectors = {
    "temporal": (-45, 45),
    "superotemporal": (45, 85),
    "superonasal": (85, 125),
    "nasal": (125, 235),
    "inferonasal": (235, 275),
    "inferotemporal": (275, 315),
}
CLOCK_HOURS: Sectors = {str(hour): (75 + 30 * hour, 105 + 30 * hour) for hour in range(1, 13)}
"""As in a right eye, whichever it is: 12 is superior and 3 nasal."""
WHOLE: Sectors = {"mean": (-90, 270)}


def directions(degrees: Map, eye: Eye | None) -> Map:
    """Unit vectors (y, x) on the fundus. An unknown eye is taken for a right one."""
    angle = np.radians(degrees)
    return np.stack([-np.sin(angle), np.cos(angle) * (1 if eye == "OS" else -1)], -1)


def bearings(offsets: Map, eye: Eye | None) -> Map:
    """The inverse of `directions`."""
    temporal = offsets[..., 1] * (1 if eye == "OS" else -1)
    return np.asarray(np.degrees(np.arctan2(-offsets[..., 0], temporal)) % 360)


def sector_means(
    degrees: Map, values: Map, sectors: Sectors, *, sided: bool = True
) -> dict[str, float]:
    """The mean in each sector, or NaN if less than 90 % of it is known.

    Unless the angles are `sided`, so that nasal is known from temporal, only sectors that are
    their own mirror image have a mean.

    >>> degrees = np.arange(360.0)
    >>> sector_means(degrees, degrees, {"superior": (45, 135), "nasal": (135, 225)}, sided=False)
    {'superior': 90.0, 'nasal': nan}
    """
    means = {}
    for name, (start, end) in sectors.items():
        inside = np.interp(np.arange(start + 0.25, end, 0.5), degrees, values, period=360)
        is_known = (sided or (start + end) % 360 == 180) and (
            np.isfinite(inside).mean() >= LEAST_COVERAGE
        )
        means[name] = float(np.nanmean(inside)) if is_known else np.nan
    return means
