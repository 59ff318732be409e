from dataclasses import replace

import numpy as np
import pytest
import torch

import octgraph
from octgraph.models.base import LayerModel
from octgraph.simulate import Scanner, simulate_eye

SPACING = (260.0, 5.0, 68.0)


@pytest.fixture(scope="module")
def left_eye():
    y, z, x = SPACING
    scanner = Scanner(shape=(25, 200, 96), spacing_y_um=y, spacing_z_um=z, spacing_x_um=x)
    scan, _ = simulate_eye(1, scanner=scanner, eye="OS")
    analyser = octgraph.Analyser(octgraph.config.compose("infer", ["model=graph"]))
    return scan, analyser, analyser(scan).measurements


def test_one_scan_in_every_format_gives_the_same_measurements(
    any_format, left_eye, save, make_eye, untold
):
    scan, analyser, expected = left_eye
    eye = make_eye(volume=scan.volume.numpy(), spacing=SPACING, side="OS")
    found = analyser(octgraph.read(save(any_format, eye), **untold(any_format, eye))).measurements
    thickness = {name: value for name, value in expected.items() if name.endswith(("_um", "_mm3"))}
    assert {name: found[name] for name in thickness} == pytest.approx(
        thickness, abs=1e-4, nan_ok=True
    )
    # A flip would show.
    assert expected["rnfl_outer_nasal_um"] > expected["rnfl_outer_temporal_um"] + 10
    assert abs(expected["retina_outer_superior_um"] - expected["retina_outer_inferior_um"]) > 0.5


class Wedge(LayerModel):
    """A retina that thickens by 10 µm with every mm towards inferior."""

    def segment(self, scan):
        y_mm = scan.positions_um[..., 0] / 1000
        shares = torch.linspace(0, 1, 11)[:, None, None]
        return octgraph.Surfaces(10 + shares * (250 + 10 * y_mm) / scan.geometry.spacing_z_um)


def test_an_uneven_raster_is_measured_where_its_bscans_lie(left_eye, save, make_eye):
    even = make_eye(volume=left_eye[0].volume.numpy(), spacing=SPACING)
    lines = even.lines.copy()
    lines[..., 0] = 1000 + 6400 * np.linspace(0, 1, 25)[:, None] ** 1.5
    path = save("vol", replace(even, lines=lines))
    found = octgraph.analyse(path, "grid.centre=scan", model=Wedge()).measurements
    # The centroid of an outer sector lies 2.101 mm from the centre.
    sectors = [
        found[f"retina_{name}_um"] for name in ("outer_superior", "centre", "outer_inferior")
    ]
    assert sectors == pytest.approx([292 - 21.01, 292, 292 + 21.01], abs=0.1)
