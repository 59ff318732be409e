"""What a model costs through its transform and through Lightning, over a plain call.

The scans are simulated. Ways of calling take turns, and each ratio is the median over the turns.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import count, product
from pathlib import Path

import torch

from benchmarks.speed.timing import print_table
from octgraph.config import build_model, compose
from octgraph.device import CPU
from octgraph.experiment.data.loaders import ScanData
from octgraph.experiment.fitting import loop
from octgraph.experiment.fitting.method import Method
from octgraph.experiment.fitting.processes import Team
from octgraph.experiment.tasks.layers import LayerTask
from octgraph.scan import Scan
from octgraph.simulate import simulate_eye
from octgraph.transforms import SearchSurfacesd, as_image

REPEATS, STEPS = 5, 30


eye = cache(lambda scanner: simulate_eye(scanner=scanner))


@dataclass
class Loaded:
    """A case whose scan is in memory, as it is for the plain call."""

    scan: Scan

    def read_scan(self) -> Scan:
        return self.scan


def race(ways: Mapping[str, Callable[[], object]]) -> list[str]:
    """The seconds of the first way, and each other one's as a multiple of them."""
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for turn in range(REPEATS + 1):
        for name in list(ways)[:: 1 if turn % 2 else -1]:
            start = time.perf_counter()
            ways[name]()
            seconds[name].append(time.perf_counter() - start)
    (_, plain), *others = ((name, times[1:]) for name, times in seconds.items())
    ratios = [
        statistics.median(t / p for t, p in zip(times, plain, strict=True)) for _, times in others
    ]
    return [f"{statistics.median(plain):.2f}", *(f"{ratio:.2f}" for ratio in ratios)]


def segmenting(name: str, scanner: str) -> list[str]:
    """One scan a time, so that the loop's set-up counts against it. Its Trainer is made once."""
    model, (scan, _) = (
        build_model(compose("infer", [f"model={name}"])),
        eye(scanner),
    )
    transform = SearchSurfacesd(model)

    def plain(*_: object) -> None:
        with torch.no_grad():
            model([scan])

    ways = {
        "plain": plain,
        "transform": lambda: transform({"image": as_image(scan)}),
        "Lightning": lambda: loop.predict(model, ScanData(test=[Loaded(scan)]), plain, CPU),
    }
    return [f"`{name}`", " × ".join(map(str, scan.volume.shape)), *race(ways)]


def fitting(name: str, scratch: Path) -> list[str]:
    """The same batches, by a bare loop and by `train`'s, with its set-up and its checkpoint."""
    settings = [f"model={name}", "model.weights=null", f"fit.steps={STEPS}"]
    settings += ["data.simulated.eyes=8", f"data.cache='{scratch}'", "device=cpu"]
    method, turns = Method(compose("train", settings), LayerTask(), Team()), count()

    def plain() -> None:
        model = method.build().train()
        optimizer = method.descent.optimizer(model.parameters())
        schedule = method.descent.schedule(optimizer)
        for batch in method.data(model, [], [], seed=0).train_dataloader():
            optimizer.zero_grad()
            model.loss(batch["image"], batch["label"]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()

    def lightning() -> None:
        model, checkpoint = method.build(), scratch / f"{name}{next(turns)}.checkpoint"
        data = method.data(model, [], [], seed=0)
        loop.fit(model, data, method.descent, method.team, checkpoint, lambda *_: None)

    return [f"{STEPS} steps of `{name}`", *race({"plain": plain, "Lightning": lightning})]


def main() -> None:
    pairs = product(("graph", "hybrid"), ("small", "spectralis", "cirrus"))
    header = "Model", "Scan", "Plain call, s", "Through its transform", "Through Lightning"
    print_table(header, (segmenting(*pair) for pair in pairs), labels=2)
    with tempfile.TemporaryDirectory() as scratch:
        header = "Fit", "Plain loop, s", "Through Lightning"
        print_table(header, [fitting("hybrid", Path(scratch))])
