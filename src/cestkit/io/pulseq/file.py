"""The one parser of Pulseq files, versions 1.3 to 1.5: definitions, and the blocks that are played.

Only the definitions are read at once, so that a file gives its offsets even if its blocks cannot be played.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import to_number
from cestkit.io.pulseq.shapes import Runs, check_runs, envelope, finite_numbers, parse_shapes

MAX_BLOCKS = 1_000_000
MICROSECOND, NANOSECOND = 1e-6, 1e-9
Table = dict[str, np.ndarray]
"""Equally long columns by name."""

_COLUMNS = {  # section: the minor version from which each layout holds
    "BLOCKS": {3: "id delay rf gx gy gz adc extension", 4: "id duration rf gx gy gz adc extension"},
    "RF": {
        3: "id amplitude_hz magnitude phase_shape delay_us hz phase",
        4: "id amplitude_hz magnitude phase_shape times delay_us hz phase",
        5: "id amplitude_hz magnitude phase_shape times center delay_us ppm phase_per_mhz hz phase",
    },
    "GRADIENTS": {3: "id amplitude shape delay_us"},
    "TRAP": {3: "id amplitude rise_us flat_us fall_us delay_us"},
    "ADC": {3: "id count dwell_ns delay_us hz phase", 5: "id count dwell_ns delay_us ppm phase_per_mhz hz phase shape"},
    "DELAYS": {3: "id delay_us"},
}
_SILENT = 1e-6  # of the peak; compression leaves about this much in place of zero
_AXES = ("gx", "gy", "gz")
_GRADIENT_RASTER_S = 10e-6  # of version 1.3, which has no definition for it
_HEADING = re.compile(r"^[ \t]*\[([A-Za-z]+)\][ \t]*$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Envelope:
    """A pulse's complex shape, whose steps last `step_s` each."""

    runs: Runs
    step_s: float

    @property
    def duration_s(self) -> float:
        return self.runs.length * self.step_s

    def trimmed(self) -> tuple[float, "Envelope"]:
        """When the pulse really begins, and its shape without the zeros that pad it."""
        size = abs(self.runs.values)
        is_on = np.flatnonzero(size >= _SILENT * size.max())
        start = self.runs.ends[is_on[0]] - self.runs.counts[is_on[0]]
        kept = slice(is_on[0], is_on[-1] + 1)
        return start * self.step_s, Envelope(Runs(self.runs.values[kept], self.runs.ends[kept] - start), self.step_s)


