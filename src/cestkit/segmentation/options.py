"""Options of the segmentation."""

from pydantic import Field

from cestkit.data.options import Options


class SegmentOptions(Options):
    """Segmentation"""

    brain: bool = Field(False, description="A human brain: remove the scalp, and label CSF, gray and white matter.")
