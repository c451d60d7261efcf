"""What a Pulseq-CEST file says about the frames of a scan. What is played wins over what is listed."""

from pathlib import Path

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T, PerFrame
from cestkit.data.errors import CestError
from cestkit.io.numbers import to_number
from cestkit.io.pulseq.file import PulseqFile
from cestkit.io.pulseq.readouts import Readouts, hz_per_ppm, listed_in_hz, listed_m0, played_readouts
from cestkit.io.stored import Protocol
from cestkit.io.text import blaming, read_text

_B1_KEYS = ("B1", "B1rms", "B1cwpe")  # B1pa is not the amplitude in every file
_OPTIONAL_KEYS = (*_B1_KEYS, "M0_offset", "FREQ", "B0", "tp", "Tsat", "Trec", "TI")
_LONGEST_WASABI_S = 0.1
_SAME_OFFSET_PPM, _SAME_OFFSET_HZ, _SAME_SETTING = 0.005, 0.5, 0.01


def read_pulseq(path: Path) -> Protocol:
    with blaming(path):
        return parse_pulseq(read_text(path))


def parse_pulseq(text: str) -> Protocol:
    file = PulseqFile(text)
    listed = _listed_offsets(file)
    notes = _words_for_numbers(file)
    try:
        design_mhz, readouts = _design_mhz(file), _readouts(file)
    except CestError as error:
        design_mhz, readouts = file.single("FREQ"), None
        if design_mhz is None:
            raise
        notes.append(f"Only the definitions of the protocol were read. {error}")
    is_m0 = listed_m0(file, listed)
    settings = _listed_settings(file, listed)
    if readouts is not None and len(readouts) and len(readouts) % len(listed) == 0:
        settings = _played_settings(file, readouts, is_m0, settings)
    frames = max(len(listed), *map(_count, settings.values()))
    offsets, is_m0 = np.resize(listed, frames), np.resize(is_m0, frames)  # levels go through the list in turn
    if readouts is not None and len(readouts) == frames:
        played = _played_offsets(offsets, readouts, design_mhz, listed_in_hz(file))
        if (played != offsets).any():
            notes.append("The protocol plays other offsets than it lists, and the played ones were taken.")
        offsets = played
    recovery_s, recovery_varies = _recovery(file, frames, settings["saturation_s"])
    return Protocol(
        offsets,
        "hz" if listed_in_hz(file) else "ppm",
        design_mhz=design_mhz,
        b1_ut=settings["b1_ut"],
        pulse_s=file.single("tp"),
        saturation_s=settings["saturation_s"],
        recovery_s=recovery_s,
        m0_frames=tuple(np.flatnonzero(is_m0).tolist()) or None,
        delays_s=None if offsets.any() else file.numbers("TI"),
        recovery_varies=recovery_varies,
        notes=tuple(notes),
    )


def _recovery(file: PulseqFile, frames: int, saturation_s: PerFrame) -> tuple[PerFrame, bool]:
    """The recovery time, and whether it varies as in WASABITI. A fingerprint varies it too, but saturates longer."""
    listed = file.numbers("Trec")
    varies = listed is not None and len(set(listed[1:])) > 1  # the first is M0's
    is_long = saturation_s is not None and np.max(saturation_s) > _LONGEST_WASABI_S
    if varies and _count(listed) == frames and is_long:
        return listed, False
    return file.single("Trec"), varies


def _listed_settings(file: PulseqFile, listed: np.ndarray) -> dict[str, PerFrame]:
    """B1 and the saturation time, each as one number or one a frame. If both list levels, their order is unknown."""
    b1_lists = [values for values in map(file.numbers, _B1_KEYS) if values is not None and values.max() > 0]
    b1_ut, saturation_s = _by_frame(next(iter(b1_lists), None), listed), _by_frame(file.numbers("Tsat"), listed)
    if len({_count(b1_ut), _count(saturation_s)} - {1}) > 1:
        saturation_s = None
    return {"b1_ut": b1_ut, "saturation_s": saturation_s}


def _count(setting: PerFrame) -> int:
    return np.asarray(setting).size


def _by_frame(values: np.ndarray | None, listed: np.ndarray) -> PerFrame:
    """A list holds a value for each offset, or for each pass through them. Passes are listed once or in full."""
    if values is None or values.max() <= 0 or values.min() < 0:
        return None
    if len(set(values)) == 1:
        return float(values[0])
    if len(values) == len(listed):
        return values
    one_pass = len(listed) // len(values)
    is_listed_in_full = np.array_equal(listed, np.tile(listed[:one_pass], len(values)))
    return np.repeat(values, one_pass if is_listed_in_full else len(listed))


