"""Triangle meshes as binary PLY, which MeshLab, Blender and ParaView open."""

import numpy as np
from numpy.typing import NDArray


def to_ply(vertices_mm: NDArray[np.floating], faces: NDArray[np.integer]) -> bytes:
    """The file of `vertices_mm` `[n, (x, y, z)]` and `faces` `[m, 3]`."""
    header = (
        "ply",
        "format binary_little_endian 1.0",
        "comment mm from the first voxel: x along a B-scan, y across the B-scans, z into the eye",
        f"element vertex {len(vertices_mm)}",
        *(f"property float {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    )
    triangles = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    triangles["count"], triangles["corners"] = 3, faces
    return "\n".join(header).encode() + vertices_mm.astype("<f4").tobytes() + triangles.tobytes()
