"""Pull the disc's margin through a point."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from octgraph.errors import InputError

_REACH = np.radians(60)
_SAME_PLACE = np.radians(8)


def pin_margin(
    mask: NDArray[np.bool],
    point: tuple[float, float],
    spacing_um: tuple[float, float],
    held: Sequence[tuple[float, float]] = (),
) -> NDArray[np.bool]:
    """The disc `[y, x]` stretched from its centre, so that its margin meets `point` (y, x).

    The stretch fades within 60° on either side, or at the nearest of the `held` points.
    """
    centre, scale = np.argwhere(mask).mean(0), np.array([1j, 1]) * spacing_um
    ray = (point - centre) @ scale
    if abs(ray) < 2 * max(spacing_um):
        raise InputError("That is the middle of the disc. Click where its margin should be.")
    # The margin's distance along the ray, as a share of the click's, is the length covered.
    shares = np.linspace(0, 1, 2000) * np.hypot(*(np.multiply(mask.shape, spacing_um))) / abs(ray)
    along = centre[:, None] + np.outer(point - centre, shares)
    share = np.trapezoid(_coverage(mask, along), shares)

    turns = np.angle((np.reshape(held, (-1, 2)) - centre) @ scale / ray)
    after, before = (side[side > _SAME_PLACE].min(initial=_REACH) for side in (turns, -turns))
    offsets = np.moveaxis(np.indices(mask.shape), 0, -1) - centre
    turn = np.angle(offsets @ scale / ray)
    bump = np.cos(np.pi / 2 * np.minimum(np.where(turn > 0, turn / after, -turn / before), 1)) ** 2
    sources = centre + offsets / (1 + (1 / max(share, 0.05) - 1) * bump)[..., None]
    return np.asarray(_coverage(mask, np.moveaxis(sources, -1, 0)) >= 0.5)


def _coverage(mask: NDArray[np.bool], points: NDArray[np.floating]) -> NDArray[np.floating]:
    covered = ndimage.map_coordinates(mask.astype(float), points, order=1, mode="grid-constant")
    return np.asarray(covered)
