"""Surfaces as label masks, and back.

`n` surfaces cut an A-scan into `n + 1` regions: 0 above the first surface, `n` below the last.
A voxel belongs to the region in which its centre lies.
"""

from collections.abc import Iterator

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
    depth, known = mask.shape[-2], mask != UNKNOWN
    surfaces = []
    for above in _rows_above(mask, count):
        found = (above > 0) & (above < depth) & known.gather(-2, above.clamp(max=depth - 1))
        surfaces.append(torch.where(found, above - 0.5, torch.nan).squeeze(-2))
    return torch.stack(surfaces)


def out_of_order(mask: Tensor, count: int) -> Tensor:
    """Which voxels lie on the wrong side of a surface that `mask_to_surfaces` fits.

    >>> out_of_order(torch.tensor([[0], [1], [1], [0], [1], [1]]), count=1).flatten().tolist()
    [False, False, False, True, False, False]
    """
    rows = torch.arange(mask.shape[-2], device=mask.device).unsqueeze(-1)
    fitted = torch.zeros_like(mask)
    for above in _rows_above(mask, count):
        fitted += rows >= above
    return (fitted != mask) & (mask != UNKNOWN)


def _rows_above(mask: Tensor, count: int) -> Iterator[Tensor]:
    """How many rows `[..., 1, x]` lie above each surface's best cut: the fewest, in a tie."""
    # Sums and minima are several times quicker along the last axis.
    mask = mask.mT.contiguous()
    known = (mask != UNKNOWN).to(torch.int8)
    for index in range(count):
        votes = (mask > index).to(torch.int8) * 2 - known
        gain, last_above = votes.cumsum(-1, dtype=torch.int32).min(-1, keepdim=True)
        yield torch.where(gain < 0, last_above + 1, 0).mT
