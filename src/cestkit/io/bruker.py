"""Bruker ParaVision scan folders, with the offsets, B1 and frequency of their method file."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from brukerapi.dataset import Dataset
from brukerapi.jcampdx import JCAMPDX

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of
from cestkit.io.stored import LPS_TO_RAS, Protocol, Stored, check_complete, check_size, nucleus_named
from cestkit.io.tables.conditions import shape_named
from cestkit.io.text import reading

_SUBJECT = ("VisuSubjectName", "VisuSubjectId")
_SAT_TRANS_LIST = "PVM_SatTransFreqValues"
_LISTS = (_SAT_TRANS_LIST, "MT_Offsets_NoM0", "SatFreqList", "Cest_Offsets", "CestArray", "PVM_MagTransFL")
_AMPLITUDES = {"PVM_SatTrans": "PVM_SatTransPulseAmpl_uT", "PVM_MagTrans": "PVM_MagTransPower"}
"""The saturation modules of ParaVision 360 and of earlier versions, and where each has its B1."""
_TRAINS = {
    "PVM_SatTrans": ("PVM_SatTransPulse", "PVM_SatTransNPulses", "PVM_SatTransInterPulseDelay"),
    "PVM_MagTrans": ("PVM_MagTransPulse1", "PVM_MagTransPulsNumb", "PVM_MagTransInterDelay"),
}
"""Each module's pulse, their number, and the pause between them in ms."""
_LENGTH_MS, _FLIP_DEG, _MEAN, _MEAN_SQUARE = 0, 2, 6, 7
"""Places in the description of a pulse. The means are of its shape, whose peak is 1."""
_REFERENCE_PPM = -300.0
"""The offset under which a frame without saturation is listed, as is usual in Pulseq-CEST."""
_BEYOND_ANY_PPM = 1000


