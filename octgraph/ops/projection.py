"""A slab of a volume, seen from above."""

import torch
from torch import Tensor


def mean_between(volume: Tensor, upper: Tensor, lower: Tensor) -> Tensor:
    """The mean `[y, x]` of each column of `[y, z, x]` between two heights `[y, x]`.

    A voxel counts by the share of it that lies between them. It is NaN where that is nothing.

    >>> column = torch.tensor([0, 10, 40, 0]).reshape(1, 4, 1)
    >>> mean_between(column, torch.tensor([[0.5]]), torch.tensor([[2.0]]))
    tensor([[20.]])
    """
    rows = torch.arange(volume.shape[1], device=volume.device)[:, None]
    means = []
    for image, top, bottom in zip(volume, upper, lower, strict=True):
        share = (bottom.minimum(rows + 0.5) - top.maximum(rows - 0.5)).clamp_(min=0)
        means.append((share * image).sum(0) / share.sum(0))
    return torch.stack(means)
