import numpy as np
import pytest
from scipy.io import savemat

import octgraph
from octgraph.errors import InputError
from octgraph.io.arrays import read_arrays

_TYPE_OF_THE_NUMBERS = 192  # SciPy looks this byte up in a table, unchecked.


@pytest.mark.parametrize("read", [octgraph.read, read_arrays])
def test_a_file_that_crashes_scipy_gets_one_line(tmp_path, read):
    path = tmp_path / "eye.mat"
    savemat(path, {"images": np.zeros((40, 40, 2), np.uint8)})
    data = bytearray(path.read_bytes())
    data[_TYPE_OF_THE_NUMBERS] = 0
    path.write_bytes(data)
    facts = {"spacing_x_um": 10, "spacing_y_um": 100, "spacing_z_um": 4}
    with pytest.raises(InputError, match=r"^[^\n]*eye\.mat cannot be read[^\n]*damaged[^\n]*$"):
        read(path, **facts if read is octgraph.read else {})
