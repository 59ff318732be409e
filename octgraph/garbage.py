"""Holding back Python's garbage collector, each of whose full passes visits all of torch."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_PER_FULL = 200
"""Collections of young objects between two of all objects. Starting `infer` makes about 70."""


def collect_less() -> None:
    """For a process of our own. It saves 0.4 s while torch is imported, and 0.5 s at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_PER_FULL)
    atexit.register(gc.freeze)


@contextmanager
def uncollected() -> Iterator[None]:
    """For a step that makes millions of objects, and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
