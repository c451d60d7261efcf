"""A writer of Pulseq files that can be played, in versions 1.3 to 1.5, from the format's specification."""

from itertools import groupby

import numpy as np

SPOILER_US = 6500


def compressed(samples):
    """The differences, with each run of equal ones as two of them and the number of further ones."""
    numbers = []
    for slope, run in groupby(np.diff(np.round(np.asarray(samples, float) * 1e9), prepend=0)):
        count = len(list(run))
        numbers += [slope / 1e9] if count == 1 else [slope / 1e9, slope / 1e9, count - 2]
    return numbers


class Writer:
    """Each method adds a block. Times are in µs."""

    def __init__(self, version=4, **definitions):
        self.version, self.definitions, self.ids = version, definitions, {}
        self.blocks, self.rf, self.shapes, self.delays, self.extra = [], [], [], [], ""

    def _number(self, table, entry):
        if entry not in table:
            table.append(entry)
        return table.index(entry) + 1

    def _shape(self, length, numbers):
        return self._number(self.shapes, "\n".join([f"num_samples {length}", *(f"{x:.12g}" for x in numbers)]))

    def _block(self, duration_us, rf=0, gradient=0, adc=0, delay=0):
        timing = delay if self.version == 3 else round(duration_us / 10)
        self.blocks.append(f"{timing} {rf} {gradient} {gradient} {gradient} {adc} 0")
        return self

    def pulse(self, nutation_hz, shape, hz=0.0, phase=0.0, ppm=0.0, delay_us=0, times=None, gradient=0):
        """`shape` is the length of a block pulse, or complex samples at each µs or at `times`."""
        if np.ndim(shape) == 0:
            length = shape
            ids = [self._shape(length, [1, 0, 0, length - 3]), self._shape(length, [0, 0, length - 2])]
        else:
            length = len(shape)
            if shape.tobytes() not in self.ids:
                parts = abs(shape), np.angle(shape) / 2 / np.pi
                self.ids[shape.tobytes()] = [self._shape(length, self._stored(part)) for part in parts]
            ids = self.ids[shape.tobytes()]
        time_id = 0 if times is None else self._shape(length, times)
        middle = {3: [delay_us], 4: [time_id, delay_us], 5: [time_id, 0, delay_us, ppm, 0]}[self.version]
        row = " ".join(map(str, [nutation_hz, *ids, *middle, hz, phase, *["s"] * (self.version == 5)]))
        duration_us = delay_us + (length if times is None else times[0] + times[-1])
        return self._block(duration_us, rf=self._number(self.rf, row), gradient=gradient)

    def _stored(self, samples):
        packed = compressed(samples)
        return packed if self.version == 3 or len(packed) < len(samples) else samples

    def wait(self, duration_us):
        return self._block(duration_us, delay=self._number(self.delays, duration_us))

    def spoil(self):
        return self._block(SPOILER_US, gradient=1)

    def read(self):
        return self._block(1000, adc=1)

    def text(self):
        rasters = {} if self.version == 3 else {"BlockDurationRaster": 1e-5, "RadiofrequencyRasterTime": 1e-6}
        defined = [f"{key} {' '.join(map(str, np.atleast_1d(x)))} " for key, x in (rasters | self.definitions).items()]

        def numbered(rows):
            return "\n".join(f"{number} {row}" for number, row in enumerate(rows, 1))

        sections = {
            "VERSION": f"major 1\nminor {self.version}\nrevision 0",
            "DEFINITIONS": "\n".join(defined),
            "BLOCKS": "# A comment\n" + numbered(self.blocks),
            "RF": numbered(self.rf),
            "TRAP": "1 1.36e+06 1000 4500 1000 0",
            "ADC": "1 1 1000000 0 0 0" + " 0 0 0" * (self.version == 5) + self.extra,
            **({"DELAYS": numbered(self.delays)} if self.version == 3 else {}),
            "SHAPES": "\n\n".join(f"shape_id {number}\n{body}" for number, body in enumerate(self.shapes, 1)),
        }
        return "# Pulseq sequence file\n\n" + "".join(f"[{name}]\n{body}\n\n" for name, body in sections.items())

    def write(self, path):
        path.write_text(self.text())
        return path


def spectrum_protocol(played_ppm, mhz=127.7292, version=4, b1_ut=2.0, saturation_s=2.0, in_ppm=False, **definitions):
    """A block pulse after 3 s of recovery at each offset. B1 and the time may be lists."""
    writer = Writer(version, **{"offsets_ppm": played_ppm} | definitions)
    for ppm, b1, seconds in np.broadcast(played_ppm, b1_ut, saturation_s):
        frequency = {"ppm": ppm} if in_ppm else {"hz": float(f"{ppm * mhz:g}")}
        writer.wait(3_000_000).pulse(b1 * 42.5764, round(seconds * 1e6), **frequency).spoil().read()
    return writer
