"""Options of a comparison."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Names, Options
from cestkit.io.options import File

Statistic = Literal["mean", "median", "measured"]


class ModelOptions(Options):
    """The design"""

    paired: bool = Field(False, description="The values of `by` are visits, and each subject is its own control.")
    subject: str | None = Field(
        None, description="The column that identifies the subject. By default, the one named subject or participant_id."
    )
    reference: str | None = Field(
        None, description="The group or visit to compare with. By default, the first in the table."
    )
    covariate: Names = Field(
        (),
        description="A column to adjust for, or motion or snr as cestkit measured them. Repeat the option for several.",
    )
    categorical: Names = Field((), description="Treat the numbers in this column as names of groups.")
    continuous: Names = Field(
        (), description="Treat the numbers in this column as a continuous variable, even if they take few values."
    )
    table: File = Field(None, description="A table with more or corrected columns, such as participants.tsv.")


class ScanOptions(Options):
    """Which scans"""

    where: Names = Field(
        (), description="Use only the scans that match, as in visit=baseline. Repeat the option for several values."
    )
    exclude: Names = Field((), description="A scan or subject to leave out. Repeat the option for several.")
    exclude_grade: Literal["poor", "check"] | None = Field(
        None, description="Leave out the scans with this quality grade or a worse one."
    )
    mixed_protocols: bool = Field(False, description="Compare scans even if their protocols differ.")


class ValueOptions(Options):
    """Which values"""

    map: Names = Field((), description="A map to compare. Repeat the option for several. By default, all contrasts.")
    region: Names = Field((), description="A region to compare. Repeat the option for several. By default, all.")
    statistic: Statistic = Field(
        "mean",
        description="Which value represents a region: the mean or the median of its voxels, or the contrast of "
        "its mean spectrum before denoising (measured).",
    )


class CompareOptions(ValueOptions, ScanOptions, ModelOptions):
    """All options of a comparison."""
