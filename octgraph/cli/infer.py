"""Find the retinal surfaces in scans, measure the layers, and write a report for each.

usage: octgraph infer [PATH ...] [KEY=VALUE ...]

A PATH is a scanner's file (.vol, .xml, .e2e, .fda, .fds, .img, DICOM), a volume (NIfTI,
MetaImage, NRRD, .mat, TIFF, .npy), an image, a folder of numbered B-scans,
a folder of scans or a manifest.csv. With no PATH, a simulated eye is analysed.

  output=FOLDER          where to write (results)
  model=NAME             lee2009, graph, unet, hybrid, or a run's folder
  solver=NAME            pseudoflow or pymaxflow
  grid.centre=scan       lay the ETDRS grid on the scan's centre, not the fovea
  scan.spacing_x_um=...  between A-scans; also _y_um (B-scans) and _z_um (rows)
  scan.eye=OD|OS         scan.region=macula|disc   scan.pattern=raster|lines|circle|radial
  export=[iowa,nifti]    also write Iowa surfaces XML, or NIfTI labels with the scan
  --show-config          print every setting, and stop

examples:
  octgraph infer scans/ output=results
  octgraph infer study/manifest.csv model=lee2009
  octgraph infer eye.tif scan.eye=OD scan.spacing_x_um=11.7 scan.spacing_y_um=125 \\
      scan.spacing_z_um=3.87

Open index.html in the output folder. The exit status is 1 if a scan failed.
"""

import atexit
import gc
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omegaconf import DictConfig


def main(argv: Sequence[str]) -> int:
    """Run `octgraph infer`."""
    from octgraph.cli.arguments import run

    # The interpreter's last garbage collection, over all of torch, takes half a second.
    atexit.register(gc.freeze)
    return run("infer", argv, _infer)


def _infer(config: "DictConfig") -> int:
    from octgraph.cohort.inference import infer

    counts = Counter(row["status"] for row in infer(config, _print_row))
    summary = ", ".join(
        f"{counts[status]} {status}" for status in ("ok", "review", "failed") if counts[status]
    )
    print(f"{summary}. Open {Path(config.output, 'index.html')}")
    return 1 if counts["failed"] else 0


def _print_row(row: Mapping[str, object], number: int, total: int) -> None:
    counter = f"[{number:>{len(str(total))}}/{total}] "
    line = f"{counter}{row['status']:<6} {row['scan']}"
    if row["reason"]:
        reason = textwrap.fill(
            str(row["reason"]), 85, break_long_words=False, break_on_hyphens=False
        )
        line += "\n" + textwrap.indent(reason, " " * (len(counter) + 7))
    print(line, file=sys.stderr if row["status"] == "failed" else sys.stdout, flush=True)
