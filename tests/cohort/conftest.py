import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from octgraph.cli.main import main
from octgraph.io.tables import read_table

SETTINGS = [
    *("scan.spacing_y_um=600", "scan.spacing_z_um=5", "scan.spacing_x_um=200"),
    *("model=fragile.yaml", "vessels=none", "scan.region=macula"),
]


class Study:
    """Tiny scans in the working folder, and the commands that run on them."""

    def __init__(self):
        self.started = []

    def scan(self, name, mark=0):
        volume = np.random.default_rng(0).integers(10, 30, (3, 120, 24), np.uint8)
        volume[:, 30:82] += 150
        volume[0, 0, 0] = mark
        path = Path("scans", f"{name}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, volume)
        return str(path)

    def infer(self, *arguments, workers=0):
        chosen = [] if workers is None else [f"workers={workers}"]
        return main(["infer", *SETTINGS, *chosen, *arguments])

    def start(self, *arguments):
        self.started.append(subprocess.Popen([sys.executable, *arguments]))
        return self.started[-1]

    def start_infer(self, *arguments):
        code = "from octgraph.cli.main import main; raise SystemExit(main())"
        return self.start("-c", code, "infer", *SETTINGS, *arguments)

    def table(self, folder="results"):
        return read_table(Path(folder, "measurements.csv"))

    def calls(self):
        """The name, process, parent and threads of each analysis so far."""
        lines = Path("calls.log").read_text().splitlines()
        return [(name, *map(int, numbers)) for name, *numbers in map(str.split, lines)]

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    Path("fragile.yaml").write_text("_target_: fragile.Fragile\ngap: 5.0\n")
    Path("calls.log").touch()
    study = Study()
    yield study
    for process in study.started:
        process.kill()
        process.wait()
