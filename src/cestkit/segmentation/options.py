"""Options of the segmentation."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Options

Species = Literal["auto", "human", "rodent"]


class SegmentOptions(Options):
    """Segmentation"""

    brain: bool = Field(
        False, description="A head: keep only the brain, and in a human label CSF, gray and white matter."
    )
    species: Species = Field("auto", description="Whose head it is, if the images leave it in doubt. Implies `brain`.")

    @property
    def wants_brain(self) -> bool:
        return self.brain or self.species != "auto"
