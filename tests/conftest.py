import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not ours to publish."""
    folder = Path(os.environ.get("OCTGRAPH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real scans in {folder}; set OCTGRAPH_DATA")
    return folder
