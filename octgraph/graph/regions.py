"""In-region costs, folded into the on-surface costs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octgraph.errors import InputError
from octgraph.graph.arrays import Integers
from octgraph.graph.machine import require_memory


def add_region_cost(cost: NDArray[Any], region: NDArray[Any], offset: Integers) -> NDArray[Any]:
    """`cost`, plus what each height of a surface adds to the sum over the regions.

    Moving surface i past a row takes that row from region i + 1 and gives it to region i, so
    the running sum of their difference is a cost on the surface.
    """
    depth = cost.shape[-1]
    first_row = offset - offset.min(axis=0)
    rows = int(first_row.max(initial=0)) + depth
    expected = (len(cost) + 1, *cost.shape[1:-1])
    if region.shape[:-1] != expected or region.shape[-1] < rows:
        raise InputError(f"region_cost must have shape {(*expected, rows)}, not {region.shape}.")
    require_memory(8 * (cost.size + 4 * region[0].size), f"A region_cost of shape {region.shape}")
    region = region[..., :rows]
    largest = max(-float(region.min(initial=0)), float(region.max(initial=0)))
    if not np.isfinite(largest):
        raise InputError("region_cost holds NaN or infinity. Forbid heights in cost or bounds.")

    whole = cost.dtype.kind != "f" and region.dtype.kind != "f"
    if whole and max(-int(cost.min(initial=0)), int(cost.max(initial=0)), largest * rows) >= 2**61:
        raise InputError("Integer costs with regions must sum to less than 2^61; use floats.")
    total = cost.astype(np.int64 if whole else np.float64, order="C")
    above = np.zeros(region.shape[1:], total.dtype)
    for surface in range(len(cost)):
        np.subtract(
            region[surface, ..., :-1],
            region[surface + 1, ..., :-1],
            out=above[..., 1:],
            dtype=total.dtype,
        )
        np.cumsum(above, axis=-1, out=above)
        bands = np.lib.stride_tricks.sliding_window_view(above, depth, axis=-1)
        total[surface] += bands[*np.indices(expected[1:], sparse=True), first_row[surface]]
    return total
