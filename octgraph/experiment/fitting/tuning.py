"""Nested selection: settings are chosen anew in each fold, on its training side alone."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from sklearn.model_selection import ParameterGrid

from octgraph.config import MODEL_KEYS
from octgraph.errors import SettingError
from octgraph.experiment.data.cases import Case
from octgraph.experiment.data.folds import CrossValidation, numbers, sides
from octgraph.experiment.fitting.method import Method
from octgraph.experiment.fitting.processes import Team
from octgraph.experiment.runs.writer import RunWriter
from octgraph.experiment.scoring.scores import COVERAGE, overall_metrics, score_runs
from octgraph.experiment.settings import flattened, is_under, plain
from octgraph.experiment.tasks.base import Task

TUNABLE = (*MODEL_KEYS, "solver", "fit", "optimizer", "schedule", "augment", "data.simulated")

COVERAGE_SLACK = 0.005
"""A candidate may not win by leaving the hard points unpredicted."""


@dataclass(frozen=True)
class Candidate:
    settings: Mapping[str, Any]
    method: Method


@dataclass(frozen=True)
class Trial:
    """How a candidate did on a fold's training side."""

    candidate: Candidate
    error: float
    coverage: float


def candidates(config: DictConfig, task: Task, team: Team) -> list[Candidate]:
    """Every combination of the values under `cv.tune`. With none, the settings as they are."""
    grid = dict(flattened(plain(config.cv.tune)))
    absent = object()
    for key, values in grid.items():
        if OmegaConf.select(config, key, default=absent) is absent:
            raise SettingError(f"cv.tune names {key}, which is not a setting.")
        if not is_under(key, TUNABLE):
            raise SettingError(
                f"cv.tune can choose settings under {', '.join(TUNABLE)}, not {key}."
            )
        if not isinstance(values, list) or not values:
            raise SettingError(f"cv.tune.{key} must be a list of values, such as [1,2].")
    found = []
    for settings in ParameterGrid(grid):
        changed = copy.deepcopy(config)
        for key, value in settings.items():
            OmegaConf.update(changed, key, value, merge=False)
        found.append(Candidate(settings, Method(changed, task, team)))
    return found


def try_out(
    candidate: Candidate,
    cases: Sequence[Case],
    cv: CrossValidation,
    *,
    inner_folds: int,
    folder: Path,
    name: str,
) -> Trial:
    """Cross-validate a candidate within `cases`, the training side of the fit called `name`."""
    method = candidate.method
    # With nothing to fit, a scan's result is the same in every fold, so it is found once.
    writer = RunWriter(folder / name if method.learns else folder, method.task, name)
    if method.learns:
        folds = cv.k_fold(cases, inner_folds, "cv.inner_folds")
        for fold in numbers(folds):
            train, test = sides(cases, folds, fold)
            model, _ = method.fit(
                *(cv.set_aside(train, fold) if method.descends else (train, [])),
                number=fold + 1,
                checkpoint=writer.folder / f"{fold}.safetensors",
                report=lambda *_: None,
            )
            method.test(model, test, writer)
    else:
        method.test(method.unfitted, cases, writer)
    metrics = overall_metrics(score_runs({"run": writer.so_far(cases)}), method.task)
    error = metrics[method.task.metrics[0].name]
    return Trial(candidate, math.inf if math.isnan(error) else error, metrics[COVERAGE])


def best(trials: Sequence[Trial]) -> Trial:
    enough = max(trial.coverage for trial in trials) - COVERAGE_SLACK
    return min((trial for trial in trials if trial.coverage >= enough), key=lambda t: t.error)
