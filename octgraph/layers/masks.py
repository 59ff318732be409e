"""Surfaces as label masks, and back.

`n` surfaces cut an A-scan into `n + 1` regions: 0 above the first surface, `n` below the last.
A voxel belongs to the region in which its centre lies.
"""

import torch
from torch import Tensor

from octgraph.surfaces import Heights

UNKNOWN = -1
"""The label of a voxel whose region is not known."""


def surfaces_to_mask(heights: Heights, depth: int) -> Tensor:
    """Labels `[..., z, x]` (int8) of heights `[n, ..., x]`.

    The voxels that a missing (NaN) surface could divide are `UNKNOWN`. Where surfaces cross,
    the layer between them is empty.

    >>> surfaces_to_mask(torch.tensor([[0.5], [2.5]]), depth=4).flatten().tolist()
    [0, 1, 1, 2]
    """
    rows = torch.arange(depth, device=heights.device).unsqueeze(-1)
    shape = (*heights.shape[1:-1], depth, heights.shape[-1])
    least = torch.zeros(shape, dtype=torch.int8, device=heights.device)
    most = torch.full_like(least, len(heights))
    for index, surface in enumerate(heights.unsqueeze(-2)):
        least.masked_fill_((rows >= surface) & (most > index), index + 1)
        most.masked_fill_((rows < surface) & (most > index), index)
    return least.masked_fill_(least != most, UNKNOWN)


def mask_to_surfaces(mask: Tensor, count: int) -> Heights:
    """The `count` ordered surfaces `[count, ..., x]` that best fit labels `[..., z, x]`.

    Each surface leaves the fewest voxels on its wrong side, so stray voxels do not move it. It is
    NaN where it would lie outside the image or touch `UNKNOWN` voxels.

    >>> mask_to_surfaces(torch.tensor([[0], [1], [1], [2]]), count=2).flatten().tolist()
    [0.5, 2.5]
    """
    known = mask != UNKNOWN
    last_row = mask.shape[-2] - 1
    surfaces = []
    for index in range(count):
        votes = (mask > index).to(torch.int8) * 2 - known.to(torch.int8)
        wrong, row_above = votes.cumsum(-2, dtype=torch.int32).min(-2, keepdim=True)
        next_is_known = known.gather(-2, (row_above + 1).clamp(max=last_row))
        found = (wrong < 0) & (row_above < last_row) & next_is_known
        surfaces.append(torch.where(found, row_above + 0.5, torch.nan).squeeze(-2))
    return torch.stack(surfaces)
