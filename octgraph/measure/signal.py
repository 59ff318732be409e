"""How strong the retina's signal is: in the whole scan, and in each A-scan."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from octgraph.measure.thickness import Map
from octgraph.ops.pyramid import Pyramid
from octgraph.ops.resample import pool, pooling_factor, to_level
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
    z_factor = pooling_factor(_ROW_UM, geometry.spacing_z_um)
    x_factor = pooling_factor(_COLUMN_UM, geometry.spacing_x_um)
    coarse = pool(Pyramid(volume).columns(z_factor), x_factor, dim=1)
    top, bottom = to_level(pool(torch.stack([ilm, bm]), x_factor, dim=2), z_factor)
    rows = torch.arange(coarse.shape[-1], device=coarse.device)
    coarse.masked_fill_((rows < top[..., None] - 1) | (rows > bottom[..., None] + 1), -math.inf)
    peak = coarse.amax(-1).masked_fill((top + bottom).isnan(), math.nan)
    peak = peak.repeat_interleave(x_factor, dim=1)[:, : volume.shape[-1]]

    vitreous = zip(volume.split(_SLAB), ilm.split(_SLAB), first_row.split(_SLAB), strict=True)
    dark, noise = torch.cat([_vitreous(*slab, geometry) for slab in vitreous], 1)
    contrast = peak - dark.where(dark.isfinite(), dark.nanmedian().nan_to_num(float(volume.min())))
    to_noise = (contrast / noise).nan_to_num(math.nan, math.nan, math.nan)
    return Signal(*(each.numpy(force=True) for each in (contrast / contrast.nanmedian(), to_noise)))


def _vitreous(volume: Volume, ilm: Heights, first_row: Tensor, geometry: Geometry) -> Tensor:
    """The mean and the standard deviation `[2, y, 1]` of each B-scan just above the retina."""
    far, near = (round(height / geometry.spacing_z_um) for height in _VITREOUS_UM)
    rows = (ilm.nan_to_num(-1).long() - far)[:, None] + torch.arange(far - near).to(first_row)[
        :, None
    ]
    weight = (rows >= first_row[:, None]).float().flatten(1)
    values = volume.gather(1, rows.clamp_(0, volume.shape[1] - 1)).float().flatten(1)
    count = weight.sum(1, keepdim=True)
    mean = (values * weight).sum(1, keepdim=True) / count
    return torch.stack([mean, ((values - mean) * weight).norm(dim=1, keepdim=True) / count.sqrt()])
