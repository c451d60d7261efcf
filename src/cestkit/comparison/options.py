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
        None, description="The column that tells whose scan it is. By default one named subject or participant_id."
    )
    reference: str | None = Field(None, description="The group or visit to compare with. By default the table's first.")
    covariate: Names = Field(
        (), description="A column to adjust for, or motion or snr as cestkit measured them; give it once for each."
    )
    categorical: Names = Field((), description="A column whose numbers stand for groups.")
    continuous: Names = Field((), description="A column whose numbers are amounts, though few and repeated.")
    table: File = Field(None, description="A table with more or corrected columns, such as participants.tsv.")


class ScanOptions(Options):
    """Which scans"""

    where: Names = Field((), description="Take only these scans, as in visit=baseline; give it once for each value.")
    exclude: Names = Field((), description="A scan or subject to leave out; give it once for each.")
    exclude_grade: Literal["poor", "check"] | None = Field(
        None, description="Leave out the scans of this grade or worse."
    )
    mixed_protocols: bool = Field(False, description="Compare scans even if their protocols differ.")


class ValueOptions(Options):
    """Which values"""

    map: Names = Field((), description="A map to compare; give it once for each. By default all contrasts.")
    region: Names = Field((), description="A region to compare; give it once for each. By default all.")
    statistic: Statistic = Field("mean", description="The column of each scan's rois.csv that stands for a region.")


class CompareOptions(ValueOptions, ScanOptions, ModelOptions):
    """All options of a comparison."""
