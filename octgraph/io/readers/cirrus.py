"""Zeiss Cirrus `.img` cubes: bare bytes, described by their size and their name."""

import re
from pathlib import Path

import numpy as np

from octgraph.errors import InputError
from octgraph.io.facts import Facts
from octgraph.io.pixels import Pixels

_DEPTH = 1024
_SHAPES = {y * _DEPTH * x: (y, _DEPTH, x) for y, x in ((200, 200), (128, 512))}
_WIDTH_UM, _DEPTH_UM = 6000, 2000

# An id may hold anything, so each pattern takes the last match, which is the scanner's own.
_PROTOCOL = re.compile(r".*(macular|optic[ _]?disc)[ _]?cube[ _]?(\d+)x(\d+)", re.IGNORECASE)
_EYE = re.compile(r".*(?:^|_)(OD|OS)_(?:sn\d|cube_)", re.IGNORECASE)
_SIBLING = re.compile(r".*_sn\d+_(?!.*cube)", re.IGNORECASE)


def read_cirrus(path: Path) -> Pixels:
    """The cube `[y, z, x]`. The file stores depth and A-scans in the opposite order."""
    shape = _shape(path)
    return np.ascontiguousarray(np.fromfile(path, np.uint8).reshape(shape)[:, ::-1, ::-1])


def cirrus_facts(path: Path) -> dict[str, Facts]:
    """What the cube's protocol and its file's name say, by source."""
    bscans, depth, ascans = _shape(path)
    named = {}
    if protocol := _PROTOCOL.match(path.name):
        named["region"] = "macula" if protocol[1].lower() == "macular" else "disc"
    if eye := _EYE.match(path.name):
        named["eye"] = eye[1].upper()
    return {
        "protocol": {
            "pattern": "raster",
            "spacing_x_um": _WIDTH_UM / ascans,
            "spacing_y_um": _WIDTH_UM / bscans,
            "spacing_z_um": _DEPTH_UM / depth,
        },
        "file name": named,
    }


def cirrus_person(path: Path) -> str:
    """The patient's id, which the scanner puts before the protocol."""
    protocol = _PROTOCOL.match(path.name)
    return path.name[: protocol.start(1)].rstrip("_ ") if protocol else ""


def is_sibling(path: Path) -> bool:
    """Whether this is one of the other files that Cirrus exports beside a cube, such as `hidef`."""
    return bool(_SIBLING.match(path.name))


def _shape(path: Path) -> tuple[int, int, int]:
    size = path.stat().st_size
    if is_sibling(path):
        raise InputError(f"{path} is not a cube. Cirrus names those ..._cube_z or ..._cube_raw.")
    if size not in _SHAPES:
        raise InputError(
            f"{path} has {size:,} bytes, but a Cirrus cube has 40,960,000 (200x200) or "
            "67,108,864 (512x128). Is it cut off, or another kind of scan?"
        )
    bscans, _, ascans = _SHAPES[size]
    protocol = _PROTOCOL.match(path.name)
    if protocol and (int(protocol[2]), int(protocol[3])) != (ascans, bscans):
        raise InputError(
            f"{path} is named {protocol[2]}x{protocol[3]}, but has the size of {ascans}x{bscans}."
        )
    return _SHAPES[size]
