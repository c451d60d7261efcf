"""Options of the results folder."""

from pydantic import Field

from cestkit.data.options import Options


class OutputOptions(Options):
    """Output"""

    report: bool = Field(True, description="Write report.html.")
