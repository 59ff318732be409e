"""Saving a result with its photograph: a picture of the fit, landmarks and carried tracings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from octgraph.disc.reference import majority
from octgraph.errors import InputError
from octgraph.io.atomic import write_atomically
from octgraph.io.labels.disc import read_disc_labels
from octgraph.io.npz import npz_bytes
from octgraph.io.record import PHOTOGRAPH_FILE
from octgraph.io.tables import write_table
from octgraph.mosaic.cues import vessel_view
from octgraph.mosaic.views import grid_points
from octgraph.photograph import Photograph
from octgraph.report.mosaic import shades
from octgraph.report.pictures import encode
from octgraph.result import Result

FIT, LANDMARKS, TRACED = "photograph_fit.jpg", "photograph_landmarks.csv", "photograph_disc.npz"


def save_registered(result: Result, folder: Path, tracings: Sequence[Path] = ()) -> None:
    """Save a result that has a photograph, with the majority of the `tracings` on its A-scans."""
    if (photograph := result.photograph) is None:
        raise InputError("The result has no photograph.")
    taken = [name for name in (FIT, LANDMARKS, TRACED) if (folder / name).exists()]
    if taken and not (folder / PHOTOGRAPH_FILE).exists():
        raise InputError(f"{folder} already holds another {taken[0]}. Move it first.")
    carried = [photograph.carry(read_disc_labels(path), name=str(path)) for path in tracings]
    result.save(folder)
    write_atomically(folder / FIT, encode(_overlay(result, photograph), "jpeg"))
    write_table(folder / LANDMARKS, _landmarks(photograph))
    if carried:
        labels = majority(carried)
        write_atomically(folder / TRACED, npz_bytes({"disc": labels > 0, "cup": labels == 2}))


def _landmarks(photograph: Photograph) -> list[dict[str, float]]:
    """Four points about the middle of the scan, where a disc lies."""
    rows, columns = ((size // 3, 2 * size // 3) for size in photograph.pixels.shape[:2])
    pixels = photograph.pixels.astype(float).round(2)
    return [
        {"photo_x": pixels[y, x, 1], "photo_y": pixels[y, x, 0], "scan_x": x, "scan_y": y}
        for y in rows
        for x in columns
    ]


def _overlay(result: Result, photograph: Photograph) -> Image.Image:
    """The photograph beside itself under the scan's vessels, to check the fit by eye."""
    view, picture = vessel_view(result.scan, result.surfaces), photograph.picture
    rows, columns = view.known.shape
    dy, dx = view.spacing
    fine = dy * rows / picture.shape[0], dx * columns / picture.shape[1]
    points = grid_points(picture.shape[:2], fine) + complex(fine[1] - dx, fine[0] - dy) / 2
    cover = (2 * shades(view, points) - 1.2).clamp(min=0).numpy()[..., None]
    marked = (picture + cover * (np.array([0, 255, 255]) - picture)).astype(np.uint8)
    return Image.fromarray(np.hstack([picture, marked]))
