"""NIfTI, MetaImage and NRRD: volumes with a spacing, but no word on which axis is depth."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octgraph.errors import InputError
from octgraph.io.facts import SPACING_RANGES_UM, Facts
from octgraph.io.pixels import Pixels, as_bscans, check_size
from octgraph.io.stored import Content, Stored, decoding, extra

RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Turns an affine in the axes of ITK (left, posterior, superior) into NIfTI's, and back."""

_KIND = "a volume"
_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.*?)\s*$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Where a file's voxels `[i, j, k]` lie, and how they map onto our `[y, z, x]`."""

    affine: Pixels
    """In the file's own unit, towards the left, posterior and superior."""
    axes: tuple[int, int, int] = (2, 1, 0)
    flipped: tuple[int, ...] = ()
    unit: str = "mm"

    def to_ours(self, array: Pixels) -> Pixels:
        return np.flip(array.transpose(self.axes), self.flipped)

    def to_file(self, array: Pixels) -> Pixels:
        return np.flip(array, self.flipped).transpose(np.argsort(self.axes))


def list_scans(path: Path) -> list[Stored]:
    """The file's one scan."""
    lattice, load = open_volume(path)
    facts = {"file": _spacings(lattice)}
    return [Stored(load=partial(_load, path, lattice, load), files=_files(path), facts=facts)]


def open_volume(path: Path) -> tuple[Lattice, Callable[[], Pixels]]:
    """A file's lattice, and a function that reads its voxels `[i, j, k]`."""
    with decoding(path, _KIND, private=True):
        is_nifti = path.name.lower().endswith((".nii", ".nii.gz"))
        shape, affine, unit, load = (_nifti if is_nifti else _itk)(path)
        if len(shape) < 2 or any(length != 1 for length in shape[3:]):
            raise InputError(f"{path} has the shape {list(shape)}, but a scan has three axes.")
        check_size(shape, path)
        return Lattice(affine, *_orientation(affine), unit), load


def _nifti(path: Path) -> tuple[tuple[int, ...], Pixels, str, Callable[[], Pixels]]:
    import nibabel

    with nibabel.imageglobals.LoggingOutputSuppressor():
        image: Any = nibabel.load(path, mmap=False)
    placed = image.header["sform_code"] or image.header["qform_code"]
    affine = RAS @ image.affine if placed else np.diag([*image.header["pixdim"][1:4], 1])
    return image.shape, affine, image.header.get_xyzt_units()[0], partial(np.asarray, image.dataobj)


def _itk(path: Path) -> tuple[tuple[int, ...], Pixels, str, Callable[[], Pixels]]:
    itk = extra("SimpleITK", "itk", path)
    for file in _files(path):
        if not file.is_file():
            raise InputError(f"{path} lacks the one file that should hold its voxels.")
    reader = itk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetNumberOfComponents() != 1:
        raise InputError(f"{path} has several values in each voxel. Save it in grey.")
    count, affine = reader.GetDimension(), np.eye(4)
    used = min(count, 3)
    steps = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
    affine[:used, :used], affine[:used, 3] = steps[:used, :used], reader.GetOrigin()[:used]
    return reader.GetSize(), affine, "mm", lambda: itk.GetArrayFromImage(reader.Execute()).T


def _files(path: Path) -> list[Path]:
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return [path]
    with path.open("rb") as file:
        named = _DATA_FILE.search(file.read(2**20))
    detached = named and named[1].upper() != b"LOCAL"
    return [path, path.parent / named[1].decode()] if named and detached else [path]


def _orientation(affine: Pixels) -> tuple[tuple[int, int, int], tuple[int, ...]]:
    """Which of the file's axes are y, z and x, and which of ours run the other way."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    directions = affine[:3, :3] / spacing
    # Rows are the finest steps of every scanner, and B-scans the coarsest.
    z = int(spacing.argmin()) if 1 not in spacing and spacing.min() < spacing[1] else 1
    x, y = (axis for axis in range(3) if axis != z)
    # Writers that know nothing of the eye leave the identity, or depth pointing anywhere.
    if directions[1, z] > 0.9 and not np.allclose(directions, np.eye(3)):
        x, y = (x, y) if abs(directions[0, x]) > abs(directions[0, y]) else (y, x)
        backward = {0: directions[2, y] > 0, 2: directions[0, x] < 0}
        return (y, z, x), tuple(axis for axis, flipped in backward.items() if flipped)
    return ((x, z, y) if z != 1 and spacing[x] > 1.05 * spacing[y] else (y, z, x)), ()


def _spacings(lattice: Lattice) -> Facts:
    """In µm. Few writers set the unit, but rows of 0.3 to 40 µm fit only one of the three."""
    y, z, x = np.linalg.norm(lattice.affine[:3, :3], axis=0)[list(lattice.axes)].tolist()
    least, most = SPACING_RANGES_UM["spacing_z_um"]
    scale = next((scale for scale in (1, 1e3, 1e6) if least <= z * scale <= most), 1e3)
    named = {"spacing_y_um": y, "spacing_z_um": z, "spacing_x_um": x}
    # 1 is what a writer puts where it was told nothing.
    return {name: value * scale for name, value in named.items() if value != 1 and z != 1}


def _load(path: Path, lattice: Lattice, load: Callable[[], Pixels]) -> Content:
    with decoding(path, _KIND, private=True):
        array = load()
        return Content(as_bscans(lattice.to_ours(array.reshape(*array.shape[:2], -1)), path))
