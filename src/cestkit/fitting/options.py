"""Options of the fits."""

from pydantic import Field

from cestkit.data.options import Options
from cestkit.io.options import File


class FitOptions(Options):
    """Fit"""

    model: File = Field(
        None, description="5pool-7t, 2stage-3t or a TOML file. By default 2stage-3t below 200 MHz, else 5pool-7t."
    )
