"""Gives the images back what the sampled lines show and the few components lack: lesions and rare agents.

All of this is in units of the noise, and along each frame's own phase, as only that part changes a magnitude.
"""

import numpy as np
from scipy import ndimage
from scipy.special import chdtri

from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.robust import noise_in
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import blurred, noise_passed, unit_phase

_SPOT_SIZES = (1, 2, 4)  # voxels
_FALSE_ALARMS = 0.1  # expected in a scan of pure noise, for each size and test
_SPOT_AMPLITUDE = 3.0  # so far above the noise that the data, and not the prior, decide within a spot
_LINE_WIDTH = 0.8  # frames
_REGION_SIZE = 3.0  # voxels
_REGION_SHARE = 0.02
"""Any region may differ from the model by this share of its signal, a CEST effect's size, and need not stand out."""
_ARTIFACT_LEVELS = (1.3, 1.8)  # times the noise: none below the first, and certainly some above the second
_STEPS = 6


def restore_contrast(
    encoding: Encoding,
    zero_filled: np.ndarray,
    images: np.ndarray,
    spectra: np.ndarray,
    order: np.ndarray,
    *,
    denoised: bool = False,
) -> np.ndarray:
    """`images` (y, z, frame, x) plus a correction that is free along the frames, but confined in space.

    The correction is Σ blur(amplitude · w) over a few sizes, with w minimizing ‖misfit‖² + ‖w‖². The amplitude is
    large on spots where the misfit is more than noise, and small and smooth all over the object.
    `zero_filled` is Eᴴ k, `spectra` (frame, component) are those of the fit, and `order` sorts the frames by offset.
    Where `denoised` images have lost artifacts, they are left alone, as the correction would bring those back.
    """
    phase = unit_phase(spectra[:, :1])
    misfit = np.ascontiguousarray(((zero_filled - encoding.normal(images)) * phase.conj()).real)
    known = np.linalg.qr((spectra * phase.conj()).real)[0]
    allowed = _free_of_artifacts(encoding, misfit) if denoised else np.float32(1)
    layers = [(_REGION_SIZE, allowed * _region_amplitude(images))]
    for size in _SPOT_SIZES:
        spots = allowed * _spots(encoding, misfit, size, known, order)
        if spots.any():
            layers.append((size / 2, _SPOT_AMPLITUDE * spots))

    def correction(weights: np.ndarray) -> np.ndarray:
        parts = (blurred(amplitude * w, sigma) for (sigma, amplitude), w in zip(layers, weights, strict=True))
        return sum(parts, np.float32(0)) * phase

    def to_weights(images: np.ndarray) -> np.ndarray:
        return np.stack([amplitude * blurred(images, sigma) for sigma, amplitude in layers])

    def curvature(weights: np.ndarray) -> np.ndarray:
        seen = encoding.normal(correction(weights)) * phase.conj()
        return weights + to_weights(np.ascontiguousarray(seen.real))

    return images + correction(solve(curvature, to_weights(misfit), _STEPS, tolerance=0.003))


def _local_mean(encoding: Encoding, misfit: np.ndarray, size: float) -> np.ndarray:
    """The blurred misfit, scaled so that noise gives it the variance 1."""
    variance, _ = noise_passed(encoding.sampled, encoding.readout, size)
    return blurred(misfit, size) / np.sqrt(variance).astype(np.float32)[:, None]


def _free_of_artifacts(encoding: Encoding, misfit: np.ndarray) -> np.ndarray:
    """(y, z, 1, x) from 0 to 1. Pulsation and ghosts show in most frames, where a lost line shows in a few."""
    typical = np.expand_dims(noise_in(_local_mean(encoding, misfit, _REGION_SIZE), axis=2), 2)
    low, high = _ARTIFACT_LEVELS
    return np.clip((high - blurred(typical, _REGION_SIZE)) / (high - low), 0, 1)


def _region_amplitude(images: np.ndarray) -> np.ndarray:
    """(y, z, 1, x). It is capped at the noise, where regions' means already follow the data."""
    deviation = np.minimum(_REGION_SHARE * abs(images).mean(2, keepdims=True), 1)
    # A blur weakens white noise by this factor within a slice.
    return deviation * np.float32(np.sqrt(4 * np.pi) * _REGION_SIZE)


def _spots(encoding: Encoding, misfit: np.ndarray, size: int, known: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(y, z, 1, x) from 0 to 1: where noise cannot explain the blurred misfit, and `size` voxels around.

    It is tested as a whole, within the spectra that are `known` (frame, component), and for one narrow line.
    """
    frames = misfit.shape[2]
    local = _local_mean(encoding, misfit, size)
    wide = np.array(local.shape) > 1
    wide[2] = False
    chance = min(_FALSE_ALARMS * (np.sqrt(2) * size) ** wide.sum() / local[:, :, 0].size, 0.01)
    lines = gaussian_matrix(frames, _LINE_WIDTH, "reflect")[:, np.argsort(order)]
    lines = lines / np.linalg.norm(lines, axis=1, keepdims=True)
    surprise = np.max(
        [
            (np.square(local).sum(2) - frames) / (chdtri(frames, chance) - frames),
            np.square(known.T @ local).sum(2) / chdtri(known.shape[1], chance),
            np.square(lines @ local).max(2) / chdtri(1, chance / frames),
        ],
        axis=0,
    )
    gate = np.clip(2 * (surprise - 1), 0, 1).astype(np.float32)[:, :, None]
    return ndimage.maximum_filter(gate, np.where(wide, 2 * size + 1, 1))
