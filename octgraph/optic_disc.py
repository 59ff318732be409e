"""The optic disc, its cup and its rim, seen from above."""

from dataclasses import dataclass

import torch
from torch import Tensor

from octgraph.errors import InputError

CLASSES = ("background", "rim", "cup")
"""The meaning of the labels 0, 1 and 2."""

CUP_PLANE_UM = 150.0
"""The usual height of the cup's reference plane above Bruch's membrane opening."""


@dataclass(frozen=True, eq=False)
class Disc:
    """Which A-scans `[y, x]` pass through the disc, and which of those through its cup.

    >>> Disc.from_labels(torch.tensor([[0, 1, 2]])).rim
    tensor([[False,  True, False]])
    """

    disc: Tensor
    cup: Tensor
    opening: Tensor | None = None
    """Points `[n, 3]` round Bruch's membrane opening, as (y, z, x) in voxels, if it was found."""
    seen: float = 1.0
    """The share of that ring on which the membrane plainly ends. The rest is interpolated."""
    bare: float = 0.0
    """The share of it on which atrophy has bared the membrane, whose end is then hard to see."""

    def __post_init__(self) -> None:
        if self.disc.ndim != 2 or self.disc.shape != self.cup.shape:
            raise InputError(
                "The disc and the cup must have the same shape [y, x], "
                f"not {list(self.disc.shape)} and {list(self.cup.shape)}."
            )
        if {self.disc.dtype, self.cup.dtype} != {torch.bool} or (self.cup & ~self.disc).any():
            raise InputError("The disc and the cup must be boolean, with the cup inside the disc.")

    @classmethod
    def from_labels(cls, labels: Tensor) -> "Disc":
        """The disc of a map `[y, x]` of indices into `CLASSES`."""
        return cls(labels > 0, labels == 2)

    @property
    def rim(self) -> Tensor:
        return self.disc & ~self.cup

    @property
    def labels(self) -> Tensor:
        """Each A-scan's index into `CLASSES`."""
        return self.disc.long() + self.cup
