"""Augmentations that move the image, and its heights with it. Sizes are pixels of the image."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from octgraph.errors import SettingError
from octgraph.transforms.augmentation import Augmentation
from octgraph.transforms.tensors import like, plain


class RandCropd(Augmentation):
    """Cut a window about a random traced A-scan, stretched along x by a factor within `stretch`.

    With `rows`, the window is centred on the traced heights; without, it keeps the whole depth.
    Where it leaves the image, brightness is 0 and heights are NaN.
    """

    def __init__(
        self,
        *,
        columns: int,
        rows: int | None = None,
        stretch: Sequence[float] = (1.0, 1.0),
        image_key: str = "image",
        label_key: str = "label",
    ) -> None:
        super().__init__(prob=1.0, image_key=image_key, label_key=label_key)
        if columns < 1 or (rows is not None and rows < 1):
            raise SettingError(f"A crop cannot have {columns} columns and {rows} rows.")
        self.columns, self.rows, self.stretch = columns, rows, tuple(stretch)

    def change(self, data: dict[Hashable, Any]) -> None:
        image, heights = data[self.image_key], data[self.label_key]
        depth, width = image.shape[-2:]
        span = max(1, round(self.columns / self.factor(self.stretch)))
        traced = plain(heights).isfinite().reshape(-1, width).any(0).nonzero()
        centre = int(traced[self.R.randint(len(traced))]) if len(traced) else width // 2
        left = max(0, min(centre - span // 2, width - span))
        margin = (0, max(0, span - width))

        cut = functional.pad(plain(heights)[..., left : left + span], margin, value=torch.nan)
        rows = self.rows or depth
        known = cut[cut.isfinite()]
        middle = int(known.min() + known.max()) // 2 if len(known) else depth // 2
        top = max(0, min(middle - rows // 2, depth - rows))
        window = plain(image)[..., top : top + rows, left : left + span]
        window = functional.pad(window, (*margin, 0, max(0, rows - depth)))

        step = span / self.columns
        along_x = {-1: (step, left + (step - 1) / 2)}
        data[self.image_key] = like(image, self._resize(window), along_x | {-2: (1, top)})
        data[self.label_key] = like(heights, self._resize(cut - top), along_x | {0: (1, top)})

    def _resize(self, values: Tensor) -> Tensor:
        if values.shape[-1] == self.columns:
            return values
        lines = values.reshape(1, -1, values.shape[-1])
        resized = functional.interpolate(lines, self.columns, mode="linear")
        return resized.reshape(*values.shape[:-1], self.columns)


class RandMirrord(Augmentation):
    """Reverse x, which turns a right eye into a left one."""

    def __init__(
        self, *, prob: float = 0.5, image_key: str = "image", label_key: str = "label"
    ) -> None:
        super().__init__(prob=prob, image_key=image_key, label_key=label_key)

    def change(self, data: dict[Hashable, Any]) -> None:
        for key in (self.image_key, self.label_key):
            last = data[key].shape[-1] - 1
            data[key] = like(data[key], plain(data[key]).flip(-1), {-1: (-1, last)})


class RandBendd(Augmentation):
    """Stretch depth about the middle row, then slide each A-scan along a random parabola.

    `shift_px` moves all A-scans alike. `tilt_px` and `curve_px` are the most that the slope and
    the bow add at the image's sides. Heights follow even where they leave the image.
    """

    def __init__(
        self,
        *,
        shift_px: float = 0.0,
        tilt_px: float = 0.0,
        curve_px: float = 0.0,
        stretch: Sequence[float] = (1.0, 1.0),
        prob: float = 1.0,
        image_key: str = "image",
        label_key: str = "label",
    ) -> None:
        super().__init__(prob=prob, image_key=image_key, label_key=label_key)
        self.reaches = (shift_px, tilt_px, curve_px)
        self.stretch = tuple(stretch)

    def change(self, data: dict[Hashable, Any]) -> None:
        image, heights = data[self.image_key], data[self.label_key]
        depth, width = image.shape[-2:]
        shift, tilt, curve = (self.R.uniform(-reach, reach) for reach in self.reaches)
        stretch = self.factor(self.stretch)
        x = torch.linspace(-1, 1, width, device=image.device)
        offset = shift + (1 - stretch) * (depth - 1) / 2 + tilt * x + curve * x**2

        source = (torch.arange(depth, device=image.device)[:, None] - offset) / stretch
        grid = torch.stack([x.expand_as(source), 2 * source / max(depth - 1, 1) - 1], dim=-1)
        planes = plain(image).reshape(1, -1, depth, width)
        bent = functional.grid_sample(planes, grid[None], align_corners=True)

        # An affine cannot bend, so it follows the middle A-scan.
        along_z = (1 / stretch, -float(offset[width // 2]) / stretch)
        data[self.image_key] = like(image, bent.reshape(image.shape), {-2: along_z})
        data[self.label_key] = like(heights, plain(heights) * stretch + offset, {0: along_z})
