"""Spectra that have no place in space, as kept for phantoms and regions."""

from dataclasses import dataclass, field

import numpy as np

from cestkit.data.brief import Brief
from cestkit.data.series import Series, ZSpectra


@dataclass(frozen=True, eq=False, repr=False)
class SpectrumTable(Brief):
    """Spectra that share their offsets: one CSV file, or one sheet of a workbook.

    Attributes
    ----------
    spectra : shaped (spectrum, 1, 1, offset).
    labels : the descriptive columns by name, each with one text for each spectrum.
    conditions : (spectrum,) for each of "b1_ut", "saturation_s", "recovery_s", "t1_s", "pulses", "pulse_s" and
        "duty_cycle" that it states.
    """

    spectra: Series | ZSpectra
    labels: dict[str, tuple[str, ...]]
    conditions: dict[str, np.ndarray] = field(default_factory=dict)
