"""Seconds to join two scans and to lay a photograph, once the surfaces are known.

usage: python benchmarks/mosaic.py [--cpu-time]

Each is also given as a multiple of flattening the two volumes by whole voxels.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from octgraph import Result, join_scans, register_photograph
from octgraph.ops.bands import flatten
from octgraph.simulate.photographs import simulate_photograph
from octgraph.simulate.views import simulate_pair

clock = time.process_time if "--cpu-time" in sys.argv else time.perf_counter


def seconds(job: Callable[[], object]) -> float:
    """The quicker of two runs."""
    times = []
    for _ in range(2):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def flatten_all(results: list[Result]) -> None:
    for result in results:
        flatten(result.scan.volume, result.surfaces.heights[0].nan_to_num(), depth=100)


if __name__ == "__main__":
    # Six megapixels, as from a fundus camera.
    image = simulate_photograph(0, aim_um=(2300, 0), field_deg=45).image.repeat(4, 0).repeat(4, 1)
    for macula in ("cirrus", "cirrus_512", "spectralis"):
        views = simulate_pair(0, scanners=(macula, "cirrus"))
        results = [Result(scan=view.scan, surfaces=view.surfaces) for view in views]
        unit = seconds(partial(flatten_all, results))
        with tempfile.TemporaryDirectory() as folder:
            jobs = {
                "join": partial(join_scans, *results),
                "save": partial(join_scans(*results).save, folder),
                "photograph": partial(register_photograph, results[0], image),
            }
            taken = {name: seconds(job) for name, job in jobs.items()}
        print(f"{macula:11}", *(f"{name} {s:.2f} s ({s / unit:.1f}×)" for name, s in taken.items()))
