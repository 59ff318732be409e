"""Spreading a cohort's scans over the cores of this machine."""

import itertools
import queue
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from functools import partial

from octgraph.cohort.tasks import Job, Outcome, Task, failure
from octgraph.cohort.workers.child import CrashError, Worker

_WORKER_BYTES = 1_500_000_000


def share_cores(workers: int | None, scans: int, device: str = "auto") -> tuple[int, int]:
    """How many workers to start, and the threads of each: together, no more than the cores."""
    from joblib import cpu_count  # It heeds the limits of containers and batch jobs.

    from octgraph.graph.machine import available_memory

    cores = cpu_count()
    most = min(cores, available_memory() // _WORKER_BYTES)
    if device not in ("auto", "cpu"):  # Then every worker needs room on a GPU.
        from octgraph.cohort.gpus import WORKERS_PER_GPU
        from octgraph.device import usable_gpus

        most = min(most, WORKERS_PER_GPU * len(usable_gpus(device)))
    workers = min(workers or max(1, most), scans)
    return workers, max(1, cores // workers)


def worker_for(job: Job, threads: int) -> Worker[Task, Outcome]:
    return Worker(partial(_start, job), threads=threads)


def _start(job: Job) -> Callable[[Task], Outcome]:
    from octgraph.cohort.scan_to_result import start  # Only the child needs torch.

    return start(job)


def attempt(worker: Worker[Task, Outcome], task: Task, timeout_s: float) -> Outcome:
    """A scan's outcome from a worker. It gets a second try, as a crash may not be its fault."""
    for _ in range(2):
        try:
            return worker(task, timeout_s=timeout_s)
        except TimeoutError:
            return failure(task, f"It was stopped after {timeout_s:g} s. See timeout_s.")
        except CrashError as crash:
            how = str(crash)
    return failure(task, f"Its worker {how}, twice. The file may be damaged, or memory short.")


def on_this_machine(job: Job, tasks: Sequence[Task], *, timeout_s: float) -> Generator[Outcome]:
    """The outcomes, as they come."""
    workers, threads = share_cores(job.config.workers, len(tasks), job.config.device)
    crew = [worker_for(job, threads) for _ in range(workers)]
    idle: queue.SimpleQueue[Worker[Task, Outcome]] = queue.SimpleQueue()
    for worker in crew:
        idle.put(worker)

    def run(task: Task) -> Outcome:
        worker = idle.get()
        try:
            return attempt(worker, task, timeout_s)
        finally:
            idle.put(worker)

    executor = ThreadPoolExecutor(workers, thread_name_prefix="octgraph")
    try:
        for _, future in as_finished(executor, run, tasks, ahead=4 * workers):
            yield future.result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for worker in crew:
            worker.close()


def as_finished(
    executor: Executor, run: Callable[[Task], Outcome], tasks: Iterable[Task], *, ahead: int
) -> Iterator[tuple[Task, Future[Outcome]]]:
    """Each task with its finished future. At most `ahead` are submitted at a time."""
    tasks, pending = iter(tasks), dict[Future[Outcome], Task]()
    while True:
        for task in itertools.islice(tasks, ahead - len(pending)):
            pending[executor.submit(run, task)] = task
        if not pending:
            return
        finished = wait(pending, return_when=FIRST_COMPLETED).done
        # Results first, so that an error that ends the run does not cost their rows.
        for future in sorted(finished, key=lambda each: each.cancelled() or bool(each.exception())):
            yield pending.pop(future), future
