"""From a path, and what is known about it, to a `Scan`."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from octgraph.errors import InputError
from octgraph.io.facts import Facts, parse_facts, settle
from octgraph.io.formats import list_scans
from octgraph.io.manifest import Entry
from octgraph.io.series import bscan_files, read_series
from octgraph.io.stored import Content, Stored
from octgraph.scan import Geometry, Localizer, Scan
from octgraph.surfaces import SURFACES, Surfaces

MAX_WIDTH_MM = 30

_SPACED = {"spacing_x_um": "A-scans", "spacing_y_um": "B-scans", "spacing_z_um": "rows"}


def read(path: str | Path, **facts: object) -> Scan:
    """Read a Cirrus `.img`, a TIFF stack, a picture, a `.npy` array or a folder of B-scans.

    `facts` are `spacing_x_um`, `spacing_y_um`, `spacing_z_um`, `eye`, `region` and `pattern`.
    They win over what the file says. A spacing that nobody gives is an error.
    """
    return _read(Path(path).expanduser(), {"user": parse_facts(facts)})


def read_entry(entry: Entry, **facts: object) -> Scan:
    """Read a manifest's scan with the facts of its rows. `facts` win over those."""
    if entry.faults:
        raise InputError("\n".join(f"Manifest {fault}" for fault in entry.faults))
    return _read(entry.path, {"manifest": entry.facts, "user": parse_facts(facts)})


def _read(path: Path, told: Mapping[str, Facts]) -> Scan:
    try:
        if path.is_dir():
            evenly_spaced = settle(told)[0].get("pattern", "raster") == "raster"
            files = bscan_files(path, evenly_spaced=evenly_spaced)
            stored = Stored(load=lambda: Content(read_series(files)), files=files)
        else:
            stored = list_scans(path)[0]
        facts, sources = settle({**stored.facts, **told})
        content = stored.load()
        _check_spacings(facts, content.pixels.shape, path)
        geometry = Geometry(**facts, sources=sources)
        positions, picture = content.positions_um, content.localizer
        return Scan(
            torch.from_numpy(content.pixels),
            geometry,
            path,
            _sha256(stored.files),
            device=stored.device,
            positions_um=None if positions is None else torch.from_numpy(positions.astype("f4")),
            localizer=picture and Localizer(torch.from_numpy(picture.image), *picture[1:]),
            contours=_contours(content),
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _contours(content: Content) -> Surfaces | None:
    if not content.contours:
        return None
    untraced = np.full(content.pixels.shape[::2], np.nan)
    heights = [content.contours.get(name, untraced) for name in SURFACES]
    return Surfaces(torch.from_numpy(np.array(heights, np.float32)))


def _check_spacings(facts: Mapping[str, Any], shape: Sequence[int], path: Path) -> None:
    is_raster = shape[0] > 1 and facts.get("pattern", "raster") == "raster"
    lateral = {"spacing_x_um": shape[2]} | ({"spacing_y_um": shape[0]} if is_raster else {})
    if missing := [name for name in (*lateral, "spacing_z_um") if name not in facts]:
        raise _unknown_spacing(missing, path)
    for name, count in lateral.items():
        if (width_mm := count * facts[name] / 1000) > MAX_WIDTH_MM:
            raise InputError(
                f"{path} would be {width_mm:.0f} mm across, wider than an eye: it has {count} "
                f"{_SPACED[name]}, and {name} is {facts[name]:g}."
            )


def _unknown_spacing(missing: Sequence[str], path: Path) -> InputError:
    spaced = " and ".join(_SPACED[name] for name in missing).replace(" and", ",", len(missing) - 2)
    options = " ".join(f"scan.{name}=..." for name in missing)
    columns = "that column" if len(missing) == 1 else "those columns"
    lines = [
        f"{path} does not say how far apart its {spaced} are.",
        f"Give {options}, or add {columns} to the manifest.",
    ]
    if "spacing_y_um" in missing:
        lines.append("If its B-scans are not neighbours, give scan.pattern=lines instead of y.")
    return InputError("\n".join(lines))


def _sha256(files: Sequence[Path]) -> str:
    """A file's hash; of several files, the hash of their hashes in order."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return (digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()).hex()
