"""A model together with the way to fit it, as the settings of conf/train.yaml describe them."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hydra.utils import get_object
from lightning.fabric.utilities.seed import seed_everything
from omegaconf import DictConfig, OmegaConf, open_dict
from torch import nn

from octgraph.config import build, build_choice
from octgraph.errors import InputError, SettingError
from octgraph.experiment.data.cache import Cache, code_digest
from octgraph.experiment.data.cases import Case
from octgraph.experiment.data.groundwork import Groundwork
from octgraph.experiment.data.loaders import Preparation, ScanData
from octgraph.experiment.data.simulated import PoolEye
from octgraph.experiment.fitting import loop, one_shot
from octgraph.experiment.runs.writer import RunWriter
from octgraph.experiment.tasks.base import Task
from octgraph.experiment.wording import some
from octgraph.models import saved
from octgraph.models.fitting import Fitter, Tried
from octgraph.scan import Scan

_LEAST = {
    "seed": 0,
    "fit.steps": 1,
    "fit.batch_size": 1,
    "fit.check_every": 1,
    "data.workers": 0,
    "data.simulated.eyes": 0,
}


class Method:
    """Builds, fits and tests one model. Faulty settings are refused when it is made."""

    def __init__(self, config: DictConfig, task: Task) -> None:
        self.config, self.task = copy.deepcopy(config), task
        for key, least in _LEAST.items():
            check_count(config, key, least)
        if not 0 <= config.data.simulated.share <= 1:
            raise SettingError("data.simulated.share must lie from 0 to 1.")
        self.start = _take_start(self.config, task.option)
        self.cache = Cache(Path(config.data.cache).expanduser())
        self.unfitted = model = self.build()
        self.descends = isinstance(model, loop.Learner)
        self.learns = self.descends or isinstance(model, Fitter)
        if self.learns and not task.teaches:
            raise SettingError(
                f"A model cannot be fitted to {task.column}. Score it with octgraph evaluate."
            )
        layers = recipe_of(config.model) if task.uses_layers else None
        self.groundwork = Groundwork(task, self.config, self.cache, layers)
        self.pool = self._pool() if self.learns else []
        self.augmentations = []
        self.seen = saved.seen_images(model)
        if self.descends:
            self.augmentations = [build(node) for node in config.augment.values() if node]
            self.descent = loop.Descent(
                steps=config.fit.steps,
                check_every=config.fit.check_every,
                optimizer=build(config.optimizer),
                schedule=build(config.schedule) if config.schedule else None,
                trainer=plain(config.trainer),
            )
            self.descent.check(model)

    @property
    def start_digest(self) -> str | None:
        """Of the weights that each fit starts from."""
        if self.start is None:
            return None
        return hashlib.sha256((self.start / saved.WEIGHTS).read_bytes()).hexdigest()

    def build(self, seed: int | None = None) -> nn.Module:
        """The model before any fit."""
        seed_everything(self._seed(0) if seed is None else seed, verbose=False)
        model = build_choice(self.config, self.task.option, self.task.model_type)
        if self.start:
            saved.load_weights(model, self.start)
        return model

    def refuse_leak(self, tested: Sequence[Case]) -> None:
        if leaked := {case.subject for case in tested if not self.seen.isdisjoint(case.bscans)}:
            raise InputError(
                f"The weights that the fit starts from have seen images of {some(leaked)}, so a "
                "test on them would flatter the model. Start from scratch, test other subjects, "
                "or fit without a test (cv.folds=0)."
            )

    def fit(
        self,
        train: Sequence[Case],
        validation: Sequence[Case],
        *,
        number: int,
        checkpoint: Path,
        report: loop.Report,
    ) -> tuple[nn.Module, list[Tried]]:
        """A fitted model, and the settings that it tried by itself.

        `number` tells one fit of a run from another, and so picks its seed.
        """
        if not self.learns:
            return self.unfitted, []
        model = self.build(seed := self._seed(number))
        data = self.data(model, train, validation, seed=seed)
        if self.descends:
            loop.fit(model, data, self.descent, checkpoint, report)
            return model, []
        files, recipe = data.files([*train, *self.pool]), self._recipe(model, "fit", "fit_settings")
        if not files:
            raise InputError("None of the training scans shows a retina.")
        return model, one_shot.fit(model, files, seed=seed, recipe=recipe, cache=self.cache)

    def data(
        self, model: nn.Module, train: Sequence[Case], validation: Sequence[Case], *, seed: int
    ) -> ScanData:
        """What `model` is fitted on."""
        recipe = self._recipe(model, "examples", "example_settings")
        if self.task.prepares_for(model):
            recipe = (recipe, self.groundwork.recipe)
        return ScanData(
            train=train,
            validation=validation,
            simulated=self.pool,
            share=self.config.data.simulated.share,
            preparation=Preparation(partial(self.groundwork.examples, model), recipe, self.cache),
            augmentations=self.augmentations,
            batch_size=self.config.fit.batch_size,
            steps=range(self.config.fit.steps),
            seed=seed,
            workers=self.config.data.workers,
        )

    def test(
        self, model: nn.Module, cases: Sequence[Case], writer: RunWriter, fold: int | None = None
    ) -> None:
        """Record the model's result on each of `cases` that has none yet."""

        def record(case: Case, scan: Scan) -> None:
            torch.default_generator.manual_seed(self.config.seed)
            writer.predict(model, case, fold=fold, scan=scan, groundwork=self.groundwork)

        if waiting := [case for case in cases if not writer.has(case)]:
            data = ScanData(test=waiting, workers=self.config.data.workers)
            loop.predict(model, data, record, self.config.trainer.accelerator)

    def save(self, model: nn.Module, folder: Path, seen: Sequence[Case]) -> None:
        images = [bscan for case in seen for bscan in case.bscans]
        saved.save_model(model, plain(self.config[self.task.option]), folder, seen=images)

    def _seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.config.seed, number]).generate_state(1)[0])

    def _pool(self) -> list[PoolEye]:
        simulated = self.config.data.simulated
        if not simulated.eyes:
            return []
        simulate, recipe = build(simulated.eye), recipe_of(simulated.eye)
        return [PoolEye(simulate, recipe, n, self.task, self.cache) for n in range(simulated.eyes)]

    def _recipe(self, model: nn.Module, method: str, attribute: str) -> object:
        """All that a `method` of the model depends on: every setting, or those in `attribute`."""
        if (settings := getattr(model, attribute, None)) is None:
            return recipe_of(self.config[self.task.option])
        function = getattr(type(model), method)
        return function.__qualname__, repr(settings), code_digest(function.__module__)


