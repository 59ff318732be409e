"""NIfTI, MetaImage and NRRD: volumes with a spacing, but no word on which axis is depth."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from octgraph.errors import InputError
from octgraph.io.facts import SPACING_RANGES_UM, Facts
from octgraph.io.pixels import Pixels, as_bscans, check_size
from octgraph.io.readers.containers import Container, open_container
from octgraph.io.stored import Content, Stored, decoding

_KIND = "a volume"


@dataclass(frozen=True, eq=False)
class Lattice:
    """Where a file's voxels `[i, j, k]` lie, and how they map onto our `[y, z, x]`."""

    affine: Pixels
    """In the file's own unit, towards the left, posterior and superior."""
    axes: tuple[int, int, int] = (2, 1, 0)
    flipped: tuple[int, ...] = ()
    unit: str = "mm"

    @property
    def is_oriented(self) -> bool:
        """Whether the file says how it lies in the eye, so that its axes are not a guess."""
        return _is_oriented(self.affine, self.axes[1])

    def to_ours(self, array: Pixels) -> Pixels:
        return np.flip(array.transpose(self.axes), self.flipped)

    def to_file(self, array: Pixels) -> Pixels:
        return np.flip(array, self.flipped).transpose(np.argsort(self.axes))


def list_scans(path: Path) -> list[Stored]:
    """The file's one scan."""
    lattice, container = open_volume(path)
    files = list(dict.fromkeys([path, container.voxels]))
    load = partial(_load, path, lattice, container)
    return [Stored(load=load, files=files, facts={"file": _spacings(lattice)})]


def open_volume(path: Path) -> tuple[Lattice, Container]:
    """A file's lattice and its header."""
    with decoding(path, _KIND, private=True):
        container = open_container(path)
        shape, affine = container.shape, container.affine
        if len(shape) < 2 or any(length != 1 for length in shape[3:]):
            raise InputError(f"{path} has the shape {list(shape)}, but a scan has three axes.")
        check_size(shape, path)
        if not container.voxels.is_file():
            raise InputError(f"{path} lacks the one file that should hold its voxels.")
        if not (abs(affine) < 1e9).all() or not np.linalg.det(affine):
            affine = np.eye(4)  # It says nothing, so the spacing will be asked for.
        return Lattice(affine, *_orientation(affine), container.unit), container


def _orientation(affine: Pixels) -> tuple[tuple[int, int, int], tuple[int, ...]]:
    """Which of the file's axes are y, z and x, and which of ours run the other way."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    directions = affine[:3, :3] / spacing
    # Rows are the finest steps of every scanner, and B-scans the coarsest.
    z = int(spacing.argmin()) if 1 not in spacing and spacing.min() < spacing[1] else 1
    x, y = (axis for axis in range(3) if axis != z)
    if _is_oriented(affine, z):
        x, y = (x, y) if abs(directions[0, x]) > abs(directions[0, y]) else (y, x)
        backward = {0: directions[2, y] > 0, 2: directions[0, x] < 0}
        return (y, z, x), tuple(axis for axis, flipped in backward.items() if flipped)
    return ((x, z, y) if z != 1 and spacing[x] > 1.05 * spacing[y] else (y, z, x)), ()


def _is_oriented(affine: Pixels, z: int) -> bool:
    """Writers that know nothing of the eye leave the identity, or depth pointing anywhere."""
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(directions[1, z] > 0.9) and not np.allclose(directions, np.eye(3))


def _spacings(lattice: Lattice) -> Facts:
    """In µm. Few writers set the unit, but rows of 0.3 to 40 µm fit only one of the three."""
    y, z, x = np.linalg.norm(lattice.affine[:3, :3], axis=0)[list(lattice.axes)].tolist()
    least, most = SPACING_RANGES_UM["spacing_z_um"]
    scale = next((scale for scale in (1, 1e3, 1e6) if least <= z * scale <= most), 1e3)
    named = {"spacing_y_um": y, "spacing_z_um": z, "spacing_x_um": x}
    # 1 is what a writer puts where it was told nothing.
    return {name: value * scale for name, value in named.items() if value != 1 and z != 1}


def _load(path: Path, lattice: Lattice, container: Container) -> Content:
    with decoding(path, _KIND, private=True):
        array = container.load()
        return Content(as_bscans(lattice.to_ours(array.reshape(*array.shape[:2], -1)), path))
