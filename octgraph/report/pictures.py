"""Colours, and arrays as pictures that a page can embed."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from octgraph.measure.thickness import Map

SURFACE_COLOURS = {
    "ilm": "#ff5c5c",
    "rnfl_gcl": "#ffa940",
    "gcl_ipl": "#f4e04d",
    "ipl_inl": "#7be25b",
    "inl_opl": "#2fd9c5",
    "opl_onl": "#4db5ff",
    "mz_ez": "#b98cff",
    "ez_os": "#ff7ad1",
    "os_iz": "#ffd0a1",
    "iz_rpe": "#6ff0ff",
    "bm": "#ff5c5c",
}
RAMP = ("#1b1b4b", "#2c4f9e", "#2291ad", "#43c28a", "#d5e14f", "#f99b37", "#dd3d3d", "#fde9ef")
"""From thin to thick, in the order that clinicians know from scanners' maps."""

_LEVELS = 255  # The palette's last entry is for NaN.
_STOPS = np.array([ImageColor.getrgb(colour) for colour in RAMP])
_PALETTE = np.stack(
    [
        np.interp(np.linspace(0, len(RAMP) - 1, _LEVELS + 1), range(len(RAMP)), channel)
        for channel in _STOPS.T
    ],
    axis=1,
).astype(np.uint8)


def coloured(values: Map, limits: tuple[float, float]) -> str:
    """A map on the colour ramp, transparent where it is NaN, as a data URL."""
    image = Image.fromarray(_levels(values, limits))
    image.putpalette(_PALETTE.tobytes())
    image.info["transparency"] = _LEVELS
    return data_url(image, "png")


def ramp_colours(values: NDArray[np.floating], limits: tuple[float, float]) -> NDArray[np.uint8]:
    """The colour `[..., 3]` of each value on the ramp."""
    return _PALETTE[_levels(values, limits)]


def _levels(values: NDArray[np.floating], limits: tuple[float, float]) -> NDArray[np.uint8]:
    low, high = limits
    levels = np.rint(np.clip((values - low) / (high - low), 0, 1) * (_LEVELS - 1))
    return np.asarray(np.nan_to_num(levels, nan=_LEVELS), np.uint8)


def encode(image: Image.Image, kind: str) -> bytes:
    """The bytes of a `png` or `jpeg` file."""
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=78, compress_level=2)
    return buffer.getvalue()


def data_url(image: Image.Image, kind: str) -> str:
    """A picture that needs no file of its own."""
    return f"data:image/{kind};base64,{base64.b64encode(encode(image, kind)).decode()}"
