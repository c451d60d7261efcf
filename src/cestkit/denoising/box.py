"""The voxels around one place. For work on hundreds of them, where a `Region` of each would be too slow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import bounding_box, from_casorati
from cestkit.numerics.filters import blur


@dataclass(frozen=True, eq=False)
class Box:
    """Values are given and returned as (voxel,), in the order of `rows`.

    Attributes
    ----------
    numbers : (x, y, z), each voxel's row in the Casorati matrix, or -1 if it has none.
    center : the place, in `numbers`.
    steps : as in `Region`.
    """

    numbers: np.ndarray
    center: tuple[int, ...]
    steps: np.ndarray

    @classmethod
    def around(cls, place: np.ndarray, reach: float, numbers: np.ndarray, steps: np.ndarray) -> "Box":
        """The part of a region's `numbers` within `reach` mean voxels of the `place`."""
        margin = np.where(steps > 0, np.ceil(reach * steps) + 1, 0).astype(int)
        part = tuple(slice(max(at - far, 0), at + far + 1) for at, far in zip(place, margin, strict=True))
        return cls(numbers[part], tuple(np.minimum(place, margin)), steps)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.numbers >= 0

    @cached_property
    def rows(self) -> np.ndarray:
        """Ascending."""
        return self.numbers[self.inside]

    @property
    def center_index(self) -> int:
        return int(np.searchsorted(self.rows, self.numbers[self.center]))

    def only(self, chosen: np.ndarray) -> "Box":
        """The smallest box of the `chosen` voxels, which include the center."""
        voxels = from_casorati(chosen, self.inside, False)
        part = bounding_box(voxels)
        center = tuple(at - axis.start for at, axis in zip(self.center, part, strict=True))
        return Box(np.where(voxels, self.numbers, -1)[part], center, self.steps)

    def local_mean(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """As `Region.local_mean`."""
        layers = np.array([from_casorati(values, self.inside, 0), self.inside], np.float32)
        total, weight = blur(layers, (0, *(sigma * self.steps)))
        return total[self.inside] / weight[self.inside]

    def connected_with_center(self, chosen: np.ndarray) -> np.ndarray:
        parts, _ = ndimage.label(from_casorati(chosen, self.inside, False))
        return parts[self.inside] == parts[self.center]
