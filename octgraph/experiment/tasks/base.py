"""What is predicted and how it is scored. The loops, tables and plots know only `Task`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octgraph.config import build_choice
from octgraph.errors import InputError
from octgraph.io.manifest import Entry
from octgraph.measure.agreement import Tally
from octgraph.surfaces import Surfaces

if TYPE_CHECKING:  # `compare` needs no torch.
    from omegaconf import DictConfig
    from torch import Tensor, nn

    from octgraph.scan import Geometry, Scan

Labels: TypeAlias = NDArray[np.float32]
"""A grader's labels or a prediction, `[channel, y, x]`. NaN where there is none."""

Prepared: TypeAlias = Mapping[str, "Tensor"]
"""What every model of a task is given beside the scan, such as its surfaces."""


@dataclass(frozen=True)
class Metric:
    """A column of `Tally`s, and how a table shows it."""

    name: str
    title: str
    item: str
    decimals: int = 2
    in_voxels: str | None = None


class Task(ABC):
    """Labels, metrics, and how to call a model. The first metric is the one to minimise."""

    name: ClassVar[str]
    option: ClassVar[str]
    """The setting that holds the model."""
    model_type: ClassVar[str]
    """The class that the model must derive from, as module:name."""
    column: ClassVar[str]
    """The manifest's column of label files."""
    channels: ClassVar[Sequence[str]]
    items: ClassVar[Sequence[str]]
    """All that metrics are given for, in the order of a table's rows."""
    metrics: ClassVar[Sequence[Metric]]
    spacings: ClassVar[Sequence[str]] = ("spacing_y_um", "spacing_x_um")
    """Those that the metrics depend on."""
    teaches: ClassVar[bool] = True
    """Whether a model can be fitted to these labels."""
    uses_layers: ClassVar[bool] = False
    """Whether `prepare` calls the layer model."""

    @classmethod
    def configured(cls, config: Mapping[str, Any]) -> Self:
        """The task under a command's settings, as plain containers."""
        return cls()

    @property
    def result_file(self) -> str:
        """What `infer` calls the file of a scan's prediction."""
        return f"{self.column}.npz"

    def build(self, config: DictConfig) -> nn.Module:
        """The model that a command's settings describe."""
        return build_choice(config, self.option, resolve_name(self.model_type))

    def for_scan(self, entry: Entry, geometry: Geometry) -> Self:
        """The task as it reads one scan's labels. Raises `InputError` if the scan does not suit."""
        return self

    @abstractmethod
    def read_labels(self, path: Path, shape: Sequence[int]) -> Labels:
        """A grader's labels for a scan of `shape`. Raises `InputError` if they cannot be right."""

    @abstractmethod
    def read_prediction(self, path: Path, shape: Sequence[int], *, strict: bool) -> Labels:
        """Another tool's result. `strict` also refuses one that is either very bad or misread."""

    @abstractmethod
    def score(self, labels: Labels, reference: Labels, geometry: Geometry) -> Iterator[Tally]:
        """All metrics of one scan, over the points that both have."""

    def consensus(self, labels: Mapping[str, Labels]) -> Labels:
        """The reference standard: at each point, the mean of the graders who labelled it."""
        stacked = np.stack(list(labels.values()))
        count = np.isfinite(stacked).sum(0)
        mean = np.where(count, np.nansum(stacked, 0) / count.clip(1), np.nan)
        return np.asarray(mean, np.float32)

    def prepare(self, scan: Scan, layers: Callable[[Scan], Surfaces]) -> Prepared:
        """The work that the task's models share, which `train` caches."""
        return {}

    def prepares_for(self, model: object) -> bool:
        """Whether `predict` needs what `prepare` gives, with this model."""
        return type(self).prepare is not Task.prepare

    def predict(self, model: Any, scan: Scan, prepared: Prepared) -> Mapping[str, NDArray[Any]]:
        """The channels that a model of `model_type` finds in a scan."""
        channels: Mapping[str, NDArray[Any]] = model([scan])[0]
        return channels

    def examples(
        self, model: Any, scan: Scan, prepared: Prepared, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What a model learns from in a scan: images and their labels, both `[n, channel, ...]`."""
        images, labels = model.examples(scan, labels)
        return images, labels

    def stack(self, channels: Mapping[str, NDArray[Any]]) -> Labels:
        """Labels from a model's output, or any other mapping of channels by name."""
        return np.stack([channels[name] for name in self.channels]).astype(np.float32)


def check_raster(entry: Entry, geometry: Geometry, task: Task) -> None:
    if geometry.bscan_step_um is None:
        raise InputError(f"{entry.name} is no raster with a spacing_y_um, as {task.option}= needs.")


def check_within(path: Path, points: NDArray[Any], shape: Sequence[int], image: str) -> None:
    """Refuse points `[n, (y, x)]` or `[n, (y, z, x)]` that lie outside an image."""
    for point in points[((points.round() < 0) | (points.round() >= shape)).any(1)]:
        axes = "yx" if len(point) == 2 else "yzx"
        place = ", ".join(f"{axis}={value:g}" for axis, value in zip(axes, point, strict=True))
        raise InputError(
            f"{path} has a point at {place}, outside the {image}'s {'×'.join(map(str, shape))} "
            "pixels. All count from 0."
        )
