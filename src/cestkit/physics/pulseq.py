"""A Pulseq file as a sequence to play."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.pulseq.file import MAX_BLOCKS, MICROSECOND, Envelope, PulseqFile
from cestkit.io.pulseq.readouts import (
    Readouts,
    hz_per_ppm,
    listed_in_hz,
    listed_m0,
    nominal_mhz,
    played_readouts,
    unrounded_hz,
)
from cestkit.io.pulseq.shapes import Runs
from cestkit.io.text import blaming, read_text
from cestkit.physics.sequence import EVENT, FLAT, PULSE, READ, SATURATION, SPOIL, PulseSequence, pulse_levels

_HARMLESS_EXTENSIONS = {"LABELSET", "LABELINC", "TRIGGERS", "ROTATIONS"}
_PLATEAU = 1 / 16
"""A level stretch that fills this share of its pulse, as a spin lock does, is played in one exact step."""
_MOST_HZ, _LONGEST_S = 1e7, 1e4


@dataclass(frozen=True)
class _Piece:
    """A part of a pulse: `level` times one of the sequence's shapes."""

    start_s: float
    duration_s: float
    shape: int
    level: complex


def load_sequence(path: str | Path) -> PulseSequence:
    """Read the pulses, pauses, spoilers and readouts that a Pulseq file of version 1.3 to 1.5 plays.

    Each ADC block is one readout, and a gradient on its own is an ideal spoiler.

    Parameters
    ----------
    path : the .seq file.

    Examples
    --------
    >>> sequence = ck.load_sequence("protocol.seq")
    """
    path = Path(path).expanduser()
    with blaming(path):
        file = PulseqFile(read_text(path))
        _check_playable(file)
        shapes: list[Runs] = []
        events = _events(file, [_pieces(envelope, shapes) for envelope in file.envelopes])
        readouts = played_readouts(file)
        design_mhz = hz_per_ppm(file) or nominal_mhz(file)
    saturation = np.zeros(len(readouts), SATURATION)
    saturation["hz"], saturation["ppm"] = unrounded_hz(file, readouts.hz), readouts.ppm
    saturation["nutation_hz"], saturation["duration_s"] = readouts.nutation_hz, readouts.saturation_s
    saturation["duty_cycle"] = readouts.duty_cycle
    m0_frames = _m0_frames(file, len(readouts))
    return PulseSequence(events, tuple(shapes), saturation, m0_frames, design_mhz, _pulse_levels(file, readouts))


def _pulse_levels(file: PulseqFile, readouts: Readouts) -> tuple[float, ...]:
    used = readouts.envelope[readouts.nutation_hz > 0]
    if not len(used):
        return (1.0,)
    return pulse_levels(file.envelopes[np.bincount(used).argmax()].runs)


def _check_playable(file: PulseqFile) -> None:
    unsupported = sorted(file.extensions - _HARMLESS_EXTENSIONS)
    if unsupported:
        raise CestError(f"It uses the extension {unsupported[0][:40]}, which the simulator cannot play.")
    blocks = file.blocks
    if not blocks["reads"].any():
        raise CestError("It has no ADC block, so nothing is read out.")
    clashes = {
        "a gradient during a pulse": blocks["has_gradient"] & blocks["pulses"],
        "a gradient during a readout": blocks["has_gradient"] & blocks["reads"],
        "a pulse during a readout": blocks["pulses"] & blocks["reads"],
    }
    for clash, found in clashes.items():
        if found.any():
            raise CestError(
                f"Its block {found.argmax() + 1} plays {clash}, and the simulator does no imaging: "
                "give it the preparation alone, with an ADC block for each image."
            )
    if max(abs(blocks[name]).max() for name in ("hz", "ppm", "amplitude_hz")) > _MOST_HZ:
        raise CestError(f"One of its pulses has a frequency or an amplitude above {_MOST_HZ:g} Hz.")
    if blocks["duration_s"].max() > _LONGEST_S:
        raise CestError(f"One of its blocks lasts over {_LONGEST_S:g} s.")


def _pieces(envelope: Envelope, shapes: list[Runs]) -> list[_Piece]:
    """Cut a pulse into its plateaus and what lies between them, whose shapes are added to `shapes`."""
    runs = envelope.runs
    plateaus = np.flatnonzero(runs.counts >= _PLATEAU * runs.length)
    starts = runs.ends - runs.counts
    pieces = []
    for first, end in pairwise(np.unique(np.r_[0, plateaus, plateaus + 1, len(starts)])):
        start_s, duration_s = envelope.step_s * starts[first], envelope.step_s * (runs.ends[end - 1] - starts[first])
        if end - first == 1:
            pieces.append(_Piece(start_s, duration_s, FLAT, runs.values[first]))
        else:
            peak = abs(runs.values[first:end]).max()
            shapes.append(Runs(runs.values[first:end] / peak, runs.ends[first:end] - starts[first]))
            pieces.append(_Piece(start_s, duration_s, len(shapes) - 1, peak))
    return pieces


def _events(file: PulseqFile, pieces_of: list[list[_Piece]]) -> np.ndarray:
    blocks = file.blocks | {"hz": unrounded_hz(file, file.blocks["hz"])}
    if sum(len(pieces_of[index]) for index in blocks["envelope"][blocks["pulses"]]) > MAX_BLOCKS:
        raise CestError(f"Its pulses have more than {MAX_BLOCKS:,} parts, which is the limit.")
    parts = []  # events, with their blocks and starting times

    def add(kind: int, chosen: np.ndarray, after_s: np.ndarray | float) -> np.ndarray:
        events = np.zeros(len(chosen), EVENT)
        events["kind"], events["shape"] = kind, FLAT
        parts.append((events, chosen, blocks["start_s"][chosen] + after_s))
        return events

    add(SPOIL, np.flatnonzero(blocks["has_gradient"]), 0)
    add(READ, np.flatnonzero(blocks["reads"]), blocks["read_delay_s"][blocks["reads"]])
    for index, pieces in enumerate(pieces_of):
        chosen = np.flatnonzero(blocks["pulses"] & (blocks["envelope"] == index))
        rf = {name: column[chosen] for name, column in blocks.items()}
        for piece in pieces:
            running_s = rf["padding_s"] + piece.start_s  # the phase runs from the end of the delay
            events = add(PULSE, chosen, rf["delay_us"] * MICROSECOND + running_s)
            amplitude_hz = rf["amplitude_hz"] * piece.level
            events["shape"], events["duration_s"] = piece.shape, piece.duration_s
            events["nutation_hz"], events["hz"], events["ppm"] = abs(amplitude_hz), rf["hz"], rf["ppm"]
            events["phase"] = rf["phase"] + np.angle(amplitude_hz) + 2 * np.pi * rf["hz"] * running_s
            events["phase_per_mhz"] = rf["phase_per_mhz"] + 2 * np.pi * rf["ppm"] * running_s

    events, block, start_s = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.lexsort((start_s, block))
    events, start_s = events[order], start_s[order]
    pause_s = start_s - np.r_[0, (start_s + events["duration_s"])[:-1]]
    events["pause_s"] = np.maximum(pause_s.round(8), 0)  # so that equal pauses are equal numbers
    return events


def _m0_frames(file: PulseqFile, count: int) -> tuple[int, ...]:
    """The readouts at `M0_offset`. The list of offsets may be played several times."""
    listed = file.numbers("offsets_hz" if listed_in_hz(file) else "offsets_ppm")
    if listed is None or count % len(listed):
        return ()
    return tuple(np.flatnonzero(np.resize(listed_m0(file, listed), count)).tolist())
