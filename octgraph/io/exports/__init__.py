"""Surfaces in the formats of other tools."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from octgraph.errors import SettingError
from octgraph.io.atomic import write_atomically
from octgraph.scan import Scan
from octgraph.surfaces import Surfaces

IOWA, LABELS, SCAN = "scan_Surfaces_Iowa.xml", "labels.nii.gz", "scan.nii.gz"
FORMATS = {"iowa": (IOWA,), "nifti": (LABELS, SCAN)}
"""The files of each format."""


def chosen_formats(setting: object) -> list[str]:
    """The formats that the setting `export` names, as one name or a list."""
    names = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    chosen = [str(name).lower() for name in names]
    if unknown := [name for name in chosen if name not in FORMATS]:
        raise SettingError(f"export takes {' and '.join(FORMATS)}, not {unknown[0]}.")
    return chosen


def exported(scan: Scan, surfaces: Surfaces, formats: Collection[str]) -> dict[str, bytes]:
    """The files of those formats, by name."""
    files = {}
    if "iowa" in formats:
        from octgraph.io.exports.iowa import iowa_xml

        files[IOWA] = iowa_xml(scan, surfaces)
    if "nifti" in formats:
        from octgraph.io.exports.nifti import nifti_labels, nifti_scan

        files |= {LABELS: nifti_labels(scan, surfaces), SCAN: nifti_scan(scan)}
    return files


def export(scan: Scan, surfaces: Surfaces, folder: str | Path, *formats: str) -> list[Path]:
    """Write `iowa`, `nifti` or by default both into `folder`, and return the files.

    A different file of the same name is kept, with its hash put before the name.
    """
    files = exported(scan, surfaces, chosen_formats(formats or list(FORMATS)))
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    replace_exports(folder, files, written={})
    return [folder / name for name in files]


def export_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """The hash of each export among `files`, by which it can later be told from an edited one."""
    names = [name for name in (IOWA, LABELS, SCAN) if name in files]
    return {name: hashlib.sha256(files[name]).hexdigest() for name in names}


def replace_exports(folder: Path, files: Mapping[str, bytes], written: Mapping[str, str]) -> None:
    """Write the exports among `files`, and remove the stale ones whose hashes are `written`.

    People edit these files in other tools and save them in place, so any other content is kept.
    """
    new = export_hashes(files)
    for name in (IOWA, LABELS, SCAN):
        path = folder / name
        if path.exists():
            digest = export_hashes({name: path.read_bytes()})[name]
            if digest == written.get(name) and name not in new:
                path.unlink()
            elif name in new and digest not in (written.get(name), new[name]):
                path.rename(folder / f"{digest[:8]}_{name}")
        if name in new:
            write_atomically(path, files[name])
