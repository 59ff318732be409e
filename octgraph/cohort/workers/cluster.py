"""Spreading a cohort's scans over a Dask cluster."""

import sys
import threading
import uuid
from collections.abc import Generator, Iterable
from functools import partial

from octgraph.cohort.tasks import Job, Outcome, Task, failure
from octgraph.cohort.workers.pool import as_finished, attempt, worker_for
from octgraph.errors import OctgraphError, SettingError

_AHEAD = 2000
_CONNECT_S = 10
_thread = threading.local()


def on_cluster(
    job: Job, tasks: Iterable[Task], *, address: str, timeout_s: float
) -> Generator[Outcome]:
    """The outcomes, as they come. Each thread of each Dask worker takes one scan at a time."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise SettingError('cluster= needs Dask: pip install ".[cluster]" in the clone') from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as refusal:
        cause = str(refusal).partition("\n")[0]
        raise SettingError(f"No Dask scheduler answers at {address}: {cause}") from None
    with client:
        if not client.nthreads():
            print(f"Waiting for workers to join {address} ...", file=sys.stderr)
        run = partial(_run, job, uuid.uuid4().hex, timeout_s)
        for task, future in as_finished(client.get_executor(pure=False), run, tasks, ahead=_AHEAD):
            error = None if future.cancelled() else future.exception()
            if future.cancelled() or client.status != "running":
                raise OctgraphError(f"The scheduler at {address} is gone. Run again to go on.")
            if isinstance(error, KilledWorker):
                yield failure(task, "The cluster kept losing the worker that had this scan.")
            elif error and not isinstance(error, OctgraphError):
                raise OctgraphError(f"A Dask worker cannot run octgraph: {error!r}") from error
            else:
                yield future.result()


def _run(job: Job, run: str, timeout_s: float, task: Task) -> Outcome:
    """In a child of the Dask worker, so that a crash spares that worker's other tasks."""
    if getattr(_thread, "run", None) != run:
        if hasattr(_thread, "worker"):
            _thread.worker.close()
        _thread.run, _thread.worker = run, worker_for(job, threads=1)
    return attempt(_thread.worker, task, timeout_s)
