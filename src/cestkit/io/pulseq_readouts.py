"""What a Pulseq file plays before each of its readouts, and at how many Hz per ppm."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.io.pulseq_file import MICROSECOND, PulseqFile

_SAME_FREQUENCY = 1e-4  # the RF table has six digits, and some protocols round to a tenth of a Hz
_ROUNDING = 6e-6
_NOMINAL_FIELD_ERROR = 0.1  # "3 T" scanners range from 2.89 T


@dataclass(frozen=True, eq=False)
class Readouts:
    """The saturation before each readout. All arrays are (readout,), and zero where no saturation is played.

    Attributes
    ----------
    hz, ppm : the two parts of its frequency; the scanner turns the second into Hz itself.
    nutation_hz : the root mean square amplitude of its pulse.
    saturation_s : from the start of its first pulse to the end of its last.
    recovery_s : from the previous readout, or from a preparing pulse, to its start.
    clock_s : the time of the readout.
    """

    hz: np.ndarray
    ppm: np.ndarray
    nutation_hz: np.ndarray
    saturation_s: np.ndarray
    recovery_s: np.ndarray
    clock_s: np.ndarray

    def __len__(self) -> int:
        return len(self.hz)


def played_readouts(file: PulseqFile) -> Readouts:
    """Tell the saturation from pulses that prepare, tip or excite.

    It is the longest-played pulse whose shape the file plays off resonance at least once.
    """
    blocks, envelopes = file.blocks, file.envelopes
    rms = [np.sqrt(np.average(abs(shape.runs.values) ** 2, weights=shape.runs.counts)) for shape in envelopes]
    off_resonance = (blocks["hz"] != 0) | (blocks["ppm"] != 0)
    may_saturate = blocks["pulses"] & np.isin(blocks["envelope"], blocks["envelope"][off_resonance])
    begins_s = blocks["start_s"] + blocks["delay_us"] * MICROSECOND + blocks["padding_s"]
    ends_s = np.where(blocks["reads"], blocks["start_s"] + blocks["duration_s"], begins_s + blocks["pulse_s"])
    quiet_since_s = np.r_[0, np.maximum.accumulate(np.where(blocks["pulses"] | blocks["reads"], ends_s, 0))]

    reading = np.flatnonzero(blocks["reads"])
    rows = np.zeros((len(reading), 5))
    for row, first, last in zip(rows, np.r_[0, reading + 1], reading, strict=False):
        candidates = first + np.flatnonzero(may_saturate[first:last])
        if not len(candidates):
            row[-1] = begins_s[last] - (ends_s[first - 1] if first else 0)
            continue
        shapes = blocks["envelope"][candidates]
        longest = np.bincount(shapes, blocks["pulse_s"][candidates]).argmax()
        train = candidates[shapes == longest]
        nutation_hz = rms[longest] * np.sqrt(np.mean(np.square(blocks["amplitude_hz"][train])))
        saturation_s = ends_s[train[-1]] - begins_s[train[0]]
        recovery_s = begins_s[candidates[0]] - quiet_since_s[candidates[0]]
        row[:] = blocks["hz"][train[0]], blocks["ppm"][train[0]], nutation_hz, saturation_s, recovery_s
    hz, ppm, nutation_hz, saturation_s, recovery_s = rows.T
    return Readouts(hz, ppm, nutation_hz, saturation_s.round(9), recovery_s.round(9), blocks["start_s"][reading])


def nominal_mhz(file: PulseqFile) -> float | None:
    """The frequency that the definitions state, or that their field strength suggests for protons."""
    tesla = file.single("B0")
    return file.single("FREQ") or (tesla and tesla * PROTON_MHZ_PER_T)


def hz_per_ppm(file: PulseqFile) -> float | None:
    """The factor that turns the listed offsets into the frequencies of the RF table, if there is one."""
    listed = file.numbers("offsets_ppm")
    ppm = np.setdiff1d([] if listed is None else listed, 0)
    hz = np.setdiff1d(file.rf["hz"], 0)
    if not len(ppm) or not len(hz):
        return None
    # Either the farthest pulse belongs to a listed offset, or the farthest offset to a pulse.
    factors = np.r_[hz[abs(hz).argmax()] / ppm, hz / ppm[abs(ppm).argmax()]]
    stated, nominal = file.single("FREQ"), nominal_mhz(file)
    if stated:
        factors = np.r_[stated, factors]
    if nominal and (abs(factors / nominal - 1) < _NOMINAL_FIELD_ERROR).any():
        factors = factors[abs(factors / nominal - 1) < _NOMINAL_FIELD_ERROR]
    factors = factors[factors > 0]
    matches = np.array([_nearest(hz, factor * ppm, _SAME_FREQUENCY)[1].sum() for factor in factors])
    if not len(matches) or matches.max() < min(len(hz), len(ppm)) / 2:
        return None
    best = factors[matches == matches.max()]
    if not nominal and not np.allclose(best, best[0], rtol=_SAME_FREQUENCY):
        return None
    if best[0] == stated:
        return stated
    played, is_match = _nearest(hz, best[0] * ppm, _SAME_FREQUENCY)
    return float(np.median(played[is_match] / ppm[is_match]))


def unrounded_hz(file: PulseqFile, hz: np.ndarray) -> np.ndarray:
    """Frequencies of the RF table with the digits after the sixth, which the list of offsets still has."""
    factor, listed = hz_per_ppm(file), file.numbers("offsets_ppm")
    if factor is None or listed is None:
        return hz
    exact, is_match = _nearest(np.unique(listed) * factor, hz, _ROUNDING)
    return np.where(is_match, exact, hz)


def _nearest(rising: np.ndarray, wanted: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest of the `rising` values to each wanted one, and whether it is within this share of it."""
    nearest = rising[np.searchsorted((rising[1:] + rising[:-1]) / 2, wanted)]
    return nearest, abs(nearest - wanted) <= tolerance * abs(wanted)
