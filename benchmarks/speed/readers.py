"""Time to read one 49 × 496 × 512 scan in each format, against hashing the same files.

Every read hashes its files, so 1 is the least that the ratio can be.
"""

import hashlib
import runpy
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import octgraph
from benchmarks.speed.timing import print_table, time_call
from octgraph.io.formats import files_of
from octgraph.simulate import Scanner, simulate_eye

FORMATS = ("vol", "heyex", "e2e", "fda", "fds", "dicom", "dicom_series", "nii.gz", "mha", "mat")


def memory(job):
    """The peak of what NumPy and Python allocate in this process."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def hash_all(files):
    return [hashlib.sha256(file.read_bytes()) for file in files]


def main() -> None:
    writers = runpy.run_path(str(Path(__file__).parents[2] / "tests/io/scanners/conftest.py"))
    scanner = Scanner(shape=(49, 496, 512), spacing_y_um=126, spacing_z_um=3.9, spacing_x_um=11.5)
    eye = writers["Eye"](
        simulate_eye(0, scanner=scanner)[0].volume.numpy(), spacing=(126, 3.9, 11.5)
    )
    rows = []
    for kind in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = writers["WRITERS"][kind](Path(folder), eye)
            job = partial(octgraph.read, path, **eye.facts)
            read, peak = time_call(job).seconds, memory(job) / eye.volume.size
            ratio = read / time_call(partial(hash_all, files_of(path))).seconds
            rows.append([kind, f"{read:.2f}", f"{ratio:.1f}×", f"{peak:.1f}"])
    print_table(["Format", "Seconds", "Against hashing", "Peak bytes a voxel"], rows)
