import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import octgraph
from octgraph.errors import InputError
from octgraph.io.labels.tracings import read_tracing


@pytest.fixture
def vendor(real_data):
    return real_data / "vendor_files"


def step_at(bscan, heights):
    """How much brighter the three rows under a contour are than the three above it."""
    x = np.flatnonzero(np.isfinite(heights))
    z = np.rint(heights[x]).astype(int)
    return np.mean([bscan[z + row, x].mean() - bscan[z - row, x].mean() for row in (1, 2, 3)])


@pytest.mark.parametrize(
    ("name", "pattern", "spacing_x_um"),
    [("line", "lines", 11.8206), ("circle_a", "circle", 14.7220), ("circle_b", "circle", 15.6126)],
)
def test_vol(vendor, name, pattern, spacing_x_um):
    scan = octgraph.read(vendor / f"spectralis_{name}.vol")
    assert (scan.geometry.pattern, scan.geometry.eye) == (pattern, "OD")
    # We work it out from the B-scan's ends, and the header states it.
    assert scan.geometry.spacing_x_um == pytest.approx(spacing_x_um, abs=1e-4)
    assert step_at(scan.volume[0].numpy(), scan.contours["ilm"][0]) > 50


@pytest.mark.parametrize("name", ["circle_a", "circle_b"])
def test_a_circles_shadows_fall_on_the_localizers_vessels(vendor, name):
    scan = octgraph.read(vendor / f"spectralis_{name}.vol")
    rows, columns = scan.localizer.to_pixels(scan.positions_um)[0].round().long().T
    bm = np.rint(scan.contours["bm"][0]).astype(int)
    outer = np.mean([scan.volume[0].numpy()[bm - row, np.arange(768)] for row in range(15)], 0)
    slo, shadows = (
        gaussian_filter1d(each, 2) - gaussian_filter1d(each, 20)
        for each in (scan.localizer.image[rows, columns].numpy().astype(float), outer)
    )
    assert np.corrcoef(slo, shadows)[0, 1] > 0.5 > np.corrcoef(slo, shadows[::-1])[0, 1]


def test_xml_export(real_data):
    scan = octgraph.read(real_data / "spectralis_macula/healthy2")
    geometry = scan.geometry
    assert (scan.volume.shape, geometry.eye) == ((49, 496, 512), "OD")
    spacings = (geometry.spacing_y_um, geometry.spacing_z_um, geometry.spacing_x_um)
    assert spacings == pytest.approx((5868 / 48, 3.872, 5868 / 512), abs=1e-3)
    # The export puts its grid on the scan's centre, at 384 pixels from the localizer's corner.
    centre = scan.localizer.to_pixels(scan.positions_um).mean((0, 1))
    np.testing.assert_allclose(centre, 383.5, atol=0.05)


def test_e2e_without_its_angles_asks_for_the_spacing(vendor):
    path = vendor / "heidelberg_e2e_minimized.E2E"
    with pytest.raises(InputError, match="Give spacing_x_um"):
        octgraph.read(path)
    scan = octgraph.read(path, spacing_x_um=11.5)
    assert (scan.volume.shape, scan.geometry.eye) == ((1, 496, 512), "OS")
    assert scan.volume.float().quantile(0.99) > 3 * scan.volume.float().median()


def test_topcon(vendor):
    scan = octgraph.read(vendor / "topcon_fda_minimized.fda")
    geometry = scan.geometry
    assert (scan.volume.shape, geometry.eye, geometry.region) == ((1, 650, 512), "OS", "macula")
    assert (geometry.spacing_x_um, geometry.spacing_z_um) == (11.7188, 3.5)
    assert scan.contours is None  # They are of 128 B-scans, and the file was cut to one.
    with pytest.raises(InputError, match="3000 µm apart"):
        octgraph.read(vendor / "topcon_fds_minimized.fds")
    scan = octgraph.read(vendor / "topcon_fds_minimized.fds", spacing_x_um=12, spacing_y_um=47)
    assert scan.volume.shape == (4, 3, 2)
    assert scan.volume[0, 0].tolist() == [0x47F1, 0x49A9]


def test_iowa(vendor):
    path = vendor / "spectralis_macula_Surfaces_Iowa.xml"
    heights = read_tracing(path, (19, 496, 512))
    assert np.isnan(heights).sum() == 11 * path.read_text().count("<ascan>")
    assert np.isnan(heights[:, 18, 511]).all()
    assert np.nanmin(np.diff(heights, axis=0)) >= 0
    assert 250 < np.nanmean(heights[-1] - heights[0]) * 3.872 < 350

    heights = read_tracing(vendor / "cirrus_macula_RefSurf_Iowa.xml", (128, 1024, 512))
    assert (heights[-1, 0, 0], heights[-1, -1, -1]) == (617, 533)
    assert np.isnan(heights[:-1]).all()
