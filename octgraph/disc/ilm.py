"""The ILM down to the floor of the cup, whose walls are too steep for the usual search."""

import math

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from octgraph.graph import optimal_surfaces
from octgraph.layers.locate import Retina
from octgraph.layers.recipe import Workspace
from octgraph.ops.bands import gather_band
from octgraph.ops.filters import gaussian, window_mean
from octgraph.ops.resample import from_level, pooling_factor, to_level
from octgraph.ops.subvoxel import refine_minimum
from octgraph.surfaces import Heights

_COARSE_UM, _FINE_UM = 16, 4
_WALL_SLOPE = 25
_SHOULDER_UM = 180
"""How far the usual search may cut into the rim to get down a wall."""


def follow_cup(work: Workspace) -> Heights:
    """The ILM, however steeply it falls.

    As in the thesis's repair, a search with loose limits may sink under the one with tight limits.
    It may not rise much above it, where it would only find specks in the vitreous.
    """
    geometry, retina = work.geometry, work.retina
    factor = pooling_factor(_COARSE_UM, geometry.spacing_z_um)
    row_um = factor * geometry.spacing_z_um
    image = _blur(work, work.pyramid.columns(factor), 18)
    reach = round(_SHOULDER_UM / geometry.spacing_x_um)
    highest = -max_pool1d(-retina.ilm, 2 * reach + 1, stride=1, padding=reach)
    highest = to_level(highest, factor) - 50 / row_um
    rows = torch.arange(image.shape[-1], device=image.device)
    cost = _first_tissue(image * (rows >= highest[..., None]), row_um)
    cost[..., -1] -= 0.6  # an A-scan with no tissue is taken to have it beyond the image
    step = math.ceil(_WALL_SLOPE * geometry.spacing_x_um / row_um)
    found = optimal_surfaces(cost[None], (None, step), solver=work.solver)[0]
    return _refine(work, from_level(refine_minimum(cost, found), factor))


def where_seen(ilm: Heights, retina: Retina) -> Heights:
    """The ILM, and NaN where it has left the image."""
    margin = 0.02 * (retina.last_row - retina.first_row)
    return ilm.where((ilm > retina.first_row + 1) & (ilm < retina.last_row - margin), torch.nan)


def _blur(work: Workspace, columns: Tensor, sigma_um: float) -> Tensor:
    """Brightness from 0 (background) to 1 (the RPE), with less speckle."""
    geometry, retina = work.geometry, work.retina
    columns = gaussian(columns, sigma_um / geometry.spacing_x_um, 1)
    columns = gaussian(columns, 0.8 * sigma_um / (geometry.bscan_step_um or math.inf), 0)
    return (columns - retina.dark).div_(retina.bright - retina.dark)


def _first_tissue(image: Tensor, row_um: float) -> Tensor:
    """Low at a rise in brightness that has nothing above it and thick tissue under it."""
    tissue = ((image - 0.1) / 0.16).clamp_(0, 1)
    rows = torch.eye(image.shape[-1], device=image.device)
    overlying = (rows.cumsum(-1) - rows / 2) * row_um / 130
    underlying = window_mean(rows, 60 / row_um) + window_mean(rows, 180 / row_um)
    return tissue @ (overlying - 0.7 * underlying) - image.clamp(0, 0.6) @ _rise(rows, 32 / row_um)


def _rise(columns: Tensor, length: float) -> Tensor:
    return window_mean(columns, length) - window_mean(columns, -length)


def _refine(work: Workspace, rough: Heights) -> Heights:
    factor = pooling_factor(_FINE_UM, work.geometry.spacing_z_um)
    row_um = factor * work.geometry.spacing_z_um
    room, margin = round(24 / row_um), round(12 / row_um) + 1
    top = to_level(rough, factor) - room
    band = gather_band(work.pyramid.columns(factor), top - margin, 2 * (room + margin) + 1)
    cost = -_rise(_blur(work, band, 20).clamp_(max=0.7), 12 / row_um)[..., margin:-margin]
    found = optimal_surfaces(cost[None], (None, 2), solver=work.solver)[0]
    return from_level(top + refine_minimum(cost, found), factor)
