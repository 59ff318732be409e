"""The slabs of the retina in which vessels show, seen from above (thesis 5.1.4)."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from octgraph.errors import InputError, SettingError
from octgraph.ops.bands import gather_band
from octgraph.ops.filters import gaussian
from octgraph.ops.projection import mean_between
from octgraph.scan import Scan
from octgraph.surfaces import SURFACES, Heights, Surfaces

Spacing: TypeAlias = tuple[float, float]
"""Micrometres between B-scans and between A-scans."""

POLARITY = {"shadow": -1, "body": 1, "outer": -1}
"""The projections, and whether a vessel is bright or dark in each."""

_OUTER_BAND_UM = 75
_WIDEST_SHADOW_UM = 240


def spacing_of(scan: Scan) -> Spacing:
    geometry = scan.geometry
    if geometry.bscan_step_um is None:
        raise InputError(f"{scan.path or 'The scan'} is no raster, so it has no view from above.")
    return geometry.bscan_step_um, geometry.spacing_x_um


def projections(
    scan: Scan, surfaces: Surfaces, names: Sequence[str] = ("shadow", "body")
) -> Tensor:
    """Mean brightness `[name, y, x]`, NaN where the retina is missing, as in the disc.

    `outer` lies between `mz_ez` and `bm`, as in the thesis. `shadow` has a fixed thickness under
    `mz_ez`, and `body` is the GCIPL with smoothed borders, so a slip of the surfaces at a vessel
    does not change them.
    """
    if unknown := [name for name in names if name not in POLARITY]:
        raise SettingError(f"A projection is one of {', '.join(POLARITY)}, not {unknown[0]!r}.")
    spacing = spacing_of(scan)
    heights, seen = bridge_shadows(surfaces, spacing)
    ilm, mz_ez = heights["ilm"], heights["mz_ez"]
    inner = ilm + blur(torch.stack([heights["rnfl_gcl"], heights["ipl_inl"]]) - ilm, 120, spacing)
    slabs = {
        "outer": (mz_ez, heights["bm"]),
        "shadow": (mz_ez, mz_ez + _OUTER_BAND_UM / scan.geometry.spacing_z_um),
        "body": (inner[0], inner[1]),
    }
    return torch.stack([_mean(scan, *slabs[name]) for name in names]).where(seen, torch.nan)


def bridge_shadows(surfaces: Surfaces, spacing: Spacing) -> tuple[dict[str, Heights], Tensor]:
    """Finite surfaces, and where they can be believed: all but gaps too wide for a shadow."""
    heights = surfaces.heights.float()
    ilm = fill(heights[0], spacing)
    filled = {name: ilm + fill(h - ilm, spacing) for name, h in zip(SURFACES, heights, strict=True)}
    gap = heights[SURFACES.index("mz_ez")].isnan().numpy(force=True)
    if not gap.all():
        core = distance_transform_edt(gap, spacing) > _WIDEST_SHADOW_UM / 2
        gap &= core.any() and distance_transform_edt(~core, spacing) < _WIDEST_SHADOW_UM
    return filled, heights[0].isfinite() & ~torch.from_numpy(gap).to(heights.device)


def fill(values: Tensor, spacing: Spacing) -> Tensor:
    """A map `[y, x]` with each NaN replaced by the nearest value, or by 0 if there is none."""
    missing = values.isnan().numpy(force=True)
    if missing.any():
        nearest = distance_transform_edt(missing, spacing, False, return_indices=True)
        values = values[tuple(torch.from_numpy(nearest.astype(np.int64)))]
    return values.nan_to_num()


def blur(images: Tensor, sigma_um: float, spacing: Spacing) -> Tensor:
    """A Gaussian over the last two axes, (y, x)."""
    return gaussian(gaussian(images, sigma_um / spacing[0], -2), sigma_um / spacing[1], -1)


def _mean(scan: Scan, upper: Heights, lower: Heights) -> Tensor:
    lower, top = lower.maximum(upper + 1), upper.floor().long()
    band = gather_band(scan.volume.transpose(1, 2), top, int((lower - top).max()) + 2)
    return mean_between(band.transpose(1, 2), upper - top, lower - top)
