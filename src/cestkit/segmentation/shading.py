"""Smooth factors across an object, from the coil's sensitivity or from B1."""

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.numerics.filters import along_axis

_DEGREE, _REACH, _ROUNDS, _PAIRS = 2, 4, 10, 20_000
_ENVELOPE, _ENVELOPE_ROUNDS, _ENVELOPE_TOLERANCE = 0.95, 25, 0.01


class Polynomials:
    """Products of powers of the position in the (x, y, z) `voxels`, of a lower degree along an axis of few."""

    def __init__(self, voxels: np.ndarray, degree: int) -> None:
        self._voxels, self._indices, self._powers = voxels, np.nonzero(voxels), []
        for index, length in zip(self._indices, voxels.shape, strict=True):
            extent = int(np.ptp(index))
            along = (np.arange(length) - index.mean()) / max(extent / 2, 1)
            self._powers.append(np.vander(along, min(degree, (extent + 7) // 8) + 1, True))
        self._is_term = np.indices([powers.shape[1] for powers in self._powers]).sum(0) <= degree

    def terms(self, rows: np.ndarray) -> np.ndarray:
        """(row, term) for some of the voxels."""
        x, y, z = (powers[index[rows]] for powers, index in zip(self._powers, self._indices, strict=True))
        i, j, k = np.nonzero(self._is_term)
        return np.asarray(x[:, i] * y[:, j] * z[:, k])

    def sum(self, weights: np.ndarray) -> np.ndarray:
        """(voxel,) the terms with these `weights`. Axis by axis, this needs no matrix of all terms in all voxels."""
        values = from_casorati(weights, self._is_term, 0)
        for axis, powers in enumerate(self._powers):
            values = along_axis(powers, values, axis)
        return to_casorati(values, self._voxels).astype(np.float32)


def envelope_weights(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The weights of `terms` (row, term) whose sum lies above all but a twentieth of the `values` (row,)."""
    trust = np.ones(len(values))
    for _ in range(_ENVELOPE_ROUNDS):  # quantile regression, by reweighted least squares
        weights = _weighted_fit(values, terms, trust)
        misfit = values - terms @ weights
        trust = np.where(misfit > 0, _ENVELOPE, 1 - _ENVELOPE) / np.maximum(abs(misfit), _ENVELOPE_TOLERANCE)
    return weights


def shading(values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The smooth factor in the positive `values` (voxel,) of the (x, y, z) `voxels`, with a median of 1.

    It is fitted to the differences between nearby voxels, most of which are of one tissue.
    """
    polynomials, logs, rng = Polynomials(voxels, _DEGREE), np.log(values), np.random.default_rng(0)
    first = rng.integers(len(logs), size=_PAIRS)
    places = np.argwhere(voxels)[first] + rng.integers(-_REACH, _REACH + 1, (_PAIRS, 3)) // [1, 1, 2]
    second = from_casorati(np.arange(len(logs)), voxels, -1)[tuple(np.clip(places, 0, np.array(voxels.shape) - 1).T)]
    is_pair = (second >= 0) & (second != first)
    if not is_pair.any():
        return np.ones(len(values))
    first, second = first[is_pair], second[is_pair]
    design, steps = polynomials.terms(first) - polynomials.terms(second), logs[first] - logs[second]
    weights = np.zeros(design.shape[1])
    for _ in range(_ROUNDS):
        misfit = steps - design @ weights
        weights = _weighted_fit(steps, design, 1 / (1 + np.square(misfit / (0.5 * np.median(abs(misfit)) + 1e-6))))
    smooth = polynomials.sum(weights)
    return np.asarray(np.exp(smooth - np.median(smooth)))


def without_shading(image: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The (x, y, z) image over its `shading` in the `voxels`. Outside them, that of the nearest in the slice counts."""
    factors = from_casorati(shading(image[voxels], voxels), voxels, 1)
    for z in np.flatnonzero(voxels.any((0, 1))):
        nearest = ndimage.distance_transform_edt(~voxels[..., z], return_distances=False, return_indices=True)
        factors[..., z] = factors[*nearest, z]
    return np.asarray(image / factors)


def _weighted_fit(values: np.ndarray, terms: np.ndarray, trust: np.ndarray) -> np.ndarray:
    weighted = terms.T * trust
    return np.asarray(np.linalg.lstsq(weighted @ terms, weighted @ values, rcond=1e-10)[0])
