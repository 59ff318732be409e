"""The Lightning loops. They know a model by its `loss` and its call, and nothing of the task."""

import logging
import math
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from octgraph.device import CPU, full_precision
from octgraph.errors import SettingError, TooLargeError
from octgraph.experiment.data.batches import Example
from octgraph.experiment.data.cases import Case
from octgraph.experiment.data.loaders import ScanBatch, ScanData
from octgraph.experiment.fitting.checkpoint import load_checkpoint, save_checkpoint
from octgraph.experiment.fitting.processes import Seat, Team
from octgraph.models.saved import copy_of_weights
from octgraph.scan import Scan

_LOOP_SETTINGS = ("max_", "min_", "limit_", "val_check", "check_val", "num_", "overfit", "fast_dev")


@runtime_checkable
class Learner(Protocol):
    """A model of any task that is fitted by gradient descent, such as a `LearnedLayerModel`."""

    def loss(self, images: Tensor, labels: Tensor, /) -> Tensor: ...


@dataclass(frozen=True, kw_only=True)
class Descent:
    """How to fit. Every `check_every` steps the loop validates, reports and saves its state."""

    steps: int
    check_every: int
    optimizer: Callable[[Iterator[nn.Parameter]], Optimizer]
    schedule: Callable[[Optimizer], LRScheduler] | None
    trainer: Mapping[str, Any]

    def check(self, model: nn.Module, seat: Seat) -> None:
        """Refuse now what would fail only once the examples are ready."""
        with _undisturbed():
            _trainer(seat, self.trainer)
            try:
                optimizer = self.optimizer(model.parameters())
                if self.schedule:
                    self.schedule(optimizer)
            except (TypeError, ValueError) as error:
                raise SettingError(f"The optimizer or its schedule cannot work: {error}") from error


Report = Callable[[int, Mapping[str, float]], None]
"""Told the number of steps done, and the losses and the learning rate then."""

_Record = Callable[[dict[str, Any], Mapping[str, float]], None]


def fit(
    model: nn.Module, data: ScanData, descent: Descent, team: Team, checkpoint: Path, report: Report
) -> None:
    """Fit `model` in place, from `checkpoint` if that exists. It is on the CPU before and after.

    It ends with the weights of least validation loss, or the last ones if nothing validates.
    """

    def record(state: dict[str, Any], values: Mapping[str, float]) -> None:
        save_checkpoint(checkpoint, state)
        report(state["done"], values)

    fitting = _Fitting(model, data, descent, checkpoint)
    if data.steps:
        team.start()
        data.prepare_data()
        team.run(fitting.descend, record=record)
    if fitting.best_weights:
        model.load_state_dict(fitting.best_weights)
    model.eval()


def predict(
    model: nn.Module, data: ScanData, each: Callable[[Case, Scan], object], device: torch.device
) -> None:
    """Call `each` with every test scan, in this process, while it and `model` are on `device`.

    It runs at full precision, whatever the fit did, so that a test sees what `infer` will.
    """
    with _undisturbed():
        _tester(device).test(_Testing(model, each).eval(), datamodule=data, verbose=False)


