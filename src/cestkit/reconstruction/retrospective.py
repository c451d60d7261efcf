"""Whether a pattern without shared central lines determines the images, by retrospective undersampling.

A frame that has no line near the center of k-space owes its regions' signal to the other frames. Where that goes
wrong, the sampled lines still fit. But it goes as wrong on a known object: the coarse images themselves are acquired
again, with the same coils and noise, and with each frame given the lines of another.
"""

import numpy as np

from cestkit.data.progress import silent
from cestkit.numerics.fourier import to_images, to_kspace
from cestkit.reconstruction.basis import find_basis
from cestkit.reconstruction.calibration import calibrate
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import SPACE
from cestkit.reconstruction.patterns import shared_center, varies_by_frame
from cestkit.reconstruction.subspace import fit_subspace

_MOST_LINES = 24  # along each axis; a coarse voxel is then about as large as a region of interest
_REPEATS = 2
_LEAST_NOISE = 0.003  # of the signal; an error below this is small beside any CEST effect, however clean the scan


def lacks_shared_center(sampled: np.ndarray) -> bool:
    """Whether the frames of `sampled` (ky, kz, frame) have different lines, and share no central ones."""
    return varies_by_frame(sampled) and not shared_center(sampled).any()


def retrospective_error(encoding: Encoding, images: np.ndarray, *, strong: bool) -> float:
    """The root mean square error of the coarse images in the object, over the noise of a full scan in the same time.

    `images` (y, z, frame, x) are in units of the noise.
    """
    ny, nz, frames, nx = images.shape
    ky, kz, kx = (_central(length) for length in (ny, nz, nx))
    y, z, x = (_coarse_voxels(length) for length in (ny, nz, nx))
    truth = abs(to_images(to_kspace(abs(images), SPACE)[ky, kz, :, kx], SPACE))
    sensitivities, readout = encoding.sensitivities[y][:, z][..., x], np.ones(len(x), bool)
    in_object = np.square(truth).mean(2)

    rng, squares = np.random.default_rng(0), []
    for number in range(1, _REPEATS + 1):
        sampled = np.roll(encoding.sampled[ky, kz], max(number * frames // (_REPEATS + 1), 1), axis=2)
        found = _acquired_and_fitted(Encoding(sampled, readout, sensitivities), truth, rng, strong=strong)
        squares.append(np.average(np.square(found - truth).mean(2), weights=in_object))
    signal = np.sqrt(np.average(in_object, weights=in_object))
    noise = max(encoding.sampled.mean() ** -0.5, _LEAST_NOISE * signal)
    return float(np.sqrt(np.mean(squares)) / noise)


def _acquired_and_fitted(
    encoding: Encoding, truth: np.ndarray, rng: np.random.Generator, *, strong: bool
) -> np.ndarray:
    lines = encoding.forward(truth)
    noise = rng.standard_normal((*lines.shape, 2), np.float32).view(np.complex64)[..., 0]
    lines += noise * encoding.sampled[..., None, None]
    calibration = calibrate(lines, encoding.sampled, encoding.readout)
    encoding, basis = find_basis(encoding, lines, calibration, strong=strong)
    return abs(fit_subspace(encoding, encoding.adjoint(lines), basis, silent, strong=strong).images)


def _central(length: int) -> slice:
    kept = min(length, _MOST_LINES)
    start = length // 2 - kept // 2
    return slice(start, start + kept)


def _coarse_voxels(length: int) -> np.ndarray:
    """The voxels that lie nearest to those of the coarse grid."""
    kept = min(length, _MOST_LINES)
    return np.rint((np.arange(kept) - kept // 2) * length / kept).astype(int) + length // 2
