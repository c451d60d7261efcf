"""What each local worker runs when it starts."""

import signal
from typing import Any


def dask_setup(worker: Any) -> None:
    """A terminal sends Ctrl-C to every process. The command alone answers it, by closing the cluster."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