def plain(node: DictConfig) -> dict[str, Any]:
    """Settings as plain containers, with their interpolations resolved."""
    container = OmegaConf.to_container(node, resolve=True)
    assert isinstance(container, dict)
    return {str(key): value for key, value in container.items()}


def recipe_of(node: DictConfig) -> object:
    """All that a built object depends on: its settings, and the code that they name."""
    settings = plain(node)
    return settings, code_digest(*(get_object(name).__module__ for name in _targets(settings)))


def check_count(config: DictConfig, key: str, least: int) -> None:
    value = OmegaConf.select(config, key)
    if type(value) is not int or value < least:
        raise SettingError(f"{key} must be a whole number, {least} or more, not {value}.")


def _targets(node: object) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield node["_target_"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _targets(child)


def _take_start(config: DictConfig, key: str) -> Path | None:
    """The folder of weights to start from. `config[key]` is left describing an unfitted model."""
    start: str | Path | None = None if config.start is None else str(config.start)
    if not config.get(key):
        return None
    if config[key].get("_target_") == f"{saved.__name__}.load_model":
        folder = Path(config[key].folder)
        with open_dict(config):
            config[key] = saved.trusted_config(folder, config.trust)
        start = start or folder
    shipped = None
    named = config[key].get("weights")
    if isinstance(named, str) and saved.is_saved(folder := saved.weights_folder(named)):
        config[key].weights = None
        if folder.parent == saved.SHIPPED:
            shipped = folder
        else:
            start = start or folder
    if start == "shipped":
        if shipped is None:
            raise SettingError("start=shipped, but no weights ship for this model.")
        return shipped
    return saved.weights_folder(start) if start else None
