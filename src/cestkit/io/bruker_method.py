"""The offsets, B1 and frequency in the method file of a ParaVision scan."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from brukerapi.jcampdx import JCAMPDX

from cestkit.io.stored import Protocol
from cestkit.io.text import reading

_SAT_TRANS_LIST = "PVM_SatTransFreqValues"
_LISTS = (_SAT_TRANS_LIST, "MT_Offsets_NoM0", "SatFreqList", "Cest_Offsets", "CestArray", "PVM_MagTransFL")
_AMPLITUDES = {"PVM_SatTrans": "PVM_SatTransPulseAmpl_uT", "PVM_MagTrans": "PVM_MagTransPower"}
"""The saturation modules of ParaVision 360 and of earlier versions, and where each has its B1."""
_REFERENCE_PPM = -300.0
"""The offset under which a frame without saturation is listed, as is usual in Pulseq-CEST."""
_BEYOND_ANY_PPM = 1000


@dataclass(frozen=True)
class _Method:
    parameters: JCAMPDX

    def numbers(self, key: str) -> np.ndarray:
        return np.asarray(self.parameters.get_value(key, []), float).ravel()

    def positive(self, key: str) -> float | None:
        values = self.numbers(key)
        return float(values[0]) if len(values) and values[0] > 0 else None

    def text(self, key: str) -> str:
        return str(self.parameters.get_value(key, "")).lower()

    def is_switched_off(self, key: str) -> bool:
        """Whether the key belongs to a module that is off. Its parameters stay in the file."""
        return any(key.startswith(module) and self.text(f"{module}OnOff") == "off" for module in _AMPLITUDES)


def read_method(scan: Path, frames: int) -> Protocol:
    """What the method file says about a series with so many frames."""
    with reading(scan / "method", "a ParaVision method file"), warnings.catch_warnings(action="ignore"):
        method = _Method(JCAMPDX(scan / "method"))
        key = next((key for key in _LISTS if _is_live(method, key, frames)), None)
        known = Protocol(
            larmor_mhz=method.positive("PVM_FrqWork"),
            nucleus="129Xe" if "129xe" in method.text("PVM_Nucleus1") else None,
            b1_ut=_b1_ut(method, key),
            saturation_s=_saturation_s(method, key),
            hint=f" No list of offsets in its method file fits its {frames} frames.",
        )
        return _offsets(method, key, frames).over(known) if key else known


def _has_reference(method: _Method, key: str) -> bool:
    return key == _SAT_TRANS_LIST and method.text("PVM_SatTransRefScan") == "on"


def _is_live(method: _Method, key: str, frames: int) -> bool:
    """A key may be left over from another protocol."""
    listed = method.numbers(key)
    if len(set(listed)) < 2 or method.is_switched_off(key):
        return False
    return frames % (len(listed) + _has_reference(method, key)) == 0


def _module(method: _Method, key: str | None) -> str:
    is_sat_trans = key == _SAT_TRANS_LIST or method.text("PVM_SatTransOnOff") == "on"
    return "PVM_SatTrans" if is_sat_trans else "PVM_MagTrans"


def _b1_ut(method: _Method, key: str | None) -> float | None:
    amplitude = _AMPLITUDES[_module(method, key)]
    return None if method.is_switched_off(amplitude) else method.positive(amplitude)


def _saturation_s(method: _Method, key: str | None) -> float | None:
    duration = f"{_module(method, key)}ModuleTime"
    milliseconds = None if method.is_switched_off(duration) else method.positive(duration)
    return None if milliseconds is None else milliseconds / 1000


def _unit(method: _Method, key: str) -> str | None:
    if key == _SAT_TRANS_LIST:
        return "hz" if "hz" in method.text("PVM_SatTransFreqUnit") else "ppm"
    if key == "CestArray" and abs(method.numbers(key)).max() <= _BEYOND_ANY_PPM:  # its unit is not documented
        return None
    return "hz"


def _offsets(method: _Method, key: str, frames: int) -> Protocol:
    offsets, unit = method.numbers(key), _unit(method, key)
    note = f"The offsets are {key} of the method file"
    if _has_reference(method, key):
        per_ppm = (method.positive("PVM_FrqWork") or 1) if unit == "hz" else 1
        offsets = np.r_[_REFERENCE_PPM * per_ppm, offsets]
        note += f", after a reference scan without saturation that is listed at {_REFERENCE_PPM:g} ppm"
    repeats = frames // len(offsets)
    repetitions = method.positive("PVM_NRepetitions")
    if repeats not in (method.positive("Number_CESTrepetitions"), repetitions) and frames != repetitions:
        repeats = 1  # the header does not confirm them, so the user has to
    if repeats > 1:
        note += f", repeated {repeats} times"
    # The module switches the power off for the very first frame only, so that of a later repeat is no M0.
    m0_frames = (0,) if _has_reference(method, key) else None
    return Protocol(np.tile(offsets, repeats), unit, m0_frames=m0_frames, notes=(f"{note}.",))
