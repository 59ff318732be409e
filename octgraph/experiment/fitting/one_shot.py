"""Fit a model that takes all its samples at once, and show what it tried on the way."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
import safetensors.torch
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from octgraph.experiment.data.cache import Cache
from octgraph.experiment.report.plots import COLOURS, MARKERS, SUFFIXES
from octgraph.io.tables import write_table
from octgraph.models.fitting import Fitter, Sample, Tried
from octgraph.models.saved import copy_of_weights

_TRIED = "/tried"


def fit(
    model: nn.Module, files: Sequence[tuple[str, Path]], *, seed: int, recipe: object, cache: Cache
) -> list[Tried]:
    """Fit `model` in place on each subject's file of examples, or recall that very fit.

    `recipe` must say all that the fit depends on, but for the files and the seed.
    """

    def compute() -> dict[str, Tensor]:
        assert isinstance(model, Fitter)
        stored = ((safetensors.torch.load_file(path), subject) for subject, path in files)
        samples = [Sample(pair["image"], pair["label"], subject) for pair, subject in stored]
        tried = json.dumps(model.fit(samples, seed)).encode()
        return copy_of_weights(model) | {_TRIED: torch.tensor(list(tried), dtype=torch.uint8)}

    key = ("fit", recipe, seed, [(subject, path.name) for subject, path in files])
    state = safetensors.torch.load_file(cache.file(key, compute))
    tried = json.loads(bytes(state.pop(_TRIED).tolist()))
    model.load_state_dict(state)
    return [Tried(*row) for row in tried]


def write_selection(folder: Path, by_fit: Mapping[str, Iterable[Tried]]) -> None:
    """Write selection.csv, and plot the score against each setting that is a number."""
    rows = [{"fit": name, **row._asdict()} for name, tried in by_fit.items() for row in tried]
    if not rows:
        return
    write_table(folder / "selection.csv", rows)
    numbers = pd.DataFrame(row for row in rows if not isinstance(row["value"], str))
    for setting, tried in numbers.groupby("setting") if len(numbers) else ():
        figure = _curves(tried, str(setting))
        (folder / "plots").mkdir(exist_ok=True)
        for suffix in SUFFIXES:
            figure.savefig(folder / "plots" / f"selection_{setting}{suffix}", dpi=130)


def _curves(tried: pd.DataFrame, setting: str) -> Figure:
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    axes = figure.subplots()
    for (variant, rows), colour, marker in zip(
        tried.groupby("variant", sort=False), COLOURS, MARKERS, strict=False
    ):
        scores = rows.pivot(index="value", columns="fit", values="score")
        axes.plot(scores, color=colour, alpha=0.3, linewidth=0.8)
        axes.plot(scores.mean(axis="columns"), color=colour, marker=marker, label=variant)
    axes.set(xlabel=setting, ylabel=tried["metric"].iloc[0])
    axes.set_title("Within the training side of each fit (thin), and their mean", size=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return figure
