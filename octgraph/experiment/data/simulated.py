"""Simulated eyes for experiments: a pool to learn from, and a data set where there is no other."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octgraph.experiment.data.cache import Cache, as_bytes, from_bytes
from octgraph.experiment.tasks.base import Task
from octgraph.io.tables import write_table
from octgraph.scan import Geometry, Scan

Simulator: TypeAlias = Callable[[int], tuple[Scan, Mapping[str, NDArray[Any]]]]
"""From a seed to a scan and its true labels, as `octgraph.simulate.simulate_eye`."""

FIRST_POOL_SEED = 1_000_000
"""Far from the small seeds that people test on."""


@dataclass(frozen=True)
class PoolEye:
    """A simulated eye to learn from, unless it is `tested`, which draws on other seeds.

    `recipe` must say all that `simulate` depends on.
    """

    simulate: Simulator
    recipe: object
    number: int
    task: Task
    cache: Cache
    tested: bool = False

    @property
    def key(self) -> object:
        kind = "tested eye" if self.tested else "simulated eye"
        return (kind, self.recipe, self.task.name, self.number)

    @property
    def subject(self) -> str:
        return f"simulated eye {self.number}"

    def read(self) -> tuple[Scan, Tensor]:
        """The scan and its labels. They are cached, as every model needs the same ones."""
        stored = self.cache.load(self.key, self._simulate)
        geometry = Geometry(**from_bytes(stored["geometry"]))
        return Scan(stored["volume"], geometry), stored["labels"]

    def _simulate(self) -> dict[str, Tensor]:
        scan, truth = self.simulate(self.number + (0 if self.tested else FIRST_POOL_SEED))
        return {
            "volume": scan.volume,
            "labels": torch.from_numpy(self.task.stack(truth)),
            "geometry": as_bytes(asdict(scan.geometry)),
        }


def remembered(simulate: Simulator, recipe: object, task: Task, cache: Cache) -> Simulator:
    """`simulate`, run only once for each seed, however many runs test on that eye."""

    def recall(seed: int) -> tuple[Scan, Mapping[str, NDArray[Any]]]:
        scan, labels = PoolEye(simulate, recipe, seed, task, cache, tested=True).read()
        return scan, dict(zip(task.channels, labels.numpy(), strict=True))

    return recall


def write_simulated_dataset(folder: Path, simulate: Simulator, subjects: int, task: Task) -> Path:
    """Write one simulated scan for each subject, with its true labels, and return the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(subjects):
        scan, truth = simulate(seed)
        name = f"simulated_{seed}"
        files = {"scan": f"{name}.npy", task.column: f"{name}_{task.column}.npz"}
        np.save(folder / files["scan"], scan.volume.numpy())
        labels: dict[str, Any] = dict(truth)
        np.savez(folder / files[task.column], **labels)
        facts = {fact: value for fact, value in asdict(scan.geometry).items() if fact != "sources"}
        rows.append({"subject": name, **files, **facts})
    write_table(folder / "manifest.csv", rows)
    return folder / "manifest.csv"
