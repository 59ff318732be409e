"""Surfaces, and what follows from them. Each transform adds one key to an item."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from octgraph.errors import SettingError
from octgraph.layers.masks import mask_to_surfaces, surfaces_to_mask
from octgraph.measure.thickness import thickness_maps
from octgraph.models.base import LayerModel
from octgraph.ops.projection import mean_between
from octgraph.scan import Geometry
from octgraph.surfaces import LAYERS, SURFACES, Surfaces
from octgraph.transforms.tensors import (
    HEIGHTS,
    IMAGE,
    as_scan,
    bare,
    en_face,
    heights_in,
    like,
    plain,
    spacing_um,
    with_affine,
)


@dataclass(eq=False)
class SearchSurfacesd(Transform):
    """The heights `[11, y, x]` that any layer model finds in an image."""

    model: LayerModel
    image_key: str = "image"
    output_key: str = "surfaces"

    def __post_init__(self) -> None:
        if not isinstance(self.model, LayerModel):
            raise SettingError(f"model must be a LayerModel, not {self.model!r}.")

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data[self.image_key]
        with torch.no_grad():
            (surfaces,) = self.model([as_scan(image)])
        return {**data, self.output_key: en_face(surfaces.heights, image)}


@dataclass(eq=False, kw_only=True)
class Projectd(Transform):
    """The mean brightness `[channel, y, x]` between two surfaces."""

    upper: str = "ilm"
    lower: str = "bm"
    image_key: str = "image"
    heights_key: str = "surfaces"
    output_key: str = "projection"

    def __post_init__(self) -> None:
        if surface_index(self.upper) >= surface_index(self.lower):
            raise SettingError(f"upper must lie above lower, but {self.upper} does not.")

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = with_affine(data[self.image_key], IMAGE)
        heights = Surfaces(heights_in(image, data[self.heights_key])).heights
        upper, lower = heights[surface_index(self.upper)], heights[surface_index(self.lower)]
        means = torch.stack([mean_between(channel, upper, lower) for channel in bare(image)])
        return {**data, self.output_key: en_face(means, image)}


@dataclass(eq=False, kw_only=True)
class ThicknessMapd(Transform):
    """The thickness `[layer, y, x]` of each of `layers`, in µm."""

    layers: Sequence[str] = ("retina",)
    heights_key: str = "surfaces"
    output_key: str = "thickness"

    def __post_init__(self) -> None:
        self.layers = (self.layers,) if isinstance(self.layers, str) else tuple(self.layers)
        if not self.layers or not set(self.layers) <= set(LAYERS):
            raise SettingError(f"layers must be among {', '.join(LAYERS)}, not {self.layers}.")

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        heights = with_affine(data[self.heights_key], HEIGHTS)
        _, x, z = spacing_um(heights)
        maps = thickness_maps(Surfaces(plain(heights)), Geometry(spacing_x_um=x, spacing_z_um=z))
        chosen = torch.from_numpy(np.stack([maps[layer] for layer in self.layers]))
        return {**data, self.output_key: like(heights, chosen.to(heights.device))}


@dataclass(eq=False, kw_only=True)
class SurfacesToMaskd(Transform):
    """Labels `[1, y, z, x]` on the image's grid: 0 at the top, and one more below each surface.

    They are -1 where a missing surface leaves the region open.
    """

    heights_key: str = "surfaces"
    image_key: str = "image"
    output_key: str = "mask"

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = with_affine(data[self.image_key], IMAGE)
        mask = surfaces_to_mask(heights_in(image, data[self.heights_key]), image.shape[-2])
        return {**data, self.output_key: like(image, mask[None])}


@dataclass(eq=False, kw_only=True)
class MaskToSurfacesd(Transform):
    """The `count` ordered surfaces that best fit labels `[1, y, z, x]`, or each label's score."""

    count: int = len(SURFACES)
    mask_key: str = "mask"
    output_key: str = "surfaces"

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask = with_affine(data[self.mask_key], IMAGE)
        labels = bare(mask)[0] if len(mask) == 1 else bare(mask).argmax(0)
        # MONAI's spatial transforms hand labels back as floats.
        labels = labels.round() if labels.is_floating_point() else labels
        heights = mask_to_surfaces(labels.to(torch.int8), self.count)
        return {**data, self.output_key: en_face(heights, mask)}


def surface_index(name: str) -> int:
    if name not in SURFACES:
        raise SettingError(f"{name!r} is not a surface. They are {', '.join(SURFACES)}.")
    return SURFACES.index(name)
