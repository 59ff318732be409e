"""DICOM Ophthalmic Tomography, as one file of many frames or a series of files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels import get_decoder, iter_pixels

from octgraph.errors import InputError
from octgraph.io.pixels import Pixels, as_bscans, check_size
from octgraph.io.readers.dicom_files import beside, brief, files_of_scan, parsing
from octgraph.io.readers.layout import Layout, lay_out
from octgraph.io.stored import Content, Picture, Stored

_CIRRUS = "Cirrus often scrambles the pixels of its DICOM files. Export the .img cube instead."


class _Frame(NamedTuple):
    file: Path
    header: Dataset
    number: int

    def get(self, group: str, keyword: str) -> Any:
        """From the frame's functional groups, the shared ones, or the top of the file."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        groups = [*own[self.number : self.number + 1], *shared]
        items = [*(item for each in groups for item in each.get(group) or []), self.header]
        return next((item[keyword].value for item in items if item.get(keyword)), None)

    def location(self, keyword: str) -> Any:
        return self.get("OphthalmicFrameLocationSequence", keyword)

    def measure(self, keyword: str) -> Any:
        return self.get("PixelMeasuresSequence", keyword)


def list_scans(path: Path) -> list[Stored]:
    """The scans in the file and, if it is one of a series, in the other files of that series."""
    if not (own := brief(path)).is_scan:
        hint = f" {_CIRRUS}" if own.is_zeiss else ""
        raise InputError(f"{path} is DICOM, but not an Ophthalmic Tomography image.{hint}")
    with parsing(path):
        files = files_of_scan(path)
        frames = [frame for file in files for frame in _frames(file)]
        first, header = frames[0], frames[0].header
        if len({(frame.header.Rows, frame.header.Columns) for frame in frames}) > 1:
            raise InputError(f"{path} is in a series with B-scans of different sizes.")
        check_size((len(frames), header.Rows, header.Columns), path)

        facts: dict[str, str | float] = {}
        side = first.get("FrameAnatomySequence", "FrameLaterality")
        side = header.get("ImageLaterality") or header.get("Laterality") or side
        if side in ("R", "L"):
            facts["eye"] = "OD" if side == "R" else "OS"
        if (spacing := first.measure("PixelSpacing")) and list(spacing) != [1, 1]:
            facts["spacing_z_um"], facts["spacing_x_um"] = (1000 * float(mm) for mm in spacing)
        uid = first.location("ReferencedSOPInstanceUID")
        name = beside(path).by_uid.get(uid) if uid else None
        picture = path.parent / name if name else None
        layouts, pixel_um = _on_localizer(frames, picture, facts.get("eye"))
        layouts = layouts or _in_patient(frames)
        steps = set(np.diff([brief(file).number for file in files]).tolist())
        if steps - {1} and not (layouts and steps == {0}):
            raise InputError(f"{path} is in a series that lacks a B-scan, or repeats one.")
        if not layouts:
            step = first.measure("SpacingBetweenSlices") or first.measure("SliceThickness")
            if step and step != 1 and len(frames) > 1:
                facts["spacing_y_um"] = 1000 * float(step)
        elif len(layouts) > 1:
            facts.pop("spacing_x_um", None)  # That of the first frame is not that of all.

        maker = (header.get(keyword) or "" for keyword in ("Manufacturer", "ManufacturerModelName"))
        stored = partial(
            Stored,
            files=[*files, *([picture] if picture and pixel_um else [])],
            device=" ".join(maker).strip() or None,
            person=str(header.get("PatientID") or header.get("PatientName") or ""),
        )
        if not layouts:
            return [
                stored(load=partial(_load, path, frames, None, None, []), facts={"file": facts})
            ]
        return [
            stored(
                load=partial(_load, path, frames, layout, picture, pixel_um),
                facts={"file": {**layout.facts, **facts}},
            )
            for layout in layouts
        ]


def _frames(file: Path) -> list[_Frame]:
    header = pydicom.dcmread(file, stop_before_pixels=True)
    count = int(header.get("NumberOfFrames") or 1)
    check_size((count, header.Rows, header.Columns), file)
    return [_Frame(file, header, number) for number in range(count)]


