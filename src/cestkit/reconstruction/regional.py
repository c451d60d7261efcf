"""Gives regions back the mean spectra that the sampled lines show, whatever the fit and the denoiser made of them.

All of this is in units of the noise, and along each voxel's phase, as only that part changes a magnitude.
"""

import math

import numpy as np
from scipy import ndimage
from scipy.special import ndtri

from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.robust import noise_in
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import IN_PLANE, SPACE, blurred, noise_passed, unit_phase
from cestkit.reconstruction.settings import SETTINGS


def restore_regional_means(
    encoding: Encoding, zero_filled: np.ndarray, images: np.ndarray, order: np.ndarray, *, strong: bool
) -> np.ndarray:
    """`images` (y, z, frame, x) plus the most probable correction, given the misfit of the sampled lines.

    Its prior lets each frame of each slice be wrong by a smooth image within the object. That part needs no test, so
    a contrast comes back however faint it is, and with any spectrum. Small lesions are too fine for it: where one
    stands out from the noise, it may be wrong in fine detail too.
    `zero_filled` is Eᴴ k, and `order` sorts the frames by offset.
    """
    phase = unit_phase(images)
    back = phase.conj()
    misfit = ((zero_filled - encoding.normal(images)) * back).real
    in_object = np.minimum(abs(images).mean(2, keepdims=True) / SETTINGS.visible_signal, 1)
    amplitude, width = SETTINGS.region_amplitude * in_object, SETTINGS.region_width[strong]
    place = np.argsort(order)
    lines = gaussian_matrix(len(order), SETTINGS.line_width, "reflect")[np.ix_(place, place)]
    spectra = lines + SETTINGS.roughest_spectrum * (np.eye(len(order), dtype=np.float32) - lines)
    lesions = SETTINGS.lesion_amplitude * _small_lesions(encoding, misfit, lines)
    has_lesions = bool(lesions.any())

    # The correction is a linear function of weights that are white noise beforehand: the regions', and the lesions'.
    def correction(weights: np.ndarray) -> np.ndarray:
        values = amplitude * (spectra @ blurred(weights[0], width, IN_PLANE))
        if has_lesions:
            values += blurred(lesions * weights[1], SETTINGS.edge_width)
        return values

    def to_weights(values: np.ndarray) -> np.ndarray:
        weights = np.empty((1 + has_lesions, *values.shape), np.float32)
        weights[0] = spectra.T @ blurred(amplitude * values, width, IN_PLANE)
        if has_lesions:
            weights[1] = lesions * blurred(np.ascontiguousarray(values), SETTINGS.edge_width)
        return weights

    def curvature(weights: np.ndarray) -> np.ndarray:
        return weights + to_weights((encoding.normal(correction(weights) * phase) * back).real)

    return np.maximum(abs(images) + correction(solve(curvature, to_weights(misfit), SETTINGS.region_steps)), 0) * phase


def _small_lesions(encoding: Encoding, misfit: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(y, z, frame, x) from 0 to 1: in and next to places whose misfit holds more of a line than noise can explain.

    `lines` (line, frame) has a narrow one at each offset.
    """
    width = SETTINGS.lesion_width
    variance, _ = noise_passed(encoding.sampled, encoding.readout, width)
    local = blurred(np.ascontiguousarray(misfit), width) / np.sqrt(variance).astype(np.float32)[:, None]
    # Pulsation and ghosts show in most frames, where a line shows in a few: they count as noise.
    noise = np.maximum(blurred(noise_in(local, axis=2)[:, :, None], width), 1)
    height = abs((lines / np.linalg.norm(lines, axis=1, keepdims=True)) @ local) / noise
    limit = -ndtri(SETTINGS.false_lesions / local.size / 2)
    share = np.clip(height - limit + 0.5, 0, 1).astype(np.float32)  # a ramp, so that the images do not jump
    along_line = (lines / lines.max(1, keepdims=True)).T @ share
    return ndimage.maximum_filter(np.minimum(along_line, 1), 2 * math.ceil(width) + 1, axes=SPACE)
