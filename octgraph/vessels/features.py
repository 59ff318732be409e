"""What the pixel classifier sees: multiscale Gaussian features of the projections.

Every scale is in µm and every value in units of the image's own noise, so that one classifier
serves all scanners. No feature depends on a vessel's direction.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from octgraph.scan import Scan
from octgraph.surfaces import Surfaces
from octgraph.vessels.projections import POLARITY, Spacing, blur, projections, spacing_of

_SCALES_UM = (15, 30, 55, 100, 200)
_LINES_UM = ((18, 60), (18, 130), (36, 130))  # across and along
_DIRECTIONS = 12
_BACKGROUND_UM = 250
_MARGIN_UM = 400


def evidence(scan: Scan, surfaces: Surfaces, names: Sequence[str]) -> Tensor:
    """The contrast `[name, y, x]` of each projection, signed so that vessels are positive."""
    images = contrast(projections(scan, surfaces, names), spacing_of(scan))
    return images * images.new_tensor([POLARITY[name] for name in names])[:, None, None]


def contrast(images: Tensor, spacing: Spacing) -> Tensor:
    """Images `[c, y, x]` less their background and their B-scans' own brightness, over their noise.

    NaN stays NaN.
    """
    seen = images.isfinite()
    weight = blur(seen.float(), _BACKGROUND_UM, spacing)

    def background(values: Tensor) -> Tensor:
        return blur(values.nan_to_num(), _BACKGROUND_UM, spacing) / weight

    rest = images - background(images)
    for _ in range(2):  # Vessels are left out of the background, or it would dip around them.
        rest = rest - rest.nanmedian(-1, keepdim=True).values
        limit = 2 * _spread(rest)
        rest = rest - background(rest.clamp(-limit, limit))
    noise = _spread(blur(rest.nan_to_num(), 30, spacing).where(seen, torch.nan))
    # An even image holds only rounding errors, which must not become contrast.
    return rest / noise.maximum(1e-4 * _spread(images)).clamp(min=1e-30)


def feature_count(channels: int) -> int:
    return channels * (4 * len(_SCALES_UM) + 1) + 2 * len(_LINES_UM) + 3


def pixel_features(images: Tensor, spacing: Spacing) -> Tensor:
    """The features `[y, x, feature]` of the `evidence` images."""
    spectrum = _Spectrum(images.nan_to_num(), spacing)
    v, u = spectrum.v, spectrum.u
    features: list[Tensor] = []
    for scale in _SCALES_UM:
        y, x = scale * v, scale * u
        bell = torch.exp(-(y**2 + x**2) / 2)
        value, dy, dx, yy, xx, xy = (
            spectrum.filtered(bell * factor) for factor in (1, 1j * y, 1j * x, y * y, x * x, x * y)
        )
        mean, split = (yy + xx) / 2, torch.hypot((yy - xx) / 2, xy)
        features += [value, torch.hypot(dy, dx), mean + split, mean - split]
    # A vessel's edge lies at a share of its own peak, however strong that is.
    reach = [max(1, round(60 / step)) for step in spacing]
    features.append(functional.max_pool2d(features[0], [2 * r + 1 for r in reach], 1, reach))

    # Long filters on the sum of the images lift thin vessels out of the speckle.
    spectrum.add_channels()
    angles = torch.arange(_DIRECTIONS, device=images.device)[:, None, None] * math.pi / _DIRECTIONS
    across, along = u * angles.cos() + v * angles.sin(), v * angles.cos() - u * angles.sin()
    for width, length in _LINES_UM:
        y, x = length * along, width * across
        ridges = spectrum.filtered(x * x * torch.exp(-(y**2 + x**2) / 2))
        features += [ridges.amax(0, keepdim=True), ridges.amin(0, keepdim=True)]
    # The rim of the disc is a dark line too, so the classifier is told when it is near.
    features.append(blur(images[:1].isnan().float(), 120, spacing))
    features += [torch.full_like(images[:1], math.log(step / 30)) for step in sorted(spacing)]
    return torch.cat(features).asinh().permute(1, 2, 0)


def _spread(images: Tensor) -> Tensor:
    """The standard deviation about 0 of each image, if its outliers are ignored."""
    return 1.48 * images.abs().flatten(1).nanmedian(1).values.nan_to_num()[:, None, None]


class _Spectrum:
    """Filters images by their Fourier transform. `v` and `u` are radians a µm along y and x."""

    def __init__(self, images: Tensor, spacing: Spacing) -> None:
        self.height, self.width = images.shape[1:]
        # The zeros that follow the image are its background, and keep its edges from wrapping.
        self.size = [
            32 * math.ceil((size + _MARGIN_UM / step) / 32)
            for size, step in zip(images.shape[1:], spacing, strict=True)
        ]
        self.values = torch.fft.rfft2(images, self.size)
        self.v = math.tau * torch.fft.fftfreq(self.size[0], spacing[0]).to(images)[:, None]
        self.u = math.tau * torch.fft.rfftfreq(self.size[1], spacing[1]).to(images)

    def add_channels(self) -> None:
        self.values = self.values.sum(0, keepdim=True)

    def filtered(self, response: Tensor) -> Tensor:
        image: Tensor = torch.fft.irfft2(self.values * response, self.size)
        return image[:, : self.height, : self.width]