def _played_settings(
    file: PulseqFile, readouts: Readouts, is_m0: np.ndarray, listed: dict[str, PerFrame]
) -> dict[str, PerFrame]:
    """A setting that the pulses vary counts as played. Some protocols define only the last of their B1 levels."""
    is_spectrum = ~np.resize(is_m0, len(readouts)) & (readouts.nutation_hz > 0)
    if not is_spectrum.any():
        return listed
    played = {"b1_ut": (readouts.nutation_hz / _hz_per_ut(file)).round(3), "saturation_s": readouts.saturation_s}
    settings: dict[str, PerFrame] = {}
    for name, values in played.items():
        stated, of_spectrum = listed[name], values[is_spectrum]
        varies = np.ptp(of_spectrum) > _SAME_SETTING * of_spectrum.max()
        if varies and not (_count(stated) == len(values) and _alike(stated, values)):
            settings[name] = values
        elif varies or isinstance(stated, float):
            settings[name] = stated
        else:
            settings[name] = float(np.median(of_spectrum))
    return settings


def _alike(stated: PerFrame, played: np.ndarray) -> bool:
    """Whether the stated values are the played ones by another convention, such as the mean in place of the RMS."""
    values = np.asarray(stated)
    return bool(np.allclose(values * played.max(), played * values.max(), rtol=2 * _SAME_SETTING))


def _hz_per_ut(file: PulseqFile) -> float:
    """The gyromagnetic ratio over 2π: that of protons, unless the frequency and the field tell of another nucleus."""
    mhz, tesla = file.single("FREQ"), file.single("B0")
    if mhz and tesla and mhz / tesla < PROTON_MHZ_PER_T / 3:
        return mhz / tesla
    return PROTON_MHZ_PER_T


def _listed_offsets(file: PulseqFile) -> np.ndarray:
    key = "offsets_hz" if listed_in_hz(file) else "offsets_ppm"
    if key not in file.definitions:
        raise CestError("Its [DEFINITIONS] have no offsets_ppm or offsets_hz: give the offsets as a list.")
    offsets = file.numbers(key)
    if offsets is None:
        raise CestError(f"Its {key} holds {_first_word(file, key)!r}, which is not a number.")
    return offsets


def _first_word(file: PulseqFile, key: str) -> str | None:
    return next((word[:40] for word in file.definitions.get(key.lower(), []) if to_number(word) is None), None)


def _words_for_numbers(file: PulseqFile) -> list[str]:
    """A note on each definition that is lost. NaN is how protocols say that a value does not apply."""
    words = {key: _first_word(file, key) for key in _OPTIONAL_KEYS}
    return [
        f"The protocol's {key} is {word!r}, which is not a number, so it was left out."
        for key, word in words.items()
        if word is not None and word.lower() != "nan"
    ]


def _design_mhz(file: PulseqFile) -> float | None:
    """The frequency at which the ppm became Hz; None if that is unknown, or left to the scanner."""
    if not file.sections.get("RF", "").strip():
        return file.single("FREQ")
    played = hz_per_ppm(file)
    if played is None and file.rf["ppm"].any():
        return None
    return played or file.single("FREQ")


def _readouts(file: PulseqFile) -> Readouts | None:
    """None for a file that has the definitions of a protocol but nothing to play."""
    if not all(file.sections.get(name, "").strip() for name in ("RF", "ADC", "SHAPES")):
        return None
    return played_readouts(file)


def _played_offsets(listed: np.ndarray, readouts: Readouts, design_mhz: float | None, in_hz: bool) -> np.ndarray:
    """A listed offset stays where it agrees with what is played, as it is the more exact."""
    if design_mhz is None and (readouts.ppm if in_hz else readouts.hz).any():
        return listed
    played = readouts.ppm + readouts.hz / (design_mhz or 1)
    if in_hz:
        played = played * (design_mhz or 1)
    rounding = _SAME_OFFSET_HZ if in_hz else _SAME_OFFSET_PPM
    agrees = (readouts.nutation_hz == 0) | np.isclose(played, listed, rtol=1e-3, atol=rounding)
    return np.where(agrees, listed, played)
