"""Field maps, masks and label images, with their units settled."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume
from cestkit.data.identity import Identity
from cestkit.io.drawn import is_drawn, read_drawn
from cestkit.io.options import B0Unit, B1Unit, T1Unit
from cestkit.io.sources import read_stored, split_source
from cestkit.io.stored import Stored, StoredB0
from cestkit.io.text import blaming

_LEEWAY_OF_A_STATED_UNIT = 3
_STEPS = 4096
"""Siemens stores -π to π as 0 to 4095, which the DICOM rescale, and so dcm2niix, turns into -4096 to 4094."""
_WIDEST_GUESSED_PPM, _WIDEST_STATED_PPM = 2.5, 10
_USUAL_HZ = (5, 900)
"""Limits for the size that nine tenths of a map's values stay under."""
NAMES = {"ppm": "in ppm", "hz": "in Hz", "rad/s": "in rad/s", "rad": "a phase in rad", "raw": "Siemens' phase"}


def load_map(source: str | Path) -> Volume:
    """Read a mask, label image or map as it is stored.

    Parameters
    ----------
    source
        A file or a DICOM folder with one image, (x, y) or (x, y, z), or the regions that a report saved.

    Examples
    --------
    >>> drawn = ck.load_map("mask.nii")
    """
    if is_drawn(source):
        return read_drawn(source).labels
    stored = read_stored(source, role="map")
    with blaming(split_source(source)[0]):
        return _as_volume(stored)


def load_anatomy(source: str | Path) -> Volume:
    """An image to register to. A series, such as the CEST scan of an earlier visit, gives the mean of its frames."""
    stored = read_stored(source, role="map")
    data = abs(stored.data) if stored.data.dtype.kind == "c" else stored.data
    with blaming(split_source(source)[0]):
        return _as_volume(replace(stored, data=data.mean(3, np.float32) if data.ndim == 4 else data))


def _as_volume(stored: Stored) -> Volume:
    if stored.data.dtype.kind not in "buif":
        raise CestError(f"A map or mask must hold real numbers, not {stored.data.dtype}.")
    return Volume(stored.data, stored.affine, identity=Identity(stored.protocol.patient))


def load_b0_map(
    source: str | Path, *, unit: B0Unit | None = None, larmor_mhz: float | None = None, delta_te_ms: float | None = None
) -> Volume:
    """Read a map of ΔB0, and convert it to ppm.

    Parameters
    ----------
    source
        A file, or a DICOM folder, in which the magnitude images are passed over.
    unit
        "ppm", "hz", "rad/s", or a phase difference: "rad", or "raw" for Siemens' integers. By default what the header
        or sidecar says, or else the one unit in which the values are physical.
    larmor_mhz
        The scanner's frequency. By default the header's.
    delta_te_ms
        The time between the two echoes of a phase difference. By default the header's.

    Returns
    -------
    (x, y, z) in ppm. A phase is not unwrapped.

    Examples
    --------
    >>> b0_ppm = ck.load_b0_map("b0.nii", unit="ppm")
    """
    stored = read_stored(source, role="b0")
    header = stored if isinstance(stored, StoredB0) else StoredB0(stored.data)
    with blaming(split_source(source)[0]):
        volume = _as_volume(stored)
        values = _values(volume)
        chosen: str
        if unit:
            chosen, origin = unit, None
        elif header.unit:
            chosen, origin = unit_of_header(header.unit, values), "its header"
        else:
            chosen, origin = unit_of_values(values, is_phase=delta_te_ms is not None), "its values"
        ppm = in_ppm(
            volume.data.astype(np.float32),
            values,
            chosen,
            larmor_mhz or stored.protocol.larmor_mhz,
            delta_te_ms or header.delta_te_ms,
        )
    notes = (f"By {origin}, the B0 map is {NAMES[chosen]}.",) if origin else ()
    return replace(volume, data=ppm, notes=notes)


def load_b1_map(source: str | Path, *, unit: B1Unit | None = None) -> Volume:
    """Read B1 over its nominal value; NaN where the map is not positive.

    Parameters
    ----------
    source
        A file or a DICOM folder with one image, (x, y) or (x, y, z).
    unit
        "relative" or "percent". By default the one in which the values are physical.

    Examples
    --------
    >>> b1_rel = ck.load_b1_map("b1.nii")
    """
    return _positive_map(source, "B1", unit, {"relative": 1, "percent": 100}, (0.3, 1.7))


def load_t1_map(source: str | Path, *, unit: T1Unit | None = None) -> Volume:
    """Read T1 in seconds; NaN where the map is not positive.

    Parameters
    ----------
    source
        A file or a DICOM folder with one image, (x, y) or (x, y, z).
    unit
        The map's own, "s" or "ms". By default the one in which the values are physical.

    Examples
    --------
    >>> t1_s = ck.load_t1_map("t1.nii")
    """
    return _positive_map(source, "T1", unit, {"s": 1, "ms": 1000}, (0.05, 10))


def load_t2_map(source: str | Path, *, unit: T1Unit | None = None) -> Volume:
    """Read T2 in seconds; NaN where the map is not positive.

    Parameters
    ----------
    source
        A file or a DICOM folder with one image, (x, y) or (x, y, z).
    unit
        The map's own, "s" or "ms". By default the one in which the values are physical.

    Examples
    --------
    >>> t2_s = ck.load_t2_map("t2.nii")
    """
    return _positive_map(source, "T2", unit, {"s": 1, "ms": 1000}, (0.005, 4))


def _positive_map(
    source: str | Path, name: str, unit: str | None, per_unit: dict[str, int], usual: tuple[float, float]
) -> Volume:
    """`per_unit` has how many of each unit make 1, and the median of such maps lies in the range `usual`."""
    volume, option = load_map(source), f"`{name.lower()}_unit`"
    values = _values(volume)
    with blaming(split_source(source)[0]):
        if not (values > 0).any():
            raise CestError(f"The {name} map has no positive value.")
        typical = float(np.median(values[values > 0]))
        chosen, notes = unit, []
        if chosen is None:
            physical = [word for word, per in per_unit.items() if usual[0] <= typical / per <= usual[1]]
            if len(physical) != 1:
                choices = " or ".join(per_unit)
                raise CestError(f"Values around {typical:.4g} do not reveal the unit: give {option} {choices}.")
            chosen = physical[0]
            notes.append(f"The unit of the {name} map was inferred from its values: {chosen}.")
        if not usual[0] / _LEEWAY_OF_A_STATED_UNIT <= typical / per_unit[chosen] <= usual[1] * _LEEWAY_OF_A_STATED_UNIT:
            raise CestError(f"Values around {typical:.4g} cannot be {chosen} for {name}: check {option}.")
    data = np.where(np.isfinite(volume.data) & (volume.data > 0), volume.data / per_unit[chosen], np.nan)
    return replace(volume, data=data.astype(np.float32), notes=tuple(notes))


def _values(volume: Volume) -> np.ndarray:
    return volume.data[np.isfinite(volume.data) & (volume.data != 0)].astype(float)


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
    raise CestError(f"Values around {typical:.4g} do not reveal the unit: give `b0_unit` {', '.join(NAMES)}.")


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
