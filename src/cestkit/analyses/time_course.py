"""The change of Z from a baseline, over the passes of a scan through its offsets."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cestkit.contrasts.readings import Readings
from cestkit.contrasts.sampling import z_at
from cestkit.corrections.repeats import split_repeats
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.water_line import fit_water_line
from cestkit.numerics.robust import noise_in_bends

_FEWEST_FOR_SCATTER = 3


@dataclass(frozen=True, eq=False, repr=False)
class TimeCourse:
    """Z at one offset, pass by pass.

    Attributes
    ----------
    z : (voxel, pass).
    baseline : (pass,) which of the passes are.
    noise : (voxel,) the standard deviation of one value.
    """

    z: np.ndarray
    baseline: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, passes: list[ZSpectra], offset_ppm: float, baseline: np.ndarray, voxels: np.ndarray) -> "TimeCourse":
        """Its noise is the larger of what the scan knows and what the steps from pass to pass show."""
        z = np.column_stack([z_at(one, offset_ppm, voxels) for one in passes])
        noise = np.full(len(z), np.nan, np.float32)
        if len(passes) >= _FEWEST_FOR_SCATTER:
            noise = noise_in_bends(z)
        if (of_a_frame := Readings.of(passes[0], [offset_ppm], voxels).error(1)) is not None:
            noise = np.fmax(noise, to_casorati(of_a_frame, voxels))
        return cls(z, baseline, noise)

    @property
    def fall(self) -> np.ndarray:
        """(voxel, pass): the mean Z of the baseline, minus Z."""
        return self.z[:, self.baseline].mean(1, keepdims=True) - self.z

    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(voxel,) the sum of `fall` with these weights (pass,), and its standard error."""
        of_z = weights.sum() * self.baseline / self.baseline.sum() - weights
        return (self.z @ of_z).astype(np.float32), (np.linalg.norm(of_z) * self.noise).astype(np.float32)


def passes_of(z: ZSpectra, voxels: np.ndarray, *, follow_b0: bool) -> tuple[list[ZSpectra], bool]:
    """The passes in their order, and whether each has the B0 of its own water line.

    The field drifts during a long scan, and near water that alone changes Z by more than an agent does. So with
    `follow_b0`, a pass' shift is the scan's plus the distance of its water line from the mean of all passes.
    """
    passes = split_repeats(z)
    if follow_b0 and z.b0_ppm is not None:
        with suppress(UnsupportedError):
            steady = [replace(one, offsets_ppm=one.true_offsets_ppm, drift_ppm=None) for one in passes]
            lines = np.array([to_casorati(fit_water_line(one, mask=voxels), voxels) for one in steady])
            drifts = np.nan_to_num(lines - lines.mean(0))
            shifts = [z.b0_ppm + from_casorati(drift, voxels) for drift in drifts]
            return [one.with_shift(shift, one.drift_ppm) for one, shift in zip(passes, shifts, strict=True)], True
    return passes, False
