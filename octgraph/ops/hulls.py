"""Smooth a roundish region with convex hulls from outside and from inside."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import find_contours

Mask: TypeAlias = NDArray[np.bool_]
Points: TypeAlias = NDArray[np.float64]


def largest_piece(mask: Mask) -> Mask:
    """The largest 8-connected piece of a mask, without its holes."""
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return mask
    largest = 1 + np.bincount(pieces[mask] - 1).argmax()
    return np.asarray(ndimage.binary_fill_holes(pieces == largest))


def fit_hulls(mask: Mask) -> Mask:
    """The region halfway between the outermost and the innermost border of a mask's largest piece.

    The outermost is the convex hull of its edge. For the innermost, the edge is turned inside out
    by moving each point from the distance r to 2 max(r) - r, and that hull is turned back.
    """
    region = largest_piece(mask)
    if not region.any():
        return region
    centre = np.argwhere(region).mean(0)
    edge = np.concatenate(find_contours(np.pad(region, 1), 0.5)) - 1 - centre
    radii, rays = _polar(edge)
    around = 2 * radii.max()
    distances, directions = _polar(np.argwhere(np.ones_like(region)) - centre)
    outermost = _reach(edge, directions)
    innermost = around - _reach((around - radii)[:, None] * rays, directions)
    return np.asarray(distances <= (outermost + innermost) / 2).reshape(mask.shape)


def _polar(offsets: Points) -> tuple[Points, Points]:
    angles = np.arctan2(*offsets.T)
    return np.hypot(*offsets.T), np.stack([np.sin(angles), np.cos(angles)], 1)


def _reach(points: Points, directions: Points) -> Points:
    """How far the hull of points around the origin reaches in each direction."""
    sides = ConvexHull(points).equations
    return np.asarray(1 / (directions @ (sides[:, :2] / -sides[:, 2:]).T).max(1))
