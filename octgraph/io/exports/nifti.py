"""A scan and its layers as NIfTI volumes that lie on each other in ITK-SNAP and 3D Slicer."""

import gzip
import io

import nibabel
import numpy as np
import torch

from octgraph.io.formats import reader_of
from octgraph.io.pixels import Pixels
from octgraph.io.readers.containers import RAS
from octgraph.io.readers.volumes import Lattice, open_volume
from octgraph.layers.masks import surfaces_to_mask
from octgraph.scan import Scan
from octgraph.surfaces import SURFACES, Surfaces


def nifti_labels(scan: Scan, surfaces: Surfaces) -> bytes:
    """A `.nii.gz` with the ten layers as 1 to 10, and 0 elsewhere."""
    labels = torch.zeros(scan.volume.shape, dtype=torch.uint8)
    for bscan, heights in zip(labels, surfaces.heights.cpu().unbind(1), strict=True):
        if len(seen := heights[heights.isfinite()].clamp(0, len(bscan) - 1)):
            top, bottom = int(seen.min()), int(seen.max()) + 1
            mask = surfaces_to_mask(heights - top, bottom - top)
            bscan[top:bottom] = mask.masked_fill_((mask < 0) | (mask == len(SURFACES)), 0)
    return _nifti(labels.numpy(), scan, "label")


def nifti_scan(scan: Scan) -> bytes:
    """A `.nii.gz` of the scan itself, since viewers open few scanners' formats."""
    volume = scan.volume if scan.volume.dtype == torch.uint8 else scan.volume.float()
    return _nifti(volume.numpy(force=True), scan, "none")


def _nifti(volume: Pixels, scan: Scan, intent: str) -> bytes:
    lattice = _lattice(scan)
    image = nibabel.Nifti1Image(lattice.to_file(volume), RAS @ lattice.affine)
    image.set_qform(image.affine, "aligned")
    image.header.set_xyzt_units(lattice.unit)
    image.header.set_intent(intent)
    # Speckle hardly compresses, and layers compress well at any level.
    content = io.BytesIO()
    with gzip.GzipFile("", "wb", int(intent == "label"), content, mtime=0) as stream:
        image.to_stream(stream)
    return content.getvalue()


def _lattice(scan: Scan) -> Lattice:
    """That of the scan's own file, if viewers can open it."""
    if scan.path and scan.path.is_file() and reader_of(scan.path) == "volumes":
        return open_volume(scan.path)[0]
    geometry = scan.geometry
    x_um, z_um, y_um = geometry.spacing_x_um, geometry.spacing_z_um, geometry.bscan_step_um
    # B-scans that are not neighbours get the 1 mm that means "unknown".
    return Lattice(np.diag([x_um / 1000, z_um / 1000, -(y_um or 1000) / 1000, 1]))
