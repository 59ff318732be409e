"""The simulator, beside drawing one normal number for each voxel with NumPy."""

from functools import partial

import numpy as np

from benchmarks.speed.timing import print_table, time_call
from octgraph.simulate import sample_bscans, simulate_eye


def row(name, simulate):
    voxels = sum(scan.volume.numel() for scan, _ in simulate())  # Also loads the compiled code.
    seconds = time_call(simulate).seconds
    noise = time_call(partial(np.random.default_rng(0).standard_normal, voxels, np.float32))
    return name, f"{seconds:.2f}", f"{seconds / noise.seconds:.1f}"


def main():
    jobs = {
        f"`{scanner}`": lambda scanner=scanner: [simulate_eye(scanner=scanner)]
        for scanner in ("spectralis", "cirrus", "cirrus_512")
    }
    jobs["100 B-scans of `sample_bscans`"] = lambda: [sample_bscans(seed) for seed in range(25)]
    header = "Simulating", "Seconds", "Times as long as drawing noise"
    print_table(header, (row(*job) for job in jobs.items()))
