"""Fill a run's folder. `evaluate` and `train` both do it through `RunWriter`."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from octgraph.errors import InputError, OctgraphError, SettingError
from octgraph.experiment.data.cases import Case
from octgraph.experiment.data.groundwork import Groundwork
from octgraph.experiment.runs.stored import (
    FINISHED,
    FORMAT_VERSION,
    REPORT_FILES,
    UNFINISHED,
    Outcome,
    Run,
    is_finished,
    prediction_file,
    reference_file,
)
from octgraph.experiment.tasks.base import Labels, Task
from octgraph.io.atomic import write_atomically
from octgraph.scan import Scan

VERSIONS = ("octgraph", "torch", "numpy", "scipy")


def check_output(folder: Path) -> None:
    """Refuse a folder in which a run would overwrite anything but its own unfinished work."""
    if is_finished(folder):
        raise SettingError(f"{folder} holds a finished run. Give another output=, or delete it.")
    if folder.exists() and not folder.is_dir():
        raise SettingError(f"{folder} is a file. Give a folder as output=.")
    if not (folder / UNFINISHED).exists():
        for name in ("predictions", "references", "errors.csv", "scans.csv", *REPORT_FILES):
            if (folder / name).exists():
                raise SettingError(f"{folder / name} would be overwritten. Give another output=.")


@dataclass(frozen=True)
class RunWriter:
    """Call `begin`, then `predict` or `record` for each scan, then `finish`.

    Each scan is saved at once, so an interrupted run can skip those that it `has`.
    """

    folder: Path
    task: Task
    name: str
    config: Mapping[str, Any] = field(default_factory=dict)
    trained: bool = False

    def begin(self) -> None:
        check_output(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        _write_json(self.folder / UNFINISHED, {"format_version": FORMAT_VERSION})

    def has(self, case: Case) -> bool:
        """Whether this very scan and its labels have been recorded for this model."""
        if not self._outcome_file(case).exists():
            return False
        stored = json.loads(self._outcome_file(case).read_text(encoding="utf-8"))
        return bool(stored["fingerprint"] == self._fingerprint(case))

    def predict(
        self,
        model: Callable[..., object],
        case: Case,
        *,
        fold: int | str | None = None,
        scan: Scan | None = None,
        groundwork: Groundwork | None = None,
    ) -> Outcome:
        """Run, time and record the model. If it fails, the scan's points go unpredicted.

        `scan` is the case's scan, if the caller has already read it.
        """
        scan = scan or case.read_scan()
        try:
            prepared, seconds = groundwork(model, scan) if groundwork else ({}, 0.0)
            start = time.perf_counter() - seconds
            with torch.no_grad():
                prediction = self.task.stack(self.task.predict(model, scan, prepared))
        except SettingError:
            raise
        except Exception as error:  # One scan must not cost the run its other scans.
            kind = "" if isinstance(error, OctgraphError) else f"{type(error).__name__}: "
            return self.record(case, None, fold=fold, failure=f"{kind}{error}")
        return self.record(case, prediction, fold=fold, seconds=time.perf_counter() - start)

    def record(
        self,
        case: Case,
        prediction: Labels | None,
        *,
        fold: int | str | None = None,
        seconds: float | None = None,
        failure: str = "no prediction",
    ) -> Outcome:
        """Save a prediction (see `Task.stack`), or None and the `failure` that prevented it."""
        labels = case.read_labels()
        stacked = np.stack(list(labels.values()))
        if prediction is not None and prediction.shape != stacked.shape[1:]:
            failure = f"its result has the shape {prediction.shape}, not {stacked.shape[1:]}."
            prediction = None
        self._outcome_file(case).unlink(missing_ok=True)
        _write_arrays(reference_file(self.folder, case.key), {"labels": stacked})
        path = prediction_file(self.folder, case.key, self.task)
        if prediction is None:
            path.unlink(missing_ok=True)
        else:
            finite = np.where(np.isfinite(prediction), prediction, np.nan)
            _write_arrays(path, dict(zip(self.task.channels, finite, strict=True)))
        outcome = Outcome(
            name=case.name,
            key=case.key,
            subject=case.subject,
            columns=dict(case.columns),
            pixels=case.pixels,
            geometry=case.geometry,
            graders=list(labels),
            fold=fold,
            seconds=seconds,
            failure=failure if prediction is None else None,
        )
        stored = {"fingerprint": self._fingerprint(case), "outcome": asdict(outcome)}
        _write_json(self._outcome_file(case), stored)
        return outcome

    def so_far(self, cases: Sequence[Case]) -> Run:
        """The run over some recorded cases, such as one fold's. Nothing is written."""
        if missing := [case.name for case in cases if not self.has(case)]:
            raise InputError(f"{self.folder} has no result for {missing[0]}.")
        stored = [json.loads(self._outcome_file(c).read_text(encoding="utf-8")) for c in cases]
        return Run(
            folder=self.folder,
            name=self.name,
            task=self.task,
            trained=self.trained,
            config=self.config,
            outcomes=[Outcome.from_json(fields["outcome"]) for fields in stored],
        )

    def finish(self, run: Run) -> None:
        """Mark the run as finished. Nothing may be written after this."""
        description = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "task": self.task.name,
            "trained": self.trained,
            "config": self.config,
            "versions": {package: version(package) for package in VERSIONS},
            "scans": [asdict(outcome) for outcome in run.outcomes],
        }
        _write_json(self.folder / FINISHED, description)
        (self.folder / UNFINISHED).unlink(missing_ok=True)

    def _fingerprint(self, case: Case) -> str:
        models = map(self.config.get, dict.fromkeys(["model", self.task.option]))
        method = json.dumps([self.trained, *models], default=str)
        return hashlib.sha256((case.fingerprint + method).encode()).hexdigest()

    def _outcome_file(self, case: Case) -> Path:
        return prediction_file(self.folder, case.key, self.task).with_name("outcome.json")


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(content, indent=1, default=str))
