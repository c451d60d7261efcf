"""Options of the segmentation."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Options

Species = Literal["auto", "human", "rodent"]


class SegmentOptions(Options):
    """Segmentation"""

    brain: bool = Field(
        False,
        description="The scan is of a head: remove the scalp and, in a human, segment CSF, gray matter and white "
        "matter.",
    )
    species: Species = Field(
        "auto", description="The species, if it is not recognized from the images. This implies `brain`."
    )

    @property
    def wants_brain(self) -> bool:
        return self.brain or self.species != "auto"
