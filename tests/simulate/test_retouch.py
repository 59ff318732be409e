import numpy as np
import pytest
import torch

from octgraph.errors import SettingError
from octgraph.simulate.retouch.canvas import Canvas
from octgraph.simulate.retouch.changes import CHANGES, reframe, retouch

ROWS = np.array([30, 39, 47, 55, 62, 69, 89, 93, 97, 101, 106], np.float32) + 0.5
GREYS = np.array([0, 0.9, 0.5, 0.6, 0.3, 0.55, 0.25, 1, 0.5, 0.9, 1, 0.4], np.float32)


def striped(width=96):
    image = GREYS[np.searchsorted(ROWS, np.arange(150))]
    return np.tile(image[:, None], width), np.tile(ROWS[:, None], width)


def painted(seed, chances, heights=None):
    image, traced = map(torch.from_numpy, striped())
    rng = np.random.default_rng(seed)
    traced = traced if heights is None else heights
    return retouch(image[None], traced, rng, chances=chances, spacing_z_um=4, spacing_x_um=24)


def brightness_at(canvas, depth_um):
    return canvas.image[np.rint(depth_um / 4).astype(int), np.arange(len(depth_um))]


def test_thickening_moves_the_image_with_its_surfaces():
    canvas = Canvas(*striped(), (4, 24), np.random.default_rng(0))
    swelling = 300 * canvas.bump(1000, 400)
    canvas.thicken({"onl": swelling, "rnfl": np.full(96, -8.0)})
    np.testing.assert_allclose(canvas.thickness("onl"), 80 + swelling, atol=1e-3)
    np.testing.assert_allclose(canvas.thickness("rnfl"), 28, atol=1e-3)
    for index, depth_um in enumerate(canvas.depths):
        np.testing.assert_allclose(brightness_at(canvas, depth_um - 6), GREYS[index], atol=0.06)
        np.testing.assert_allclose(brightness_at(canvas, depth_um + 6), GREYS[index + 1], atol=0.06)


def test_lifting_leaves_bruchs_membrane_flat_and_the_layers_above_as_thick():
    canvas = Canvas(*striped(), (4, 24), np.random.default_rng(0))
    gap = 100 * canvas.bump(1000, 400)
    cover = canvas.lift("bm", gap, split_um=2)
    assert np.ptp(canvas["bm"]) == 0
    np.testing.assert_allclose(canvas.thickness("retina"), 304 + gap, atol=1e-3)
    np.testing.assert_allclose(canvas.thickness("gcc"), 100, atol=1e-3)
    np.testing.assert_allclose(cover.sum(0) * 4, gap, atol=1)


@pytest.mark.parametrize("name", CHANGES)
def test_each_change_shows_and_keeps_the_surfaces_in_order_and_in_the_image(name):
    plain = torch.from_numpy(striped()[0])
    changed = 0
    for seed in range(5):
        image, heights = painted(seed, {name: 1})
        assert image.isfinite().all()
        assert (heights.diff(dim=0) > -1e-3).all()
        assert 0 < heights.min() < heights.max() < image.shape[1]
        changed += not torch.allclose(image[0, -150:], plain, atol=0.01)
    assert changed >= 4


def test_untraced_points_stay_untraced_and_a_seed_repeats():
    traced = torch.from_numpy(striped()[1])
    traced[[2, 7, 9]] = traced[:, :10] = torch.nan
    everything = dict.fromkeys(CHANGES, 1.0)
    image, heights = painted(3, everything, traced)
    assert torch.equal(heights.isnan(), traced.isnan())
    assert torch.equal(image, painted(3, everything, traced)[0])


def test_a_bscan_without_both_ends_of_the_retina_is_left_alone():
    traced = torch.from_numpy(striped()[1])
    traced[0] = torch.nan
    image, _ = painted(0, dict.fromkeys(CHANGES, 1.0), traced)
    np.testing.assert_array_equal(image[0], striped()[0])


def test_an_unknown_change_is_named():
    with pytest.raises(SettingError, match=r"edema.*oedema"):
        painted(0, {"edema": 1})


@pytest.mark.parametrize("rows", [0, 140])
def test_reframing_keeps_the_retina_and_its_heights_together(rows):
    image, heights = map(torch.from_numpy, striped())
    rng = np.random.default_rng(0)
    cut, moved = reframe(image[None], heights, rng, margin_px=(5, 8), rows=rows)
    assert 86 <= cut.shape[1] <= max(92, rows)
    np.testing.assert_array_equal(cut[0, (moved[:, 0] + 0.5).long(), 0], GREYS[1:])
