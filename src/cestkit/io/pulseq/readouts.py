"""What a Pulseq file plays before each of its readouts, and at how many Hz per ppm."""

from dataclasses import dataclass, fields

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.io.pulseq.file import MICROSECOND, PulseqFile

_SAME_FREQUENCY = 1e-4  # the RF table has six digits, and some protocols round to a tenth of a Hz
_ROUNDING = 6e-6
_LONGEST_OTHER_PULSE_S = 0.04
_DECIMALS_OF_SECONDS = 7
_NOMINAL_FIELD_ERROR = 0.1  # "3 T" scanners range from 2.89 T


@dataclass(frozen=True, eq=False)
class Readouts:
    """The saturation before each readout. All arrays are (readout,), and zero where no saturation is played.

    Attributes
    ----------
    hz, ppm : the two parts of its frequency; the scanner turns the second into Hz itself.
    nutation_hz : the root mean square amplitude of its pulse.
    recovery_s : from the previous readout, or from a preparing pulse, to its start.
    saturation_s : from the start of its first pulse to the end of its last.
    duty_cycle : the share of that time in which its pulse is on.
    envelope : the index of its pulse's shape.
    """

    hz: np.ndarray
    ppm: np.ndarray
    nutation_hz: np.ndarray
    recovery_s: np.ndarray
    saturation_s: np.ndarray
    duty_cycle: np.ndarray
    envelope: np.ndarray

    def __len__(self) -> int:
        return len(self.hz)


def played_readouts(file: PulseqFile) -> Readouts:
    """Tell the saturation from pulses that prepare, tip or excite.

    It is the longest-played pulse whose shape the file plays off resonance at least once, or that is too long
    to do anything else.
    """
    blocks, envelopes = file.blocks, file.envelopes
    rms = [np.sqrt(np.average(abs(shape.runs.values) ** 2, weights=shape.runs.counts)) for shape in envelopes]
    off_resonance = (blocks["hz"] != 0) | (blocks["ppm"] != 0)
    may_saturate = blocks["pulses"] & np.isin(blocks["envelope"], blocks["envelope"][off_resonance])
    may_saturate |= blocks["pulse_s"] > _LONGEST_OTHER_PULSE_S
    begins_s = blocks["start_s"] + blocks["delay_us"] * MICROSECOND + blocks["padding_s"]
    ends_s = np.where(blocks["reads"], blocks["start_s"] + blocks["duration_s"], begins_s + blocks["pulse_s"])
    quiet_since_s = np.r_[0, np.maximum.accumulate(np.where(blocks["pulses"] | blocks["reads"], ends_s, 0))]

    reading = np.flatnonzero(blocks["reads"])
    zeros = {field.name: np.zeros(len(reading)) for field in fields(Readouts)}
    found = Readouts(**zeros | {"envelope": np.zeros(len(reading), int)})
    for row, (first, last) in enumerate(zip(np.r_[0, reading + 1], reading, strict=False)):
        candidates = first + np.flatnonzero(may_saturate[first:last])
        if not len(candidates):
            continue
        shapes = blocks["envelope"][candidates]
        found.envelope[row] = longest = np.bincount(shapes, blocks["pulse_s"][candidates]).argmax()
        train = candidates[shapes == longest]
        found.hz[row], found.ppm[row] = blocks["hz"][train[0]], blocks["ppm"][train[0]]
        found.nutation_hz[row] = rms[longest] * np.sqrt(np.mean(np.square(blocks["amplitude_hz"][train])))
        found.recovery_s[row] = round(begins_s[candidates[0]] - quiet_since_s[candidates[0]], _DECIMALS_OF_SECONDS)
        saturation_s = ends_s[train[-1]] - begins_s[train[0]]
        found.saturation_s[row] = round(saturation_s, _DECIMALS_OF_SECONDS)
        found.duty_cycle[row] = blocks["pulse_s"][train].sum() / saturation_s
    return found


def nominal_mhz(file: PulseqFile) -> float | None:
    """The frequency that the definitions state, or that their field strength suggests for protons."""
    tesla = file.single("B0")
    return file.single("FREQ") or (tesla and tesla * PROTON_MHZ_PER_T)


def listed_in_hz(file: PulseqFile) -> bool:
    return "offsets_hz" in file.definitions and "offsets_ppm" not in file.definitions


def listed_m0(file: PulseqFile, listed: np.ndarray) -> np.ndarray:
    """For each listed offset, whether it is an `M0_offset`. Beside a list in Hz, that may be in either unit."""
    stated = file.numbers("M0_offset")
    if stated is None:
        return np.zeros(len(listed), bool)
    if not listed_in_hz(file):
        return _nearest(np.unique(stated), listed, _SAME_FREQUENCY)[1]
    in_either_unit = np.unique([stated, stated * (nominal_mhz(file) or 1)])
    return _nearest(in_either_unit, listed, _NOMINAL_FIELD_ERROR)[1] & (abs(listed) == abs(listed).max())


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
