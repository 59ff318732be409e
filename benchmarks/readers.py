"""Time to read one 49 × 496 × 512 scan in each format, against hashing the same files.

Every read hashes its files, so 1 is the least that the ratio can be. Times are summed over threads,
and leave out the child process that reads a .mat file.
usage: python benchmarks/readers.py
"""

import hashlib
import runpy
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import octgraph
from octgraph.io.formats import files_of
from octgraph.io.tracings import read_tracing
from octgraph.simulate import Scanner, simulate_eye

FORMATS = ("vol", "heyex", "e2e", "fda", "fds", "dicom", "dicom_series", "nii.gz", "mha", "mat")


def seconds(job):
    """The lesser CPU time of two calls, of which the first pays for imports."""
    times = []
    for _ in range(2):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)


def memory(job):
    """The peak of what NumPy and Python allocate in this process."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def hash_all(files):
    return [hashlib.sha256(file.read_bytes()) for file in files]


def main():
    writers = runpy.run_path(str(Path(__file__).parents[1] / "tests/io/scanners/conftest.py"))
    scanner = Scanner(shape=(49, 496, 512), spacing_y_um=126, spacing_z_um=3.9, spacing_x_um=11.5)
    scan, surfaces = simulate_eye(0, scanner=scanner)
    eye = writers["Eye"](scan.volume.numpy(), spacing=(126, 3.9, 11.5))
    print("| Job | CPU seconds | Against hashing | Peak bytes a voxel |\n|---|---|---|---|")
    for kind in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = writers["WRITERS"][kind](Path(folder), eye)
            job = partial(octgraph.read, path, **eye.facts)
            read, peak = seconds(job), memory(job) / eye.volume.size
            ratio = read / seconds(partial(hash_all, files_of(path)))
            print(f"| read {kind} | {read:.2f} | {ratio:.1f} | {peak:.1f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("iowa", "nifti"):
            write = seconds(partial(octgraph.export, scan, surfaces, folder, kind))
            print(f"| write {kind} | {write:.2f} | | |")
        read = partial(read_tracing, Path(folder, "scan_Surfaces_Iowa.xml"), scan.volume.shape)
        print(f"| read iowa | {seconds(read):.2f} | | |")


if __name__ == "__main__":
    main()
