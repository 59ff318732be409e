"""Sharing a machine's GPUs among the workers on it, whoever started them."""

import itertools
import os
import platform
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from octgraph.device import usable_gpus
from octgraph.io.provenance import digest

WORKERS_PER_GPU = 4
"""Each takes about 1.5 GB of it, and leaves it idle while it reads, searches and writes."""

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_held: list[BaseFileLock] = []


def take_gpu(device: str, locks: Path) -> str:
    """Narrow this process to one GPU, before CUDA starts. Returns the `device=` to go on with.

    A worker holds the first free seat on its machine until it ends, so one that replaces a crashed
    worker gets that one's GPU. Under `auto`, those beyond the GPUs' seats use the CPU.
    """
    gpus = usable_gpus(device)
    if not gpus:
        return device
    seat = _take_seat(locks)
    if device == "auto" and seat >= WORKERS_PER_GPU * len(gpus):
        return "cpu"
    if len(gpus) > 1:
        index = seat % len(gpus)
        visible = os.environ.get(_VISIBLE)
        os.environ[_VISIBLE] = visible.split(",")[index] if visible else str(index)
    return device


def _take_seat(locks: Path) -> int:
    machine = digest([platform.node(), os.environ.get(_VISIBLE)])[:8]
    for seat in itertools.count():
        lock = FileLock(locks / f"gpu-{machine}-{seat}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            _held.append(lock)
            break
    return seat
