"""What is known about how a scan was acquired."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from cestkit.data.errors import CestError

Nucleus = Literal["1H", "129Xe"]
PROTON_MHZ_PER_T = 42.5764
"""The gyromagnetic ratio of protons in water over 2π, which is also Hz per µT."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Acquisition:
    """Nucleus, Larmor frequency, saturation amplitude and pulse length. The numbers may be unknown."""

    nucleus: Nucleus = "1H"
    larmor_mhz: float | None = None
    b1_ut: float | None = None
    pulse_s: float | None = None

    def __post_init__(self) -> None:
        if self.nucleus not in get_args(Nucleus):
            raise CestError(f"The nucleus must be 1H or 129Xe, not {self.nucleus!r}.")
        for name, most in (("larmor_mhz", 2000), ("b1_ut", 1000), ("pulse_s", 1000)):
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and 0 < value <= most):
                raise CestError(f"{name} must be above 0 and at most {most}, not {value:g}: check its unit.")

    @property
    def acquisition(self) -> dict[str, Any]:
        """These four values as keywords, to hand on to data derived from this."""
        return {field.name: getattr(self, field.name) for field in fields(Acquisition)}
