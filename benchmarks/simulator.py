"""CPU time of the simulator, beside drawing one normal number for each voxel with NumPy."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from octgraph.scan import Scan
from octgraph.simulate import SCANNERS, sample_bscans, simulate_eye
from octgraph.surfaces import Surfaces


def report(name: str, make: Callable[[int], tuple[Scan, Surfaces]], seeds: Iterable[int]) -> None:
    start = time.process_time()
    shapes = [make(seed)[0].volume.shape for seed in seeds]
    seconds, start = time.process_time() - start, time.process_time()
    for shape in shapes:
        np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    ratio = seconds / (time.process_time() - start)
    each_ms = 1000 * seconds / sum(shape[0] for shape in shapes)
    print(f"{name:14}{seconds / len(shapes):7.3f} s a scan{each_ms:6.1f} ms a B-scan{ratio:6.1f}×")


if __name__ == "__main__":
    sample_bscans(0)  # Loads the compiled code.
    for scanner in SCANNERS:
        report(scanner, partial(simulate_eye, scanner=scanner), [0])
    report("sample_bscans", sample_bscans, range(100))
