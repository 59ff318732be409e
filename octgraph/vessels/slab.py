"""The inner retina, flattened and resampled (thesis 5.1.2 and 5.1.4)."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import map_coordinates
from torch import Tensor

from octgraph.ops.bands import gather_band
from octgraph.ops.filters import gaussian
from octgraph.ops.meshes import Floats
from octgraph.ops.resample import pool, pooling_factor
from octgraph.scan import Scan
from octgraph.vessels.projections import Spacing, blur, spacing_of

_BACKGROUND_UM = 130


@dataclass(frozen=True, eq=False)
class Slab:
    """Brightness `[row, y, x]` under the heights `top_um` `[y, x]`.

    Its places are (y, z, x) in µm from the first A-scan, with z measured down from `top_um`.
    """

    values: Tensor
    top_um: Tensor
    row_um: float
    spacing: Spacing
    """That of the scan. `values` merges `merged` A-scans into one."""
    merged: int

    @classmethod
    def cut(cls, scan: Scan, top_um: Tensor, depth_um: float, *, row_um: float) -> "Slab":
        """Each voxel is the mean of the scan's voxels in it, to tame the speckle."""
        spacing, z_um = spacing_of(scan), scan.geometry.spacing_z_um
        step, rows = row_um / z_um, int(depth_um / row_um) + 1
        first = top_um / z_um - step / 2 + 0.5  # the upper edge of row 0, counted in voxels' edges
        edges = (first % 1)[..., None] + step * torch.arange(rows + 1).to(first)
        band = gather_band(scan.volume.transpose(1, 2), first.floor().long(), int(edges.max()) + 1)
        band, whole = band.float().nan_to_num(), edges.long()
        above = band.cumsum(-1).gather(-1, whole) - (1 - edges % 1) * band.gather(-1, whole)
        merged = pooling_factor(max(row_um, 20), spacing[1])
        values = pool(above.diff(dim=-1) / step, merged, 1).permute(2, 0, 1).contiguous()
        return cls(values.cpu(), top_um.cpu(), row_um, spacing, merged)

    @property
    def pitch(self) -> Spacing:
        return self.spacing[0], self.spacing[1] * self.merged

    def against_surroundings(self, vessels: Tensor) -> "Slab":
        """Less what lies at the same depth beside the mask `vessels`, in units of the noise."""
        beside = pool(vessels, self.merged, 1) == 0
        weight = beside + 1e-3
        usual = blur(self.values * weight, _BACKGROUND_UM, self.pitch)
        rest = self.values - usual / blur(weight, _BACKGROUND_UM, self.pitch)
        rest = gaussian(rest, 6 / self.row_um, 0)
        noise = 1.48 * rest[:, ::3, ::3].abs().median()
        return replace(self, values=rest / noise.clamp(min=1e-30))

    def gradient_magnitude(self) -> "Slab":
        squares = sum(
            torch.gradient(self.values, spacing=step, dim=axis)[0] ** 2
            for axis, step in enumerate((self.row_um, *self.pitch))
        )
        return replace(self, values=torch.as_tensor(squares).sqrt())

    def at(self, places: Floats) -> Floats:
        """Trilinear samples at `places` `[..., 3]`."""
        y, z, x = np.moveaxis(places, -1, 0)
        x = (x / self.spacing[1] + 0.5) / self.merged - 0.5
        return _interpolate(self.values, [z / self.row_um, y / self.spacing[0], x])

    def under(self, image: Tensor, places: Floats) -> Floats:
        """Bilinear samples of a map `[y, x]` of the scan at `places` `[..., 3]`."""
        y, _, x = np.moveaxis(places, -1, 0)
        return _interpolate(image, [y / self.spacing[0], x / self.spacing[1]])

    def to_scan(self, places: Floats) -> Floats:
        """Undo the flattening, so that z is measured from the scan's first row."""
        return np.asarray(places + self.under(self.top_um, places)[..., None] * (0, 1, 0))


def _interpolate(values: Tensor, indices: list[Floats]) -> Floats:
    return np.asarray(map_coordinates(values.numpy(force=True), indices, order=1, mode="nearest"))
