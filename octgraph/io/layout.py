"""From where a scanner says that its B-scans lie, to scans in our axes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from octgraph.io.facts import SPACING_RANGES_UM, Facts
from octgraph.io.pixels import Pixels
from octgraph.io.stored import Content, Picture

# How far the ends of B-scans may stray from their pattern, as a share of their length.
_SLACK = 0.02


@dataclass(frozen=True, eq=False)
class Layout:
    """The B-scans of a file that form one scan. Points are (y, x) in µm."""

    order: Pixels
    """Which of the file's B-scans, in our order."""
    facts: Facts
    positions_um: Pixels
    mirrored: bool = False

    def content(
        self, pixels: Pixels, contours: Mapping[str, Pixels], localizer: Picture | None
    ) -> Content:
        """`pixels` and `contours` are those of the B-scans in `order`."""
        step = -1 if self.mirrored else 1
        return Content(
            np.ascontiguousarray(pixels[..., ::step]),
            {name: heights[..., ::step] for name, heights in contours.items()},
            self.positions_um,
            localizer,
        )


def lay_out(starts: Pixels, ends: Pixels, ascans: int, circles: Pixels) -> list[Layout]:
    """The scans that B-scans form. Where `circles` is true, the end is a circle's centre."""
    if not (np.isfinite(starts).all() and np.isfinite(ends).all()):
        raise ValueError("its B-scans have no positions.")
    lengths = np.linalg.norm(ends - starts, axis=1)
    if not lengths.all():
        raise ValueError("one of its B-scans has no length.")
    layouts = []
    left = np.flatnonzero(~circles)
    while left.size:  # One scan has one spacing.
        alike = abs(lengths[left] - lengths[left[0]]) <= _SLACK * lengths[left[0]]
        layouts.append(_lines(left[alike], starts[left[alike]], ends[left[alike]], ascans))
        left = left[~alike]
    return layouts + [_circle(i, starts[i], ends[i], ascans) for i in np.flatnonzero(circles)]


def circles_of_a_star(starts: Pixels, ends: Pixels) -> Pixels:
    """Which B-scans end where the first two cross: the circles of a star-and-circles scan."""
    middles, reach = (starts + ends) / 2, _SLACK * np.linalg.norm(ends[0] - starts[0])
    is_star = len(starts) > 2 and np.linalg.norm(middles[1] - middles[0]) < reach
    return np.asarray(is_star & (np.linalg.norm(ends - middles[0], axis=1) < reach))


def _lines(order: Pixels, starts: Pixels, ends: Pixels, ascans: int) -> Layout:
    spans, middles = ends - starts, (starts + ends) / 2
    length = float(np.linalg.norm(spans, axis=1).mean())
    facts: dict[str, str | float] = {"pattern": "lines", "spacing_x_um": length / ascans}
    shares = (np.arange(ascans)[:, None] + 0.5) / ascans
    positions = starts[:, None] + shares * spans[:, None]
    if abs(spans - spans[0]).max() > _SLACK * length:
        if abs(middles - middles[0]).max() <= _SLACK * length:
            facts["pattern"] = "radial"
        return Layout(order, facts, positions)

    mirrored = bool(spans[0, 1] < -_SLACK * length)
    along = spans.mean(axis=0) / length * (-1 if mirrored else 1)
    downward = middles @ [along[1], -along[0]]
    ranks = np.argsort(downward, kind="stable")
    steps = np.diff(downward[ranks])
    least, most = SPACING_RANGES_UM["spacing_y_um"]
    aligned = np.ptp(middles @ along) <= _SLACK * length
    if steps.size and aligned and steps.min() >= least and steps.mean() <= most:
        facts |= {"pattern": "raster", "spacing_y_um": float(steps.mean())}
    return Layout(order[ranks], facts, positions[ranks, :: -1 if mirrored else 1], mirrored)


def _circle(index: int, start: Pixels, centre: Pixels, ascans: int) -> Layout:
    """Circles run temporal, superior, nasal, inferior: so upward first, from either side."""
    radius = float(np.linalg.norm(start - centre))
    turn = 1 if start[1] < centre[1] else -1
    angles = np.arctan2(*(start - centre)) + turn * 2 * np.pi * np.arange(ascans) / ascans
    positions = centre + radius * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    facts: Facts = {"pattern": "circle", "spacing_x_um": 2 * np.pi * radius / ascans}
    return Layout(np.array([index]), facts, positions[None])
