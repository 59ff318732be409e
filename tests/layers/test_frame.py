from dataclasses import replace

import pytest
import torch

from octgraph.errors import SettingError
from octgraph.layers.frame import Frame
from octgraph.layers.locate import locate_retina
from octgraph.scan import Geometry, Scan
from octgraph.simulate import SCANNERS, sample_bscans, simulate_eye


def in_frame(scan, **settings):
    return Frame(**settings)(locate_retina(scan), scan.geometry)


def tilted_bands(z_um, x_um):
    """A tilted retina of three flat-coloured bands, and the height of its top."""
    z = torch.arange(round(1500 / z_um))[:, None] * z_um
    top = 400 + 0.08 * torch.arange(round(4000 / x_um)) * x_um
    image = torch.full((len(z), len(top)), 20.0)
    for depth_um, change in ((0, 100), (140, -60), (240, 160), (300, -190)):
        image += change * ((z - top - depth_um) / z_um + 0.5).clamp(0, 1)
    image += torch.randn(image.shape, generator=torch.manual_seed(0))
    geometry = Geometry(spacing_x_um=x_um, spacing_z_um=z_um, pattern="lines")
    return Scan(image[None], geometry), top[None] / z_um


@pytest.mark.parametrize(("z_um", "x_um"), [(1.953, 30), (3.125, 5.7), (3.87, 11.3), (5.5, 47)])
def test_an_edge_in_the_frame_lies_where_its_height_is_mapped(z_um, x_um):
    scan, top = tilted_bands(z_um, x_um)
    framed = in_frame(scan)
    mapped = framed.to_frame(top)
    window = framed.images[0, 0, : int(mapped.max()) + 10]
    dark, lit = window[:5].mean(), window[-3:].mean()
    seen = ((lit - window) / (lit - dark)).sum(0) - 0.5
    assert (seen - mapped[0]).mean().abs() < 0.1
    assert mapped.std() < 1.5  # the tilt is 80 rows
    torch.testing.assert_close(framed.to_scan(mapped), top, atol=0.05, rtol=0)


def test_the_frame_does_not_depend_on_the_scale_of_brightness():
    scan, _ = tilted_bands(3.87, 24)
    rescaled = replace(scan, volume=scan.volume * 257 + 1000)
    torch.testing.assert_close(in_frame(rescaled).images, in_frame(scan).images, atol=0.02, rtol=0)


def test_white_margins_become_background():
    scan, _ = tilted_bands(3.87, 24)
    scan.volume[:, :90] = 255
    assert in_frame(scan).images[0, 0, :8].abs().max() < 0.1


def test_the_frame_holds_every_surface_of_diseased_eyes():
    inside = []
    for seed in range(12):
        scan, truth = sample_bscans(seed, bscans=2)
        framed = in_frame(scan)
        for heights, span in zip(
            framed.to_frame(truth.heights).unbind(1), framed.spans, strict=True
        ):
            heights = heights[heights.isfinite()]
            inside.append((heights >= span.start) & (heights < span.stop))
    assert torch.cat(inside).float().mean() > 0.999


def test_only_dense_rasters_borrow_from_their_neighbours():
    scan, _ = simulate_eye(0, scanner=replace(SCANNERS["optovue"], shape=(6, 400, 100)))
    lines = replace(scan, geometry=replace(scan.geometry, pattern="lines"))

    def speckle(scan, **settings):
        return float(in_frame(scan, **settings).images.diff(dim=-1).std())

    assert speckle(scan) < 0.8 * speckle(scan, blend_y_um=0)
    assert speckle(lines) == speckle(lines, blend_y_um=0)


@pytest.mark.parametrize("fault", [{"spacing_z_um": 0}, {"above_um": -1}, {"below_um": 1e9}])
def test_impossible_settings_are_named(fault):
    with pytest.raises(SettingError, match=next(iter(fault))):
        Frame(**fault)
