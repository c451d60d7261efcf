"""Options of a pH calibration."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from cestkit.data.options import Options


class CalibrateOptions(Options):
    """pH calibration"""

    agent: Annotated[str, BeforeValidator(str)] = Field(
        "iopamidol",
        description="The contrast agent: iopamidol, or a TOML file that describes another agent's two peaks.",
    )
    ph_column: str = Field("pH", description="The column that holds each sample's pH.")
    b1_ut: float | None = Field(None, gt=0, description="The saturation B1 in µT, if the table does not give it.")
