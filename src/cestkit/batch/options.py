"""Options of a cohort run."""

from pydantic import Field

from cestkit.data.options import Options


class ClusterOptions(Options):
    """Cluster"""

    scheduler: str | None = Field(
        None, description="The address of a running Dask scheduler. By default a local cluster."
    )
    workers: int | None = Field(None, ge=1, description="Scans at a time on the local cluster. By default one a core.")
