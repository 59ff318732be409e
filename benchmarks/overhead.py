"""What a model costs through its transform and through Lightning, over a plain call.

    python benchmarks/overhead.py [--repeats 7] [--steps 60] [--wall]

The scans are simulated. Ways of calling take turns, and each ratio is the median over the turns.
Times are the process's CPU time, or the clock's with --wall.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import torch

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

Clock = Callable[[], float]


@dataclass
class Loaded:
    """A case whose scan is in memory, as it is for the plain call."""

    scan: Scan

    def read_scan(self) -> Scan:
        return self.scan


def race(title: str, ways: Mapping[str, Callable[[], object]], repeats: int, clock: Clock) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for turn in range(repeats + 1):
        for name in list(ways)[:: 1 if turn % 2 else -1]:
            start = clock()
            ways[name]()
            seconds[name].append(clock() - start)
    (_, plain), *others = ((name, times[1:]) for name, times in seconds.items())
    ratios = [
        f"{name} {statistics.median(t / p for t, p in zip(times, plain, strict=True)):.3f}×"
        for name, times in others
    ]
    print(f"{title:<38} plain {statistics.median(plain):6.2f} s   {'   '.join(ratios)}", flush=True)


def segmenting(name: str, scanner: str, repeats: int, clock: Clock) -> None:
    """One scan a time, so that the loop's set-up counts against it. Its Trainer is made once."""
    model, (scan, _) = (
        build_model(compose("infer", [f"model={name}"])),
        simulate_eye(scanner=scanner),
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
    race(f"{name} on {'×'.join(map(str, scan.volume.shape))}", ways, repeats, clock)


def fitting(name: str, steps: int, repeats: int, clock: Clock, scratch: Path) -> None:
    """The same batches, by a bare loop and by `train`'s, with its set-up and its checkpoint."""
    settings = [f"model={name}", "model.weights=null", f"fit.steps={steps}"]
    settings += ["data.simulated.eyes=8", f"data.cache='{scratch}'", "device=cpu"]
    method, turns = Method(compose("train", settings), LayerTask(), Team()), count()

    def batches() -> list[dict[str, torch.Tensor]]:
        return list(method.data(method.build(), [], [], seed=0).train_dataloader())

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

    ways = {"plain": plain, "Lightning": lightning, "batches alone": batches}
    race(f"{steps} steps of fitting {name}", ways, repeats, clock)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=["graph", "hybrid"])
    parser.add_argument("--scanners", nargs="*", default=["small", "spectralis", "cirrus"])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--wall", action="store_true")
    options = parser.parse_args()
    clock = time.perf_counter if options.wall else time.process_time
    for name in options.models:
        for scanner in options.scanners:
            segmenting(name, scanner, options.repeats, clock)
    with tempfile.TemporaryDirectory() as scratch:
        fitting("hybrid", options.steps, options.repeats, clock, Path(scratch))


if __name__ == "__main__":
    main()
