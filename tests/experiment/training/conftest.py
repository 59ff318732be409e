import csv
import importlib
import os
from pathlib import Path

import numpy as np
import pytest

from octgraph.cli.main import main
from octgraph.surfaces import SURFACES

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def toys(tmp_path, monkeypatch):
    """Work in an empty folder with an empty cache, and with toy_models as a user's module."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
    monkeypatch.syspath_prepend(HERE)
    Path("toy.yaml").write_text("_target_: toy_models.Toy\npull: 1.0\nweights: null\n")
    Path("level.yaml").write_text("_target_: toy_models.Level\nheight: 50.0\nfate: fine\n")
    module = importlib.import_module("toy_models")
    module.events.clear()
    module.interrupt_at = None
    return module


@pytest.fixture
def manifest(tmp_path):
    """Six scans of five subjects on two grids. Scan i has the brightness 20 + 40 i, nearly.

    Its surface k lies at the height 40 + i + k.
    """
    rng = np.random.default_rng(0)
    rows = []
    for index, subject in enumerate("aabcde"):
        device, shape = ("one", (2, 80, 24)) if index < 4 else ("two", (3, 96, 16))
        np.save(
            tmp_path / f"s{index}.npy", (20 + 40 * index + rng.integers(0, 2, shape)).astype("u1")
        )
        heights = {name: np.full(shape[::2], 40.0 + index + k) for k, name in enumerate(SURFACES)}
        np.savez(tmp_path / f"s{index}.npz", **heights)
        rows.append([f"s{index}.npy", f"s{index}.npz", subject, device, "lines", 10, 4])
    header = ["scan", "surfaces", "subject", "device", "pattern", "spacing_x_um", "spacing_z_um"]
    with (tmp_path / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return tmp_path / "manifest.csv"


@pytest.fixture
def train(manifest, capsys):
    """Run `octgraph train` on the manifest. Later settings replace the quick ones."""

    def run(*arguments, status=0):
        quick = ["model=toy.yaml", "fit.steps=6", "fit.check_every=2", "fit.batch_size=3"]
        quick += ["cv.folds=2", "logger=none", "pictures=0", "output=run"]
        unique = {word.partition("=")[0]: word for word in (*quick, *arguments)}
        code = main(["train", str(manifest), *unique.values()])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.out + printed.err

    return run
