"""Scans an hour through `octgraph infer`, from its start to its exit, reports included."""

import tempfile
from pathlib import Path

import tifffile

from benchmarks.speed.timing import print_table, time_command
from octgraph.io.tables import write_table
from octgraph.simulate import simulate_eye

SCANS, EYES = 40, 4


def main(seed: int) -> None:
    eyes = [simulate_eye(seed + number, scanner="spectralis")[0] for number in range(EYES)]
    spacings = {key: value for key, value in vars(eyes[0].geometry).items() if "spacing" in key}
    with tempfile.TemporaryDirectory() as folder:
        manifest, rows = Path(folder, "manifest.csv"), []
        write_table(manifest, [{"scan": f"{number}.tif", **spacings} for number in range(SCANS)])
        for number in range(SCANS):
            tifffile.imwrite(Path(folder, f"{number}.tif"), eyes[number % EYES].volume.numpy())
        for model in ("graph", "hybrid"):
            words = "infer", manifest, f"model={model}", f"output={Path(folder, model)}"
            first, again = time_command(*words), time_command(*words)
            rate, peak = f"{3600 * SCANS / first.seconds:,.0f}", f"{first.megabytes:.0f}"
            rows.append([f"`{model}`", f"{first.seconds:.1f}", rate, peak, f"{again.seconds:.1f}"])
    print_table([f"{SCANS} scans", "Seconds", "Scans an hour", "Megabytes", "Rerun, s"], rows)
