"""How strong the retina's signal is: in the whole scan, and in each A-scan."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from octgraph.measure.thickness import Map
from octgraph.ops.resample import pool, pooling_factor, to_level
from octgraph.ops.slabs import by_slabs
from octgraph.scan import Geometry, Volume
from octgraph.surfaces import Heights

_ROW_UM, _COLUMN_UM = 16, 80
_VITREOUS_UM = (150, 20)  # above the ILM
_SLAB = 4  # B-scans at a time, which stay in the cache


class Signal(NamedTuple):
    """The brightest band of each A-scan, above the vitreous. NaN where the retina is unseen."""

    strength: Map
    """Relative to the scan's typical A-scan."""
    to_noise: Map
    """In standard deviations of the vitreous of the same B-scan; NaN too if none shows."""


def measure_signal(
    volume: Volume, geometry: Geometry, ilm: Heights, bm: Heights, first_row: Tensor
) -> Signal:
    """The signal between two surfaces. Rows above `first_row` were not scanned."""
    peak = by_slabs(partial(_peak, geometry), volume, ilm, bm, rows=_SLAB)
    vitreous = by_slabs(partial(_vitreous, geometry), volume, ilm, first_row, rows=_SLAB)
    dark, noise = vitreous.split(1, 1)
    contrast = peak - dark.where(dark.isfinite(), dark.nanmedian().nan_to_num(float(volume.min())))
    to_noise = (contrast / noise).nan_to_num(math.nan, math.nan, math.nan)
    return Signal(*(each.numpy(force=True) for each in (contrast / contrast.nanmedian(), to_noise)))


def _peak(geometry: Geometry, volume: Volume, ilm: Heights, bm: Heights) -> Tensor:
    z_factor = pooling_factor(_ROW_UM, geometry.spacing_z_um)
    x_factor = pooling_factor(_COLUMN_UM, geometry.spacing_x_um)
    coarse = pool(pool(volume, z_factor, dim=1), x_factor, dim=2)
    top, bottom = to_level(pool(torch.stack([ilm, bm]), x_factor, dim=2), z_factor)[:, :, None]
    rows = torch.arange(coarse.shape[1], device=coarse.device)[:, None]
    peak = coarse.masked_fill((rows < top - 1) | (rows > bottom + 1), -math.inf).amax(1)
    peak = peak.masked_fill((top + bottom)[:, 0].isnan(), math.nan)
    return peak.repeat_interleave(x_factor, dim=1)[:, : volume.shape[-1]]


def _vitreous(geometry: Geometry, volume: Volume, ilm: Heights, first_row: Tensor) -> Tensor:
    """The mean and the standard deviation `[y, 2]` of each B-scan just above the retina."""
    far, near = (round(height / geometry.spacing_z_um) for height in _VITREOUS_UM)
    steps = torch.arange(far - near, device=volume.device)[:, None]
    rows = (ilm.nan_to_num(-1).long() - far)[:, None] + steps
    weight = (rows >= first_row[:, None]).float().flatten(1)
    values = volume.gather(1, rows.clamp_(0, volume.shape[1] - 1)).float().flatten(1)
    count = weight.sum(1)
    mean = (values * weight).sum(1) / count
    return torch.stack([mean, ((values - mean[:, None]) * weight).norm(dim=1) / count.sqrt()], 1)
