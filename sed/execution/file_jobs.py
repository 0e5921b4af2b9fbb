"""One job per file, on this machine or on a Dask cluster. This module imports Dask only if it is used."""

import logging
import pickle
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from sed.errors import SedError, redact_credentials
from sed.files import compute_code_version
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import log_message

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_TIMEOUT_SECONDS = 15
_JOBS_PER_THREAD = 8  # submitted ahead, so that one long file does not leave the other threads idle
_SCHEDULER_LOST = "lost the connection to the Dask scheduler; once it is back, the same command resumes"
_load_lock = threading.Lock()


@contextmanager
def map_file_jobs[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    min_items_per_process: int = 100,
) -> Iterator[Iterator[R]]:
    """Yield the results of `function` over `items`, in order. Leaving the block cancels the remaining jobs.

    Dask reruns the jobs of a lost worker, so `function` should return its result rather than write it. A Dask worker
    has another working directory and cache than the caller: pass absolute paths on a shared file system.

    Args:
        function: A picklable callable, which each worker receives and unpickles once. An exception that it raises
            ends the iteration, so it should return the errors of single files.
        items: Picklable arguments. `str(item)` names one in an error message.
        workers: Local jobs to run at once. By default, one per core. Not used with `scheduler`.
        scheduler: The address of a Dask scheduler, whose workers have the same sedlab installed.
        min_items_per_process: Use local processes instead of threads from this many items per worker on. Pass 0 if
            `function` is not thread-safe; it then also runs one job at a time in each Dask worker process.

    Raises:
        SedError: If the scheduler is unreachable or lost, a worker has another sedlab, or a job kills its workers.
    """
    if not scheduler:
        workers = workers or get_cpu_count()
        with map_in_workers(function, items, workers=workers, min_items_per_process=min_items_per_process) as results:
            yield results
        return
    with connect_to_scheduler(scheduler) as client:
        yield _map_on_cluster(client, function, items, is_thread_safe=min_items_per_process > 0)


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Yield a Dask client. Raises `SedError` if Dask is not installed or no scheduler answers at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise SedError("`--scheduler` needs Dask; install sedlab with its `dask` extra") from None
    for name in ("distributed", "distributed.client"):  # they log tracebacks for failures that are handled
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError, TypeError:
        raise SedError(f"{redact_credentials(address)}: found no Dask scheduler there") from None
    with client:
        if not client.nthreads():
            log_message("The Dask scheduler has no workers yet; waiting for one.")
        yield client


def _map_on_cluster[T, R](
    client: Client, function: Callable[[T], R], items: Sequence[T], *, is_thread_safe: bool
) -> Iterator[R]:
    if not items:
        return
    batch_id = uuid.uuid4().hex
    # A task, unlike scattered data, is computed again if the workers that hold its result are lost.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        payload = client.submit(bytes, pickle.dumps(function), key=f"function-{batch_id}")
    submitted, unsubmitted = deque[tuple[T, "Future"]](), enumerate(items)
    for _ in items:
        try:
            free_count = _JOBS_PER_THREAD * (sum(client.nthreads().values()) + 1) - len(submitted)
            for index, item in islice(unsubmitted, max(0, free_count)):
                arguments = payload, pickle.dumps(item), compute_code_version(), is_thread_safe
                submitted.append((item, client.submit(_run_job, *arguments, key=(f"file-{batch_id}", index))))
        except OSError, RuntimeError, AttributeError, CancelledError:  # a closed client has no scheduler to ask
            raise SedError(_SCHEDULER_LOST) from None
        yield _get_result(*submitted.popleft())


def _get_result(item: object, future: Future) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise SedError(f"{item}: several Dask workers died on this job; they may need more memory") from None
    except CancelledError:
        raise SedError(_SCHEDULER_LOST) from None
    except ModuleNotFoundError as error:
        raise SedError(f"a Dask worker lacks {error.name}; install sedlab on every worker") from None


@lru_cache(maxsize=2)
def _load_function(payload: bytes) -> tuple[Callable[[Any], Any], threading.Lock]:
    """Return the function, and the lock to hold while it runs if it is not thread-safe."""
    return pickle.loads(payload), threading.Lock()


def _run_job(payload: bytes, pickled_item: bytes, code_version: str, is_thread_safe: bool) -> Any:
    """Run on a Dask worker. The arguments are unpickled here, after the version check, and not on the scheduler."""
    from distributed import get_worker

    if code_version != compute_code_version():
        raise SedError(f"the Dask worker {get_worker().address} runs another version of sedlab than this machine")
    with _load_lock:
        function, function_lock = _load_function(bytes(payload))
    item = pickle.loads(pickled_item)
    if is_thread_safe:
        return function(item)
    with function_lock:
        return function(item)
