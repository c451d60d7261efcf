"""Options of the contrasts."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Numbers, Options

ZLab = Literal["fitted", "measured"]


class ContrastOptions(Options):
    """Contrasts"""

    asym_ppm: float = Field(3.5, gt=0, description="The offset of the MTRasym map.")
    z_lab: ZLab = Field(
        "fitted", description="Whether MTR_LD, MTR_Rex and AREX take the label Z from the fit or the data."
    )


class AgentOptions(Options):
    """Hyper-CEST agents"""

    agents_ppm: Numbers = Field((), description="Xenon: the agents' resonances. By default they are found in the data.")
    band_ppm: float | None = Field(
        None, gt=0, description="Xenon: the width of the band that is integrated. By default each agent's line width."
    )


CONTRAST_DEFAULTS = ContrastOptions()
