"""Where trainings run: in processes of this machine, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from importlib.metadata import version
from typing import Any, Protocol

from sed.parallel import get_cpu_count, open_process_pool
from sed.training.results import TrainingSpec

WorkerFunction = Callable[..., Any]
_TORCH_LOCK = threading.Lock()  # torch has one random state per process


class RetrySubmission(Exception):
    """The call did not start, and should be submitted again."""


class WorkerLost(Exception):
    """The worker process exited during the call."""


class Pool(Protocol):
    """Runs functions on workers. `device_type` is `cpu`, `cuda` or `dask`."""

    device_type: str

    @property
    def slot_count(self) -> int:
        """The most calls to have submitted at once."""

    def submit(self, function: WorkerFunction, spec: TrainingSpec, *arguments: Any, job_count: int) -> Future:
        """Call the picklable `function(spec, *arguments)`, as one of `job_count` that could run concurrently."""

    def get_result(self, future: Future) -> Any:
        """Return the result of a call, or raise its error, `RetrySubmission` or `WorkerLost`."""


def get_requested_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, or 0 if it is not a number."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return int(value) if value.isdecimal() else 0


@lru_cache(maxsize=1)
def _set_thread_count(count: int) -> None:
    import torch
    from threadpoolctl import threadpool_limits

    threadpool_limits(count)
    torch.set_num_threads(count)


def _import_training_modules() -> None:
    import_module("sed.training.epochs")


def call_in_worker(function: WorkerFunction, spec: TrainingSpec, arguments: Sequence[Any], thread_count: int) -> Any:
    """Call `function` in a worker with `thread_count` threads. torch's allocation errors become `MemoryError`."""
    import torch

    with _TORCH_LOCK:
        _set_thread_count(thread_count)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.deterministic = True
        try:
            return function(spec, *arguments)
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
                raise MemoryError from None
            raise


class LocalPool:
    """Each worker has a separate executor, so that it keeps its device and its crash affects no other.

    A job's thread count depends on the number of jobs and not of workers, because it changes floating-point sums.
    """

    def __init__(self, devices: Sequence[str], job_count: int) -> None:
        """Start up to `job_count` workers. They import torch while the driver opens its stores and its data."""
        self._devices, self._busy_slots = devices, dict[Future, int]()
        self._workers: dict[int, tuple[Executor, ExitStack]] = {}
        self.device_type = devices[0].partition(":")[0]
        for slot in range(min(job_count, self.slot_count)):
            self._get_executor(slot).submit(_import_training_modules)

    def _get_executor(self, slot: int) -> Executor:
        if slot not in self._workers:
            self._workers[slot] = (stack := ExitStack()).enter_context(open_process_pool(1)), stack
        return self._workers[slot][0]

    @property
    def slot_count(self) -> int:
        return len(self._devices)

    def submit(self, function: WorkerFunction, spec: TrainingSpec, *arguments: Any, job_count: int) -> Future:
        slot = min(set(range(self.slot_count)) - set(self._busy_slots.values()))
        core_count = max(1, get_cpu_count() // job_count)
        spec = replace(spec, device=self._devices[slot])
        thread_count = min(core_count, get_requested_thread_count() or core_count)
        try:
            future = self._get_executor(slot).submit(call_in_worker, function, spec, arguments, thread_count)
        except BrokenProcessPool:
            (future := Future()).set_exception(RetrySubmission())
        self._busy_slots[future] = slot
        return future

    def get_result(self, future: Future) -> Any:
        slot = self._busy_slots.pop(future)
        if isinstance(error := future.exception(), BrokenProcessPool | RetrySubmission):
            self._workers.pop(slot)[1].close()
            raise error if isinstance(error, RetrySubmission) else WorkerLost
        return future.result()

    def close(self) -> None:
        """Stop all workers immediately. They hold nothing that is not in a checkpoint."""
        for _, stack in self._workers.values():
            with suppress(RetrySubmission), stack:
                raise RetrySubmission


def list_devices(device: str, workers: int | None) -> list[str]:
    """Return the device of each local worker. By default there is one worker per GPU, or else per core."""
    if device == "cuda" or (device == "auto" and not version("torch").endswith("+cpu")):
        import torch

        from sed.training.loop import choose_device

        if choose_device(device).type == "cuda":
            gpu_count = torch.cuda.device_count()
            return [f"cuda:{worker % gpu_count}" for worker in range(workers or gpu_count)]
    return ["cpu"] * min(workers or get_cpu_count(), get_cpu_count())


def open_pool(device: str, workers: int | None, scheduler: str | None, job_count: int) -> AbstractContextManager[Pool]:
    """Return the pool of a Dask `scheduler`, or else local workers for up to `job_count` concurrent jobs."""
    if not scheduler:
        return closing(LocalPool(list_devices(device, workers), job_count))
    from sed.execution.cluster import open_cluster

    return open_cluster(scheduler)
