"""Where B-scans that form no raster lie on the scanner's picture of the fundus."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from octgraph.report.pictures import data_url, stretched
from octgraph.scan import Scan

_LARGEST_PICTURE = (768, 768)
_POINTS = 65


@dataclass(frozen=True)
class Tracks:
    """A picture, and points (x, y) spread evenly along each B-scan, in µm from its top left."""

    picture: str
    width_um: float
    height_um: float
    points_um: list[list[list[int]]]


def tracks(scan: Scan) -> Tracks | None:
    """The B-scans on the localizer, if the file gives both."""
    localizer, positions_um = scan.localizer, scan.positions_um
    if localizer is None or positions_um is None or not positions_um.isfinite().all():
        return None
    height, width = localizer.image.shape
    picture = Image.fromarray(localizer.image.float().numpy(force=True))
    picture.thumbnail(_LARGEST_PICTURE, Image.Resampling.BOX)
    columns = np.linspace(0, positions_um.shape[1] - 1, _POINTS).round().astype(int).tolist()
    return Tracks(
        data_url(Image.fromarray(stretched(np.asarray(picture))), "jpeg"),
        width * localizer.spacing_x_um,
        height * localizer.spacing_y_um,
        positions_um[:, columns].flip(-1).round().int().tolist(),
    )
