"""Optimal surfaces over a grid of columns."""

import sys
from typing import Any

import numpy as np

from octgraph.errors import InfeasibleError, InputError
from octgraph.graph import pseudoflow


def optimal_surfaces(
    cost: Any,
    smoothness: Any,
    separation: Any = (),
    solver: str = "pseudoflow",
    *,
    offset: Any = None,
    bounds: Any = None,
    region_cost: Any = None,
    threads: int | None = None,
) -> Any:
    """Integer heights [surface, y, x] of least total cost [surface, y, x, depth]."""
    torch = sys.modules.get("torch")

    def array(value: Any) -> Any:
        is_tensor = torch is not None and isinstance(value, torch.Tensor)
        return value.detach().cpu().numpy() if is_tensor else np.asarray(value)

    values = array(cost).astype(np.float64)
    shape, depth = values.shape[:3], values.shape[3]
    base = np.broadcast_to(array(0 if offset is None else offset), shape).astype(np.int64)
    if np.isnan(values).any():
        raise InputError("cost holds NaN")
    if region_cost is not None:
        region = array(region_cost).astype(np.float64)
        step = region[:-1] - region[1:]
        rows = (base - base.min(0))[..., None] + np.arange(depth)
        values += np.take_along_axis(step.cumsum(-1) - step, rows, -1)
    values = np.minimum(values - values.min(-1, keepdims=True), 1e6)
    values = np.rint(values * 2**20).astype(np.int64).reshape(-1, depth)
    lo, hi = base, base + depth - 1
    if bounds is not None:
        lo, hi = np.maximum(lo, array(bounds[0])), np.minimum(hi, array(bounds[1]))
    ids = np.arange(base.size).reshape(shape)
    links = [(ids[:0], ids[:0], 0)]
    pairs = (ids[:, :-1], ids[:, 1:]), (ids[:, :, :-1], ids[:, :, 1:])
    for (p, q), step in zip(pairs, smoothness, strict=True):
        if step is not None:
            links += [(p, q, array(step)), (q, p, array(step))]
    for s, (least, most) in enumerate(separation):
        links += [(ids[s], ids[s + 1], -array(least)), (ids[s + 1], ids[s], array(most))]
    a, b, slack = (
        np.concatenate([np.broadcast_to(k[i], k[0].shape).ravel() for k in links]).astype(np.int32)
        for i in range(3)
    )
    lo, hi = lo.ravel().astype(np.int32), hi.ravel().astype(np.int32)
    if (lo > hi).any() or not pseudoflow.tighten(lo, hi, a, b, slack):
        raise InfeasibleError("no heights satisfy the limits")
    order = np.argsort(a, kind="stable")
    first = np.concatenate([[0], np.cumsum(np.bincount(a, minlength=lo.size))])
    heights = pseudoflow.pseudoflow(values, base.ravel(), lo, hi, first, b[order], slack[order])
    heights = heights.reshape(shape).astype(np.int64)
    if torch is not None and isinstance(cost, torch.Tensor):
        return torch.from_numpy(heights).to(cost.device)
    return heights
