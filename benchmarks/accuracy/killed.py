"""Whether a cohort that is killed midway and run again gives the table of an unbroken run."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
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


def killed(folder: Path, count: int) -> None:
    mixed_cohort(folder, count)
    infer(folder, "output=unbroken").wait()
    run = infer(folder)
    while (done := len(list(folder.glob("results/*/result.json")))) < count // 2:
        if run.poll() is not None:
            raise SystemExit("The run ended before it could be killed.")
        time.sleep(0.5)
    run.kill()
    run.wait()
    infer(folder).wait()
    unbroken, resumed = (folder / name / "measurements.csv" for name in ("unbroken", "results"))
    statuses = Counter(row["status"] for row in read_table(resumed))
    print(f"killed after {done} of {count} scans; {dict(statuses)}")
    if unbroken.read_bytes() != resumed.read_bytes():
        raise SystemExit("The tables differ.")
    print("The tables are the same, byte for byte.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        killed(Path(scratch), count=200)
