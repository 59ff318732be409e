"""Saving a result together with its report, and reading it back. Corrections are never lost."""

import hashlib
import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from octgraph.analysis import measure
from octgraph.errors import ConflictError
from octgraph.io.exports import replace_exports
from octgraph.io.photographs import stored_photograph
from octgraph.io.record import (
    AUTOMATIC,
    CORRECTIONS,
    FILES,
    RECORD,
    SCAN_COPY,
    locked,
    read_record,
    stored_scan,
)
from octgraph.io.results import writing
from octgraph.io.results.reading import correction_files, read_corrections, read_saved, read_scan
from octgraph.io.stored import decoding
from octgraph.report.bscans import preview
from octgraph.report.pages import report_page
from octgraph.report.vessels import vessel_files
from octgraph.result import Edit, Result
from octgraph.scan import Scan
from octgraph.vessels.stored import from_arrays


def read_result(folder: str | Path, *, scans: str | Path | None = None) -> Result:
    """The result saved in `folder`, with its scan. `scans` is the scan's folder, if it moved."""
    folder = Path(folder).expanduser()
    return _with_scan(folder, read_scan(folder, Path(scans).expanduser() if scans else None))


def _with_scan(folder: Path, scan: Scan) -> Result:
    """The result saved in `folder`, whose scan has been read."""
    result = read_saved(folder, scan)
    if (path := folder / "vessels.npz").exists():
        with decoding(path, "a result's vessels"), np.load(path, allow_pickle=False) as arrays:
            result = replace(result, vessels=from_arrays(arrays))
    if result.edits:
        automatic = replace(_with_scan(folder / AUTOMATIC, scan), photograph=result.photograph)
        result = replace(result, automatic=automatic)
    return result


def revision_of(folder: Path) -> str:
    """A text that changes whenever the result in `folder` does."""
    paths = [folder / name for name in (RECORD, CORRECTIONS)]
    return hashlib.sha256(b"".join(p.read_bytes() for p in paths if p.exists())).hexdigest()


def save_result(result: Result, folder: Path) -> Path:
    """Write all the files of `result` to `folder`, and return it.

    Corrections that are saved there are carried over to a new automatic result.
    """
    if stored_scan(folder) != writing.identify(result.scan):
        _write(result, folder)
        return folder
    with locked(folder):
        saved, _ = read_corrections(folder)
        if saved and not result.edits:
            result = _carried_over(read_saved(folder, result.scan), result)
        elif saved != result.edits[: len(saved)]:
            raise ConflictError(f"{folder} holds other corrections. Choose another folder.")
        _write(result, folder)
    return folder


def replace_result(result: Result, folder: Path, revision: str) -> str:
    """Replace the result and the corrections that were read at `revision`; return the new one."""
    with locked(folder):
        if revision_of(folder) != revision:
            raise ConflictError(
                f"{folder.name} was saved from elsewhere since it was opened here, "
                "so nothing was overwritten. Open it again to see that version."
            )
        _write(result, folder)
        return revision_of(folder)


def _carried_over(corrected: Result, automatic: Result) -> Result:
    """Surfaces that a person corrected stay as approved. A moved fovea alone freezes nothing."""
    result = replace(automatic, edits=corrected.edits, automatic=automatic)
    if _shaping(corrected.edits):
        result = replace(result, surfaces=corrected.surfaces, disc=corrected.disc)
    return measure(result)


def _write(result: Result, folder: Path) -> None:
    is_own = stored_scan(folder) == writing.identify(result.scan)
    # Where a photograph lies depends on the scan alone, so it outlasts a new analysis.
    if result.photograph is None and is_own:
        result = replace(result, photograph=stored_photograph(folder))
    model = result.config.get("model_name")
    made_on = _corrected_model(result, folder) if is_own else model
    if made_on != model:
        reason = f"Its surfaces were corrected on those of the model {made_on}, and were kept."
        result = replace(result, reasons=tuple(dict.fromkeys((*result.reasons, reason))))

    extras = {**correction_files(result.edits, made_on), **_scan_copy(result.scan)}
    if result.automatic and not is_own:  # This refuses a folder that belongs to another scan.
        _write_files(result.automatic, folder, _scan_copy(result.scan))
    if result.automatic:
        _write_files(result.automatic, folder / AUTOMATIC, {})
    _write_files(result, folder, extras)
    if not result.edits and stored_scan(folder / AUTOMATIC):
        _discard(folder / AUTOMATIC)


def _shaping(edits: Sequence[Edit]) -> set[Edit]:
    """The edits that changed a surface or the disc."""
    return {edit for edit in edits if edit.target != "fovea"}


def _corrected_model(result: Result, folder: Path) -> str | None:
    """The model whose surfaces were corrected, which a rerun may since have replaced."""
    if shaping := _shaping(result.edits):
        saved, model = read_corrections(folder)
        if shaping.intersection(saved):
            return model
    return result.config.get("model_name")


def _write_files(result: Result, folder: Path, extras: Mapping[str, bytes]) -> None:
    started = time.perf_counter()
    record = {**writing.record(result), "corrections": len(result.edits)}
    files = {
        **writing.arrays(result),
        **vessel_files(result),
        **extras,
        "report.html": report_page(result, record).encode(errors="backslashreplace"),
        "preview.jpg": preview(result),
    }
    record["seconds"]["report"] = round(time.perf_counter() - started, 3)
    writing.write_folder(folder, files, record)


def _discard(automatic: Path) -> None:
    """Without corrections the folder itself holds the automatic result. Others' files stay."""
    replace_exports(automatic, {}, written=read_record(automatic)["exports"])
    for name in FILES:
        (automatic / name).unlink(missing_ok=True)
    if not any(automatic.iterdir()):
        automatic.rmdir()


def _scan_copy(scan: Scan) -> dict[str, bytes]:
    """A scan that has no file is kept with its result, which could not be opened otherwise."""
    if scan.path:
        return {}
    buffer = io.BytesIO()
    voxels = scan.volume if scan.volume.element_size() == 1 else scan.volume.float()
    np.save(buffer, voxels.numpy(force=True))
    return {SCAN_COPY: buffer.getvalue()}
