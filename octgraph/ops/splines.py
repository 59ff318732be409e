"""Thin-plate splines."""

import torch
from torch import Tensor


def thin_plate_spline(points: Tensor, values: Tensor, queries: Tensor) -> Tensor:
    """The least bent surface through `values` `[n, ...]` at `points` `[n, axes]`, at `queries`."""
    from scipy.interpolate import RBFInterpolator  # slow to import, and seldom needed

    varying = points.amax(0) > points.amin(0)  # points on a line have no plane to fit
    known, wanted = (at[:, varying].double().numpy(force=True) for at in (points, queries))
    spline = RBFInterpolator(known, values.numpy(force=True), kernel="thin_plate_spline")
    return torch.from_numpy(spline(wanted)).to(values)
