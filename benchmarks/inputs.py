"""The scans that the benchmarks share."""

import os
from pathlib import Path

import tifffile
import torch

from octgraph.scan import Geometry, Scan

DATA = Path(os.environ.get("OCTGRAPH_DATA", Path(__file__).parents[2] / "shared" / "data"))


def cirrus_sized_cube() -> Scan:
    """The real, unaveraged `optovue_cube`, stretched in depth to 200 × 1024 × 200 voxels."""
    cube = torch.from_numpy(tifffile.imread(DATA / "optovue_cube" / "cube.tif"))
    bscans = [
        torch.nn.functional.interpolate(bscan.T[None].float(), size=1024, mode="linear")[0].T
        for bscan in cube
    ]
    geometry = Geometry(spacing_x_um=30, spacing_y_um=30, spacing_z_um=2000 / 1024, region="macula")
    return Scan(torch.stack([bscan.round().byte() for bscan in bscans]), geometry)
