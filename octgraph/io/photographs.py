"""Reading fundus photographs, and storing where one lies on a scan."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octgraph.errors import InputError
from octgraph.io.npz import npz_bytes
from octgraph.io.pixels import Pixels
from octgraph.io.record import PHOTOGRAPH_FILE
from octgraph.io.stored import decoding
from octgraph.photograph import Photograph

FORMAT_VERSION = 1
MAX_PIXELS = 60_000_000


def read_photograph(path: Path) -> Pixels:
    """The pixels `[row, column]` or `[row, column, RGB]` as stored, which is how tracings count."""
    formats = ("JPEG", "PNG", "TIFF", "BMP", "PPM")
    with decoding(path, "a photograph"), Image.open(path, formats=formats) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"{path} has more pixels than the limit of {MAX_PIXELS:,}.")
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 2:  # Two may be a thumbnail.
            raise InputError(f"{path} is a stack of images, not a photograph.")
        is_grey = len(image.getbands()) == 1 and image.mode != "P"
        return np.array(image if is_grey else image.convert("RGB"))


def photograph_files(photograph: Photograph | None) -> dict[str, bytes]:
    """The file that holds a result's photograph, if it has one."""
    if photograph is None:
        return {}
    return {PHOTOGRAPH_FILE: npz_bytes({"format_version": FORMAT_VERSION, **vars(photograph)})}


def stored_photograph(folder: Path) -> Photograph | None:
    """The photograph in a result's folder, if there is one."""
    if not (path := folder / PHOTOGRAPH_FILE).exists():
        return None
    with decoding(path, "a registered photograph"), np.load(path, allow_pickle=False) as stored:
        if stored["format_version"] != FORMAT_VERSION:
            raise InputError(f"{path} is from another version of octgraph. Register it again.")
        facts: dict[str, Any] = {
            key: stored[key].item() for key in ("by", "correlation", "misfit_um")
        }
        shape = tuple(stored["shape"].tolist())
        return Photograph(picture=stored["picture"], pixels=stored["pixels"], shape=shape, **facts)
