"""The work on a scan that all models of a task share, such as finding its surfaces."""

import hashlib
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from octgraph.config import build_model
from octgraph.device import CPU, moved
from octgraph.experiment.data.cache import Cache
from octgraph.experiment.data.recipes import code_digest, recipe_of
from octgraph.experiment.tasks.base import Prepared, Task
from octgraph.models.base import LayerModel
from octgraph.scan import Scan
from octgraph.surfaces import Surfaces

_SECONDS = "/seconds"


@dataclass(frozen=True)
class Groundwork:
    """Runs `Task.prepare`, once for each scan if it has a `cache`.

    What is cached is made on the CPU, so that runs on any device get the same from it.
    """

    task: Task
    config: DictConfig
    cache: Cache | None = None

    @cached_property
    def recipe(self) -> object:
        """All that the result depends on, but for the scan."""
        layers = None
        if self.task.uses_layers:
            layers = recipe_of(self.config.model), _weights(self._layer_model)
        return code_digest(type(self.task).__module__), self.config.solver, layers

    def __call__(self, model: object, scan: Scan) -> tuple[Prepared, float]:
        """What `model` needs beside the scan, and the seconds that it took when it was made."""
        if not self.task.prepares_for(model):
            return {}, 0.0
        prepared = self._recall(scan, self.cache) if self.cache else self._prepare(scan)
        seconds = float(prepared.pop(_SECONDS))
        return prepared, seconds

    def examples(self, model: object, scan: Scan, labels: Tensor) -> tuple[Tensor, Tensor]:
        return self.task.examples(model, scan, self(model, scan)[0], labels)

    def _recall(self, scan: Scan, cache: Cache) -> dict[str, Tensor]:
        on_cpu = moved(scan, CPU)
        volume = on_cpu.volume.contiguous().numpy()
        pixels = hashlib.sha256(volume.data).hexdigest(), volume.shape, str(volume.dtype)
        geometry = repr(asdict(replace(scan.geometry, sources={})))
        key = "groundwork", self.recipe, pixels, geometry
        stored = cache.load(key, lambda: self._prepare(on_cpu))
        return {name: value.to(scan.volume.device) for name, value in stored.items()}

    @torch.no_grad()
    def _prepare(self, scan: Scan) -> dict[str, Tensor]:
        start = time.perf_counter()
        prepared = self.task.prepare(scan, self._layers)
        return {**prepared, _SECONDS: torch.tensor(time.perf_counter() - start)}

    def _layers(self, scan: Scan) -> Surfaces:
        surfaces: Surfaces = self._layer_model.to(scan.volume.device)([scan])[0]
        return surfaces

    @cached_property
    def _layer_model(self) -> LayerModel:
        return build_model(self.config)


def _weights(model: nn.Module) -> str:
    values = (value.numpy(force=True).tobytes() for value in model.state_dict().values())
    return hashlib.sha256(b"".join(values)).hexdigest()
