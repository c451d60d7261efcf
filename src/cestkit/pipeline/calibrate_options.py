"""Options of a pH calibration."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from cestkit.data.options import Options


class CalibrateOptions(Options):
    """pH calibration"""

    agent: Annotated[str, BeforeValidator(str)] = Field(
        "iopamidol", description="iopamidol, or a TOML file with another agent's two peaks."
    )
    ph_column: str = Field("pH", description="The column that holds each sample's pH.")
    b1_ut: float | None = Field(
        None, gt=0, description="The amplitude of the saturation, if the table does not give it."
    )
