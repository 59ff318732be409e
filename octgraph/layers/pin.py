"""Pin a surface to a point, and search again around it. It works on any model's surfaces.

The unknown of each column is how far its surface moves toward the click, in equal steps of which
the click is a whole number. So the click is met exactly, and what stays put stays to the last bit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from octgraph.errors import InfeasibleError
from octgraph.graph import Links, Problem, solve
from octgraph.layers.pin_costs import image_cost
from octgraph.scan import Scan

Floats: TypeAlias = NDArray[np.floating]
Steps: TypeAlias = NDArray[np.int64]

_THINNEST_UM = 8
"""A layer that is pushed keeps this much of its thickness."""
_THICKEST_UM = np.array([math.inf, 110, 90, math.inf, 60, math.inf, 30, math.inf, 45, math.inf])
"""A layer that cannot swell pulls its other surface along once it is this thick."""
_FINEST_STEP_UM, _MOST_STEPS = 1.0, 20
_OVERSHOOT = 1.2
_SLOPE = 0.25
_SAME_PLACE_UM = 40
_BLUR_UM = 25
_TRUST_IN_BUMP = 0.4
_PUSH = 0.1


class Pin(NamedTuple):
    """A column in which a surface was put by hand."""

    surface: int
    y: int
    x: int


def pin_surface(
    scan: Scan, heights: Floats, pin: Pin, z: float, *, radius_um: float, held: Sequence[Pin] = ()
) -> NDArray[np.float32]:
    """Heights `[11, y, x]` in which `pin` lies at row `z`, changed only within `radius_um` of it.

    The `held` pins stay where they are, unless the new one replaces or contradicts them.
    """
    window = _Window.about(pin, scan, radius_um)
    old = heights[:, window.rows, window.columns]
    base = _filled(heights, window, pin, z)
    surface, centre = pin.surface, window.local(pin)
    fixed = np.zeros(base.shape, bool)
    for other in filter(window.holds, held):
        fixed[window.local(other)] = True
    fixed[surface] &= window.distance_um > _SAME_PLACE_UM

    new = base
    if abs(shift := z - base[centre]) > 1e-3:
        new = _smoothed(
            base + _moves(scan, base, window, centre, shift, fixed), base, window, fixed
        )
        new = _ordered(new, surface).clip(-0.5, scan.volume.shape[1] - 0.5)
        new = np.where(new[surface] == base[surface], base, new)
    new[centre] = z
    is_seen = np.isfinite(old)
    if not is_seen[centre]:  # A click where the model saw nothing says that there is something.
        is_seen[surface] |= window.distance_um < radius_um / 2
    corrected = heights.astype(np.float32)
    corrected[:, window.rows, window.columns] = np.where(is_seen, new, np.nan)
    return corrected


@dataclass(frozen=True)
class _Window:
    """The columns about a click. `bump` falls from 1 there to 0 at the radius."""

    rows: slice
    columns: slice
    spacing_um: tuple[float, float]
    distance_um: Floats
    bump: Floats

    @classmethod
    def about(cls, pin: Pin, scan: Scan, radius_um: float) -> "_Window":
        # B-scans that are not neighbours lie out of reach.
        spacing_um = (scan.geometry.bscan_step_um or 2 * radius_um, scan.geometry.spacing_x_um)
        spans, offsets = [], []
        for at, step, size in zip(pin[1:], spacing_um, scan.volume.shape[::2], strict=True):
            reach = int(radius_um / step)
            spans.append(slice(max(at - reach, 0), min(at + reach + 1, size)))
            offsets.append((np.arange(size)[spans[-1]] - at) * step)
        distance_um = np.hypot(offsets[0][:, None], offsets[1])
        bump = np.cos(np.pi / 2 * distance_um / radius_um) ** 2 * (distance_um < radius_um)
        return cls(spans[0], spans[1], spacing_um, distance_um, bump)

    def holds(self, pin: Pin) -> bool:
        return self.rows.start <= pin.y < self.rows.stop and (
            self.columns.start <= pin.x < self.columns.stop
        )

    def local(self, pin: Pin) -> Pin:
        return Pin(pin.surface, pin.y - self.rows.start, pin.x - self.columns.start)


def _filled(heights: Floats, window: _Window, pin: Pin, z: float) -> Floats:
    """The window's heights, with each gap filled from nearby and kept between what was seen."""
    seen = heights[:, window.rows, window.columns].astype(np.float64)
    filled = seen.copy()
    for values in filled:
        if (gaps := np.isnan(values)).any() and not gaps.all():
            nearest = ndimage.distance_transform_edt(gaps, window.spacing_um, False, True)
            values[:] = values[*nearest]
    filled = np.fmax(np.nan_to_num(filled, nan=z), np.fmax.accumulate(seen))
    filled = np.fmin(np.maximum.accumulate(filled), np.fmin.accumulate(seen[::-1])[::-1])
    return np.where(np.isnan(seen), filled, seen)


