"""The shapes of a Pulseq file, as runs of equal samples: a block pulse of 15 million samples is one run."""

import re
from dataclasses import dataclass

import numpy as np

from cestkit.data.errors import CestError

MAX_RUNS = 5_000_000
"""Samples that differ from their predecessor, in all shapes together. That is 5 s of shaped pulses at 1 µs."""
MAX_SAMPLES = 10**10
_HEADER = re.compile(r"^[ \t]*shape_id[ \t]+(\d{1,9})\s+num_samples[ \t]+(\d{1,18})[ \t]*$", re.MULTILINE | re.I)


@dataclass(frozen=True, eq=False)
class Runs:
    """A staircase: each of `values` (run,) lasts until its entry in `ends` (run,), counted in raster steps."""

    values: np.ndarray
    ends: np.ndarray

    @property
    def length(self) -> int:
        return int(self.ends[-1])

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    def merged(self) -> "Runs":
        """The same staircase, with equal neighbors joined."""
        is_last = np.r_[self.values[1:] != self.values[:-1], True]
        return Runs(self.values[is_last], self.ends[is_last])

    def samples(self) -> np.ndarray:
        check_runs(self.length)
        return np.repeat(self.values, self.counts)


def check_runs(count: float) -> None:
    if count > MAX_RUNS:
        raise CestError(f"Its shapes expand to more than {MAX_RUNS:,} different samples, which is the limit.")


def parse_shapes(section: str, always_compressed: bool) -> dict[int, Runs]:
    """Each shape of a [SHAPES] section by its number. Since version 1.4, a shape of full length is not compressed."""
    parts = _HEADER.split(section)[1:]
    shapes: dict[int, Runs] = {}
    runs_so_far = 0
    for number, length, body in zip(map(int, parts[::3]), map(int, parts[1::3]), parts[2::3], strict=True):
        stored = finite_numbers(body.split(), f"shape {number}")
        if not 0 < length <= MAX_SAMPLES:
            raise CestError(f"Its shape {number} claims {length:,} samples; the limit is {MAX_SAMPLES:,}.")
        if len(stored) == length and not always_compressed:
            shapes[number] = Runs(stored, np.arange(1, length + 1))
            continue
        slopes, counts = _unpacked(stored.tolist())
        if counts.sum() != length or (counts < 1).any() or (counts % 1).any():
            raise CestError(f"Its shape {number} does not hold the {length:,} samples that it claims.")
        runs = np.where(slopes == 0, 1, counts)
        runs_so_far += runs.sum()
        check_runs(runs_so_far)
        repeats = runs.astype(int)
        ends = np.cumsum(np.repeat(counts / runs, repeats)).astype(np.int64)
        shapes[number] = Runs(np.cumsum(np.repeat(slopes, repeats)), ends)
    return shapes


def finite_numbers(words: list[str] | list[list[str]], place: str) -> np.ndarray:
    try:
        values = np.array(words, float)
    except ValueError as error:
        raise CestError(f"Its {place} holds {str(error).rpartition(': ')[2][:40]}, which is not a number.") from None
    if not np.isfinite(values).all():
        raise CestError(f"Its {place} holds a number that is not finite.")
    return values


def _unpacked(stored: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Differences between samples, and how often each occurs. Two equal ones are followed by how many more."""
    slopes, counts = [], []
    position = 0
    while position < len(stored):
        slopes.append(stored[position])
        if position + 2 < len(stored) and stored[position] == stored[position + 1]:
            counts.append(stored[position + 2] + 2)
            position += 3
        else:
            counts.append(1.0)
            position += 1
    return np.array(slopes), np.array(counts)


def envelope(magnitude: Runs, phase_turns: Runs | None, times: Runs | None) -> tuple[Runs, float]:
    """A pulse's complex envelope, and the length of one step of it in raster steps.

    Each sample holds for one raster step. With `times`, the same goes for samples that lie in the middle of equal
    intervals; any others are corners, joined by straight lines.

    The phase shape is subtracted. The specification gives no sign, but Pulseq-CEST and BMCTool play it so, and the
    published adiabatic spin locks work only that way.
    """
    if any(other is not None and other.length != magnitude.length for other in (phase_turns, times)):
        raise CestError("The shapes of one of its pulses differ in length.")
    signal = Runs(magnitude.values.astype(complex), magnitude.ends)
    if phase_turns is not None:
        ends = np.union1d(magnitude.ends, phase_turns.ends)
        size, turns = (shape.values[np.searchsorted(shape.ends, ends)] for shape in (magnitude, phase_turns))
        signal = Runs(size * np.exp(-2j * np.pi * turns), ends)
    if times is None:
        return signal.merged(), 1.0
    corners = times.samples()
    if corners[0] < 0 or corners[-1] <= 0 or corners[-1] > MAX_SAMPLES or (np.diff(corners) < 0).any():
        raise CestError("The sample times of one of its pulses do not rise from zero.")
    interval = 2 * corners[0]
    if np.allclose(corners, (np.arange(len(corners)) + 0.5) * interval):
        return signal.merged(), interval
    return _joined(corners, signal.samples()).merged(), 1.0


def _joined(corners: np.ndarray, values: np.ndarray) -> Runs:
    """Straight lines between the corners, on the raster. A level line is one run."""
    edges = np.round(np.r_[0, corners]).astype(np.int64)
    spans = np.diff(edges)
    is_level = np.r_[True, values[1:] == values[:-1]]
    runs = np.where(is_level, np.minimum(spans, 1), spans)
    check_runs(runs.sum())
    counts = np.repeat(np.where(is_level, spans, 1), runs)
    if not len(counts):
        raise CestError("One of its pulses is shorter than a raster step.")
    ends = np.cumsum(counts)
    return Runs(np.interp(ends - counts / 2, corners, values, left=0), ends)
