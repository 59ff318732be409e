"""What a clicked surface looks like: its usual edge, and the image about the click itself."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

_BRIGHTER_BELOW = (1, -1, 1, -1, 1, -1, 1, -1, 1, 1, -1)
_BLUR_UM = (30, 5, 30)
_PROFILE_UM = np.array([-24, -16, -8, 8, 16, 24])
_EDGE, _LIKENESS = 0.5, 0.5


def image_cost(
    voxels: Tensor,
    heights: NDArray[np.floating],
    click: tuple[int, int, int],
    clicked_step: int,
    spacing_um: tuple[float, float, float],
) -> NDArray[np.floating]:
    """The cost of each of the `heights` `[y, x, step]` in `voxels` `[y, z, x]`, about 0 to 1.

    `click` is the surface, y and x, and `spacing_um` is along y, x and z.
    """
    surface, y, x = click
    _, column_um, row_um = spacing_um
    margin = (_PROFILE_UM[-1] + 3 * _BLUR_UM[1]) / row_um
    top = int(np.clip(heights.min() - margin, 0, voxels.shape[1] - 1))
    image = voxels[:, top : max(int(heights.max() + margin), top) + 2].float().numpy(force=True)
    # B-scans are not blurred together, since the eye moves between them.
    image = ndimage.gaussian_filter(image, (0, _BLUR_UM[1] / row_um, _BLUR_UM[2] / column_um))
    profiles = np.stack([_sample(image, heights - top + um / row_um) for um in _PROFILE_UM])
    profiles /= image.std() or 1

    middle = len(profiles) // 2
    edge = _BRIGHTER_BELOW[surface] * (profiles[middle] - profiles[middle - 1])
    unlike = abs(profiles - profiles[:, y, x, clicked_step, None, None, None]).mean(0)
    return np.asarray(_LIKENESS * unlike - _EDGE * edge)


def _sample(image: NDArray[np.floating], rows: NDArray[np.floating]) -> NDArray[np.floating]:
    columns = image.transpose(0, 2, 1)
    last = columns.shape[2] - 1
    rows = rows.clip(0, last)
    whole = rows.astype(np.intp)
    above, below = (np.take_along_axis(columns, at, 2) for at in (whole, (whole + 1).clip(0, last)))
    return np.asarray(above + (rows - whole) * (below - above))
