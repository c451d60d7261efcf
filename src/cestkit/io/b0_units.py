"""The units in which B0 maps come: a frequency, or a phase difference between two echoes."""

import numpy as np

from cestkit.data.errors import CestError

_STEPS = 4096
"""Siemens stores -π to π as 0 to 4095, which the DICOM rescale, and so dcm2niix, turns into -4096 to 4094."""
_WIDEST_GUESSED_PPM, _WIDEST_STATED_PPM = 2.5, 10
_USUAL_HZ = (5, 900)
"""Limits for the size that nine tenths of a map's values stay under."""
NAMES = {"ppm": "in ppm", "hz": "in Hz", "rad/s": "in rad/s", "rad": "a phase in rad", "raw": "Siemens' phase"}


def unit_of_header(stated: str, values: np.ndarray) -> str:
    """A header that only says "phase" leaves the scale to the values."""
    if stated in NAMES:
        return stated
    if _is_radians(values):
        return "rad"
    if stated == "siemens phase":
        return "raw"
    raise CestError("Its header marks it as a phase, on a scale that is unknown: give `b0_unit`.")


def unit_of_values(values: np.ndarray, *, is_phase: bool) -> str:
    """The one unit in which these values, which are finite and not 0, are physical."""
    if is_phase:
        return "rad" if _is_radians(values) else "raw"
    typical = _typical(values)
    if typical <= _WIDEST_GUESSED_PPM:
        return "ppm"
    # A shimmed field lies on both sides of 0. Siemens' rescaled phase does too, but has no odd values.
    if _USUAL_HZ[0] <= typical <= _USUAL_HZ[1] and values.min() < 0 < values.max() and (values % 2).any():
        return "hz"
    raise CestError(f"Values around {typical:.4g} do not tell the unit: give `b0_unit` {', '.join(NAMES)}.")


def in_ppm(
    data: np.ndarray, values: np.ndarray, unit: str, larmor_mhz: float | None, delta_te_ms: float | None
) -> np.ndarray:
    """The map `data` in ppm. `values` are those of its voxels that are finite and not 0."""
    if unit == "ppm":
        if _typical(values) > _WIDEST_STATED_PPM:
            raise CestError(f"Values around {_typical(values):.4g} cannot be in ppm: check `b0_unit`.")
        return data
    hz = _in_hz(data, values, unit, delta_te_ms)
    if not larmor_mhz:
        raise CestError(f"The B0 map is {NAMES[unit]}, and the scanner's frequency is unknown: give `larmor_mhz`.")
    return hz / larmor_mhz


def _typical(values: np.ndarray) -> float:
    return float(np.percentile(abs(values), 90)) if values.size else 0.0


def _is_radians(values: np.ndarray) -> bool:
    return bool(abs(values).max(initial=0) <= 2 * np.pi + 0.01)


def _in_hz(data: np.ndarray, values: np.ndarray, unit: str, delta_te_ms: float | None) -> np.ndarray:
    if unit == "hz":
        return data
    if unit == "rad/s":
        return data / (2 * np.pi)
    if not delta_te_ms:
        raise CestError("It is a phase difference, and the time between its echoes is unknown: give `b0_delta_te_ms`.")
    echo_gap_s = delta_te_ms / 1000
    if unit == "rad":
        return data / (2 * np.pi * echo_gap_s)
    return _siemens_cycles(data, values) / echo_gap_s


def _siemens_cycles(data: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A shimmed field centers on 0 on the signed scale, and on 2048 on the unsigned one, where 0 is masked out."""
    if abs(values).max(initial=0) > _STEPS:
        raise CestError(
            f"A raw phase lies within ±{_STEPS}, and this reaches {abs(values).max():.4g}: check `b0_unit`."
        )
    center = np.median(values) / _STEPS if values.size else 0
    if values.min(initial=0) < 0 or center < 1 / 5:
        return data / (2 * _STEPS)
    if center > 1 / 3:
        return np.where(data == 0, np.nan, data / _STEPS - 0.5)
    raise CestError("Its phase may run from 0 or from -4096, since it is far from 0 on both scales: convert it to Hz.")
