import numpy as np
import pytest
from scipy import ndimage

from octgraph.disc.pin import pin_margin


@pytest.mark.parametrize("point", [(50, 82), (50, 62), (22, 50), (33, 28)])
def test_the_margin_meets_the_point_and_its_far_side_stays(point):
    offsets = np.indices((100, 100)) - 50
    mask = np.hypot(*offsets) < 20
    new = pin_margin(mask, point, (30, 30))
    edge = np.argwhere(new & ~ndimage.binary_erosion(new))
    assert np.hypot(*(edge - point).T).min() <= 1.5
    behind = np.tensordot(np.subtract(point, 50), offsets, 1) < 0
    np.testing.assert_array_equal(new[behind], mask[behind])
