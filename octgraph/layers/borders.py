"""The white margins that scanners paint outside the scanned area."""

import torch
from torch import Tensor

from octgraph.scan import Volume

WHITE = 0.97
"""The share of the brightness range that counts as white; compression blurs the exact value."""


def remove_borders(volume: Volume) -> tuple[Volume, Tensor, Tensor]:
    """Blacken white margins and pixels that are not finite.

    Also returns the first and the last scanned row `[y, x]` of each A-scan.
    """
    lowest, highest = volume.aminmax()
    if not (lowest.isfinite() and highest.isfinite()):
        lowest = volume.nan_to_num(torch.inf, torch.inf, torch.inf).amin().nan_to_num(posinf=0)
        volume = torch.where(volume.isfinite(), volume, lowest)
        highest = volume.amax()
    white = float(lowest) + WHITE * (float(highest) - float(lowest))

    bscans, depth, width = volume.shape
    first = torch.zeros(bscans, width, dtype=torch.long, device=volume.device)
    last = first + depth - 1
    bordered = (volume[:, [0, -1]] > white).flatten(1).any(1).nonzero().flatten().tolist()
    if bordered:
        volume = volume.clone()
    rows = torch.arange(depth, device=volume.device)[:, None]
    for y in bordered:
        is_white = volume[y] > white
        first[y] += _margin(is_white)
        last[y] -= _margin(is_white.flip(0))
        volume[y].masked_fill_((rows < first[y]) | (rows > last[y]), lowest)
    return volume, first, last


def _margin(is_white: Tensor) -> Tensor:
    """The rows that each column's leading white run takes, with the grey pixel that ends it."""
    run = is_white.cumprod(0, dtype=torch.uint8).sum(0)
    return run + (run > 0)
