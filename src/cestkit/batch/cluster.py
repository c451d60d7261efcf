"""A connection to a Dask cluster: the user's, or one on this machine for the length of the run."""

import logging
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from cestkit.batch.options import ClusterOptions
from cestkit.data.errors import CestError
from cestkit.numerics.parallel import thread_count

Item = TypeVar("Item")
_LOOPBACK = "127.0.0.1"
_POLL_S = 1.0
RESTART_S = 600.0
"""How long a local worker may take to come back. Dask's own 15 s are too few on a machine that is swapping."""


@dataclass(frozen=True)
class Cluster:
    """`threads` is what each scan may use. `workers` is None for the user's cluster, whose size may change."""

    client: Any
    threads: int
    workers: int | None

    def outcomes(self, function: Callable[[Item], Any], items: Sequence[Item]) -> Generator[tuple[Item, Any]]:
        """Each item with its result, or with the exception that ended it, as they finish.

        A local worker is given one item at a time: if it dies, Dask blames all that it had been given. A finished
        task is dropped at once, or Dask would run it again when the worker that holds its result dies.
        """
        waiting = deque(items)
        running: dict[Any, Item] = {}
        try:
            while waiting or running:
                while waiting and len(running) < (self.workers or len(items)):
                    item = waiting.popleft()
                    running[self.client.submit(function, item, pure=False)] = item
                done = self._first_done(list(running))
                if not done:
                    lost = CestError(f"No worker came back within {RESTART_S:g} s: call the batch again.")
                    yield from ((item, lost) for item in (*running.values(), *waiting))
                    return
                for future in done:
                    yield running.pop(future), _taken(future)
        finally:
            for future in running:
                future.release()

    def _first_done(self, futures: list[Any]) -> list[Any]:
        """Those that finish first, or none if the local workers are gone for good. A queue may keep others away."""
        from distributed import wait

        last_seen = time.monotonic()
        while not any(future.done() for future in futures):
            with suppress(TimeoutError, CancelledError):
                wait(futures, timeout=_POLL_S, return_when="FIRST_COMPLETED")
            if self.workers is None or self.client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > RESTART_S:
                return []
        return [future for future in futures if future.done()]


def _taken(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:  # its worker died again and again, or the scheduler went away
        return error
    finally:
        future.release()


@contextmanager
def connected(options: ClusterOptions, scans: int, threads: int | None) -> Iterator[Cluster]:
    """The cluster that the options ask for.

    Local workers share `threads`, or all cores. A worker of another cluster runs as many scans at once as it has
    threads, so each scan gets one unless `threads` says more.
    """
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise CestError('Cohorts need Dask: install cestkit with its extra, as in pip install ".[cluster]".') from None
    with ExitStack() as stack:
        if options.scheduler:
            try:
                client = stack.enter_context(Client(options.scheduler, timeout=10))
            except (OSError, ValueError):
                raise CestError(f"No Dask scheduler answers at {options.scheduler}.") from None
            yield Cluster(client, threads or 1, None)
            return
        cores = threads or thread_count()
        workers = min(options.workers or cores, scans)
        stack.enter_context(_environment_restored(dask.config.get("distributed.nanny.pre-spawn-environ")))
        stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": f"{RESTART_S}s"}))
        with _interrupts_held():
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",  # without an address, its HTTP server listens on every interface
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # Dask would pause a worker in the middle of a large scan
                silence_logs=logging.CRITICAL,
                preload=["cestkit.batch.preload"],
            )
            client = stack.enter_context(Client(stack.enter_context(local)))
        yield Cluster(client, max(cores // workers, 1), workers)


@contextmanager
def _environment_restored(names: Sequence[str]) -> Iterator[None]:
    """Dask sets its workers' variables in our own environment, where OMP_NUM_THREADS=1 would slow all later work."""
    before = {name: os.environ.get(name) for name in (*names, "PYTHONHASHSEED")}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C waits until the cluster is up, and the workers inherit the block. Windows has only `preload`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # its start would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
