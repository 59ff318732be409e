"""From a command's paths to the scans they stand for."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from octgraph.errors import InputError
from octgraph.io.cirrus import is_sibling
from octgraph.io.manifest import Entry, read_manifest
from octgraph.io.series import listing, sort_images

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
# Scans in a format that we cannot read get a failed row, so that none goes missing unnoticed.
_SCAN_SUFFIXES = (".img", ".npy", ".vol", ".e2e", ".fda", ".fds", ".dcm", ".nii")


def find_scans(inputs: Sequence[str], *, skip: Collection[Path] = ()) -> list[Entry]:
    """The scans in files, manifests and folders, each once. Folders in `skip` are not searched.

    A path that does not exist is an entry like any other, unless none of them does.
    """
    paths = [Path(os.path.expanduser(text)) for text in inputs]  # noqa: PTH111 (never raises)
    if not any(map(os.path.exists, paths)):
        raise InputError(f"{paths[0]} does not exist.")
    entries: dict[object, Entry] = {}
    for path in paths:
        for entry in _entries(path, {os.path.realpath(folder) for folder in skip}):
            key = os.path.realpath(entry.path) if entry.name else (path, entry.rows)
            if key not in entries or (entry.rows and not entries[key].rows):
                entries[key] = entry
    return list(entries.values())


def _entries(path: Path, skip: set[str]) -> list[Entry]:
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        if found := list(_search(path, skip)):
            return found
        raise InputError(f"{path} holds no scans: no .img, .npy, TIFF, B-scan images or manifest.")
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return read_manifest(path, strict=False)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f'{path} is a workbook. Save the manifest as "CSV UTF-8".')
    return [_entry(path)]


def _search(folder: Path, seen: set[str]) -> Iterator[Entry]:
    """A folder's manifest if it has one; otherwise its scans, and those of its folders."""
    seen.add(os.path.realpath(folder))
    try:
        content = listing(folder)
    except OSError:
        yield _entry(folder)  # Reading it fails again, and that becomes its row.
        return
    if manifests := [path for path in content if path.name.lower() == "manifest.csv"]:
        yield from read_manifest(manifests[0], strict=False)
        return
    if (folder / "result.json").exists() and (folder / "surfaces.npz").exists():
        return
    images = sort_images(content)
    if images.series:
        yield _entry(folder)
    scans = {*images.stacks, *(() if images.series else images.singles)}
    for path in content:
        if path.is_dir():
            if os.path.realpath(path) not in seen:
                yield from _search(path, seen)
        elif path in scans or (path.suffix.lower() in _SCAN_SUFFIXES and not is_sibling(path)):
            yield _entry(path)


def _entry(path: Path) -> Entry:
    return Entry(name=str(path), path=path)
