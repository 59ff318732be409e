"""Distances and values at places in maps `[y, x]`."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from octgraph.measure.thickness import Map


def distance_um(shape: Sequence[int], place: Sequence[float], spacing_um: Sequence[float]) -> Map:
    """How far each pixel lies from `place`, which is (y, x) in µm.

    >>> distance_um((1, 2), (4, 0), (1, 3))
    array([[4., 5.]])
    """
    y, x = (np.arange(shape[axis]) * spacing_um[axis] - place[axis] for axis in (0, 1))
    return np.asarray(np.hypot(y[:, None], x))


def values_at(values: Map, voxels: Map) -> Map:
    """Interpolate at (y, x) `[..., 2]`: NaN outside the map, or where the nearest are NaN."""
    at, known = np.moveaxis(voxels, -1, 0), np.isfinite(values)
    total, weight = (
        ndimage.map_coordinates(part.astype(float), at, order=1, mode="grid-constant")
        for part in (np.where(known, values, 0), known)
    )
    return np.asarray(total / np.where(weight >= 0.5, weight, np.nan))
