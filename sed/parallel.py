"""Thread and process pools that respect the CPU quota and never outlive their parent process."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, islice, takewhile
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

# In a worker process: held except while a task runs, so that the worker cannot exit with a result half sent.
_exit_lock = threading.Lock()
_spawn_lock = threading.Lock()
# In a worker process of `map_in_workers`: the function to apply.
_worker_function: Callable[[Any], Any]


def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the lowest cgroup (v1 or v2) CPU quota of this process in cores, or infinity if there is none."""
    mount, groups, quotas = root / "sys/fs/cgroup", {Path()}, [math.inf]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(name.lstrip("/"))
                groups |= {group, *group.parents}
    for group in groups:
        with suppress(OSError, ValueError):  # an unlimited quota is "max"
            quota, period = (mount / group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with suppress(OSError):  # an unlimited quota is -1
            quota, period = ((mount / "cpu" / group / f"cpu.cfs_{key}_us").read_text() for key in ("quota", "period"))
            quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)


def get_cpu_count() -> int:
    """Return the number of usable cores: the CPU affinity, capped by the CPU quota rounded up."""
    return math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota()))


def raise_mmap_threshold() -> None:
    """Free one large block, after which glibc reuses smaller ones. Page faults otherwise take 40% of mixing."""
    bytes(31 << 20)


@contextmanager
def open_thread_pool(workers: int) -> Iterator[Executor]:
    """Yield a thread pool. If the block raises, pending tasks are cancelled and running ones are not awaited."""
    raise_mmap_threshold()
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_process_pool(
    workers: int, initializer: Callable[..., None] | None = None, *arguments: Any
) -> Iterator[Executor]:
    """Yield a process pool whose workers exit at once if the block raises or the parent process dies.

    Workers do not import `__main__`, so a script needs no main guard, and functions must be defined in other modules.

    Args:
        workers: Number of processes. The cores are divided among them for native thread pools.
        initializer: Called with `arguments` in each process before its first task.
    """
    from concurrent.futures import Future, ProcessPoolExecutor

    class InterruptiblePool(ProcessPoolExecutor):
        def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
            if len(processes) == workers:
                return super().submit(_run_interruptibly, function, *args, **kwargs)
            with _hide_main_module():  # workers are spawned here, on demand
                existing = set(multiprocessing.active_children())
                future = super().submit(_run_interruptibly, function, *args, **kwargs)
                for process in set(multiprocessing.active_children()) - existing:
                    processes.append(process)
                    arguments = process, processes, result_writer, is_closed
                    threading.Thread(target=_break_pool_after, args=arguments, daemon=True).start()
            return future

    context = multiprocessing.get_context("spawn")
    stop_reader, stop_writer = context.Pipe(duplex=False)
    thread_count = max(1, get_cpu_count() // workers)
    pool = InterruptiblePool(workers, context, _initialize_worker, (stop_reader, thread_count, initializer, arguments))
    result_writer = pool._result_queue._writer  # type: ignore[attr-defined]  # there is no public handle on this pipe
    processes, is_closed = list[BaseProcess](), threading.Event()
    try:
        yield pool
        pool.shutdown()
    finally:
        stop_writer.close()
        pool.shutdown(cancel_futures=True)
        is_closed.set()


def _break_pool_after(
    process: BaseProcess, processes: Sequence[BaseProcess], result_writer: Connection, is_closed: threading.Event
) -> None:
    """Once `process` has exited, end the result pipe if its pool is still open.

    If a worker is killed while it sends a result, the pool waits for the rest until no process holds the pipe open.
    """
    wait([process.sentinel])
    if is_closed.wait(1) or os.name != "posix":
        return
    for other in processes:
        other.kill()
    with suppress(OSError), Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), result_writer.fileno())  # unlike `close`, it cannot race with the pool's own


@contextmanager
def _hide_main_module() -> Iterator[None]:
    """Replace `__main__` by an empty module. multiprocessing has no option to keep a child from running it again."""
    with _spawn_lock:
        main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main_module


def _run_interruptibly[R](function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    _exit_lock.release()
    try:
        return function(*args, **kwargs)
    finally:
        _exit_lock.acquire()


def _initialize_worker(
    stop_reader: Connection, thread_count: int, initializer: Callable[..., None] | None, arguments: tuple
) -> None:
    from threadpoolctl import threadpool_limits

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    def exit_on_request() -> None:
        wait([stop_reader])
        _exit_lock.acquire()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _exit_lock.acquire()
    for target in (exit_with_parent, exit_on_request):
        threading.Thread(target=target, daemon=True).start()
    threadpool_limits(thread_count)
    raise_mmap_threshold()
    if initializer:
        _run_interruptibly(initializer, *arguments)


def _set_worker_function(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)


@contextmanager
def map_in_workers[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    *,
    workers: int,
    min_items_per_process: int = 300,
    chunk_size: int = 1,
) -> Iterator[Iterator[R]]:
    """Yield the results of `function` over `items`, in order, computed by threads or by processes.

    Threads start at once but contend for the GIL, so processes are used if there are enough items to repay their
    start-up time.

    Args:
        function: A picklable callable. It is sent to each process once.
        items: Picklable arguments.
        workers: Maximum number of threads or processes.
        min_items_per_process: Use processes from this many items per worker on. Pass 0 if `function` is not
            thread-safe or holds the GIL.
        chunk_size: Items sent to a process at a time.
    """
    workers = max(1, min(workers, len(items)))
    if workers > 1 and len(items) >= min_items_per_process * workers:
        with open_process_pool(workers, _set_worker_function, function) as pool:
            yield pool.map(_call_worker_function, items, chunksize=chunk_size, buffersize=8 * workers)
    else:
        with open_thread_pool(workers) as pool:
            yield pool.map(function, items, buffersize=8 * workers)


def prefetch_items[T](items: Iterator[T], *, after: int = 8) -> Generator[T]:
    """Yield `items`, none of which may be None. After the first `after`, a thread computes the next ones ahead."""
    yield from islice(items, after)
    if (first := next(items, None)) is not None:
        # Unlike `open_thread_pool`, wait for the running task: the caller closes the source of `items` next.
        pool = ThreadPoolExecutor(1)
        try:
            remaining = pool.map(lambda _: next(items, None), count(), buffersize=3)
            yield first
            yield from takewhile(lambda item: item is not None, remaining)
        finally:
            pool.shutdown(cancel_futures=True)
