"""A mosaic's folder, and the page that shows it."""

import io
import json
import math
from pathlib import Path
from typing import Any

import tifffile
import torch
from PIL import Image
from torch import Tensor

from octgraph.errors import InputError
from octgraph.io.atomic import write_atomically
from octgraph.io.npz import npz_bytes
from octgraph.io.results.writing import identify
from octgraph.io.tables import write_table
from octgraph.mosaic.cues import vessel_view
from octgraph.mosaic.pose import Pose
from octgraph.mosaic.scans import Mosaic
from octgraph.mosaic.views import View, grid_points
from octgraph.report.bscans import Section, bscan_sections
from octgraph.report.maps import LAYERS
from octgraph.report.pictures import coloured, data_url
from octgraph.report.templating import render
from octgraph.result import Result
from octgraph.scan import Geometry, Scan, spacing_of
from octgraph.surfaces import Surfaces

FORMAT, FORMAT_VERSION = "octgraph mosaic", 1
RECORD = "mosaic.json"
FILES = (RECORD, "volume.tif", "surfaces.npz", "thickness.npz", "manifest.csv", "mosaic.html")

_SHOWN = ("retina", "rnfl", "gcipl", "onl")


def save_mosaic(mosaic: Mosaic, folder: Path) -> Path:
    """Write all the files of `mosaic` to `folder`, and return it."""
    record, geometry = _record(mosaic), mosaic.scan.geometry
    check_folder(folder, [part["sha256"] for part in record["parts"]])
    volume = io.BytesIO()
    tifffile.imwrite(volume, mosaic.scan.volume.numpy(), photometric="minisblack")
    files: dict[str, str | bytes] = {
        RECORD: json.dumps(record, indent=1),  # First, so that an interrupted folder is ours.
        "volume.tif": volume.getvalue(),
        "surfaces.npz": npz_bytes(mosaic.surfaces),
        "thickness.npz": npz_bytes({**mosaic.thickness, "share": mosaic.share.numpy()}),
        "mosaic.html": _page(mosaic),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
    facts = {key: getattr(geometry, key) for key in record["geometry"]}
    write_table(folder / "manifest.csv", [{"scan": "volume.tif", **facts}])
    return folder


def check_folder(folder: Path, hashes: list[str | None]) -> None:
    """Refuse a folder in which anything but a mosaic of the same two scans would be replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a mosaic needs a folder.")
    if taken := [name for name in FILES if (folder / name).exists()]:
        try:
            earlier = {
                part["sha256"] for part in json.loads((folder / RECORD).read_bytes())["parts"]
            }
        except (OSError, ValueError, LookupError, TypeError):
            earlier = set()
        if earlier != set(hashes):
            raise InputError(f"{folder} already holds another {taken[0]}. Choose another folder.")


def _record(mosaic: Mosaic) -> dict[str, Any]:
    facts = ("eye", "spacing_x_um", "spacing_y_um", "spacing_z_um")
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "status": mosaic.status,
        "reasons": mosaic.reasons,
        "notes": mosaic.notes,
        "measurements": {
            name: None if math.isnan(value) else round(value, 3)
            for name, value in mosaic.measurements.items()
        },
        "geometry": {fact: getattr(mosaic.scan.geometry, fact) for fact in facts},
        "reference_row": mosaic.reference_row,
        "fovea": mosaic.fovea and mosaic.fovea._asdict(),
        "disc_centre": mosaic.disc_centre and mosaic.disc_centre._asdict(),
        "parts": [
            {
                **identify(part.scan),
                "model": part.config.get("model_name"),
                "corrections": len(part.edits),
                "turn_deg": pose.angle_deg,
                "origin": {"y_um": pose.shift.imag, "x_um": pose.shift.real},
            }
            for part, pose in zip(mosaic.parts, mosaic.poses, strict=True)
        ],
        "seconds": {stage: round(seconds, 3) for stage, seconds in mosaic.seconds.items()},
    }


def _page(mosaic: Mosaic) -> str:
    points = grid_points(mosaic.share.shape, spacing_of(mosaic.scan))
    views = [vessel_view(part.scan, part.surfaces) for part in mosaic.parts]
    first, second = (
        shades(view, pose.inverse(points)) for view, pose in zip(views, mosaic.poses, strict=True)
    )
    colours = (255 * torch.stack([first, second, first], -1)).byte().numpy()
    thickness = mosaic.thickness
    return render(
        "mosaic.html",
        title="Mosaic",
        mosaic=mosaic,
        vessels=data_url(Image.fromarray(colours), "jpeg"),
        maps=[(*LAYERS[name], coloured(thickness[name], LAYERS[name][1])) for name in _SHOWN],
        outlines=[_outline(view, pose) for view, pose in zip(views, mosaic.poses, strict=True)],
        cut=_along_axis(mosaic),
    )


def shades(view: View, points: Tensor) -> Tensor:
    """Vessels from 0.1 to 1, and 0 where nothing is known."""
    strength = view.blurred(18).at(points)[0]
    scale = strength.abs().nanquantile(0.97)
    return (0.15 + 0.8 * strength / scale).clamp(0.1, 1).nan_to_num()


def _outline(view: View, pose: Pose) -> str:
    far = view.corner
    corners = (pose(point) for point in (0j, complex(far.real), far, 1j * far.imag))
    return " ".join(f"{corner.real:.0f},{corner.imag:.0f}" for corner in corners)


def _along_axis(mosaic: Mosaic) -> Section:
    """The section through the fovea and the disc, or else through the middle."""
    (dy, dx), (rows, columns) = spacing_of(mosaic.scan), mosaic.share.shape
    x, slope, y_um = torch.arange(columns), 0.0, torch.full((columns,), (rows - 1) / 2 * dy)
    if (fovea := mosaic.fovea) and (disc := mosaic.disc_centre) and disc.x_um != fovea.x_um:
        slope = (disc.y_um - fovea.y_um) / (disc.x_um - fovea.x_um)
        y_um = fovea.y_um + slope * (x * dx - fovea.x_um)
    y = (y_um / dy).round().long().clamp(0, rows - 1)
    geometry = Geometry(
        spacing_x_um=dx * math.hypot(1, slope),
        spacing_z_um=mosaic.scan.geometry.spacing_z_um,
        pattern="lines",
    )
    scan = Scan(mosaic.scan.volume[y, :, x].T[None], geometry)
    surfaces = Surfaces(mosaic.surfaces.heights[:, None, y, x])
    return bscan_sections(Result(scan=scan, surfaces=surfaces))[0]
