"""Python's garbage collector, tuned for the processes that are octgraph's own."""

import atexit
import gc

_YOUNG_PER_FULL = 200
"""Collections of young objects between two of all objects. Starting `infer` makes about 70."""


def collect_less() -> None:
    """Spare the passes over all of torch: 0.4 s while it is imported, and 0.5 s at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_PER_FULL)
    atexit.register(gc.freeze)
