"""The ILM down to the floor of the cup, whose walls are too steep for the usual search."""

import math

import torch
from torch import Tensor

from octgraph.graph import optimal_surfaces
from octgraph.layers.recipe import Workspace
from octgraph.ops.bands import gather_band
from octgraph.ops.filters import gaussian, window_mean
from octgraph.ops.resample import from_level, pooling_factor, to_level
from octgraph.ops.subvoxel import refine_minimum
from octgraph.surfaces import Heights

ROW_UM = 16
WALL_SLOPE = 20


def follow_cup(work: Workspace, rows: slice, columns: slice) -> Heights:
    """The ILM in a window of A-scans, however steeply it falls."""
    geometry, retina = work.geometry, work.retina
    factor = pooling_factor(ROW_UM, geometry.spacing_z_um)
    row_um = factor * geometry.spacing_z_um
    image = (work.pyramid.columns(factor)[rows, columns] - retina.dark) / (
        retina.bright - retina.dark
    )
    image = gaussian(image, 20 / geometry.spacing_x_um, 1)
    cost = _cost(image, row_um)
    step = math.ceil(WALL_SLOPE * geometry.spacing_x_um / row_um)
    found = optimal_surfaces(cost[None], (None, step), solver=work.solver)[0]
    return from_level(refine_minimum(cost, found), factor)


def _cost(image: Tensor, row_um: float) -> Tensor:
    tissue = ((image - 0.08) / 0.18).clamp(0, 1)
    overlying = (tissue.cumsum(-1) - tissue / 2) * row_um / 130
    image = image.clamp(0, 0.6)
    rise = window_mean(image, 32 / row_um) - window_mean(image, -32 / row_um)
    return overlying - rise - window_mean(tissue, 80 / row_um)
