"""Labels of vessels: masks seen from above, and other tools' results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octgraph.errors import InputError
from octgraph.io.arrays import Array, check_map_size, is_image, read_arrays


def read_vessel_maps(
    path: Path, shape: Sequence[int], *, is_reference: bool
) -> NDArray[np.float32]:
    """The probability and the mask, `[2, y, x]`, NaN where the file has NaN.

    The file holds arrays of those names, or one map. In a map of two values the rarer is the
    vessels. Only a prediction may have more: probabilities up to 1, or in an image up to white.
    """
    arrays = {name.casefold(): array for name, array in read_arrays(path).items()}
    if "mask" in arrays:
        mask = _on_grid(path, arrays["mask"], shape)
        is_graded = "probability" in arrays and not is_reference
        probability = _on_grid(path, arrays["probability"], shape) if is_graded else mask
        return np.stack([probability, mask]).clip(0, 1)
    if len(arrays) > 1:
        raise InputError(f"{path} holds {', '.join(arrays)}, but no array named mask.")
    (array,) = arrays.values()
    if is_image(path) and array.ndim == 3 and array.shape[2] <= 4:
        array = array[..., : 1 if array.shape[2] < 3 else 3].max(2)  # any colour, without alpha
    image = _on_grid(path, array, shape)
    values, counts = np.unique(image[np.isfinite(image)], return_counts=True)
    if len(values) == 2:
        graded = np.where(np.isnan(image), np.nan, image == values[counts.argmin()])
    elif is_reference:
        if len(values) < 2:
            raise InputError(f"{path} shows no vessel: all its pixels are alike.")
        raise InputError(
            f"{path} has {len(values)} values, but vessel and background make two. "
            "Save it without smoothing or lossy compression."
        )
    else:
        graded = image / (np.iinfo(array.dtype).max if array.dtype.kind == "u" else 1)
        if ((graded < 0) | (graded > 1)).any():
            raise InputError(f"{path} is neither a mask nor probabilities between 0 and 1.")
    return np.stack([graded, graded.round()]).astype(np.float32)


def read_centrelines(path: Path) -> Array:
    """The points `[n, (y, z, x)]` in µm that `vessels.npz` holds as `centrelines_um`."""
    points = read_arrays(path).get("centrelines_um")
    if points is None or points.shape[1:] != (3,) or not np.isfinite(points).all():
        raise InputError(f"{path} has no array centrelines_um of finite points [n, 3].")
    return points


def _on_grid(path: Path, array: Array, shape: Sequence[int]) -> NDArray[np.float32]:
    check_map_size(path, array.shape, shape)
    return array.astype(np.float32)
