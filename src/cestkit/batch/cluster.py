"""A connection to a Dask cluster: the user's, or one on this machine for the length of the run."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from cestkit.batch.options import ClusterOptions
from cestkit.data.errors import CestError
from cestkit.numerics.parallel import thread_count

_LOOPBACK = "127.0.0.1"


@contextmanager
def connected(options: ClusterOptions, scans: int, threads: int | None) -> Iterator[tuple[Any, int]]:
    """A client, and the threads that each scan may use.

    Local workers share `threads`, or all cores. A worker of another cluster runs as many scans at once as it has
    threads, so each scan gets one unless `threads` says more.
    """
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise CestError('Cohorts need Dask: install cestkit with its extra, as in pip install ".[cluster]".') from None
    with ExitStack() as stack:
        if options.scheduler:
            try:
                client = stack.enter_context(Client(options.scheduler, timeout=10))
            except (OSError, ValueError):
                raise CestError(f"No Dask scheduler answers at {options.scheduler}.") from None
            yield client, threads or 1
            return
        cores = threads or thread_count()
        workers = min(options.workers or cores, scans)
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",  # without an address, its HTTP server listens on every interface
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Dask would pause a worker in the middle of a large scan
            silence_logs=logging.CRITICAL,
        )
        yield stack.enter_context(Client(stack.enter_context(cluster))), max(cores // workers, 1)
