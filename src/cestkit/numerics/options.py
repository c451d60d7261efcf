"""Options of the sampling pattern."""

from pydantic import Field

from cestkit.data.options import Options


class PatternOptions(Options):
    """Sampling pattern"""

    size: int = Field(64, ge=8, le=1024, description="The number of phase-encoding steps.")
    lines: int = Field(22, ge=1, description="The lines acquired for each offset.")
    center_lines: int = Field(9, ge=0, description="How many of them are the central ones.")
    seed: int = Field(0, ge=0, description="Chooses the other lines, and the noise of a simulation.")
