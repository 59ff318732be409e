"""Separable linear filters. Beyond either end, the end value repeats."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def correlate(values: Tensor, taps: Sequence[float], dim: int) -> Tensor:
    """The weighted sum of an odd number of neighbours about each sample.

    >>> correlate(torch.tensor([0.0, 1.0, 4.0]), [-1, 0, 1], dim=0)
    tensor([1., 4., 3.])
    """
    size, radius = values.shape[dim], len(taps) // 2
    margin = list(values.shape)
    margin[dim] = radius
    first, last = (values.narrow(dim, end, 1).expand(margin) for end in (0, size - 1))
    padded = torch.cat([first, values, last], dim)
    result = padded.narrow(dim, 0, size) * taps[0]
    for start, tap in enumerate(taps[1:], 1):
        if tap:
            result.add_(padded.narrow(dim, start, size), alpha=tap)
    return result


def gaussian(values: Tensor, sigma: float, dim: int) -> Tensor:
    """Blur with a standard deviation of `sigma` samples."""
    if sigma < 0.3:  # the neighbours would weigh under 1 %
        return values
    radius = math.ceil(2.5 * sigma)
    taps = [math.exp(-0.5 * (step / sigma) ** 2) for step in range(-radius, radius + 1)]
    total = sum(taps)
    return correlate(values, [tap / total for tap in taps], dim)


def blur(images: Tensor, sigma: float, spacing: Sequence[float]) -> Tensor:
    """A Gaussian over the last two axes. `sigma` is in the unit of their `spacing`."""
    return gaussian(gaussian(images, sigma / spacing[0], -2), sigma / spacing[1], -1)


def box(values: Tensor, radius: int, dim: int) -> Tensor:
    """The mean of each sample and `radius` neighbours on either side."""
    size = 2 * radius + 1
    return correlate(values, [1 / size] * size, dim) if radius else values


def window_mean(values: Tensor, length: float) -> Tensor:
    """The mean from each sample's centre over `length` along the last axis (negative: backward).

    >>> window_mean(torch.tensor([0.0, 0.0, 4.0, 4.0]), 2)
    tensor([1., 3., 4., 4.])
    """
    radius = math.ceil(abs(length) - 0.5)
    start, end = sorted((0, length))
    taps = [
        max(0, min(end, step + 0.5) - max(start, step - 0.5)) / abs(length)
        for step in range(-radius, radius + 1)
    ]
    return correlate(values, taps, -1)
