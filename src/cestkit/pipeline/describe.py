"""How a scan was understood, in words."""

import numpy as np

from cestkit.data.acquisition import PerFrame
from cestkit.data.geometry import voxel_size
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series
from cestkit.fitting.lorentzian.model import default_model, load_model, protocol_problem
from cestkit.reconstruction.result import series_of

_UNKNOWN = "unknown"
_MOST_LISTED = 8


def describe(scan: OffsetImages | KSpace) -> dict[str, str]:
    """Labels and texts for `cestkit info` and the report. Nothing in them identifies a person."""
    saturated = _saturated(scan)
    offsets = scan.offsets_ppm[saturated]
    text = {
        "Data": _kind(scan),
        "Grid": " x ".join(map(str, scan.data.shape[:3])),
        "Voxel": _voxel(scan.affine),
        "Frames": str(scan.data.shape[3]),
        "Offsets": _span(offsets, "ppm") if len(offsets) else "none",
        "Order": " ".join(f"{offset:.4g}" for offset in scan.offsets_ppm),
        "Nucleus": scan.nucleus,
        "Frequency": _UNKNOWN if scan.larmor_mhz is None else f"{scan.larmor_mhz:.9g} MHz",
        "B1": _setting(scan.b1_ut, saturated, "µT"),
        "Pulse": _setting(scan.pulse_s, saturated, "s"),
    }
    for label, value in (("Saturation", scan.saturation_s), ("Recovery", scan.recovery_s)):
        if value is not None:
            text[label] = _setting(value, saturated, "s")
    if isinstance(scan, Series):
        text["M0"] = _m0(scan)
    if scan.nucleus == "1H":
        model = load_model(default_model(scan.larmor_mhz, offsets))
        problem = protocol_problem(model, offsets)
        text["Default model"] = f"none. {problem}" if problem else model.name
    if scan.notes:
        text["Notes"] = " ".join(scan.notes)
    return text


def _saturated(scan: OffsetImages | KSpace) -> np.ndarray:
    """(frame,). For k-space, a stand-in for its images tells which will be M0."""
    if isinstance(scan, KSpace):
        return series_of(scan, np.ones((1, 1, 1, len(scan.offsets_ppm)))).saturated
    return scan.saturated


def _kind(scan: OffsetImages | KSpace) -> str:
    if isinstance(scan, KSpace):
        return f"k-space of {scan.data.shape[4]} coil(s), {scan.sampled.mean():.0%} of its lines sampled"
    words = ["raw signal" if isinstance(scan, Series) else "normalized Z-spectra"]
    if np.iscomplexobj(scan.data):
        words.append("complex")
    if scan.denoised:
        words.append("denoised")
    return ", ".join(words)


def _voxel(affine: np.ndarray | None) -> str:
    if affine is None:
        return _UNKNOWN
    return " x ".join(f"{mm:.3g}" for mm in voxel_size(affine)) + " mm"


def _span(values: np.ndarray, unit: str) -> str:
    return f"{len(np.unique(values))} from {values.min():g} to {values.max():g} {unit}"


def _setting(value: PerFrame, saturated: np.ndarray, unit: str) -> str:
    if value is None or not saturated.any():
        return _UNKNOWN
    distinct = np.unique(np.broadcast_to(value, saturated.shape)[saturated])
    if len(distinct) > _MOST_LISTED:
        return _span(distinct, unit)
    return f"{', '.join(f'{number:g}' for number in distinct)} {unit}"


def _m0(scan: Series) -> str:
    choice = scan.m0_choice
    if choice is None:
        return "none found: give `m0`, `m0_frames` or `normalized=True`"
    if not choice.frames:
        return choice.rule
    return f"{choice.rule} ({', '.join(map(str, choice.frames))})"
