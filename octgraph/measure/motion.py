"""Sideways eye movements between the B-scans of a raster, seen as a tear in the thickness map."""

import math
from typing import NamedTuple

import numpy as np
import torch

from octgraph.measure.thickness import Map
from octgraph.ops.resample import pool, pooling_factor

_COLUMN_UM = 45
_ROW_UM = 125  # Surfaces are smoothed over closer B-scans, which spreads a tear out.
_SHIFTS_UM = (150, 1000)
_SMOOTH_UM = 0.5
_LEAST_GAIN = 2.5


class Jump(NamedTuple):
    """The eye moved by about `shift_um` just before the B-scan `y`."""

    y: int
    shift_um: float


def find_jump(retina_um: Map, spacing_y_um: float, spacing_x_um: float) -> Jump | None:
    """The clearest place at which sliding all later B-scans sideways mends the map, if any.

    The measure of a tear is the third difference along y, which a smooth slope or dome lacks.
    """
    factor = pooling_factor(_COLUMN_UM, spacing_x_um)
    values = pool(torch.from_numpy(retina_um), factor, dim=1).numpy()
    step_um, width = factor * spacing_x_um, values.shape[1]
    least, most = (round(shift / step_um) for shift in _SHIFTS_UM)
    stride = pooling_factor(_ROW_UM, spacing_y_um)
    if (count := len(values) - 3 * stride) < 1 or width < 2 * most:
        return None
    # The thickness midway between two B-scans, as the two on either side predict it.
    rows = [values[index * stride :][:count] for index in range(4)]
    before, after = 1.5 * rows[1] - 0.5 * rows[0], 1.5 * rows[2] - 0.5 * rows[3]
    padded = np.pad(after, ((0, 0), (most, most)), constant_values=np.nan)
    slid = np.lib.stride_tricks.sliding_window_view(padded, width, axis=1)
    mended, torn = abs(slid - before[:, None]), abs(after - before)[:, None]
    known = np.isfinite(mended + torn)
    floor = _SMOOTH_UM * known.sum(-1) + 1e-6
    gain = np.where(known, torn, 0).sum(-1) / (np.where(known, mended, 0).sum(-1) + floor)
    gain[known.mean(-1) < 0.5] = 0
    y, best = np.unravel_index(gain.argmax(), gain.shape)
    shift = abs(int(best) - most)
    is_jump = gain[y, best] > _LEAST_GAIN and shift >= least
    return Jump(int(y) + math.ceil(1.5 * stride), shift * step_um) if is_jump else None
