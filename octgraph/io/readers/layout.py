"""From where a scanner says that its B-scans lie, to scans in our axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from octgraph.io.facts import SPACING_RANGES_UM, Facts
from octgraph.io.pixels import Pixels
from octgraph.io.stored import Content, Picture

# How far the ends of B-scans may stray from their pattern, as a share of their length.
_SLACK = 0.02
# Scanners tilt a pattern along the line from fovea to disc, and measure in its axes.
_MOST_TILT = np.radians(20)


@dataclass(frozen=True, eq=False)
class Layout:
    """The B-scans of a file that form one scan. Points are (y, x) in µm."""

    order: Pixels
    """Which of the file's B-scans, in our order."""
    facts: Facts
    positions_um: Pixels
    columns: Pixels | slice = field(default_factory=lambda: slice(None))
    """The file's A-scans, in our order."""

    def content(
        self, pixels: Pixels, contours: Mapping[str, Pixels], localizer: Picture | None
    ) -> Content:
        """`pixels` and `contours` are those of the B-scans in `order`."""
        return Content(
            np.ascontiguousarray(pixels[..., self.columns]),
            {name: heights[..., self.columns] for name, heights in contours.items()},
            self.positions_um,
            localizer,
        )


def lay_out(
    starts: Pixels, ends: Pixels, ascans: int, turns: Pixels, eye: object = None
) -> list[Layout]:
    """The scans that B-scans form.

    `turns` is 0 for a line, 1 for a clockwise circle and -1 for the reverse. A circle's end is
    its centre.
    """
    if not (abs(np.stack([starts, ends])) < 1e9).all():
        raise ValueError("its B-scans have no positions.")
    lengths = np.linalg.norm(ends - starts, axis=1)
    if not (lengths.all() and ascans > 0):
        raise ValueError("one of its B-scans has no length.")
    layouts = []
    left = np.flatnonzero(turns == 0)
    while left.size:  # One scan has one spacing.
        alike = abs(lengths[left] - lengths[left[0]]) <= _SLACK * lengths[left[0]]
        layouts.append(_lines(left[alike], starts[left[alike]], ends[left[alike]], ascans))
        left = left[~alike]
    circles = np.flatnonzero(turns).tolist()
    return layouts + [_circle(i, starts[i], ends[i], ascans, turns[i], eye) for i in circles]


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

    columns = slice(None, None, -1 if spans[0, 1] < -_SLACK * length else 1)
    along = spans.mean(axis=0) / length * columns.step
    downward = middles @ [along[1], -along[0]]
    ranks = np.argsort(downward, kind="stable")
    steps = np.diff(downward[ranks])
    least, most = SPACING_RANGES_UM["spacing_y_um"]
    is_upright = np.ptp(middles @ along) <= _SLACK * length and along[1] > np.cos(_MOST_TILT)
    if steps.size and is_upright and least <= steps.min() and steps.max() <= most:
        facts |= {"pattern": "raster", "spacing_y_um": float(steps.mean())}
    return Layout(order[ranks], facts, positions[ranks, columns], columns)


def _circle(
    index: int, start: Pixels, centre: Pixels, ascans: int, turn: int, eye: object
) -> Layout:
    """Where the eye is known, the A-scans come to run temporal, superior, nasal, inferior."""
    radius, columns = float(np.linalg.norm(start - centre)), np.arange(ascans)
    angles = np.arctan2(*(start - centre)) + turn * 2 * np.pi * columns / ascans
    directions = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    if eye in ("OD", "OS"):
        nasal = 1 if eye == "OD" else -1
        temporal = -nasal * directions[:, 1]
        first = 0 if temporal[0] > np.cos(_MOST_TILT) else temporal.argmax()
        columns = (first + turn * nasal * columns) % ascans
    facts: Facts = {"pattern": "circle", "spacing_x_um": 2 * np.pi * radius / ascans}
    return Layout(np.array([index]), facts, centre + radius * directions[None, columns], columns)
