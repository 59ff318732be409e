"""A result as the files of its folder, and the rules for replacing them."""

import hashlib
import math
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from octgraph.errors import InputError
from octgraph.io.atomic import partial_beside, write_atomically
from octgraph.io.exports import chosen_formats, export_hashes, exported, replace_exports
from octgraph.io.npz import npz_bytes
from octgraph.io.photographs import photograph_files
from octgraph.io.provenance import versions
from octgraph.io.record import (
    FILES,
    FORMAT,
    RECORD,
    find_record,
    record_bytes,
    stored_scan,
)
from octgraph.io.results.disc import disc_files, disc_record
from octgraph.result import Result
from octgraph.scan import Scan
from octgraph.surfaces import SURFACES


def identify(scan: Scan) -> dict[str, str | None]:
    """What makes two scans the same one: their path and their content."""
    digest = scan.sha256
    if digest is None:
        voxels = scan.volume if scan.volume.element_size() == 1 else scan.volume.float()
        digest = hashlib.sha256(voxels.contiguous().numpy(force=True).data).hexdigest()
    series = f"#{scan.series}" if scan.series else ""
    return {"path": f"{scan.path.resolve()}{series}" if scan.path else None, "sha256": digest}


def rounded(measurements: Mapping[str, float]) -> dict[str, float | None]:
    """Measurements as they are stored: to 0.01 µm, else to four places, and None where empty."""
    return {
        name: None if math.isnan(value) else round(value, 2 if name.endswith("_um") else 4)
        for name, value in measurements.items()
    }


def arrays(result: Result) -> dict[str, bytes]:
    """The `.npz` files of a result and the exports that it was asked for, by name."""
    files = {"surfaces.npz": _npz(result.surfaces.heights), **disc_files(result)}
    files |= photograph_files(result.photograph)
    files |= exported(result.scan, result.surfaces, chosen_formats(result.config.get("export")))
    if result.surfaces.uncertainty_um is not None:
        files["uncertainty.npz"] = _npz(result.surfaces.uncertainty_um)
    return files


def record(result: Result) -> dict[str, Any]:
    """The content of `result.json`."""
    return {
        **FORMAT,
        "scan": {**identify(result.scan), "shape": list(result.scan.volume.shape)},
        "device": result.scan.device,
        "geometry": asdict(result.scan.geometry),
        "status": result.status,
        "reasons": result.reasons,
        "notes": result.notes,
        "grid_centre": result.grid_centre and result.grid_centre._asdict(),
        **disc_record(result),
        "measurements": rounded(result.measurements),
        "config": result.config,
        "computed_on": result.computed_on,
        "versions": versions("octgraph", "torch", "numpy", "numba"),
        "seconds": {stage: round(seconds, 3) for stage, seconds in result.seconds.items()},
    }


def write_folder(folder: Path, files: Mapping[str, bytes], content: Mapping[str, Any]) -> None:
    """Write `files` and the record `content`. A new folder appears whole, or not at all."""
    content = {**content, "exports": export_hashes(files)}
    files = {**files, RECORD: record_bytes(content)}
    if folder.exists():
        _check_replaceable(folder, content["scan"])
        earlier = find_record(folder) or {}
        replace_exports(folder, files, written=earlier.get("exports", {}))
        for name in FILES:
            if name in files:
                write_atomically(folder / name, files[name])
            else:
                (folder / name).unlink(missing_ok=True)
        return
    partial = partial_beside(folder)
    partial.mkdir(parents=True)
    try:
        for name, data in files.items():
            (partial / name).write_bytes(data)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _check_replaceable(folder: Path, scan: Mapping[str, object]) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, but a result needs a folder.")
    stored = stored_scan(folder)
    if stored is None:
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise InputError(f"{folder} already holds another {taken[0]}. Choose another folder.")
    elif any(scan[key] != value for key, value in stored.items()):
        raise InputError(f"{folder} holds the result of another scan. Choose another folder.")


def _npz(values: Tensor) -> bytes:
    return npz_bytes(dict(zip(SURFACES, values.float().numpy(force=True), strict=True)))
