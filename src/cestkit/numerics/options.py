"""Options of the sampling pattern."""

from pydantic import Field

from cestkit.data.options import Options


class PatternOptions(Options):
    """Sampling pattern"""

    size: int = Field(64, ge=8, le=1024, description="The number of phase-encoding steps.")
    lines: int = Field(22, ge=1, description="The number of k-space lines acquired for each offset.")
    center_lines: int = Field(9, ge=0, description="How many of those lines lie at the center of k-space.")
    seed: int = Field(0, ge=0, description="The random seed for the other lines, and for the noise of a simulation.")
