"""From the brightness of tissue to a scanner's picture: blur, speckle, noise and contrast."""

from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from octgraph.graph.jit import helper, kernel
from octgraph.simulate.render import Image
from octgraph.simulate.scanners import Optics, Scanner

_LEVELS, _BRIGHTEST = 4096, 2.0


class Camera:
    """Takes B-scans through one scanner's optics."""

    def __init__(self, scanner: Scanner) -> None:
        optics = self._optics = scanner.optics
        x_um, z_um = scanner.spacing_x_um, scanner.spacing_z_um
        self._blur = _gaussian(optics.blur_x_um / x_um), _gaussian(optics.blur_z_um / z_um)
        grain = _gaussian(optics.grain_x_um / x_um), _gaussian(optics.grain_z_um / z_um)
        self._grain = [weights / np.linalg.norm(weights) for weights in grain]
        depth_mm = (np.arange(scanner.shape[1]) - scanner.shape[1] / 2) * z_um / 1000
        self._sensitivity = np.exp(-optics.fall_off_per_mm * depth_mm).astype(np.float32)
        self._curve = _contrast_curve(optics)

    def expose(self, brightness: Image, rng: Generator) -> NDArray[np.uint8]:
        """The picture `[z, x]` of a B-scan's `brightness`, which is `[x, z]`."""
        optics = self._optics
        draws = rng.bit_generator.random_raw(brightness.size // 4 + 1).view(np.uint16)
        white = _normal_quantiles().take(draws[: brightness.size]).reshape(brightness.shape)
        return _detect(
            _convolve(brightness, *self._blur),
            _convolve(white, *self._grain),
            self._sensitivity,
            np.float32(1 / (9 * optics.speckle_looks)),
            np.float32(1 / (9 * optics.noise_looks)),
            np.float32(optics.noise_floor**4),
            np.float32(optics.floor_removed),
            self._curve,
        ).T


def _gaussian(sigma: float) -> Image:
    reach = int(2.5 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-6)) ** 2)
    return np.asarray(weights / weights.sum(), dtype=np.float32)


def _contrast_curve(optics: Optics) -> NDArray[np.uint8]:
    power = max(optics.power, 1e-3)  # A small power is a logarithm, once scaled.
    shown = np.linspace(0, _BRIGHTEST, _LEVELS) ** power
    share = (shown - optics.black**power) / (optics.white**power - optics.black**power)
    return np.asarray(np.rint(255 * share.clip(0, 1)), dtype=np.uint8)


@cache
def _normal_quantiles() -> Image:
    """Looking up 16 random bits is several times faster than drawing a normal number."""
    return np.asarray(ndtri((np.arange(2**16) + 0.5) / 2**16), dtype=np.float32)


@kernel
def _convolve(image: Image, along_x: Image, along_z: Image) -> Image:
    """A separable filter with mirrored edges, several times faster than SciPy's."""
    width, depth = image.shape
    out, reach = np.zeros_like(image), len(along_z) // 2
    padded = np.empty(depth + 2 * reach, np.float32)
    middle = padded[reach : reach + depth]
    for x in range(width):
        middle[:] = 0
        for k, weight in enumerate(along_x):
            source = abs(x + k - len(along_x) // 2)
            _add_scaled(middle, image[max(0, min(source, 2 * width - 2 - source))], weight)
        for k in range(reach):
            padded[reach - 1 - k] = middle[min(k + 1, depth - 1)]
            padded[reach + depth + k] = middle[max(depth - 2 - k, 0)]
        for k, weight in enumerate(along_z):
            _add_scaled(out[x], padded[k : k + depth], weight)
    return out


@helper
def _add_scaled(total: Image, values: Image, weight: np.float32) -> None:
    for z in range(len(total)):
        total[z] += weight * values[z]


@kernel
def _detect(
    brightness: Image,
    normal: Image,
    sensitivity: Image,
    speckle_variance: np.float32,
    noise_variance: np.float32,
    floor: np.float32,
    removed: np.float32,
    curve: NDArray[np.uint8],
) -> NDArray[np.uint8]:
    """Averaged speckle is gamma distributed, and so nearly the cube of a normal variable."""
    out, levels = np.empty(brightness.shape, np.uint8), np.empty(len(sensitivity), np.int32)
    zero, one = np.float32(0), np.float32(1)
    scale, top = np.float32((_LEVELS - 1) / _BRIGHTEST), np.float32(_LEVELS - 1)
    speckle_sd, noise_sd = np.sqrt(speckle_variance), np.sqrt(noise_variance)
    for x in range(len(brightness)):
        for z in range(len(levels)):
            speckle = max(one - speckle_variance + speckle_sd * normal[x, z], zero)
            noise = max(one - noise_variance + noise_sd * normal[x, z], zero)
            root = brightness[x, z] * sensitivity[z]
            signal = root * root * root * root * speckle * speckle * speckle
            intensity = max(signal + floor * (noise * noise * noise - removed), zero)
            levels[z] = np.int32(min(np.sqrt(np.sqrt(intensity)) * scale, top))
        for z in range(len(levels)):
            out[x, z] = curve[levels[z]]
    return out
