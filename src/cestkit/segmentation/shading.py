"""Smooth factors across an object, from the coil's sensitivity or from B1."""

from itertools import product

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import from_casorati

_DEGREE, _REACH, _ROUNDS, _PAIRS = 2, 4, 10, 20_000
_ENVELOPE, _ENVELOPE_ROUNDS, _ENVELOPE_TOLERANCE = 0.95, 25, 0.01


def polynomial_terms(voxels: np.ndarray, degree: int) -> np.ndarray:
    """(voxel, term): polynomials of position in the (x, y, z) `voxels`, of a lower degree along an axis of few."""
    powers = []
    for index in np.nonzero(voxels):
        extent = int(np.ptp(index))
        along = (np.arange(index.max() + 1) - index.mean()) / max(extent / 2, 1)
        powers.append(np.vander(along, min(degree, (extent + 7) // 8) + 1, True).T.astype(np.float32).take(index, 1))
    orders = [order for order in product(*(range(len(one)) for one in powers)) if sum(order) <= degree]
    terms = np.empty((len(orders), powers[0].shape[1]), np.float32)
    for term, (i, j, k) in zip(terms, orders, strict=True):
        np.multiply(powers[0][i], powers[1][j], out=term)
        term *= powers[2][k]
    return terms.T


def envelope_weights(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The weights of `terms` (row, term) whose sum lies above all but a twentieth of the `values` (row,)."""
    terms, trust = terms.astype(float), np.ones(len(values))
    for _ in range(_ENVELOPE_ROUNDS):  # quantile regression, by reweighted least squares
        weights = _weighted_fit(values, terms, trust)
        misfit = values - terms @ weights
        trust = np.where(misfit > 0, _ENVELOPE, 1 - _ENVELOPE) / np.maximum(abs(misfit), _ENVELOPE_TOLERANCE)
    return weights


def shading(values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The smooth factor in the positive `values` (voxel,) of the (x, y, z) `voxels`, with a median of 1.

    It is fitted to the differences between nearby voxels, most of which are of one tissue.
    """
    terms, logs, rng = polynomial_terms(voxels, _DEGREE), np.log(values), np.random.default_rng(0)
    first = rng.integers(len(logs), size=_PAIRS)
    places = np.argwhere(voxels)[first] + rng.integers(-_REACH, _REACH + 1, (_PAIRS, 3)) // [1, 1, 2]
    second = from_casorati(np.arange(len(logs)), voxels, -1)[tuple(np.clip(places, 0, np.array(voxels.shape) - 1).T)]
    is_pair = (second >= 0) & (second != first)
    if not is_pair.any():
        return np.ones(len(values))
    first, second = first[is_pair], second[is_pair]
    design, steps = (terms[first] - terms[second]).astype(float), logs[first] - logs[second]
    weights = np.zeros(terms.shape[1])
    for _ in range(_ROUNDS):
        misfit = steps - design @ weights
        weights = _weighted_fit(steps, design, 1 / (1 + np.square(misfit / (0.5 * np.median(abs(misfit)) + 1e-6))))
    smooth = terms @ weights.astype(terms.dtype)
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
