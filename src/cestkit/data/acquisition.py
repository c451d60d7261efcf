"""What is known about how a scan was acquired."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, get_args

import numpy as np

from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.identity import Identity
from cestkit.data.options import Nucleus, PulseShape

PROTON_MHZ_PER_T = 42.5764
"""The gyromagnetic ratio of protons in water over 2π, which is also Hz per µT."""

PerFrame = float | np.ndarray | None
"""One number for all frames, a vector with one for each, or None if unknown."""
PER_FRAME = ("b1_ut", "saturation_s", "recovery_s", "time_s", "repeat")
TRAIN = ("pulse_shape", "pulses", "pulse_s", "duty_cycle")
_LARGEST = {"larmor_mhz": 2000, "pulse_s": 1000, "b1_ut": 1000, "saturation_s": 1000, "recovery_s": 1000}
"""Beyond these, a value is in another unit."""
_ABOVE_ZERO = ("larmor_mhz", "pulse_s", "b1_ut", "saturation_s")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Acquisition(Brief):
    """How a scan was acquired. Each number may be unknown, and those of `PER_FRAME` may differ from frame to frame.

    Attributes
    ----------
    larmor_mhz : the scanner's frequency.
    b1_ut : the nominal amplitude of the saturation.
    pulse_s : the length of one saturation pulse.
    pulse_shape, pulses, duty_cycle : its shape, how many there are, and its share of a pulse and a pause.
    flip_deg : the excitation of each frame, if there is just one, as in fingerprinting.
    saturation_s, recovery_s : the length of the whole saturation, and of the pause before it.
    time_s : when a frame was read, from the start of the scan.
    repeat : which pass through the protocol a frame belongs to, from 0. By default it follows from their order.
    identity : whose scan it is and which series, as far as its files tell.
    """

    nucleus: Nucleus = "1H"
    larmor_mhz: float | None = None
    b1_ut: PerFrame = None
    pulse_s: float | None = None
    pulse_shape: PulseShape | None = None
    pulses: int | None = None
    duty_cycle: float | None = None
    flip_deg: float | None = None
    saturation_s: PerFrame = None
    recovery_s: PerFrame = None
    time_s: PerFrame = None
    repeat: PerFrame = None
    identity: Identity = field(default=Identity(), repr=False)

    def __post_init__(self) -> None:
        if self.nucleus not in get_args(Nucleus):
            raise CestError(f"The nucleus must be one of {', '.join(get_args(Nucleus))}, not {self.nucleus!r}.")
        for name in PER_FRAME:
            object.__setattr__(self, name, _number_or_vector(name, getattr(self, name)))
        for name in ("larmor_mhz", "pulse_s", *PER_FRAME):
            _check_range(name, getattr(self, name))

    @property
    def train(self) -> dict[str, Any]:
        """What is known of the pulses, as keywords of `block_sequence`."""
        return {name: getattr(self, name) for name in TRAIN}

    @property
    def acquisition(self) -> dict[str, Any]:
        """These values as keywords, to hand on to data with the same frames."""
        return {own.name: getattr(self, own.name) for own in fields(Acquisition)}


def _number_or_vector(name: str, value: Any) -> PerFrame:
    """A value that all frames share is kept as one number."""
    if value is None:
        return None
    try:
        values = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        raise CestError(f"{name} must be a number, or one for each frame.") from None
    if len(np.unique(values)) == 1:
        return float(values[0])
    return values


def _check_range(name: str, value: PerFrame) -> None:
    if value is None:
        return
    most = _LARGEST.get(name, math.inf)
    may_be_zero = name not in _ABOVE_ZERO or np.ndim(value) > 0  # an M0 frame may have no saturation
    for number in np.ravel(value).tolist():
        if not (math.isfinite(number) and 0 <= number <= most and (number > 0 or may_be_zero)):
            raise CestError(f"{name} must be above 0 and at most {most}, not {number:g}: check its unit.")
