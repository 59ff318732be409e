import numpy as np
import pytest

from octgraph.ops.hulls import fit_hulls


@pytest.mark.parametrize("axes", [(30, 30), (34, 26), (3, 3)])
def test_hulls_keep_an_oval_and_drop_specks_and_holes(axes):
    y, x = np.indices((90, 90)) - 44.3
    oval = np.hypot(y / axes[0], x / axes[1]) <= 1
    specked = oval.copy()
    specked[2:4, 2:4], specked[44, 44] = True, False
    assert (fit_hulls(specked) != oval).sum() <= 0.01 * oval.sum()


def test_hulls_put_a_wavy_border_halfway():
    y, x = np.indices((121, 121)) - 60
    radius = np.hypot(y, x)
    fitted = fit_hulls(radius <= 40 + 6 * np.cos(14 * np.arctan2(y, x)))
    assert fitted[radius < 38.5].all()
    assert not fitted[radius > 41.5].any()


@pytest.mark.parametrize("seed", range(40))
def test_hulls_take_any_mask(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 12, 2)) < rng.choice([0, 0.1, 0.5, 1])
    fitted = fit_hulls(mask)
    assert fitted.shape == mask.shape
    assert fitted.any() == mask.any()
