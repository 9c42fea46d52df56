"""One pool of threads for every fit in the process.

Work is cut into pieces whose number depends on the data alone, and results are combined in order,
so an answer does not depend on the number of threads. BLAS is held to one thread meanwhile: its
own pools, one in NumPy and one in SciPy, would compete with ours.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np


class _Caller(threading.local):
    n_jobs: int | None = None
    stop: threading.Event | None = None  # Set while this thread runs one piece of a parallel job.


class _Process:
    """State that a forked child must not inherit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lineal")
        self.fits = 0
        self.blas_threads: list[int] = []


_caller = _Caller()
_process = _Process()


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found.)
    from threadpoolctl import ThreadpoolController

    # Freeing one large array teaches glibc to keep such memory. Otherwise it returns every block's
    # temporaries to the system, and faulting them in again can cost more than the arithmetic.
    np.empty(30_000_000, np.uint8)
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(counts: Iterable[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=False):
        library.set_num_threads(count)
    for library in _blas_libraries():
        if hasattr(library, "clear_controlling_thread"):  # Else OpenBLAS would obey this thread alone.
            library.clear_controlling_thread()
            break


def _after_fork() -> None:
    global _process
    if _process.fits:
        _set_blas(_process.blas_threads)
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def own_threads(n_jobs: int | None = None) -> Iterator[None]:
    """The setting of a fit: it takes over the cores from BLAS, and looks for overflow itself.

    The limit on BLAS is process-wide, so concurrent fits are counted.
    """
    process, outer_n_jobs = _process, _caller.n_jobs
    with process.lock:
        if process.fits == 0:
            process.blas_threads = [library.get_num_threads() for library in _blas_libraries()]
            _set_blas([1] * len(process.blas_threads))
        process.fits += 1
    _caller.n_jobs = outer_n_jobs if n_jobs is None else n_jobs
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _caller.n_jobs = outer_n_jobs
        with process.lock:
            process.fits -= 1
            if process.fits == 0:
                _set_blas(process.blas_threads)


@functools.cache
def _machine_cores() -> int:
    import joblib

    return int(joblib.cpu_count())  # It knows about container quotas.


def thread_count() -> int:
    """`n_jobs` if given; else the cores that affinity, joblib and threadpoolctl leave to us."""
    if _caller.stop is not None:
        return 1
    n_jobs = _caller.n_jobs or -1
    if n_jobs > 0:
        return n_jobs
    limits = [_machine_cores(), *(_process.blas_threads if _process.fits else [])]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return max(1, min(limits) + 1 + n_jobs)


def stop_if_cancelled() -> None:
    """Let a long piece of a parallel job end early, after Ctrl-C or another piece's error."""
    if _caller.stop is not None and _caller.stop.is_set():
        raise CancelledError


def for_each[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], collect: Callable[[Result], Any]
) -> None:
    """Run `task` on all cores, and hand its results to `collect` in the order of `items`."""
    workers = min(len(items), thread_count()) if len(items) > 1 else 1
    if workers == 1:
        for item in items:
            stop_if_cancelled()
            collect(task(item))
        return

    queue, lock, stop = iter(range(len(items))), threading.Lock(), threading.Event()
    finished: dict[int, Result] = {}
    failures: list[BaseException] = []
    collected = 0

    def work() -> None:
        nonlocal collected
        _caller.stop = stop
        try:
            while not stop.is_set() and (index := next(queue, None)) is not None:
                finished[index] = task(items[index])
                with lock:
                    while collected in finished:
                        collect(finished.pop(collected))
                        collected += 1
        except BaseException as failure:
            failures.append(failure)
            stop.set()
        finally:
            _caller.stop = None

    helpers = [_process.pool.submit(contextvars.copy_context().run, work) for _ in range(workers - 1)]
    try:
        work()  # The caller works too: a busy pool cannot starve it, and it still sees Ctrl-C.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stop.set()
    if failures:
        raise failures[0]


def parallel_map[Item, Result](task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: list[Result] = []
    for_each(task, items, results.append)
    return results


def parallel_sum[Item](task: Callable[[Item], Sequence[Any]], items: Sequence[Item]) -> list[Any]:
    """Add up the tuples that `task` returns. The first one's arrays are reused for the total."""
    total: list[Any] = []

    def add(parts: Sequence[Any]) -> None:
        if not total:
            total.extend(parts)
            return
        for index, part in enumerate(parts):
            total[index] += part

    for_each(task, items, add)
    return total


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into an even number of near-equal spans of at most `size`, or leave it whole."""
    if length <= size:
        return [(0, length)]
    count = min(length, 2 * -(-length // (2 * size)))
    return [(length * index // count, length * (index + 1) // count) for index in range(count)]
