"""The processes that fit one model together, under Lightning's DDP.

Lightning's own launchers would run the whole command in each process, or start new ones for each
fold and send the weights back in a pickle file. Here the command's process is rank 0, and alone
knows the run's folder. The others start once, and are handed one fit after another.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import joblib
import psutil
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from octgraph.device import CPU, choose_device, usable_gpus
from octgraph.errors import OctgraphError, SettingError


@dataclass(frozen=True)
class Seat:
    """A process's place in a team: its `rank`, and the device of each process."""

    devices: tuple[torch.device, ...]
    rank: int = 0

    @property
    def device(self) -> torch.device:
        return self.devices[self.rank]

    def trainer_settings(self) -> dict[str, Any]:
        # Looking for unused parameters also keeps DDP from reordering its sums after the first
        # step, so a resumed fit rounds as an unbroken one does.
        strategy = (
            DDPStrategy(parallel_devices=list(self.devices), find_unused_parameters=True)
            if len(self.devices) > 1
            else SingleDeviceStrategy(self.device)
        )
        return {
            "accelerator": self.device.type,
            "devices": len(self.devices),
            "strategy": strategy,
            "use_distributed_sampler": False,
            "plugins": [_Started(self.rank)],
        }


class Team:
    """This process and `count - 1` others, which start with the first fit and end with `close`."""

    def __init__(self, device: str = "cpu", count: int = 1) -> None:
        self.device_name, self.devices = device, _devices(device, count)
        self._others: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        """Let the others do their imports, while this process does something else."""
        while len(self._others) < len(self.devices) - 1:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"TORCH_CPP_LOG_LEVEL": "ERROR", **os.environ}
                | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for rank 0, which then ends the others.
            )
            self._others.append(process)

    def run(self, job: Callable[..., None], **for_rank_0: object) -> None:
        """Call `job(seat)` in every process. The others work on copies of all that it holds."""
        if len(self.devices) == 1:
            job(Seat(self.devices), **for_rank_0)
            return
        self.start()
        threads = max(1, torch.get_num_threads() // len(self.devices))
        try:
            with tempfile.TemporaryDirectory(prefix="octgraph-") as meeting:
                self._hand_out(job, meeting, threads)
                self._await_others()
                with _joined(seat := Seat(self.devices), meeting, threads):
                    job(seat, **for_rank_0)
                    self._await_others()
        except Exception as error:
            if not _lost_peer(error):
                raise
            causes = self.close() or ["It was killed, perhaps for lack of memory."]
            raise OctgraphError(f"Another process of the fit failed.\n{causes[0]}") from error

    def close(self) -> list[str]:
        """End the others, and return the failures that they have reported."""
        others, self._others = self._others, []
        for process in others:
            process.kill()
        lines = [line for process in others for line in process.communicate()[0].splitlines()]
        return [failure for line in lines if (failure := json.loads(line))]

    def _hand_out(self, job: Callable[..., None], meeting: str, threads: int) -> None:
        try:
            # The wrapper also carries lambdas, and classes that were defined in a notebook.
            packed = pickle.dumps(joblib.wrap_non_picklable_objects(job, keep_wrapper=False))
        except (pickle.PicklingError, TypeError) as error:
            raise SettingError(f"trainer.devices needs a model that pickles: {error}.") from error
        for rank, process in enumerate(self._others, 1):
            assert process.stdin
            pickle.dump((packed, Seat(self.devices, rank), meeting, threads), process.stdin)
            process.stdin.flush()

    def _await_others(self) -> None:
        for process in self._others:
            assert process.stdout
            if not (line := process.stdout.readline()):
                raise BrokenPipeError
            if failure := json.loads(line):
                raise OctgraphError(f"Another process of the fit failed.\n{failure}")


def serve() -> None:
    """Be one of the others, until rank 0 ends. An empty reply means ready, and then done."""
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What a model prints is no reply.

    def reply(failure: str = "") -> None:
        with suppress(BrokenPipeError):
            replies.write(f"{json.dumps(failure)}\n".encode())

    with ExitStack() as joined, open(0, "rb") as jobs:
        try:
            while jobs.peek(1):
                packed, seat, meeting, threads = pickle.load(jobs)
                job = pickle.loads(packed)
                reply()
                joined.enter_context(_joined(seat, meeting, threads))
                job(seat)
                reply()
                joined.close()
        except Exception as error:  # Reported while still joined, so before rank 0 can notice.
            if not _lost_peer(error):
                reply(str(error) if isinstance(error, OctgraphError) else traceback.format_exc())


@contextmanager
def _joined(seat: Seat, meeting: str, threads: int) -> Iterator[None]:
    """Meet through a file and talk over loopback. Lightning would listen on every address."""
    addresses = psutil.net_if_addrs().items()
    loopback = next(name for name, held in addresses if "127.0.0.1" in [a.address for a in held])
    all_threads = torch.get_num_threads()
    os.environ["GLOO_SOCKET_IFNAME"] = loopback
    torch.distributed.init_process_group(
        "gloo", f"file://{meeting}/store", rank=seat.rank, world_size=len(seat.devices)
    )
    try:
        torch.set_num_threads(threads)
        yield
    finally:
        torch.set_num_threads(all_threads)
        torch.distributed.destroy_process_group()


def _lost_peer(error: Exception) -> bool:
    """Whether this is only the echo of another process's end."""
    return isinstance(error, BrokenPipeError) or (
        isinstance(error, RuntimeError) and "gloo" in str(error).lower()
    )


def _devices(name: str, count: int) -> tuple[torch.device, ...]:
    if (first := choose_device(name)) == CPU or count == 1:
        return (first,) * count
    if len(gpus := usable_gpus(name)) < count:
        raise SettingError(
            f"trainer.devices={count} needs as many GPUs, but device={name} gives only "
            f"{', '.join(gpus)}. For processes on the CPU, give device=cpu."
        )
    return tuple(map(torch.device, gpus[:count]))


class _Started(LightningEnvironment):
    """Tells Lightning that every process is there, whatever Slurm's variables may say."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self._rank = rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self._rank

    def node_rank(self) -> int:
        return 0
