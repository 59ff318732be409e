"""Both recipes on simulated eyes, whose true surfaces are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from octgraph.config import build_model, compose
from octgraph.errors import NoRetinaError, SettingError
from octgraph.io import read
from octgraph.layers.locate import locate_retina
from octgraph.scan import Scan
from octgraph.simulate import SCANNERS, sample_bscans, simulate_eye, true_fovea

TOLERANCE_UM = {"graph": 5, "lee2009": 11}
RADIAL = {"pattern": "radial", "spacing_x_um": 5.7, "spacing_z_um": 3.87}


def build(*overrides):
    return build_model(compose("infer", list(overrides)))


@pytest.fixture(scope="module", params=TOLERANCE_UM)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return build(f"model={name}")


@pytest.fixture(scope="module")
def eye():
    scan, truth = simulate_eye(3, scanner="small")
    return scan, truth.heights


def error_um(model, scan, truth):
    """The mean error. Heights must be in order, and given for nearly all of the truth."""
    heights = model.segment(scan).heights
    assert not (heights.diff(dim=0) < 0).any()
    assert heights[truth.isfinite()].isfinite().float().mean() > 0.97
    return float((heights - truth).abs().nanmean()) * scan.geometry.spacing_z_um


def test_the_size_of_the_slabs_changes_nothing(model, monkeypatch):
    dense = replace(SCANNERS["small"], shape=(11, 256, 40), spacing_y_um=20)
    scan, _ = simulate_eye(3, scanner=dense)
    whole = model.segment(scan).heights
    monkeypatch.setattr("octgraph.ops.slabs.CPU_VALUES", 1)
    assert model.segment(scan).heights.isclose(whole, atol=0.01).float().mean() > 0.995


def lowered(scan, truth, shifts):
    """The same eye in a deeper image, each A-scan `shifts` rows further down."""
    volume = torch.cat([scan.volume[:, :20]] * 20 + [scan.volume], 1)
    shifts = shifts.long().expand_as(truth[0])
    rows = (torch.arange(volume.shape[1])[:, None] - shifts[:, None]) % volume.shape[1]
    return replace(scan, volume=volume.gather(1, rows).roll(-400, 1)), truth + shifts


def test_a_sparse_raster(model, name, eye):
    assert error_um(model, *eye) < TOLERANCE_UM[name]


@pytest.mark.parametrize("scanner", ["cirrus", "optovue"])
def test_an_unaveraged_cube(model, name, scanner):
    slab = replace(SCANNERS[scanner], shape=(16, *SCANNERS[scanner].shape[1:]))
    scan, truth = simulate_eye(11, scanner=slab)
    assert error_um(model, scan, truth.heights) < TOLERANCE_UM[name]


@pytest.mark.parametrize(("pattern", "bscans"), [("lines", [20, 3, 12]), ("raster", [12])])
def test_unrelated_and_single_bscans(model, name, eye, pattern, bscans):
    scan, truth = eye
    geometry = replace(scan.geometry, pattern=pattern, spacing_y_um=None)
    error = error_um(model, Scan(scan.volume[bscans], geometry), truth[:, bscans])
    assert error < 1.3 * TOLERANCE_UM[name]


def test_motion_and_tilt(model, name, eye):
    jumps = torch.from_numpy(np.random.default_rng(0).integers(0, 150, (25, 1)))
    scan, truth = lowered(*eye, jumps + torch.linspace(0, 220, 128))
    assert error_um(model, scan, truth) < 1.2 * TOLERANCE_UM[name]


def test_white_borders(model, name, eye):
    scan, truth = lowered(*eye, torch.tensor(60))
    rows, wedge = torch.arange(scan.volume.shape[1])[:, None], torch.linspace(0, 50, 128)
    volume = scan.volume.masked_fill((rows < wedge) | (rows > 600 + wedge), 255)
    assert error_um(model, replace(scan, volume=volume), truth) < TOLERANCE_UM[name]


@pytest.mark.parametrize("fill", [0, 255, torch.nan])
def test_a_blank_bscan_is_nan_and_spares_the_others(model, name, eye, fill):
    scan, truth = replace(eye[0], volume=eye[0].volume.float()), eye[1].clone()
    scan.volume[7], truth[:, 7] = fill, torch.nan
    assert model.segment(scan).heights[:, 7].isnan().all()
    assert error_um(model, scan, truth) < TOLERANCE_UM[name]


@pytest.mark.parametrize("rows", [slice(230, None), slice(0, 290)], ids=["top", "bottom"])
def test_heights_are_nan_where_the_retina_leaves_the_image(model, eye, rows):
    scan, truth = lowered(*eye, torch.linspace(0, 280, 128))
    scan, truth = replace(scan, volume=scan.volume[:, rows]), truth - rows.start
    heights, depth = model.segment(scan).heights, scan.volume.shape[1]
    outside = (truth < -3) | (truth > depth + 2)
    within = ((truth > 8) & (truth < depth - 8)).all(0)
    assert outside.float().mean() > 0.15
    assert heights[outside].isnan().float().mean() > 0.98
    assert heights[:, within].isfinite().float().mean() > 0.98


def test_the_scale_and_type_of_the_pixels_do_not_matter(model, eye):
    scan = eye[0]
    expected = model.segment(scan).heights
    wide = scan.volume.numpy().astype(np.uint16) * 257
    flipped_view = wide[:, ::-1].copy()[:, ::-1]
    for volume in (scan.volume / 255 - 0.5, wide.astype(">u2"), flipped_view):
        found = model.segment(replace(scan, volume=volume)).heights
        assert (found - expected).abs().nanmean() < 0.1


@pytest.mark.parametrize("kind", ["black", "noise", "ramp", "edge", "sliver"])
def test_an_image_with_no_retina_fails_with_that_reason(model, eye, kind):
    noise = torch.rand(5, 300, 128, generator=torch.Generator().manual_seed(0))
    depth = torch.linspace(0, 1, 300)[:, None]
    volume = {
        "black": 0 * noise,
        "noise": noise,
        "ramp": 0.2 * noise + depth,
        "edge": 0.2 * noise + (depth > 0.5),
        "sliver": noise[:, :4],
    }[kind]
    with pytest.raises(NoRetinaError, match="no retina"):
        model.segment(replace(eye[0], volume=volume))


@pytest.mark.parametrize("seed", range(12))
def test_any_disease_and_scanner_gives_ordered_surfaces_and_a_right_ilm(model, seed):
    scan, truth = sample_bscans(seed, bscans=2, disc_share=0.3)
    heights = model.segment(scan).heights
    assert not (heights.diff(dim=0) < 0).any()
    assert (heights[0] - truth.heights[0]).abs().nanmedian() * scan.geometry.spacing_z_um < 8


def test_bruchs_membrane_passes_under_drusen():
    scan, truth = simulate_eye(1, scanner="small", disease="drusen")
    lift_um = (truth["bm"] - truth["iz_rpe"]) * scan.geometry.spacing_z_um
    error = (build("model=graph").segment(scan)["bm"] - truth["bm"])[lift_um > 50]
    assert np.abs(error).mean() * scan.geometry.spacing_z_um < 12


def test_the_spline_repair_lets_the_inner_layers_vanish_at_the_fovea(eye):
    fovea = tuple(round(at) for at in true_fovea(3, scanner="small"))
    repaired, plain = (
        build("model=lee2009", *extra).segment(eye[0]).heights[5][fovea]
        for extra in ([], ["model.steps.fovea=null"])
    )
    assert abs(repaired - eye[1][5][fovea]) < abs(plain - eye[1][5][fovea])


def test_both_solvers_give_the_same_surfaces(model, name, eye):
    scan = replace(eye[0], volume=eye[0].volume[10:14])
    reference = build(f"model={name}", "solver=pymaxflow").segment(scan)
    torch.testing.assert_close(reference.heights, model.segment(scan).heights, equal_nan=True)


@pytest.mark.parametrize("row_um", [0.00387, 3870])
def test_a_spacing_in_another_unit_is_suspected(eye, row_um):
    geometry = replace(eye[0].geometry, spacing_z_um=row_um)
    with pytest.raises(NoRetinaError, match="Check spacing_z_um"):
        locate_retina(replace(eye[0], geometry=geometry))


@pytest.mark.parametrize(
    "fault", ["ilm.blur_um=-1", "ilm.find.ilm.above_um=-5", "membrane.lift_um=0"]
)
def test_an_impossible_setting_is_named(fault):
    with pytest.raises(SettingError, match=fault.partition("=")[0].rpartition(".")[2]):
        build("model=graph", f"model.steps.{fault}")


@pytest.mark.parametrize("kind", ["graph", "hybrid"])
def test_a_callers_mixed_precision_changes_nothing(kind, eye):
    model, scan = build(f"model={kind}"), replace(eye[0], volume=eye[0].volume[:2])
    with torch.autocast("cpu"):
        mixed = model.segment(scan).heights
    torch.testing.assert_close(mixed, model.segment(scan).heights, rtol=0, atol=0, equal_nan=True)


def test_a_step_that_uses_an_unknown_surface_is_named(eye):
    with pytest.raises(SettingError, match=r"Step 'bm'.*'choroid'"):
        build("model=graph", "model.steps.bm.guide=choroid").segment(eye[0])


def test_dim_outermost_ascans_do_not_sink_the_ilm(eye):
    scan, truth = eye
    volume = scan.volume.float()
    volume[..., -2:] *= 0.3
    ilm = build("model=graph").segment(replace(scan, volume=volume)).heights[0]
    assert (ilm - truth[0])[:, -4:].abs().max() * scan.geometry.spacing_z_um < 25


def test_spacings_may_be_whole_numbers(model, name, eye):
    geometry = replace(eye[0].geometry, spacing_x_um=47, spacing_y_um=240, spacing_z_um=4)
    assert error_um(model, replace(eye[0], geometry=geometry), eye[1]) < TOLERANCE_UM[name]


def test_haze_at_the_top_of_the_image_is_not_taken_for_retina(real_data):
    scan = read(real_data / "spectralis_disc" / "radial.tif", **RADIAL)
    assert locate_retina(replace(scan, volume=scan.volume[:3])).inner_visible.all()
