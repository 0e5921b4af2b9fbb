"""Trainings on a Dask cluster. Its workers need sedlab, but no shared directory and no database."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from sed.errors import SedError
from sed.execution.executors import RetrySubmission, WorkerFunction, call_in_worker, get_requested_thread_count
from sed.execution.file_jobs import connect_to_scheduler
from sed.files import compute_code_version, get_cache_directory
from sed.training.results import TrainingSpec

try:
    import distributed
except ImportError:
    raise SedError("`--scheduler` needs Dask; install sedlab with its `dask` extra") from None

_CHUNK_BYTES = 16 << 20
_SCHEDULER_LOST = "lost the Dask scheduler; once it is back, the same command resumes"


class _StoreMissing(Exception):
    """A worker lacks a feature store. The arguments are the worker's address and the store's name."""


def _call_on_worker(function: WorkerFunction, spec: TrainingSpec, arguments: Sequence[Any], code_version: str) -> Any:
    """Call `function`. `spec.data` is only the name of a store in the worker's cache."""
    address = distributed.get_worker().address
    if code_version != compute_code_version():
        raise SedError(f"the worker {address} runs another version of sedlab than this machine")
    if not (data := get_cache_directory() / spec.data).exists():
        raise _StoreMissing(address, str(spec.data))
    return call_in_worker(function, replace(spec, data=data), arguments, get_requested_thread_count() or 1)


def _receive_chunk(name: str, sender: str, offset: int, chunk: bytes) -> bool:
    """Write a chunk of a store, and return whether the store is complete. An empty chunk ends the file."""
    path = get_cache_directory() / name
    partial = path.with_name(f".{name}.{sender}.partial")
    if not path.exists():
        with partial.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(chunk)
        if chunk:
            return False
        partial.replace(path)
    partial.unlink(missing_ok=True)
    return True


@cache
def _get_store_name(data: Path) -> str:
    """Return a name that depends only on the content, as the names of cached stores do."""
    if data.parent == get_cache_directory():
        return data.name
    with data.open("rb") as file:
        return f"set-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}.h5"


def make_portable(spec: TrainingSpec) -> TrainingSpec:
    """Replace the driver's path of the set by its name. A pickled `Path` does not load on another operating system."""
    return replace(spec, data=PurePosixPath(_get_store_name(spec.data)))  # type: ignore[arg-type]


class ClusterPool:
    """A pool of Dask workers. Dask itself reruns the calls of a lost worker."""

    device_type = "dask"

    def __init__(self, client: distributed.Client) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._stores: dict[str, Path] = {}

    def _list_workers(self) -> list[str]:
        try:
            return list(self._client.nthreads())
        except OSError, RuntimeError, AttributeError:  # a closed client has no scheduler to ask
            raise SedError(_SCHEDULER_LOST) from None

    @property
    def slot_count(self) -> int:
        """More than there are workers, so that an adaptive cluster grows."""
        return 2 * len(self._list_workers()) + 1

    def submit(self, function: WorkerFunction, spec: TrainingSpec, *arguments: Any, job_count: int) -> Future:
        self._stores[_get_store_name(spec.data)] = spec.data
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a checkpoint, which is sent once
            return self._executor.submit(
                _call_on_worker, function, make_portable(spec), arguments, compute_code_version()
            )

    def get_result(self, future: Future) -> Any:
        try:
            return future.result()
        except _StoreMissing as missing:
            self._send_store(*missing.args)
            raise RetrySubmission from None
        except distributed.KilledWorker:  # the call has crashed several workers
            raise MemoryError from None
        except CancelledError:
            raise SedError(_SCHEDULER_LOST) from None
        except ModuleNotFoundError as error:
            raise SedError(f"a Dask worker lacks {error.name}; install sedlab on every worker") from None

    def _send_store(self, worker: str, name: str) -> None:
        sender = hashlib.sha256(worker.encode()).hexdigest()[:8]
        with self._stores[name].open("rb") as file:
            while worker in self._list_workers():
                arguments = name, sender, file.tell(), file.read(_CHUNK_BYTES)
                with suppress(distributed.comm.CommClosedError, KeyError):
                    if not self._client.run(_receive_chunk, *arguments, workers=[worker])[worker]:
                        continue
                return


@contextmanager
def open_cluster(address: str) -> Iterator[ClusterPool]:
    """Connect to the scheduler at `address`. Raises `SedError` if there is none."""
    with connect_to_scheduler(address) as client:
        yield ClusterPool(client)
