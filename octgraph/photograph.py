"""A fundus photograph, laid over a scan."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octgraph.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Photograph:
    """Where a scan lies on a photograph or SLO image, and what that shows there."""

    picture: NDArray[np.uint8]
    """The scanned area `[row, column, RGB]`, from edge to edge like any map of the scan."""
    pixels: NDArray[np.float32]
    """Each A-scan's row and column `[y, x, 2]` in the original, 0 at the first pixel's centre."""
    shape: tuple[int, int]
    """The original's rows and columns."""
    by: Literal["vessels", "landmarks"]
    correlation: float
    """Of the vessels in the two."""
    misfit_um: float
    """How far a typical part of the scan would still move to fit its own vessels best."""

    def carry(self, tracing: ArrayLike, *, name: str = "The tracing") -> NDArray[Any]:
        """The labels `[y, x]` under each A-scan of a tracing on the original; 0 beyond it."""
        labels = np.asarray(tracing)
        if labels.shape != self.shape:
            raise InputError(
                f"{name} has {labels.shape} pixels, but the photograph has {self.shape}."
            )
        nearest = (np.rint(self.pixels).astype(int) + 1).clip(0, np.add(self.shape, 1))
        return np.asarray(np.pad(labels, 1)[nearest[..., 0], nearest[..., 1]])
