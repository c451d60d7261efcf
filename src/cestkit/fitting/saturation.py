"""What the fits of exchange need to know of a scan's saturation, and what kind of pulses it has."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.series import ZSpectra

_ONE_PULSE = 0.9  # of the saturation time
_FLAT = 0.1  # of the pulse's root mean square


def saturation_times_s(z: ZSpectra) -> np.ndarray:
    """(frame,) NaN where unknown. A hyperpolarized nucleus gets one long pulse, so its scans may state only that."""
    if z.saturation_s is None and z.nucleus != "1H" and z.pulse_s:
        return np.full(len(z.offsets_ppm), z.pulse_s)
    return z.frame_table.saturation_s


def unknown_settings(**settings: np.ndarray) -> str:
    """Those of these options that have a NaN, as "`b1_ut` and `saturation_s`"."""
    return " and ".join(f"`{name}`" for name, values in settings.items() if np.isnan(values).any())


def is_train(pulse_s: float | None, times_s: np.ndarray) -> bool:
    """Whether one pulse is known to be shorter than all of these saturation times, which are infinite if unknown."""
    shortest_s = times_s[times_s > 0].min(initial=np.inf)
    return pulse_s is not None and bool(pulse_s < _ONE_PULSE * shortest_s < np.inf)


def is_block(pulse_levels: Sequence[float] | np.ndarray) -> bool:
    """Whether a pulse with the `pulse_levels` of a sequence has a constant amplitude."""
    return bool(np.ptp(pulse_levels) < _FLAT)
