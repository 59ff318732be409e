"""A volume at several resolutions in depth."""

import torch
from torch import Tensor

from octgraph.ops.resample import pool
from octgraph.ops.slabs import slab_rows


class Pyramid:
    """Levels of a volume `[y, z, x]`, each made when first asked for."""

    def __init__(self, volume: Tensor) -> None:
        self.volume = volume
        self._levels: dict[int, Tensor] = {}

    def columns(self, factor: int) -> Tensor:
        """Float columns `[y, x, z / factor]`, with depth contiguous so that bands gather fast."""
        if factor not in self._levels:
            rows, depth, width = self.volume.shape
            level = torch.empty(rows, width, -(-depth // factor), device=self.volume.device)
            slab = slab_rows(level[0].numel(), level)
            for source, target in zip(self.volume.split(slab), level.split(slab), strict=True):
                target.copy_(pool(source, factor, dim=1).mT)
            self._levels[factor] = level
        return self._levels[factor]
