"""Options of a cohort run."""

from pydantic import Field

from cestkit.data.options import Options


class ClusterOptions(Options):
    """Cluster"""

    scheduler: str | None = Field(
        None, description="The address of a running Dask scheduler. By default, this computer does the work."
    )
    workers: int | None = Field(
        None, ge=1, description="How many scans this computer processes at once. By default, one for each core."
    )
