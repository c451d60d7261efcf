"""CSF, gray matter and white matter, told apart by their magnetization transfer."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra

TISSUE_NAMES = {1: "CSF", 2: "gray matter", 3: "white matter"}
_MT_PPM = (6.0, 20.0)
_SHADING_DEGREE, _REACH, _ROUNDS, _CSF_SHARE = 4, 4, 10, 0.55


def label_tissue(z: ZSpectra, mask: ArrayLike, *, b1_rel: np.ndarray | None = None) -> np.ndarray:
    """(x, y, z) labels in the brain `mask`: 1 CSF, 2 gray matter, 3 white matter. Lesions get no label of their own.

    1 / Z - 1 at 6 to 20 ppm from water is about zero in CSF and highest in white matter, times a smooth factor from
    B1. That factor and the classes are estimated from each other in turn; a B1 map helps but is not needed.

    Parameters
    ----------
    z : spectra with offsets in that range.
    mask : (x, y, z) the brain.
    b1_rel : (x, y, z) B1 over its nominal value.
    """
    require_spectra(z, "Tissue labeling")
    wings = (abs(z.offsets_ppm) >= _MT_PPM[0] - 0.05) & (abs(z.offsets_ppm) <= _MT_PPM[1] + 0.05)
    if not wings.any():
        raise UnsupportedError(f"Tissue classes need offsets {_MT_PPM[0]:g} to {_MT_PPM[1]:g} ppm from water.")
    voxels = z.usable(mask)
    transfer = 1 / np.maximum(to_casorati(z.data, voxels)[:, wings].mean(1), 0.05) - 1
    if np.median(transfer) < 0.01:
        raise UnsupportedError("The spectra show no magnetization transfer, so they are not those of a brain.")
    terms, logs = _shading_terms(voxels, b1_rel), np.log(np.maximum(transfer, 1e-4))
    solid = logs > np.median(logs) - 1.2
    some = np.flatnonzero(solid)[:: 1 + len(logs) // 20_000]
    shading, white_over_gray = _refined(logs[some], terms[some], _from_neighbors(logs, terms, voxels, solid))
    relative = transfer / np.exp(terms @ shading.astype(np.float32))  # 1 in gray matter
    labels = 1 + (relative > _CSF_SHARE).astype(np.uint8) + (relative > np.sqrt(white_over_gray))
    return from_casorati(labels, voxels, 0)


def _shading_terms(voxels: np.ndarray, b1_rel: np.ndarray | None) -> np.ndarray:
    """Polynomials of position, with a low degree along an axis of few slices, and log B1 if it is known."""
    place = np.argwhere(voxels).astype(np.float32)
    extent = np.ptp(place, axis=0)
    place = (place - place.mean(0)) / np.maximum(extent / 2, 1)
    degree = _SHADING_DEGREE if b1_rel is None else 2
    powers = [np.vander(place[:, axis], min(degree, int(extent[axis] + 7) // 8) + 1, True).T for axis in range(3)]
    terms = [x * y * z for (i, x), (j, y), (k, z) in product(*map(enumerate, powers)) if i + j + k <= degree]
    if b1_rel is not None:
        terms.append(np.log(np.clip(np.nan_to_num(to_casorati(b1_rel, voxels), nan=1), 0.1, 3)))
    return np.stack(terms, 1, dtype=np.float32)


def _from_neighbors(logs: np.ndarray, terms: np.ndarray, voxels: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """The weights of `terms` that explain the differences between nearby voxels, most of which are of one tissue.

    A fit to the values themselves would take white matter's place in the middle of the brain for shading.
    """
    rng, numbers = np.random.default_rng(0), from_casorati(np.where(solid, np.arange(len(logs)), -1), voxels, -1)
    first = rng.choice(np.flatnonzero(solid), 40_000)
    places = np.argwhere(voxels)[first] + rng.integers(-_REACH, _REACH + 1, (len(first), 3)) // [1, 1, 2]
    second = numbers[tuple(np.clip(places, 0, np.array(voxels.shape) - 1).T)]
    first, second = first[second >= 0], second[second >= 0]
    design, steps = (terms[first] - terms[second]).astype(float), logs[first] - logs[second]
    weights = np.zeros(terms.shape[1])
    for _ in range(_ROUNDS):
        misfit = steps - design @ weights
        trusted = design.T / (1 + np.square(misfit / (0.5 * np.median(abs(misfit)) + 1e-6)))
        weights = np.linalg.lstsq(trusted @ design, trusted @ steps, rcond=1e-10)[0]
    return weights


def _refined(logs: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights of `terms` that give the log level of gray matter, and white matter's ratio to it."""
    rest = logs - terms @ weights
    gray, white = np.percentile(rest, [25, 80])
    for _ in range(_ROUNDS):
        is_white = rest > (gray + white) / 2
        # Voxels part CSF, and lesions, would drag the levels down.
        pure = abs(rest - np.where(is_white, white, gray)) < 0.6 * (white - gray)
        if not (pure & is_white).any() or not (pure & ~is_white).any():
            raise UnsupportedError("Gray and white matter cannot be told apart in these spectra.")
        design = np.column_stack([terms, is_white])[pure].astype(float)
        *found, white = np.linalg.lstsq(design.T @ design, design.T @ logs[pure], rcond=1e-10)[0]
        weights, gray = np.array(found), 0.0
        rest = logs - terms @ weights
    return weights, float(np.exp(white))