def _on_localizer(
    frames: Sequence[_Frame], picture: Path | None, eye: object
) -> tuple[list[Layout], list[float]]:
    """The scans that the frames' places on the localizer form, and the size of its pixels."""
    located = [frame.location("ReferenceCoordinates") for frame in frames]
    if not all(located):
        return [], []
    points = [np.array(each, float).reshape(-1, 2) for each in located]
    spans = np.array([np.linalg.norm(each[-1] - each[0]) for each in points])
    lengths = np.array([np.linalg.norm(np.diff(each, axis=0), axis=1).sum() for each in points])
    circles = spans < lengths / 4
    stated = picture and pydicom.dcmread(picture, stop_before_pixels=True).get("PixelSpacing")
    spacing, ascans = frames[0].measure("PixelSpacing"), frames[0].header.Columns
    if not lengths.all() or not (stated or spacing):
        return [], []
    pixel_um = 1000 * np.array(stated or [spacing[1] * ascans / lengths[0]] * 2, float)
    starts = np.array([each[0] for each in points])
    ends = np.array([p.mean(0) if ring else p[-1] for p, ring in zip(points, circles, strict=True)])
    # Twice the area that the points enclose, which is positive if they run clockwise.
    areas = [p[:, 1] @ np.roll(p[:, 0], -1) - p[:, 0] @ np.roll(p[:, 1], -1) for p in points]
    turns = circles * np.sign(areas).astype(int)
    return lay_out(starts * pixel_um, ends * pixel_um, ascans, turns, eye), pixel_um.tolist()


def _in_patient(frames: Sequence[_Frame]) -> list[Layout]:
    """The scans that the frames form in the patient's axes: left, posterior and superior."""
    starts = [frame.get("PlanePositionSequence", "ImagePositionPatient") for frame in frames]
    axes = [frame.get("PlaneOrientationSequence", "ImageOrientationPatient") for frame in frames]
    spacing, ascans = frames[0].measure("PixelSpacing"), frames[0].header.Columns
    if not (all(starts) and all(axes) and spacing) or list(spacing) == [1, 1]:
        return []
    cosines, points = np.array(axes, float), 1000 * np.array(starts, float)
    # Writers that know no positions repeat one, or lay B-scans flat like photographs.
    if not np.ptp(points, axis=0).any() or (abs(cosines[:, 4]) < 0.9).any():
        return []
    ends = points + cosines[:, :3] * 1000 * spacing[1] * ascans
    facing = np.array([[0, 1], [0, 0], [-1, 0]])  # Seen from the front, their left is our right.
    return lay_out(points @ facing, ends @ facing, ascans, np.zeros(len(frames)))


def _load(
    path: Path,
    frames: Sequence[_Frame],
    layout: Layout | None,
    picture: Path | None,
    pixel_um: Sequence[float],
) -> Content:
    headers = {frame.file: frame.header for frame in frames}
    pixels = np.concatenate([_pixels(file, header) for file, header in headers.items()])
    if len(pixels) != len(frames):
        raise InputError(f"{path} is cut off: it has {len(pixels)} of {len(frames)} frames.")
    if layout is None:
        return Content(pixels)
    localizer = None
    if picture and pixel_um:
        with parsing(picture):
            header = pydicom.dcmread(picture, stop_before_pixels=True)
            check_size((header.Rows, header.Columns), picture)
            image = next(iter_pixels(picture))
        localizer = Picture(np.array(image[..., 1] if image.ndim == 3 else image), *pixel_um)
    return layout.content(pixels[layout.order], {}, localizer)


def _pixels(file: Path, header: Dataset) -> Pixels:
    try:
        with parsing(file):
            syntax = header.file_meta.TransferSyntaxUID
            if not get_decoder(syntax).is_available:
                raise InputError(f"{file} is {syntax.name}, which needs: pip install python-gdcm")
            source = pydicom.dcmread(file) if syntax.is_deflated else file
            bscans = as_bscans(np.stack(list(iter_pixels(source))), file)
    except InputError as error:
        if brief(file).is_zeiss:
            raise InputError(f"{error} {_CIRRUS}") from None
        raise
    inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    return np.asarray(bscans.max() - bscans) if inverted else bscans
