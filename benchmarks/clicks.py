"""How far ten clicks from one grader lower the error against another, on `duke_dme_volume`.

    python benchmarks/clicks.py [MODEL ...]

Each click is grader 1's height at the point where the surfaces then lie farthest from it:
either anywhere, or in a B-scan that has had no click yet.
"""

import sys

import numpy as np
from inputs import DATA
from numpy.typing import NDArray

import octgraph
from octgraph.io import read_entry
from octgraph.io.manifest import read_manifest
from octgraph.io.tracings import read_tracing
from octgraph.measure.agreement import border_errors
from octgraph.surfaces import SURFACES

Heights = NDArray[np.float32]


def _clicked(result: octgraph.Result, tracing: Heights, *, spread: bool) -> octgraph.Result:
    fix, tracing = octgraph.Corrections(result), tracing.copy()
    for _ in range(10):
        errors = abs(fix.found.surfaces.heights.numpy() - tracing)
        surface, y, x = np.unravel_index(np.nanargmax(errors), tracing.shape)
        fix.move_surface(SURFACES[surface], y=y, x=x, z=tracing[surface, y, x])
        if spread:
            tracing[:, y] = np.nan
    return fix.found


def main() -> None:
    (entry,) = read_manifest(DATA / "duke_dme_volume" / "manifest.csv")
    scan = read_entry(entry)
    tracings = [read_tracing(path, scan.volume.shape) for path in entry.labels["surfaces"].values()]
    row_um = scan.geometry.spacing_z_um

    def errors_um(heights: Heights) -> str:
        tallies = (border_errors(heights, tracing, row_um) for tracing in tracings)
        means = (
            [t.total / t.weight for t in each if t.metric == "unsigned_um"] for each in tallies
        )
        return "".join(f"{np.mean(each):10.2f}" for each in means)

    print(f"{'error in µm against':<32}  grader 1  grader 2")
    print(f"{'grader 1':<32}{errors_um(tracings[0])}")
    apart_um = abs(tracings[0] - tracings[1]) * row_um
    for model in sys.argv[1:] or ["hybrid", "graph", "lee2009"]:
        result = octgraph.analyse(scan, model=model)
        print(f"{model:<32}{errors_um(result.surfaces.heights.numpy())}")
        for name, spread in (("ten clicks anywhere", False), ("ten clicks, one a B-scan", True)):
            fixed = _clicked(result, tracings[0], spread=spread)
            apart = np.nanmean([apart_um[SURFACES.index(e.target), e.y, e.x] for e in fixed.edits])
            errors = errors_um(fixed.surfaces.heights.numpy())
            print(f"  {name:<30}{errors}   (graders {apart:.0f} µm apart at the clicks)")


if __name__ == "__main__":
    main()
