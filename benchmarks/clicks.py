"""How far ten clicks from one grader lower the error against another, on `duke_dme_volume`.

    python benchmarks/clicks.py [MODEL ...]

Each click is grader 1's height at the point where the surfaces then lie farthest from it.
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


def main() -> None:
    (entry,) = read_manifest(DATA / "duke_dme_volume" / "manifest.csv")
    scan = read_entry(entry)
    first, second = (
        read_tracing(path, scan.volume.shape) for path in entry.labels["surfaces"].values()
    )

    def error_um(heights: NDArray[np.float32], where: NDArray[np.bool]) -> float:
        tallies = border_errors(
            heights, np.where(where, second, np.nan), scan.geometry.spacing_z_um
        )
        return float(
            np.mean([t.total / t.weight for t in tallies if t.metric == "unsigned_um" and t.weight])
        )

    everywhere = np.isfinite(second)
    print(f"grader 1 against grader 2: {error_um(first, everywhere):.2f} µm")
    for model in sys.argv[1:] or ["hybrid", "graph"]:
        fix = octgraph.Corrections(octgraph.analyse(scan, model=model))
        steps = [fix.found.surfaces.heights.numpy()]
        for _ in range(10):
            surface, y, x = np.unravel_index(np.nanargmax(abs(steps[-1] - first)), first.shape)
            fix.move_surface(SURFACES[surface], y=y, x=x, z=first[surface, y, x])
            steps.append(fix.found.surfaces.heights.numpy())
        moved = everywhere & (abs(steps[-1] - steps[0]) > 1)
        before, after = (
            np.abs(h - second)[moved].mean() * scan.geometry.spacing_z_um
            for h in (steps[0], steps[-1])
        )
        print(
            f"{model}: after 0 to 10 clicks,",
            *(f"{error_um(h, everywhere):.2f}" for h in steps),
            "µm",
        )
        print(
            f"  the {moved.sum() / everywhere.sum():.1%} of points that moved: "
            f"{before:.1f} to {after:.1f} µm"
        )


if __name__ == "__main__":
    main()
