"""Threads. Work is cut into pieces that do not depend on the thread count, so neither do the results."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from cestkit.data.errors import CestError
from cestkit.data.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_blas_lock = threading.Lock()
_blas_users: list[Callable[[], None]] = []


def thread_count() -> int:
    """The limit set by `threads`, else by NUMBA_NUM_THREADS or OMP_NUM_THREADS, else the usable cores."""
    if limit := _limit.get():
        return limit
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if os.environ.get(name, "").isdecimal():
            return max(int(os.environ[name]), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(count: int | None = None) -> Iterator[None]:
    """Run the enclosed steps on `count` threads, with BLAS on one.

    BLAS threads would oversubscribe ours, and make the last digits depend on their number.

    Parameters
    ----------
    count : the number of threads. None keeps the current number.

    Examples
    --------
    >>> with ck.threads(1):
    ...     b0_ppm = ck.fit_water_line(scan)
    """
    if count is not None and count < 1:
        raise CestError(f"The number of threads must be at least 1, not {count}.")
    token = _limit.set(count or _limit.get())
    with _blas_lock:  # the BLAS limit is global: only the last user to leave restores it
        if _blas_users:
            _blas_users.append(_blas_users[0])
        else:
            _blas_users.append(_blas().limit(limits=1).restore_original_limits)
            _release_blas()
    try:
        yield
    finally:
        _limit.reset(token)
        with _blas_lock:
            restore = _blas_users.pop()
            if not _blas_users:
                restore()
                _release_blas()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _release_blas() -> None:
    """Once a thread has set a limit, threadpoolctl 3.8 ignores all others until that one leaves a `with` block."""
    with _blas().limit(limits=None):
        pass


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], progress: Progress = silent
) -> list[Result]:
    """`function` of each item, in order, on threads. Calls nested inside it run on one thread."""
    work = list(items)
    workers = min(thread_count(), len(work))
    results = []
    with threads():
        pool = ThreadPoolExecutor(max(workers, 1), initializer=_limit.set, initargs=(1,))
        try:
            for result in pool.map(function, work) if workers > 1 else map(function, work):
                results.append(result)
                progress(len(results) / len(work))
        finally:
            pool.shutdown(cancel_futures=True)
    return results


@contextmanager
def meanwhile(call: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run `call` beside the enclosed work, so that each fills the other's pauses. Yields what waits for its result.

    On one thread it is only called then, and once.
    """
    if thread_count() == 1:
        yield cache(call)
        return
    with ThreadPoolExecutor(1) as beside:
        yield beside.submit(copy_context().run, call).result


def one_ahead(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`function` of each item in turn. The next is worked out while the caller is busy with this one."""
    result = function(items[0])
    for item in items[1:]:
        with meanwhile(partial(function, item)) as next_result:
            yield result
            result = next_result()
    yield result


def chunks(length: int, size: int) -> list[slice]:
    """`range(length)` cut into slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
