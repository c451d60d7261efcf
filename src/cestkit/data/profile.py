"""Results that have many values in each voxel, such as a spectrum of MTRasym or a time course."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.brief import Brief

_VOXELS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Axis(Brief):
    """What a profile runs along: its `name` in files, such as "offset_ppm", its `label`, and its `values` (point,)."""

    name: str
    label: str
    values: np.ndarray

    @classmethod
    def of_offsets(cls, offsets_ppm: np.ndarray) -> "Axis":
        return cls("offset_ppm", "Offset (ppm)", offsets_ppm)


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Brief):
    """A quantity along an axis in every voxel. It is written as a 4-D image, and as a curve for each region.

    Attributes
    ----------
    name, label, unit : for files, for people, and of the values.
    values : (x, y, z, point), NaN where there is none.
    """

    name: str
    label: str
    unit: str
    axis: Axis
    values: np.ndarray

    def over(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The count, mean and standard deviation (point,) of the values in these voxels of the flattened grid."""
        rows = self.values.reshape(-1, len(self.axis.values))
        origin = np.nan_to_num(rows[voxels[:1]], posinf=0, neginf=0).sum(0, float)  # near the mean, for precision
        count, total, squares = np.zeros(len(origin), int), np.zeros(len(origin)), np.zeros(len(origin))
        for some in np.array_split(voxels, 1 + len(voxels) // _VOXELS_AT_ONCE):
            excess = rows.take(some, axis=0) - origin
            known = np.isfinite(excess)
            count += len(some)
            if not known.all():
                excess[~known] = 0
                count -= np.count_nonzero(~known, axis=0)
            total += excess.sum(0)
            squares += np.einsum("vp,vp->p", excess, excess)
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
            return count, origin + total / count, np.sqrt(variance)
