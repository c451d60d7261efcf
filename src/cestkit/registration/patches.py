"""How well two images match: the share of one's detail that a mix of the other's contrasts explains, patch by patch.

The mix is fitted anew in each patch, so neither coil shading nor the kind of contrast matters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cestkit.numerics.parallel import chunks
from cestkit.numerics.rigid import moved_points
from cestkit.registration.images import Image

_SIDE = 13  # points
_BLUR = 0.6  # of the distance between points
_FAINTEST_DETAIL = 0.01  # of the bright level
_LEAST_COVERED = 0.8
_INNER, _LEAST_INNER_SHARE = 0.97, 0.4
_STEP = 1e-2  # voxels, for the image's slope
_PLACES = np.indices((_SIDE, _SIDE, 1)).reshape(3, -1).T - [_SIDE // 2, _SIDE // 2, 0]
_PLANE = np.linalg.qr(np.column_stack([np.ones(_SIDE**2), _PLACES[:, :2]]))[0].astype(np.float32)
_FLOOR = _SIDE**2 * _FAINTEST_DETAIL**2


@dataclass(frozen=True, eq=False)
class Patches:
    """Squares in the slices of a scan, and the `target` image that they are compared with.

    Attributes
    ----------
    points : (patch, point, 3) in the scan's mm.
    basis : (patch, contrast, point), orthonormal: the scan's detail.
    spacing : the distance between points, in mm.
    """

    points: np.ndarray
    basis: np.ndarray
    target: Image
    spacing: float

    @classmethod
    def of(
        cls, scan: Image, target: Image, where: np.ndarray, spacing: float, count: int, *, inner: bool = False
    ) -> "Patches":
        """Up to `count` patches with points about `spacing` mm apart, evenly spread over the voxels `where`.

        `inner` ones keep clear of its outline, as far as there is room.
        """
        strides = np.maximum(np.round(spacing / scan.size), 1).astype(int)
        spacing = float((strides * scan.size)[:2].mean())
        if inner:
            reach = np.ceil(_SIDE * spacing / scan.size).astype(int)
            inside = ndimage.uniform_filter(where.astype(np.float32), reach, mode="nearest")
            where = where & (inside >= min(_INNER, np.quantile(inside[where], 1 - _LEAST_INNER_SHARE)))
        scan = scan.blurred(np.full(3, _BLUR * spacing))
        centers = np.argwhere(where.T)[:, ::-1]
        golden = np.arange(count) * (5**0.5 - 1) / 2 % 1  # even steps could fall in step with the rows
        centers = centers[np.unique((golden * len(centers)).astype(int))]
        indices = np.clip(centers[:, None] + _PLACES * strides, 0, scan.grid - 1)
        detail = _detail(scan.contrasts[:, *np.moveaxis(indices, -1, 0)]).swapaxes(0, 1)
        _, strengths, basis = np.linalg.svd(detail, full_matrices=False)
        basis *= strengths[..., None] > 1e-4  # a contrast that is flat, or repeats the other, explains nothing
        return cls(moved_points(scan.affine, indices), basis, target.as_blurred_as(scan), spacing)

    def indices(self, matrix: np.ndarray) -> np.ndarray:
        """Where in the target's voxels the points lie, by a `matrix` from the scan's mm to the target's."""
        return moved_points(np.linalg.inv(self.target.affine) @ matrix, self.points)

    def covered(self, matrix: np.ndarray) -> np.ndarray:
        """(patch,): those that lie within the target's grid."""
        return np.asarray(self.target.covers(self.indices(matrix)).mean(-1) >= _LEAST_COVERED)

    def telling(self, matrix: np.ndarray) -> np.ndarray:
        """(patch,): those where the target has something to show. An atlas may have no scalp."""
        detail = _detail(self.target.at(self.indices(matrix)))
        return np.asarray(self.covered(matrix) & (np.square(detail).sum(-1) > _FLOOR))

    def matches(self, matrix: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(shift, patch): the explained share, with the patches moved further by each of `shifts` (shift, 3) mm."""
        indices, steps = self.indices(matrix), shifts @ np.linalg.inv(self.target.affine[:3, :3]).T
        parts = [self._match(indices + steps[some, None, None])[0] for some in chunks(len(steps), 32)]
        return np.concatenate(parts)

    def scores(self, matrix: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(shift,): the mean of `matches`, in which a patch whose middle has left the target counts as none."""
        middles = moved_points(matrix, self.points.mean(1)) + shifts[:, None]
        is_covered = self.target.covers(moved_points(np.linalg.inv(self.target.affine), middles))
        return np.asarray((self.matches(matrix, shifts) * is_covered).mean(-1))

    def match_and_slope(self, matrix: np.ndarray, used: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean match of the `used` (patch,), and its derivative (3, 4) by the matrix's elements."""
        indices = self.indices(matrix)
        match, values, explained, energy = self._match(indices)
        weights = used / max(used.sum(), 1)
        by_value = (explained[:, None] @ self.basis)[:, 0] - match[:, None] * _detail(values)
        by_value *= (2 * weights / energy)[:, None]
        slopes = np.stack([self.target.at(indices + _STEP * axis) - values for axis in np.eye(3)], -1) / _STEP
        by_place = (by_value[..., None] * slopes).reshape(-1, 3) @ np.linalg.inv(self.target.affine[:3, :3])
        return float(match @ weights), np.column_stack([by_place.T @ self.points.reshape(-1, 3), by_place.sum(0)])

    def _match(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        values = self.target.at(indices)
        explained = np.einsum("pcn,...pn->...pc", self.basis, values)
        energy = np.square(_detail(values)).sum(-1) + _FLOOR
        return np.square(explained).sum(-1) / energy, values, explained, energy


def _detail(values: np.ndarray) -> np.ndarray:
    """(..., point) less their best plane."""
    return np.asarray(values - values @ _PLANE @ _PLANE.T)
