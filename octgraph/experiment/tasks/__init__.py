"""What can be learned and scored, and which of it a command's settings ask for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octgraph.config import model_key
from octgraph.errors import SettingError
from octgraph.experiment.tasks.base import Task
from octgraph.experiment.tasks.disc import DiscTask, MarginTask
from octgraph.experiment.tasks.layers import LayerTask
from octgraph.experiment.tasks.vessels import MarkerTask, VesselTask
from octgraph.io.manifest import read_manifest

_ALL: tuple[type[Task], ...] = (LayerTask, DiscTask, MarginTask, VesselTask, MarkerTask)
TASKS: Mapping[str, type[Task]] = {task.name: task for task in _ALL}


def configured_task(config: Mapping[str, Any], manifest: Path | None = None) -> Task:
    """The task of a command's settings, as plain containers. See conf/dataset.yaml.

    Where a model can be scored against several columns, the first that `manifest` fills is taken.
    """
    tasks = {task.column: task for task in _ALL if task.option == model_key(config["task"])}
    column = config["labels"]
    if column is None:
        entries = read_manifest(manifest, strict=False) if manifest and len(tasks) > 1 else []
        filled = (name for name in tasks if any(name in entry.labels for entry in entries))
        column = next(filled, next(iter(tasks)))
    if column not in tasks:
        raise SettingError(f"labels={column} is not a choice. The choices are: {', '.join(tasks)}.")
    return tasks[column].configured(config)