class _Fitting(LightningModule):
    def __init__(
        self, model: nn.Module, data: ScanData, descent: Descent, checkpoint: Path
    ) -> None:
        super().__init__()
        assert isinstance(model, Learner)
        self.model, self.loss, self.data, self.descent = model, model.loss, data, descent
        self.resumed = load_checkpoint(checkpoint) if checkpoint.exists() else {}
        if self.resumed:
            model.load_state_dict(self.resumed["weights"])
        self.done: int = self.resumed.get("done", 0)
        self.best_loss: float = self.resumed.get("best_loss", math.inf)
        self.best_weights: dict[str, Tensor] = self.resumed.get("best_weights", {})
        self.losses: list[Tensor] = []
        self.validation_losses: list[Tensor] = []
        # DDP looks for unused parameters, and prints a page of advice if it finds none.
        self.unused = nn.Parameter(torch.zeros(()))
        data.steps = range(self.done, descent.steps)

    def descend(self, seat: Seat, record: _Record | None = None) -> None:
        """Take the steps that are left, as one process of a team. One of them may `record`."""
        self.record = record
        try:
            with _undisturbed(), nullcontext() if seat.device == CPU else full_precision():
                _trainer(
                    seat,
                    {"deterministic": None if seat.device == CPU else "warn"}
                    | dict(self.descent.trainer),
                    max_epochs=1,
                    val_check_interval=min(self.descent.check_every, len(self.data.steps)),
                    limit_val_batches=1.0 if self.data.validation else 0,
                    num_sanity_val_steps=0,
                ).fit(self.train(), datamodule=self.data)
        except torch.OutOfMemoryError as error:
            raise TooLargeError(
                f"{seat.device} has too little free memory for the fit. Lower fit.batch_size, or "
                "give trainer.precision=bf16-mixed or device=cpu."
            ) from error

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.descent.optimizer(self.model.parameters())
        schedule = self.descent.schedule(optimizer) if self.descent.schedule else None
        for _ in range(self.done):
            if schedule:  # Replayed, because a schedule's state may hold functions.
                schedule.step()
        if self.resumed:
            optimizer.load_state_dict(self.resumed["optimizer"])
        if schedule is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Example) -> Tensor:
        # Dropout then draws the same after a resumption.
        entropy = [self.data.seed, self.done, 1, self.global_rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.on_gpu:
            torch.cuda.manual_seed(seed)
        loss = self.loss(batch["image"], batch["label"])
        self.losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, outputs: object, batch: object, batch_idx: int) -> None:
        self.done += 1
        # Asking to stop makes Lightning validate once more.
        self.trainer.should_stop = self.done == self.descent.steps
        due = self.trainer.should_stop or self.done % self.descent.check_every == 0
        if due and not self.data.validation:
            self._check({})

    def validation_step(self, batch: Example) -> None:
        loss = self.loss(batch["image"], batch["label"])
        self.validation_losses.append(loss.expand(len(batch["image"])))

    def on_validation_end(self) -> None:
        loss = float(torch.cat(self.validation_losses).float().mean())
        self.validation_losses.clear()
        if loss < self.best_loss:
            self.best_loss, self.best_weights = loss, copy_of_weights(self.model)
        self._check({"validation_loss": loss})

    def _check(self, validation: Mapping[str, float]) -> None:
        # The mean of all processes, so that they all stop if one's loss is not finite.
        loss = float(self.trainer.strategy.reduce(torch.stack(self.losses).float().mean()))
        self.losses.clear()
        if not math.isfinite(loss):
            raise SettingError(
                f"The loss became {loss} before step {self.done}. Lower optimizer.lr, and check "
                "that the model's loss leaves out the labels that are NaN."
            )
        (optimizer,) = self.trainer.optimizers
        state = {
            "done": self.done,
            "weights": self.model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "best_loss": self.best_loss,
            "best_weights": self.best_weights,
        }
        if self.record:
            self.record(state, {"loss": loss, **validation, "lr": optimizer.param_groups[0]["lr"]})


class _Testing(LightningModule):
    def __init__(self, model: nn.Module, each: Callable[[Case, Scan], object]) -> None:
        super().__init__()
        self.model, self.each = model, each

    def test_step(self, batch: ScanBatch) -> None:
        for case, scan in batch:
            self.each(case, scan)


@cache
def _tester(device: torch.device) -> Trainer:
    """One serves all folds, for a new one searches every installed package for callbacks."""
    return _trainer(Seat((device,)), {}, inference_mode=False)


def _trainer(seat: Seat, chosen: Mapping[str, Any], **fixed: Any) -> Trainer:
    fixed |= {
        **seat.trainer_settings(),
        "accumulate_grad_batches": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    if taken := [key for key in chosen if key in fixed or key.startswith(_LOOP_SETTINGS)]:
        raise SettingError(f"trainer.{taken[0]} is set by octgraph. See the settings under fit.")
    try:
        return Trainer(**chosen, **fixed)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise SettingError(f"The trainer's settings cannot work: {error}") from error


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep Lightning from chatting, changing torch's modes and ending the process on Ctrl-C."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    on_interrupt = signal.getsignal(signal.SIGINT)
    determinism = torch.get_deterministic_debug_mode()
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", r".*`lr_scheduler\.step\(\)` before")
            yield
    except SystemExit as stop:  # On Ctrl-C or SIGTERM.
        raise KeyboardInterrupt from stop
    finally:
        torch.set_deterministic_debug_mode(determinism)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