class PulseqFile:
    """The sections of a Pulseq file."""

    def __init__(self, text: str) -> None:
        parts = _HEADING.split(re.sub(r"#.*", "", text))[1:]
        self.sections = {name.upper(): body for name, body in zip(parts[::2], parts[1::2], strict=True)}
        if "BLOCKS" not in self.sections:
            raise CestError("It has no [BLOCKS] section, so it is not a Pulseq file, or it was cut short.")
        self.definitions = self._keyed("DEFINITIONS")

    def _keyed(self, section: str) -> dict[str, list[str]]:
        lines = (line.split() for line in self.sections.get(section, "").splitlines())
        return {words[0].lower(): words[1:] for words in lines if len(words) > 1}

    def numbers(self, key: str) -> np.ndarray | None:
        """The values of a definition, or None if it is missing or holds a word."""
        values = [to_number(word) for word in self.definitions.get(key.lower(), [])]
        if not values or None in values:
            return None
        return np.array(values)

    def single(self, key: str) -> float | None:
        """The value of a definition, if it has just one and that is above zero."""
        values = self.numbers(key)
        if values is None or len(set(values)) > 1 or values[0] <= 0:
            return None
        return float(values[0])

    @cached_property
    def minor_version(self) -> int:
        version = self._keyed("VERSION")
        stated = ".".join(version.get(part, ["?"])[0] for part in ("major", "minor"))
        if stated not in ("1.3", "1.4", "1.5"):
            raise CestError(f"Its Pulseq version is {stated[:20]}, and only 1.3 to 1.5 are supported.")
        return int(stated[-1])

    @cached_property
    def extensions(self) -> set[str]:
        """The names of the extensions that the file uses."""
        text = "\n".join(body for name, body in self.sections.items() if name != "DEFINITIONS")
        return {name.upper() for name in re.findall(r"^[ \t]*extension[ \t]+(\w+)", text, re.MULTILINE)}

    def table(self, section: str) -> Table:
        """The rows of a section of events."""
        layouts = _COLUMNS[section]
        names = layouts[max(version for version in layouts if version <= self.minor_version)].split()
        lines = self.sections.get(section, "").partition("extension")[0].splitlines()
        if len(lines) > MAX_BLOCKS:
            raise CestError(f"Its [{section}] section has over {MAX_BLOCKS:,} rows, which is the limit.")
        rows = [words for line in lines if (words := line.split())]
        has_use = section == "RF" and self.minor_version >= 5  # a letter, in the last column
        for words in rows:
            if len(words) != len(names) + has_use:
                raise CestError(
                    f"The row '{' '.join(words)[:60]}' of its [{section}] section has {len(words)} entries, "
                    f"where Pulseq 1.{self.minor_version} has {len(names) + has_use}."
                )
        values = finite_numbers([words[: len(names)] for words in rows], f"[{section}] section")
        return dict(zip(names, values.reshape(-1, len(names)).T, strict=True))

    @cached_property
    def rf(self) -> Table:
        """The RF events. Columns that older versions lack are zero."""
        rf = self.table("RF")
        return {name: np.zeros_like(rf["id"]) for name in ("times", "ppm", "phase_per_mhz")} | rf

    @cached_property
    def _shapes(self) -> dict[int, Runs]:
        return parse_shapes(self.sections.get("SHAPES", ""), always_compressed=self.minor_version < 4)

    def _shape(self, number: float) -> Runs:
        if number not in self._shapes:
            raise CestError(f"It uses the shape {number:g}, which is missing: the file may be cut short.")
        return self._shapes[int(number)]

    def _raster_s(self, key: str) -> float:
        raster_s = self.single(key)
        if raster_s is None:
            raise CestError(f"Its [DEFINITIONS] have no {key}, which Pulseq 1.{self.minor_version} requires.")
        return raster_s

    @cached_property
    def _padded_envelopes(self) -> tuple[list[Envelope], np.ndarray]:
        """The different pulse shapes, and the index among them of each RF event."""
        raster_s = MICROSECOND if self.minor_version < 4 else self._raster_s("RadiofrequencyRasterTime")
        numbers = np.column_stack([self.rf[name] for name in ("magnitude", "phase_shape", "times")])
        different, index = np.unique(numbers, axis=0, return_inverse=True)
        envelopes, runs_so_far = [], 0
        for magnitude, *others in different:
            phase, times = (self._shape(number) if number else None for number in others)
            runs, rasters = envelope(self._shape(magnitude), phase, times)
            runs_so_far += len(runs.values)
            check_runs(runs_so_far)
            envelopes.append(Envelope(runs, rasters * raster_s))
        return envelopes, index

    @cached_property
    def envelopes(self) -> list[Envelope]:
        """The different pulse shapes, without padding."""
        return [shape.trimmed()[1] for shape in self._padded_envelopes[0]]

    @cached_property
    def blocks(self) -> Table:
        """A row for each block.

        The columns are `start_s` and `duration_s`; `has_gradient`; `reads` and `read_delay_s`; and `pulses`, with the
        columns of `rf`, which are zero where there is no pulse. The pulse's `envelope`, an index into `envelopes`,
        begins `padding_s` after its delay and lasts `pulse_s`.
        """
        rows = self.table("BLOCKS")
        padded, index = self._padded_envelopes
        timing = {
            "envelope": index,
            "padded_s": np.array([shape.duration_s for shape in padded])[index],
            "padding_s": np.array([shape.trimmed()[0] for shape in padded])[index],
            "pulse_s": np.array([shape.duration_s for shape in self.envelopes])[index],
        }
        pulse = _looked_up(rows["rf"], self.rf | timing, "RF event")
        adc = _looked_up(rows["adc"], self.table("ADC"), "ADC event")
        rf_end_s = pulse["delay_us"] * MICROSECOND + pulse["padded_s"]
        if self.minor_version >= 4:
            duration_s = np.maximum(rows["duration"] * self._raster_s("BlockDurationRaster"), rf_end_s)
        else:  # a block lasts as long as its longest event
            gradients = self._gradient_durations()
            ends_s = [_looked_up(rows[axis], gradients, "gradient")["end_us"] * MICROSECOND for axis in _AXES]
            ends_s.append(_looked_up(rows["delay"], self.table("DELAYS"), "delay")["delay_us"] * MICROSECOND)
            ends_s.append(adc["delay_us"] * MICROSECOND + adc["count"] * adc["dwell_ns"] * NANOSECOND)
            duration_s = np.max([*ends_s, rf_end_s], axis=0)
        if (pulse["delay_us"] < 0).any() or (adc["delay_us"] < 0).any():
            raise CestError("One of its events has a negative delay.")
        return pulse | {
            "envelope": pulse["envelope"].astype(int),
            "pulses": rows["rf"] != 0,
            "start_s": np.cumsum(duration_s) - duration_s,
            "duration_s": duration_s,
            "has_gradient": np.any([rows[axis] != 0 for axis in _AXES], axis=0),
            "reads": rows["adc"] != 0,
            "read_delay_s": adc["delay_us"] * MICROSECOND,
        }

    def _gradient_durations(self) -> Table:
        trapezoids, shaped = self.table("TRAP"), self.table("GRADIENTS")
        samples = np.array([self._shape(number).length for number in shaped["shape"]])
        trapezoid_us = sum(trapezoids[part] for part in ("delay_us", "rise_us", "flat_us", "fall_us"))
        shaped_us = shaped["delay_us"] + samples * _GRADIENT_RASTER_S / MICROSECOND
        return {"id": np.r_[trapezoids["id"], shaped["id"]], "end_us": np.r_[trapezoid_us, shaped_us]}


def _looked_up(numbers: np.ndarray, table: Table, kind: str) -> Table:
    """The row of the table for each number, and zeros for the number 0."""
    known = np.r_[0, table["id"]]
    if len(np.unique(known)) < len(known):
        raise CestError(f"It defines one {kind} twice.")
    missing = np.setdiff1d(numbers, known)
    if len(missing):
        raise CestError(f"A block plays the {kind} {missing[0]:g}, which is missing: the file may be cut short.")
    order = np.argsort(known)
    rows = order[np.searchsorted(known, numbers, sorter=order)]
    return {name: np.r_[0, column][rows] for name, column in table.items()}
