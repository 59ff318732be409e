import itertools

import numpy as np
import pytest
import torch

from octgraph.layers.masks import UNKNOWN, mask_to_surfaces, out_of_order, surfaces_to_mask


@pytest.mark.parametrize("seed", range(5))
def test_round_trip_is_within_half_a_voxel(seed):
    generator = torch.Generator().manual_seed(seed)
    heights = (0.1 + 28 * torch.rand(11, 3, 7, generator=generator)).sort(0).values
    mask = surfaces_to_mask(heights, 30)

    rows = torch.arange(30.0)[:, None]
    assert torch.equal(mask.long(), (rows >= heights[:, :, None]).sum(0))
    assert (mask_to_surfaces(mask, 11) - heights).abs().max() <= 0.5
    assert not out_of_order(mask, 11).any()


def test_missing_surface_leaves_only_its_two_layers_unknown():
    heights = torch.tensor([[0.5], [1.5], [torch.nan], [3.5]])
    assert surfaces_to_mask(heights, 5).flatten().tolist() == [0, 1, UNKNOWN, UNKNOWN, 4]


def test_crossed_surfaces_leave_an_empty_layer():
    heights = torch.tensor([[2.5], [0.5], [3.5]])
    assert surfaces_to_mask(heights, 5).flatten().tolist() == [0, 0, 0, 2, 3]


def test_surface_outside_the_image_or_in_unknown_voxels_is_missing():
    mask = torch.tensor([1, 1, 2, UNKNOWN, 3, 3])[:, None]
    np.testing.assert_equal(
        mask_to_surfaces(mask, 4).flatten().numpy(), [np.nan, 1.5, np.nan, np.nan]
    )


def test_fit_matches_brute_force_on_every_short_column():
    columns = np.array(list(itertools.product(range(3), repeat=6)))
    fitted = mask_to_surfaces(torch.from_numpy(columns.T), 2).numpy()
    for surface, heights in enumerate(fitted):
        for column, height in zip(columns, heights, strict=True):
            wrong = [(column[:n] > surface).sum() + (column[n:] <= surface).sum() for n in range(7)]
            above = np.argmin(wrong)
            np.testing.assert_equal(height, above - 0.5 if 0 < above < 6 else np.nan)
    assert not (fitted[1] < fitted[0]).any()
