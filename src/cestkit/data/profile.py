"""Results that have many values in each voxel, such as a spectrum of MTRasym or a time course."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.brief import Brief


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
        rows = self.values.reshape(-1, len(self.axis.values))[voxels]
        known = np.isfinite(rows)
        count = known.sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = rows.sum(0, float, where=known) / count
            squares = np.square(rows - mean.astype(np.float32)).sum(0, float, where=known)
            return count, mean, np.sqrt(squares / (count - 1))
