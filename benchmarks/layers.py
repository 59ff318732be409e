"""Seconds and memory of the layer models, as a function and as a warm command.

python benchmarks/layers.py [MODEL ...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from inputs import cirrus_sized_cube

from octgraph.config import build_model, compose
from octgraph.scan import Scan
from octgraph.simulate import simulate_eye

REPEATS = 3


def in_process(name: str, scan: Scan) -> float:
    model = build_model(compose("infer", [f"model={name}"]))
    seconds = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        model([scan])
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def as_command(name: str, scan: Scan) -> tuple[float, float]:
    """The median seconds and the peak megabytes of `infer`, with its report."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan.npy")
        np.save(path, scan.volume.numpy())
        spacings = (f"spacing_{axis}_um" for axis in "xyz")
        facts = [f"scan.{key}={getattr(scan.geometry, key)}" for key in spacings]
        for run in range(1 + REPEATS):
            output = f"output={Path(folder, str(run))}"
            command = ["infer", str(path), f"model={name}", "vessels=none", output, *facts]
            runs.append(_timed([str(Path(sys.executable).with_name("octgraph")), *command]))
    return statistics.median(seconds for seconds, _ in runs[1:]), max(peak for _, peak in runs[1:])


def _timed(command: list[str]) -> tuple[float, float]:
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        # The peak that wait4 reports would start from this process's own.
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = int(line.split()[1])
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1000


def main() -> None:
    raster, _ = simulate_eye(77, scanner="spectralis")
    scans = {
        "one B-scan, simulated": replace(raster, volume=raster.volume[24:25]),
        "49×496×512, simulated": raster,
        "200×1024×200, real": cirrus_sized_cube(),
        "128×1024×512, simulated": simulate_eye(78, scanner="cirrus_512")[0],
    }
    print(f"{os.cpu_count()} cores\n")
    print(
        "| Scan | Model | In process | Over `graph` | Command | Peak memory |\n" + "|---" * 6 + "|"
    )
    for label, scan in scans.items():
        baseline = in_process("graph", scan)
        for name in sys.argv[1:] or ["graph", "lee2009", "hybrid"]:
            seconds = baseline if name == "graph" else in_process(name, scan)
            command, peak = as_command(name, scan)
            print(
                f"| {label} | `{name}` | {seconds:.2f} s | {seconds / baseline:.1f}× "
                f"| {command:.1f} s | {peak:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
