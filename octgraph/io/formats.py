"""Which reader takes which file. A reader and its libraries are imported when first needed."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from octgraph.errors import InputError
from octgraph.io.cirrus import cirrus_facts, read_cirrus
from octgraph.io.images import IMAGE_SUFFIXES, read_array, read_image
from octgraph.io.pixels import Pixels
from octgraph.io.stored import Content, Stored

_MODULES = {".vol": "vol", ".xml": "heyex"}
_PLAIN = {".img": read_cirrus, ".npy": read_array, **dict.fromkeys(IMAGE_SUFFIXES, read_image)}
SUFFIXES = (*_MODULES, *_PLAIN)


def list_scans(path: Path) -> list[Stored]:
    """The scans in a file, in the file's order."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path} is not in a format that octgraph reads: "
            f"{', '.join(SUFFIXES)}, or a folder of B-scan images."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    if suffix in _PLAIN:
        facts = cirrus_facts(path) if suffix == ".img" else {}
        return [Stored(load=partial(_plain, _PLAIN[suffix], path), files=[path], facts=facts)]
    scans: list[Stored] = import_module(f"octgraph.io.{_MODULES[suffix]}").list_scans(path)
    if not scans:
        raise InputError(f"{path} holds no B-scans.")
    return scans


def _plain(reader: Callable[[Path], Pixels], path: Path) -> Content:
    return Content(reader(path))
