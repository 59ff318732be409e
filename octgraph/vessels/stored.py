"""The vessels of a scan as named arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from octgraph.ops.meshes import Mesh
from octgraph.vessels.centrelines import Centrelines
from octgraph.vessels.found import Vessels


def to_arrays(vessels: Vessels) -> dict[str, NDArray[Any]]:
    """The content of `vessels.npz`."""
    lines = vessels.centrelines
    return {
        "probability": vessels.probability.numpy(force=True),
        "mask": vessels.mask.numpy(force=True),
        "searched": vessels.searched.numpy(force=True),
        "centrelines_um": lines.points_um,
        "diameters_um": lines.diameters_um,
        "depths_um": vessels.depths_um,
        "segment": lines.segment,
        "clear": lines.clear,
        "ends": lines.ends,
        "vertices_um": vessels.mesh.vertices.astype(np.float32),
        "faces": vessels.mesh.faces,
    }


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Vessels:
    """The inverse of `to_arrays`."""
    lines = (
        arrays[name] for name in ("centrelines_um", "diameters_um", "segment", "clear", "ends")
    )
    return Vessels(
        probability=torch.from_numpy(arrays["probability"]),
        mask=torch.from_numpy(arrays["mask"]),
        searched=torch.from_numpy(arrays["searched"]),
        mesh=Mesh(arrays["vertices_um"], arrays["faces"]),
        centrelines=Centrelines(*lines),
        depths_um=arrays["depths_um"],
    )
