"""Random changes to a network's maps of a disc, so that it leans on no one scanner's look."""

import math
from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional


def warp(
    maps: Tensor,
    masks: Tensor,
    rng: Generator,
    *,
    size: Sequence[int],
    zoom: float,
    turn: float,
    shift: float,
) -> tuple[Tensor, Tensor]:
    """A mirrored, zoomed and turned view of `size` pixels, up to `shift` of the way to an edge."""
    angle = rng.uniform(-turn, turn)
    rotation = torch.tensor(
        [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    )
    stretch = torch.tensor(zoom ** rng.uniform(-1, 1, 2) * rng.choice([-1, 1], 2) * size[::-1])
    linear = rotation * stretch / torch.tensor(maps.shape[:0:-1])[:, None]
    affine = torch.cat([linear, torch.tensor(rng.uniform(-shift, shift, (2, 1)))], 1).float()
    grid = functional.affine_grid(affine[None], [1, 1, *size], align_corners=False)
    both = torch.cat([maps, masks])[None]
    view = functional.grid_sample(both, grid, padding_mode="border", align_corners=False)[0]
    return view[: len(maps)], view[len(maps) :]


def relight(
    maps: Tensor, masks: Tensor, rng: Generator, *, gain: float, shade: float, noise: float
) -> tuple[Tensor, Tensor]:
    """Scale each map, shade all of them and the disc within them unevenly, and add noise."""

    def field(channels: int, cells: int, spread: float) -> Tensor:
        coarse = torch.tensor(rng.normal(0, spread, (1, channels, cells, cells))).float()
        return functional.interpolate(coarse, maps.shape[1:], mode="bilinear")[0]

    own = field(len(maps), 1, gain) + field(len(maps), 4, gain / 2)
    light = own + field(1, 6, shade) + field(1, 3, shade) * masks[0]
    grain = torch.from_numpy(rng.standard_normal(maps.shape, dtype="float32"))
    return maps * light.exp() + field(len(maps), 1, noise) + rng.uniform(0, noise) * grain, masks
