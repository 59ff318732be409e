"""The `infer` command on many scans.

python benchmarks/cohort.py [--scans 40] [KEY=VALUE ...]    scans an hour, reports included
python benchmarks/cohort.py --kill [--scans 200]            a killed run against an unbroken one
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
from inputs import DATA
from PIL import Image

from octgraph.io.exports import SCAN, exported
from octgraph.io.tables import read_table, write_table
from octgraph.simulate import Scanner, simulate_eye

SMALL = Scanner(shape=(5, 128, 48), spacing_y_um=400, spacing_z_um=8, spacing_x_um=80)
BROKEN = {
    "empty.vol": b"",
    "text.tif": b"not a scan",
    "zeros.e2e": bytes(5000),
    "short.img": bytes(5000),
    "short.fda": b"FOCT",
    "pickle.npy": pickle.dumps([1]),
    "bomb.xml": b'<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><HEDX>&d;</HEDX>',
    "huge.mha": b"NDims = 3\nDimSize = 5000 5000 4000\nElementType = MET_UCHAR\n"
    b"ElementDataFile = LOCAL\n",
    "cut.nii.gz": b"\x1f\x8b\x08",
    "misnamed.dcm": b"\x89PNG\r\n\x1a\n",
}


def infer(folder: Path, *settings: str) -> subprocess.Popen:
    code = "from octgraph.cli.main import main; raise SystemExit(main())"
    command = [sys.executable, "-c", code, "infer", "manifest.csv", "model=graph", *settings]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def throughput(folder: Path, count: int, settings: list[str]) -> None:
    """Copies of the real 49 × 496 × 512 volumes, from the command's start to its end."""
    rows = read_table(DATA / "spectralis_macula" / "manifest.csv")
    rows = [row for row in rows if row["scan"].endswith(".tif")]
    listed = [{**rows[number % len(rows)], "scan": f"{number}.tif"} for number in range(count)]
    for number, row in enumerate(listed):
        source = DATA / "spectralis_macula" / rows[number % len(rows)]["scan"]
        shutil.copyfile(source, folder / row["scan"])
    write_table(folder / "manifest.csv", listed[:1])
    infer(folder, "output=warm", *settings).wait()  # Compiles the kernels, if need be.
    write_table(folder / "manifest.csv", listed)
    for name in ("first run", "rerun"):
        started = time.perf_counter()
        if infer(folder, *settings).wait():
            raise SystemExit("The run failed.")
        seconds = time.perf_counter() - started
        rate = f"{3600 * count / seconds:,.0f} an hour"
        print(f"{name}: {count} scans in {seconds:.1f} s on {os.cpu_count()} cores, {rate}")


def mixed_cohort(folder: Path, count: int) -> None:
    """Small simulated scans in four formats, many of one name, with broken files among them."""
    names = []
    for number in range(count - len(BROKEN)):
        if number % 20 == 0:
            scan, truth = simulate_eye(number, scanner=SMALL)
        volume = np.roll(scan.volume.numpy(), number % 20 - 10, axis=1)
        names.append(f"{number}/{('eye.tif', 'eye.npy', 'eye', 'eye.nii.gz')[number % 4]}")
        path = folder / names[-1]
        path.parent.mkdir()
        if path.suffix == ".tif":
            tifffile.imwrite(path, volume)
        elif path.suffix == ".npy":
            np.save(path, volume)
        elif path.suffix:
            path.write_bytes(exported(scan, truth, ["nifti"])[SCAN])
        else:
            path.mkdir()
            for y, bscan in enumerate(volume):
                Image.fromarray(bscan).save(path / f"{y}.png")
    for number, (name, content) in enumerate(BROKEN.items()):
        (folder / name).write_bytes(content)
        names.insert(number * count // len(BROKEN), name)
    spacings = {f"spacing_{axis}_um": getattr(SMALL, f"spacing_{axis}_um") for axis in "xyz"}
    write_table(folder / "manifest.csv", [{"scan": name, **spacings} for name in names])


def killed(folder: Path, count: int, settings: list[str]) -> None:
    mixed_cohort(folder, count)
    infer(folder, "output=unbroken", *settings).wait()
    run = infer(folder, *settings)
    while (done := len(list(folder.glob("results/*/result.json")))) < count // 2:
        if run.poll() is not None:
            raise SystemExit("The run ended before it could be killed.")
        time.sleep(0.5)
    run.kill()
    run.wait()
    infer(folder, *settings).wait()
    unbroken, resumed = (folder / name / "measurements.csv" for name in ("unbroken", "results"))
    statuses = Counter(row["status"] for row in read_table(resumed))
    print(f"killed after {done} of {count} scans; {dict(statuses)}")
    if unbroken.read_bytes() != resumed.read_bytes():
        raise SystemExit("The tables differ.")
    print("The tables are the same, byte for byte.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--scans", type=int)
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_args()
    task, default = (killed, 200) if arguments.kill else (throughput, 40)
    with tempfile.TemporaryDirectory() as scratch:
        task(Path(scratch), arguments.scans or default, arguments.settings)
