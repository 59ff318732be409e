"""What can be learned and scored, and which of it a command's settings ask for."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from octgraph.errors import SettingError
from octgraph.experiment.tasks.base import Task
from octgraph.io.manifest import read_manifest

_HOMES = {
    "layers": "layers:LayerTask",
    "disc": "disc:DiscTask",
    "disc_margin": "disc:MarginTask",
    "vessels": "vessels:VesselTask",
    "vessel_marks": "vessels:MarkerTask",
}


def task_named(name: str) -> type[Task]:
    """Only the task that is asked for is imported, for each brings its own methods."""
    task: type[Task] = resolve_name(f"{__name__}.{_HOMES[name]}")
    return task


def configured_task(config: Mapping[str, Any], manifest: Path | None = None) -> Task:
    """The task of a command's settings, as plain containers. See conf/dataset.yaml.

    Where a model can be scored against several columns, the first that `manifest` fills is taken.
    """
    names = [name for name, home in _HOMES.items() if home.startswith(f"{config['task']}:")]
    tasks = {task.column: task for task in map(task_named, names)}
    column = config["labels"]
    if column is None:
        entries = read_manifest(manifest, strict=False) if manifest and len(tasks) > 1 else []
        filled = (name for name in tasks if any(name in entry.labels for entry in entries))
        column = next(filled, next(iter(tasks)))
    if column not in tasks:
        raise SettingError(f"labels={column} is not a choice. The choices are: {', '.join(tasks)}.")
    return tasks[column].configured(config)
