"""The commands' settings as plain values, and the mistakes in them that show at a glance.

Nothing slow is imported here, so a command can refuse those mistakes at once.
"""

import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from octgraph.errors import SettingError
from octgraph.experiment.wording import some
from octgraph.io.facts import FACTS

_LEAST = {
    "seed": 0,
    "pictures": 0,
    "cv.folds": 0,
    "cv.leave_out": 1,
    "cv.validation": 0,
    "cv.seed": 0,
    "cv.inner_folds": 2,
    "data.workers": 0,
    "data.simulated.eyes": 0,
    "data.stand_in.subjects": 1,
    "fit.steps": 1,
    "fit.batch_size": 1,
    "fit.check_every": 1,
    "trainer.devices": 1,
}
_MAY_BE_NULL = ("cv.leave_out", "fit.steps", "trainer.devices")


def check_train(config: DictConfig) -> None:
    _check_dataset(config, "train")
    for key, least in _LEAST.items():
        value = OmegaConf.select(config, key)
        if value is None and key in _MAY_BE_NULL:
            continue
        if type(value) is not int or value < least:
            raise SettingError(f"{key} must be a whole number, {least} or more, not {value}.")
    for key, most in {"data.simulated.share": 1, "data.cache_gb": 1_000_000}.items():
        value = OmegaConf.select(config, key)
        if not isinstance(value, int | float) or not 0 <= value <= most:
            raise SettingError(f"{key} must lie from 0 to {most:,}.")
    if not str(config.trainer.strategy or "auto").startswith(("auto", "ddp")):
        raise SettingError(f"trainer.strategy can only be ddp, not {config.trainer.strategy}.")
    if config.device not in ("auto", config.trainer.accelerator):
        raise SettingError("device= and trainer.accelerator= are one setting. Give only device=.")
    if config.logger.get("mlflow") and not find_spec("mlflow"):
        raise SettingError('MLflow is not installed. In a clone, run: pip install ".[mlflow]"')
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE") != "1":
        raise SettingError("train starts its own processes. Give trainer.devices=N, not torchrun.")


def check_evaluate(config: DictConfig) -> None:
    _check_dataset(config, "evaluate")
    if not config.inputs:
        raise SettingError("evaluate needs a manifest: octgraph evaluate data/manifest.csv")


def manifest_of(config: DictConfig) -> Path | None:
    """The manifest that a command was given, by itself or as its folder."""
    given = config.inputs[0] if config.inputs else OmegaConf.select(config, "data.manifest")
    if not given:
        return None
    path = Path(given).expanduser()
    return path / "manifest.csv" if path.is_dir() else path


def plain(node: DictConfig) -> dict[str, Any]:
    """Settings as plain containers, with their interpolations resolved."""
    container = OmegaConf.to_container(node, resolve=True)
    assert isinstance(container, dict)
    return {str(key): value for key, value in container.items()}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting with its dotted name.

    >>> dict(flattened({"cv": {"test": [1, 2]}, "seed": 0}))
    {'cv.test': [1, 2], 'seed': 0}
    """
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_under(key: str, groups: tuple[str, ...]) -> bool:
    """Whether a dotted name is one of `groups`, or lies within one."""
    return any(f"{key}.".startswith(f"{group}.") for group in groups)


def _check_dataset(config: DictConfig, command: str) -> None:
    if len(config.inputs) > 1:
        raise SettingError(f"{command} takes one manifest, but got {', '.join(config.inputs)}.")
    if unknown := set(config.scan) - set(FACTS):
        raise SettingError(f"{command} takes {some(unknown)} from the manifest, not from scan.")