def _moves(
    scan: Scan, base: Floats, window: _Window, centre: Pin, shift: float, fixed: NDArray[np.bool]
) -> Floats:
    """How far each surface moves, in voxels: the optimum of the graph that `centre` limits."""
    row_um = scan.geometry.spacing_z_um
    count = min(math.ceil(abs(shift) * row_um / _FINEST_STEP_UM), _MOST_STEPS)
    step = shift / count
    room = np.ceil(count * _OVERSHOOT * np.minimum(4 * window.bump, 1)).astype(np.int64)
    least, most = _gap_limits(np.diff(base, axis=0) * row_um, step * row_um)
    highest = _reaches(room, centre.surface, least, most)
    # An earlier pin gives way only if the click itself forces its surface to move.
    forced = _reaches(count * (window.distance_um == 0), centre.surface, least, most)
    highest[fixed & (forced == 0)] = 0

    steps = np.arange(room.max() + 1)
    cost = np.tile(np.float32(_PUSH * steps / count), (*base.shape, 1))
    cost[centre.surface] = image_cost(
        scan.volume[window.rows, :, window.columns],
        base[centre.surface][..., None] + step * steps,
        centre,
        count,
        (*window.spacing_um, row_um),
    )
    cost[centre.surface] += _TRUST_IN_BUMP * abs(steps / count - window.bump[..., None] ** 2)
    columns = np.arange(base.size).reshape(base.shape)
    order = Links(columns[:-1], columns[1:], least, most)
    slope = _SLOPE
    while True:
        limits = [
            _smoothness(base / step, columns, centre.surface, axis, slope * um / abs(step * row_um))
            for axis, um in enumerate(window.spacing_um)
        ]
        try:
            return step * solve(Problem(cost, [order, *limits], bounds=(forced, highest)))
        except InfeasibleError:  # The click is too far for this slope, or too near another pin.
            slope *= 1.5


def _gap_limits(thickness_um: Floats, step_um: float) -> tuple[Steps, Steps]:
    """The least and the most steps by which a surface may move farther than the one above it."""
    thinner = (np.minimum(thickness_um, _THINNEST_UM) - thickness_um) / step_um
    thicker = (np.maximum(thickness_um, _THICKEST_UM[:, None, None]) - thickness_um) / step_um
    least, most = np.sort([thinner, thicker], axis=0).clip(-2 * _MOST_STEPS, 2 * _MOST_STEPS)
    return least.astype(np.int64), most.astype(np.int64)


def _reaches(moves: Steps, surface: int, least: Steps, most: Steps) -> Steps:
    """How far every surface is pushed or pulled if `surface` makes `moves`."""
    reaches = np.zeros((len(least) + 1, *moves.shape), np.int64)
    reaches[surface] = moves
    for upper in range(surface, len(least)):
        reaches[upper + 1] = (reaches[upper] + least[upper]).clip(0)
    for upper in reversed(range(surface)):
        reaches[upper] = (reaches[upper + 1] - most[upper]).clip(0)
    return reaches


def _smoothness(base: Floats, columns: Steps, surface: int, axis: int, rise: float) -> Links:
    """Neighbours move alike, but for `rise` and what undoes a step that only this surface has."""
    slopes = np.diff(base, axis=axis + 1)
    undoing = np.rint(np.median(slopes, axis=0) - slopes[surface])
    line = np.moveaxis(columns[surface], axis, 0)
    undoing = np.moveaxis(undoing, axis, 0)
    allowed = math.ceil(min(rise, 2 * _MOST_STEPS))
    return Links(line[:-1], line[1:], undoing.clip(max=0) - allowed, undoing.clip(0) + allowed)


def _smoothed(new: Floats, base: Floats, window: _Window, fixed: NDArray[np.bool]) -> Floats:
    """Round off the steps of what moved, but not at the pins."""
    sigma = _BLUR_UM / window.spacing_um[1]
    pins = fixed.any(0) | (window.distance_um == 0)
    from_pins_um = ndimage.distance_transform_edt(~pins, window.spacing_um)
    weight = np.minimum(abs(new - base), 1) * np.minimum(from_pins_um / (2 * _BLUR_UM), 1)
    blurred = ndimage.gaussian_filter1d(new, sigma, axis=2, mode="nearest")
    return np.asarray(new + weight * (blurred - new))


def _ordered(heights: Floats, surface: int) -> Floats:
    """Where surfaces cross, those farther from `surface` give way."""
    above = np.minimum.accumulate(heights[surface::-1])[:0:-1]
    return np.concatenate([above, np.maximum.accumulate(heights[surface:])])
