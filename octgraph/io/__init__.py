"""Scans, manifests, tracings and tables on disk."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from octgraph.io.reading import read, read_all, read_entry

__all__ = ["read", "read_all", "read_entry"]


def __getattr__(name: str) -> object:
    # Reading a scan needs torch; checking a manifest or an option should not wait for it.
    if name in __all__:
        return getattr(import_module("octgraph.io.reading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