def read_bruker(scan: Path, images: Path) -> Stored:
    """`images` is a 2dseq file under the `scan` folder's pdata."""
    with reading(images, "a ParaVision scan"), warnings.catch_warnings(action="ignore"):
        visu = JCAMPDX(images.with_name("visu_pars"))
        size = [*visu.get_list("VisuCoreSize"), visu.get_int("VisuCoreFrameCount")]
        bits = int(visu.get_str("VisuCoreWordType").strip("_").split("BIT")[0])
        check_complete(images.stat().st_size, check_size(size) * bits // 8)
        dataset = Dataset(images)
        data, groups = dataset.data, [str(name).strip("<>") for name in dataset.dim_type]  # as brukerapi 0.4.2 has them
        slices = [axis for axis, name in enumerate(groups) if name == "FG_SLICE"]
        frames_are_2d = len(size) == 3
        if frames_are_2d and slices:  # the slices are a frame group, which may come after the offsets
            data = np.moveaxis(data, slices[0], 2)
        elif frames_are_2d:
            data = data[:, :, None]
        elif slices and data.shape[slices[0]] > 1:
            raise CestError("It has several 3-D slabs, which cestkit cannot place on one grid.")
        data = data.reshape((*data.shape[:3], -1), order="F")
        patient = patient_of(*(visu.get_value(key) if key in visu else None for key in _SUBJECT))
        return Stored(data, LPS_TO_RAS @ dataset.affine, replace(read_method(scan, data.shape[3]), patient=patient))


@dataclass(frozen=True)
class _Method:
    parameters: JCAMPDX

    def numbers(self, key: str) -> np.ndarray:
        return np.asarray(self.parameters.get_value(key, []), float).ravel()

    def positive(self, key: str) -> float | None:
        """The key's first value, unless that is not above 0 or its module is off."""
        values = self.numbers(key)
        if not len(values) or values[0] <= 0 or self.is_switched_off(key):
            return None
        return float(values[0])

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
        module = _module(method, key)
        known = Protocol(
            larmor_mhz=method.positive("PVM_FrqWork"),
            nucleus=nucleus_named(method.text("PVM_Nucleus1")),
            b1_ut=method.positive(_AMPLITUDES[module]),
            saturation_s=_saturation_s(method, module),
            hint=f" No list of offsets in its method file fits its {frames} frames.",
        )
        known = _train(method, module).over(known)
        if len(method.numbers("Fp_SatPows")) == frames:
            return _schedule(method, module, known)
        if key is None:
            return known
        return _offsets(method, key, frames).over(known)


def _has_reference(method: _Method, key: str) -> bool:
    return key == _SAT_TRANS_LIST and method.text("PVM_SatTransRefScan") == "on"


def _is_live(method: _Method, key: str, frames: int) -> bool:
    """A key may be left over from another protocol."""
    listed = method.numbers(key)
    if len(set(listed)) < 2 or method.is_switched_off(key):
        return False
    return frames % (len(listed) + _has_reference(method, key)) == 0


def _module(method: _Method, key: str | None) -> str:
    if key == _SAT_TRANS_LIST or method.text("PVM_SatTransOnOff") == "on":
        return "PVM_SatTrans"
    return "PVM_MagTrans"


def _saturation_s(method: _Method, module: str) -> float | None:
    milliseconds = method.positive(f"{module}ModuleTime")
    return milliseconds and milliseconds / 1000


def _train(method: _Method, module: str) -> Protocol:
    """The pulses of a module. The amplitude of a shaped one becomes its root mean square, by way of its flip angle."""
    pulse_key, count_key, pause_key = _TRAINS[module]
    pulse, count = method.parameters.get_value(pulse_key, []), method.positive(count_key)
    if not count or len(pulse) <= _MEAN_SQUARE:
        return Protocol()
    shape, length_ms = shape_named(method.text(f"{pulse_key}Enum").strip("<>").removesuffix(".exc")), pulse[_LENGTH_MS]
    b1_ut = None
    if shape not in (None, "block"):
        peak_ut = 1000 * pulse[_FLIP_DEG] / (360 * PROTON_MHZ_PER_T * length_ms * pulse[_MEAN])
        b1_ut = round(peak_ut * pulse[_MEAN_SQUARE] ** 0.5, 3)
    duty_cycle = length_ms / (length_ms + (method.positive(pause_key) or 0)) if count > 1 else None
    return Protocol(b1_ut=b1_ut, pulse_shape=shape, pulses=int(count), duty_cycle=duty_cycle)


def _schedule(method: _Method, module: str, known: Protocol) -> Protocol:
    """The lists of the fingerprinting methods, which also serve QUESP: µT, ms for each pulse, and s of recovery.

    Fp_SatOffset is in Hz, but for the versions that have it in ppm beside Fp_SatOffsetHz.
    """
    key = "Fp_SatOffsetHz" if len(method.numbers("Fp_SatOffsetHz")) else "Fp_SatOffset"
    b1_ut, pulse_ms, flips = map(method.numbers, ("Fp_SatPows", "Fp_SatDur", "Fp_FlipAngle"))
    count, pause_ms = known.pulses or 1, method.positive(_TRAINS[module][2]) or 0
    is_locked = method.numbers("Fp_SLflag") > 0
    notes = []
    if is_locked.any() and not is_locked.all():
        notes.append("Only some frames of the schedule are spin locks, and all are taken for plain pulses.")
    schedule = Protocol(
        method.numbers(key),
        "hz",
        origin=f"The offsets, powers and times are {key} and the other lists of the method file's schedule.",
        b1_ut=b1_ut,
        saturation_s=(count * (pulse_ms + pause_ms) - pause_ms) / 1000,
        recovery_s=method.numbers("Fp_TRDels") if len(method.numbers("Fp_TRDels")) else None,
        pulse_shape="spin-lock" if is_locked.any() and is_locked.all() else None,
        duty_cycle=float(np.median(pulse_ms / (pulse_ms + pause_ms))) if count > 1 else None,
        flip_deg=float(flips[0]) if len(set(flips)) == 1 else None,
        m0_frames=tuple(np.flatnonzero(b1_ut == 0).tolist()) or None,
        notes=tuple(notes),
    )
    return schedule.over(known)


def _unit(method: _Method, key: str) -> str | None:
    if key == _SAT_TRANS_LIST:
        return "hz" if "hz" in method.text("PVM_SatTransFreqUnit") else "ppm"
    if key == "CestArray" and abs(method.numbers(key)).max() <= _BEYOND_ANY_PPM:  # its unit is not documented
        return None
    return "hz"


def _offsets(method: _Method, key: str, frames: int) -> Protocol:
    offsets, unit = method.numbers(key), _unit(method, key)
    note = f"The offsets are {key} of the method file"
    m0_frames = None
    if _has_reference(method, key):
        reference = _REFERENCE_PPM
        if unit == "hz":
            reference *= method.positive("PVM_FrqWork") or 1
        offsets = np.r_[reference, offsets]
        note += f", after a reference scan without saturation that is listed at {_REFERENCE_PPM:g} ppm"
        # The module switches the power off for the very first frame only, so that of a later repeat is no M0.
        m0_frames = (0,)
    repeats = frames // len(offsets)
    repetitions = method.positive("PVM_NRepetitions")
    if repeats not in (method.positive("Number_CESTrepetitions"), repetitions) and frames != repetitions:
        repeats = 1  # the header does not confirm them, so the user has to
    if repeats > 1:
        note += f", repeated {repeats} times"
    return Protocol(np.tile(offsets, repeats), unit, origin=f"{note}.", m0_frames=m0_frames)
