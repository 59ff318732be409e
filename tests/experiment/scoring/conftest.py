import csv

import numpy as np
import pytest

from octgraph.experiment.data.cases import check_dataset
from octgraph.experiment.report.files import finish_run
from octgraph.experiment.runs.writer import RunWriter
from octgraph.experiment.tasks.layers import LayerTask
from octgraph.surfaces import SURFACES


class Study:
    """Small scans of 2 µm rows. Grader a traces 1 voxel above the truth, and b 1 below."""

    shape = (2, 64, 10)
    truth = np.broadcast_to(5 * np.arange(1.0, 12)[:, None, None] + 0.5, (11, 2, 10))

    def __init__(self, folder, subjects):
        self.folder, self.manifest, self.rows = folder, folder / "manifest.csv", []
        folder.mkdir()
        for number, subject in enumerate(subjects, 1):
            volume = np.random.default_rng(number).integers(0, 200, self.shape, np.uint8)
            np.save(folder / f"eye{number}.npy", volume)
            for grader, offset in (("a", -1), ("b", 1)):
                self.save_heights(folder / f"eye{number}{grader}.npz", self.truth + offset)
                self.rows.append(
                    {
                        "scan": f"eye{number}.npy",
                        "subject": subject,
                        "pattern": "lines",
                        "spacing_x_um": 20,
                        "spacing_z_um": 2,
                        "surfaces": f"eye{number}{grader}.npz",
                        "grader": grader,
                        "Site": "north" if number % 2 else "south",
                    }
                )
        self.write()

    @staticmethod
    def save_heights(path, heights):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **dict(zip(SURFACES, heights, strict=True)))

    def write(self):
        with self.manifest.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.rows[0])
            writer.writeheader()
            writer.writerows(self.rows)

    def cases(self, **options):
        return check_dataset(self.manifest, LayerTask(), **options)

    def run(self, name, offsets, *, folds=None, config=None, folder=None, **options):
        """A finished run, off by each scan's offset in voxels or failed where that is None."""
        cases = self.cases(**options)
        folder = folder or self.folder.parent / "runs" / name
        writer = RunWriter(folder, LayerTask(), name, config or {}, trained=bool(folds))
        writer.begin()
        for index, (case, offset) in enumerate(zip(cases, offsets, strict=True)):
            heights = None if offset is None else (self.truth + offset).astype(np.float32)
            seconds = None if offset is None else index + 1
            writer.record(case, heights, fold=folds[index] if folds else None, seconds=seconds)
        self.text = finish_run(writer, cases)
        return folder


@pytest.fixture
def make_study(tmp_path):
    return lambda *subjects: Study(tmp_path / "data", subjects)


@pytest.fixture
def study(make_study):
    return make_study("p1", "p2", "p3")
