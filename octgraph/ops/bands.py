"""Bands of a volume that follow a surface."""

import torch
from torch import Tensor


def gather_band(columns: Tensor, top: Tensor, rows: int) -> Tensor:
    """`rows` samples of each column `[..., depth]`, from its own `top` `[...]` downward.

    A float `top` interpolates. Beyond either end of a column, the end value repeats.

    >>> gather_band(torch.tensor([[0.0, 10.0, 20.0]]), torch.tensor([0.5]), rows=3)
    tensor([[ 5., 15., 20.]])
    """
    if top.is_floating_point():
        whole = top.floor()
        band = gather_band(columns, whole.long(), rows + 1).to(top.dtype)
        return band[..., :-1].lerp(band[..., 1:], (top - whole)[..., None])
    depth = columns.shape[-1]
    is_plain = columns.is_contiguous() and top.shape == columns.shape[:-1]
    if not (is_plain and 0 < rows <= depth and top.numel()):
        return _gather(columns, top, rows)
    # Copying each band whole is several times quicker than an index for each sample.
    start = top.clamp(0, depth - rows).flatten()
    windows = columns.flatten().unfold(0, rows, 1)
    band = windows.index_select(0, start + depth * torch.arange(len(start), device=top.device))
    beyond = top.flatten() - start
    (cut,) = beyond.nonzero(as_tuple=True)
    band[cut] = _gather(band[cut], beyond[cut], rows)
    return band.view(*top.shape, rows)


def _gather(columns: Tensor, top: Tensor, rows: int) -> Tensor:
    index = top[..., None] + torch.arange(rows, device=top.device)
    return columns.gather(-1, index.clamp_(0, columns.shape[-1] - 1))


def flatten(volume: Tensor, reference: Tensor, *, depth: int) -> tuple[Tensor, Tensor]:
    """Roll each column of `[..., y, z, x]` so that the finite `reference` lies at row `depth`.

    Also returns the shifts `[y, x]`, which flatten heights when added to them. They are whole
    voxels and the rows wrap around, so `unflatten` restores the volume exactly.
    """
    shifts = depth - reference.round().long()
    return unflatten(volume, -shifts), shifts


def unflatten(volume: Tensor, shifts: Tensor) -> Tensor:
    """Undo `flatten`."""
    size = volume.shape[-2]
    rows = torch.arange(size, device=volume.device)[:, None]
    restored = torch.empty_like(volume)
    for y, shift in enumerate(shifts % size):  # one index for all would be 8 bytes a voxel
        image = volume[..., y, :, :]
        twice = torch.cat([image, image], -2)  # quicker than a remainder for each voxel
        restored[..., y, :, :] = twice.gather(-2, (rows + shift).expand_as(image))
    return restored
