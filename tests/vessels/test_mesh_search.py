"""The 3-D stage, on tubes of known place and size."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from octgraph.errors import SettingError
from octgraph.ops.meshes import Mesh
from octgraph.ops.projection import mean_between
from octgraph.vessels.reconstruct import MeshSearch
from octgraph.vessels.search import Columns
from octgraph.vessels.slab import Slab

THESIS = {"start": "middle", "cost": "gradient", "voxel_um": 30, "step_um": 15, "reach_um": 60}


def band(scan, *spans_um):
    x = torch.arange(scan.volume.shape[2]) * scan.geometry.spacing_x_um
    inside = sum((x >= left) & (x <= right) for left, right in spans_um) > 0
    return inside.expand(len(scan.volume), -1).clone()


def test_the_slab_holds_exact_means_of_the_scan(phantom):
    scan, surfaces = phantom((600, 70, 35))
    slab = Slab.cut(scan, 4 * surfaces.heights[0], 100, row_um=9)
    for row in (0, 5, 11):
        middle = surfaces.heights[0] + row * 9 / 4
        expected = mean_between(scan.volume, middle - 9 / 8, middle + 9 / 8)
        torch.testing.assert_close(slab.values[row], expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("depth", [55, 105])
def test_a_vessel_is_found_at_its_own_depth(phantom, depth):
    scan, surfaces = phantom((607, depth, 30))
    found = MeshSearch()(scan, surfaces, band(scan, (580, 635)))
    assert found.depths_um.mean() == pytest.approx(depth, abs=6)
    _, z, x = found.centrelines.points_um.mean(0)
    assert (z, x) == pytest.approx((80 + 0.1 * 607 + depth, 607), abs=6)
    peer = trimesh.Trimesh(found.mesh.vertices, found.mesh.faces, process=False)
    assert peer.is_watertight
    assert peer.volume == pytest.approx(np.pi * 30**2 * 600, rel=0.25)


@pytest.mark.parametrize("span", [(550, 650), (580, 620), (580, 650)])
def test_the_search_mends_a_mask_that_is_too_wide_too_narrow_or_off(phantom, span):
    scan, surfaces = phantom((600, 75, 37))

    def wall_error(search):
        y, z, x = search(scan, surfaces, band(scan, span)).mesh.vertices.T
        away = np.hypot(x - 600, z - 80 - 0.1 * x - 75)
        return np.abs(away - 37)[(y > 60) & (y < 520)].mean()

    assert wall_error(MeshSearch()) < 0.6 * wall_error(MeshSearch(reach_um=0))


def test_the_thesis_starts_three_voxels_thick_at_mid_retina(phantom):
    scan, surfaces = phantom((600, 90, 45))
    mask = band(scan, (555, 645))
    initial = MeshSearch(**{**THESIS, "reach_um": 0})(scan, surfaces, mask)
    assert initial.depths_um.mean() == pytest.approx(270 / 2, abs=16)
    _, z, x = initial.mesh.vertices.T
    assert np.ptp(z - 0.1 * x) == pytest.approx(90, abs=10)
    searched = MeshSearch(**THESIS)(scan, surfaces, mask)
    assert abs(searched.depths_um.mean() - 90) < abs(initial.depths_um.mean() - 90) - 5


def test_both_solvers_find_the_same_mesh(phantom):
    pytest.importorskip("maxflow")
    scan, surfaces = phantom((400, 60, 30), (700, 100, 40))
    mask = band(scan, (375, 425), (660, 740))
    ours, reference = (
        MeshSearch()(scan, surfaces, mask, solver=solver).mesh.vertices
        for solver in ("pseudoflow", "pymaxflow")
    )
    np.testing.assert_array_equal(ours, reference)


@pytest.mark.parametrize("pull", [1, -1])
def test_walls_never_pass_through_each_other(pull):
    """Two tubes cross 14 µm apart, and the cost drives every wall as far as it may go."""
    y, z, x = np.indices((24, 24, 24)) * 10.0
    field = 31 - np.minimum(np.hypot(x - 115, z - 77), np.hypot(y - 115, z - 153))
    mesh = Mesh.around(field, 10)
    mesh = mesh.moved(mesh.average(mesh.vertices, 4, rebound=0.52))
    columns = Columns.on(mesh, step_um=2, reach_um=50)
    cost = np.tile(-pull * columns.offsets_um, (len(mesh.vertices), 1))
    moved = columns.search(cost, smoothness=50, rounds=2, solver="pseudoflow")

    assert np.median(np.linalg.norm(moved.vertices - mesh.vertices, axis=1)) > 15
    assert (KDTree(mesh.vertices).query(moved.vertices)[1] == range(len(mesh.vertices))).all()
    y, z, x = moved.vertices.T
    nearer_the_upper = np.hypot(x - 115, z - 77) < np.hypot(y - 115, z - 153)
    assert (nearer_the_upper == (mesh.vertices[:, 1] < 115)).all()
    assert trimesh.Trimesh(moved.vertices, moved.faces, process=False).volume > 0


@pytest.mark.parametrize("settings", [{}, THESIS])
@pytest.mark.parametrize("spans", [[(-9, -1)], [(0, 2000)], [(600, 600)], [(0, 20)]])
def test_odd_masks_give_finite_results(phantom, settings, spans):
    scan, surfaces = phantom()
    found = MeshSearch(**settings)(scan, surfaces, band(scan, *spans))
    assert np.isfinite(found.mesh.vertices).all()
    assert np.isfinite(found.centrelines.points_um).all()
    assert len(found.depths_um) == len(found.centrelines.points_um)


@pytest.mark.parametrize("setting", [{"start": "top"}, {"voxel_um": 0.1}, {"smoothness": 1.5}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        MeshSearch(**setting)
