"""From a network's beliefs to ordered, smooth surfaces, by the exact search.

A height costs the error to be expected there, so the search returns the surfaces of least
expected unsigned error among all that keep the limits.
"""

import math

import torch
from torch import Tensor

from octgraph.graph import optimal_surfaces
from octgraph.layers.belief import QUANTILES, expected_error
from octgraph.ops.curves import smooth_curves
from octgraph.scan import Geometry
from octgraph.surfaces import Heights

AGREEMENT_UM = 120
"""A step in a surface is believed if it holds for half this distance, and for two columns."""
REACH_UM = 60
"""How far the search may stray from the guide, besides what the slope allows between B-scans."""
SURE_ROWS = 0.7
"""The expected error of a surface that is well seen."""


def column_heights(belief: Tensor) -> Heights:
    """The best height of each column `[surface, y, x, QUANTILES]` taken alone: its median."""
    return belief[..., QUANTILES // 2]


def searched_heights(belief: Tensor, geometry: Geometry, *, slope: float, solver: str) -> Heights:
    """The best heights `[surface, y, x]` that are in order and have no spikes.

    Neighbours may differ by `slope` (µm per µm), plus the step of a guide there: the running
    median of the columns' own choices. So the wall of a cup or a cyst stays steep, and a lone
    column or B-scan that disagrees with its neighbours is overruled.
    """
    row_um, x_um, y_um = geometry.spacing_z_um, geometry.spacing_x_um, geometry.bscan_step_um
    alone = column_heights(belief)
    guide = _running_median(alone, x_um, dim=2)
    rise_x, rise_y = (math.ceil(slope * (um or 0) / row_um) for um in (x_um, y_um))
    if y_um:
        # What all surfaces of a B-scan share is the eye's motion, and no disagreement.
        shared = guide.diff(dim=1, prepend=guide[:, :1]).median(0).values.cumsum(0)
        guide = _running_median(guide - shared, y_um, dim=1) + shared
    guide = guide.round().long().sort(0).values

    # The guide keeps every limit, so a band that holds it always has a solution.
    reach = math.ceil(REACH_UM / row_um) + rise_y
    wanted = alone.round().long().clamp(guide - reach, guide + reach)
    first, last = wanted.minimum(guide) - 1, wanted.maximum(guide) + 1
    rows = range(int((last - first).max()) + 1)
    cost = belief.new_zeros(*first.shape, len(rows))
    for row in rows:
        inside = (first + row <= last).nonzero(as_tuple=True)
        cost[..., row][inside] = expected_error(belief[inside], first[inside] + row)

    along_y = rise_y + guide.diff(dim=1).abs() if y_um else None
    along_x = rise_x + guide.diff(dim=2).abs()
    separation = [(0, None)] * (len(belief) - 1)
    found = optimal_surfaces(
        cost, (along_y, along_x), separation, solver, offset=first, bounds=(first, last)
    )
    # The cost is least at the median, so this is its minimum within a row of the choice.
    return alone.clamp(found - 1, found + 1)


def steadied(heights: Heights, error: Tensor, length: float) -> Heights:
    """Smooth heights along x, over about `length` columns, and more where they are less sure.

    No height moves by more than its expected `error`, so what is clearly seen stays sharp.
    """
    trust = (SURE_ROWS / error.clamp(min=0.1)) ** 2
    return smooth_curves(heights, trust, length).clamp(heights - error, heights + error)


def _running_median(heights: Heights, spacing_um: float, dim: int) -> Heights:
    size, radius = heights.shape[dim], max(1, round(AGREEMENT_UM / 2 / spacing_um))
    padded = torch.arange(-radius, size + radius, device=heights.device).clamp(0, size - 1)
    return heights.index_select(dim, padded).unfold(dim, 2 * radius + 1, 1).median(-1).values
