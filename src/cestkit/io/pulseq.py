"""What a Pulseq-CEST file says about the frames of a scan. What is played wins over what is listed."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import to_number
from cestkit.io.pulseq_file import PulseqFile
from cestkit.io.pulseq_readouts import Readouts, hz_per_ppm, played_readouts
from cestkit.io.stored import Protocol
from cestkit.io.text import blaming, read_text

_B1_KEYS = ("B1", "B1rms", "B1cwpe")  # B1pa is not the amplitude in every file
_OPTIONAL_KEYS = (*_B1_KEYS, "M0_offset", "FREQ", "B0", "tp", "Tsat", "Trec", "TI")
_SAME_OFFSET_PPM = 0.005


def read_pulseq(path: Path) -> Protocol:
    with blaming(path):
        return parse_pulseq(read_text(path))


def parse_pulseq(text: str) -> Protocol:
    file = PulseqFile(text)
    listed = _listed_offsets(file)
    offsets, notes = listed, _words_for_numbers(file)
    try:
        design_mhz, readouts = _design_mhz(file), _readouts(file)
    except CestError as error:
        design_mhz, readouts = file.single("FREQ"), None
        if design_mhz is None:
            raise
        notes.append(f"Only the definitions of the protocol were read. {error}")
    if readouts is not None and len(readouts) == len(listed):
        offsets = _played_offsets(listed, readouts, design_mhz)
        if offsets is not listed:
            notes.append("The protocol plays other offsets than it lists, and the played ones were taken.")
    m0_offset, recovery = file.numbers("M0_offset"), file.numbers("Trec")
    m0_frames = np.flatnonzero(np.isin(listed, [] if m0_offset is None else m0_offset))
    return Protocol(
        offsets,
        "ppm",
        design_mhz=design_mhz,
        b1_ut=next(filter(None, map(file.single, _B1_KEYS)), None),
        pulse_s=file.single("tp"),
        m0_frames=tuple(m0_frames.tolist()) or None,
        delays_s=None if offsets.any() else file.numbers("TI"),
        recovery_varies=recovery is not None and len(set(recovery[1:])) > 1,
        notes=tuple(notes),
    )


def _listed_offsets(file: PulseqFile) -> np.ndarray:
    if "offsets_ppm" not in file.definitions:
        raise CestError("Its [DEFINITIONS] have no offsets_ppm: give the offsets as a list.")
    offsets = file.numbers("offsets_ppm")
    if offsets is None:
        raise CestError(f"Its offsets_ppm holds {_first_word(file, 'offsets_ppm')!r}, which is not a number.")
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


def _played_offsets(listed: np.ndarray, readouts: Readouts, design_mhz: float | None) -> np.ndarray:
    """`listed` itself if it agrees with what is played, as it is the more exact."""
    if design_mhz is None and readouts.hz.any():
        return listed
    played = readouts.ppm + readouts.hz / (design_mhz or 1)
    agrees = (readouts.nutation_hz == 0) | np.isclose(played, listed, rtol=1e-3, atol=_SAME_OFFSET_PPM)
    return listed if agrees.all() else np.where(agrees, listed, played)
