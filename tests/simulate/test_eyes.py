from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from scipy.ndimage import gaussian_filter, map_coordinates

from octgraph.errors import InputError, SettingError
from octgraph.simulate import SCANNERS, Optics, Scanner, simulate_eye, true_fovea

SMALL = SCANNERS["small"]
# The sign of the brightness step, going down, at each surface.
STEPS = {
    **{"ilm": 1, "rnfl_gcl": -1, "gcl_ipl": 1, "ipl_inl": -1, "inl_opl": 1, "opl_onl": -1},
    **{"mz_ez": 1, "ez_os": -1, "os_iz": 1, "iz_rpe": 1, "bm": -1},
}
OFFSETS = np.arange(-3, 3.01, 0.1)


def edge_um(scans, name, spacing_z_um):
    """How far below a surface the mean brightness profile is steepest."""
    profiles = []
    for volume, surfaces in scans:
        y, x = np.nonzero(np.isfinite(surfaces[name]))
        points = np.broadcast_arrays(y[:, None], surfaces[name][y, x, None] + OFFSETS, x[:, None])
        profiles.append(map_coordinates(volume, points, np.float32, order=1).mean(0))
    slope = STEPS[name] * np.gradient(np.mean(profiles, axis=0))
    assert slope.max() > 0
    weights = np.maximum(slope - slope.max() / 2, 0) * (np.abs(OFFSETS) < 2.2)
    return np.average(OFFSETS, weights=weights) * spacing_z_um


@pytest.fixture(scope="module")
def rasters():
    scanner = replace(SCANNERS["spectralis"], shape=(6, 320, 512), spacing_y_um=900)
    eyes = (simulate_eye(seed, scanner=scanner) for seed in range(12))
    return [(scan.volume.numpy(), truth) for scan, truth in eyes]


def test_a_seed_fixes_the_scan_and_leaves_global_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (simulate_eye(seed, scanner="small")[0] for seed in (1, 1, 2))
    assert first.volume.dtype == torch.uint8
    assert torch.equal(first.volume, again.volume)
    assert not torch.equal(first.volume, other.volume)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("name", STEPS)
def test_each_surface_lies_on_a_visible_edge(rasters, name):
    assert abs(edge_um(rasters, name, 3.87)) < 3.87


def test_edges_and_thicknesses_agree_with_tian(rasters, real_data):
    folder = real_data / "tian_healthy"
    real = [
        (
            tifffile.imread(folder / f"scan_0{i}.tif"),
            dict(np.load(folder / f"scan_0{i}_surfaces.npz")),
        )
        for i in range(1, 8)
    ]
    traced = [name for name in STEPS if name in real[0][1]]
    assert len(traced) == 8
    for name in traced:
        assert edge_um(rasters, name, 3.87) == pytest.approx(edge_um(real, name, 3.87), abs=1.5)

    def median_um(scans):
        layers = [np.diff([h[name].ravel() for name in traced], axis=0) for _, h in scans]
        return 3.87 * np.nanmedian(np.hstack(layers), axis=1)

    assert median_um(rasters) == pytest.approx(median_um(real), abs=6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("eye", ["OD", "OS"])
def test_the_pit_is_at_the_fovea_and_the_fibres_are_nasal(seed, eye):
    scan, truth = simulate_eye(seed, scanner="small", eye=eye)
    assert scan.geometry.eye == eye
    assert (truth.heights.diff(dim=0) >= 0).all()
    inner = gaussian_filter(truth["opl_onl"] - truth["ilm"], (0.3, 1.5))
    pit = np.unravel_index(inner.argmin(), inner.shape)
    assert pit == pytest.approx(true_fovea(seed, scanner="small", eye=eye), abs=1.5)
    fibres = truth["rnfl_gcl"] - truth["ilm"]
    left, right = fibres[:, :20].mean(), fibres[:, -20:].mean()
    assert (right / left if eye == "OD" else left / right) > 1.8


def test_every_scanner_sees_the_same_eye():
    finer = replace(
        SMALL, shape=(25, 512, 384), spacing_x_um=SMALL.spacing_x_um / 3, spacing_z_um=2
    )
    coarse, fine = (simulate_eye(3, scanner=s, disease="cysts")[1] for s in (SMALL, finer))
    np.testing.assert_allclose(
        (coarse["mz_ez"] - coarse["ilm"]) * SMALL.spacing_z_um,
        (fine["mz_ez"] - fine["ilm"])[:, 1::3] * 2,
        atol=1,
    )


def test_only_the_ilm_crosses_the_disc():
    _, truth = simulate_eye(0, scanner=replace(SMALL, shape=(25, 496, 128)), region="disc")
    opening = np.isnan(truth["bm"])
    assert 1.4 < opening.sum() * SMALL.spacing_x_um * SMALL.spacing_y_um / 1e6 < 3.8
    assert np.isfinite(truth["ilm"]).all()
    assert truth.heights[1:, opening].isnan().all()


def test_surfaces_outside_the_image_are_missing():
    _, truth = simulate_eye(0, scanner=replace(SMALL, shape=(25, 100, 128)))
    assert truth.heights.isnan().any()
    assert 0 <= np.nanmin(truth.heights) <= np.nanmax(truth.heights) <= 99


def test_speckle_has_the_contrast_of_its_looks():
    optics = Optics(noise_looks=9, noise_floor=0.6, floor_removed=0, power=4, white=0.8)
    scan, _ = simulate_eye(0, scanner=replace(SMALL, optics=optics))
    vitreous = scan.volume[:, :30].float()
    assert (vitreous.std() / vitreous.mean()).item() == pytest.approx(1 / 3, rel=0.05)


@pytest.mark.parametrize("shape", [(1, 200, 64), (3, 200, 1), (1, 1, 1)])
def test_any_shape(shape):
    scan, truth = simulate_eye(0, scanner=replace(SMALL, shape=shape))
    assert scan.volume.shape == shape
    assert truth.heights.shape == (11, shape[0], shape[2])


def test_bad_settings_are_named():
    with pytest.raises(SettingError, match=r"scanner must be one of cirrus.*'zeiss'"):
        simulate_eye(0, scanner="zeiss")
    with pytest.raises(SettingError, match=r"disease must be one of .*drusen.*'flu'"):
        simulate_eye(0, scanner="small", disease="flu")
    with pytest.raises(InputError, match="eye must be one of"):
        simulate_eye(0, scanner="small", eye="left")
    with pytest.raises(SettingError, match="shape"):
        Scanner(shape=(0, 9, 9), spacing_y_um=1, spacing_z_um=1, spacing_x_um=1)
    with pytest.raises(SettingError, match="speckle_looks"):
        Optics(speckle_looks=0)
