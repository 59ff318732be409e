"""What is predicted and how it is scored. The loops, tables and plots know only `Task`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octgraph.io.tracings import TracingFormat, check_tracing, read_tracing
from octgraph.measure.agreement import Tally, border_errors, layer_errors, layer_name
from octgraph.scan import Geometry
from octgraph.surfaces import SURFACES

Labels: TypeAlias = NDArray[np.float32]
"""A grader's labels or a prediction, `[channel, y, x]`. NaN where there is none."""


@dataclass(frozen=True)
class Metric:
    """A column of `Tally`s, and how a table shows it."""

    name: str
    title: str
    item: str
    decimals: int = 2
    in_voxels: str | None = None


class Task(ABC):
    """Labels and metrics. The first metric is the one to minimise."""

    name: ClassVar[str]
    column: ClassVar[str]
    """The manifest's column of label files."""
    channels: ClassVar[Sequence[str]]
    items: ClassVar[Sequence[str]]
    """All that metrics are given for, in the order of a table's rows."""
    metrics: ClassVar[Sequence[Metric]]

    @abstractmethod
    def read_labels(self, path: Path, shape: Sequence[int]) -> Labels:
        """A grader's labels for a scan of `shape`. Raises `InputError` if they cannot be right."""

    @abstractmethod
    def read_prediction(self, path: Path, shape: Sequence[int], *, strict: bool) -> Labels:
        """Another tool's result. `strict` also refuses one that is either very bad or misread."""

    @abstractmethod
    def score(self, labels: Labels, reference: Labels, geometry: Geometry) -> Iterator[Tally]:
        """All metrics of one scan, over the points that both have."""

    def stack(self, channels: Mapping[str, NDArray[Any]]) -> Labels:
        """Labels from a model's output, or any other mapping of channels by name."""
        return np.stack([channels[name] for name in self.channels]).astype(np.float32)


def _layers_from_top() -> list[str]:
    pairs = [(upper, lower) for lower in range(len(SURFACES)) for upper in range(lower)[::-1]]
    names = [layer_name(*pair) for pair in pairs]
    return sorted(names, key=lambda name: name in ("gcc", "retina"))


@dataclass(frozen=True)
class LayerTask(Task):
    """The eleven retinal surfaces."""

    tracings: TracingFormat = field(default_factory=TracingFormat)
    predicted: TracingFormat = field(default_factory=lambda: TracingFormat(option="predicted"))

    name = "layers"
    column = "surfaces"
    channels = SURFACES
    items = (*SURFACES, *_layers_from_top())
    metrics = (
        Metric("unsigned_um", "Unsigned border error (µm)", "surface", in_voxels="unsigned_voxels"),
        Metric("signed_um", "Signed border error (µm)", "surface", in_voxels="signed_voxels"),
        Metric("thickness_um", "Absolute thickness difference (µm)", "layer"),
        Metric("dice", "Layer Dice", "layer", decimals=3),
    )

    def read_labels(self, path: Path, shape: Sequence[int]) -> Labels:
        heights = read_tracing(path, shape, self.tracings)
        check_tracing(path, heights, depth=shape[1])
        return heights

    def read_prediction(self, path: Path, shape: Sequence[int], *, strict: bool) -> Labels:
        return read_tracing(path, shape, self.predicted, strict=strict)

    def score(self, labels: Labels, reference: Labels, geometry: Geometry) -> Iterator[Tally]:
        yield from border_errors(labels, reference, geometry.spacing_z_um)
        yield from layer_errors(labels, reference, geometry.spacing_z_um)


TASKS: Mapping[str, type[Task]] = {LayerTask.name: LayerTask}


def mean_of_graders(labels: Mapping[str, Labels]) -> Labels:
    """At each point, the mean of the graders who labelled it."""
    stacked = np.stack(list(labels.values()))
    count = np.isfinite(stacked).sum(0)
    mean: Labels = np.where(count, np.nansum(stacked, 0) / count.clip(1), np.nan).astype(np.float32)
    return mean


def configured_task(config: Mapping[str, Any]) -> Task:
    """The task of a command's settings, as plain containers. See conf/dataset.yaml."""
    return LayerTask(
        TracingFormat(**config["tracings"]),
        TracingFormat(**config.get("predicted", {}), option="predicted"),
    )
