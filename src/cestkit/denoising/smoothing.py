"""Tells the smooth part of a spectrum from what is new in each frame, as far as the spectrum itself supports it."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.axis import Sweep
from cestkit.denoising.families import among_solutes, free_m0
from cestkit.denoising.spectrum_model import SpectrumModel
from cestkit.numerics.parallel import parallel_map

_ROUNDS = 25


@dataclass(frozen=True, eq=False)
class Smoothed:
    """Spectra (spectrum, frame) without their rough part, and the `lines` (frame, line) that must be kept whole.

    Those are the narrow lines that were found, and M0 where the other frames say nothing about it.
    `uncertainty` (frame, frame) is the covariance of the noise that is left, summed over the spectra by their power.
    """

    spectra: np.ndarray
    lines: np.ndarray
    uncertainty: np.ndarray


def smoothed(
    spectra: np.ndarray, power: np.ndarray, sweeps: tuple[Sweep, ...], brightness: np.ndarray, frame_noise: np.ndarray
) -> Smoothed:
    """Smooth `spectra` (spectrum, frame), which have this `power` (spectrum,) in the scan, along the `sweeps`.

    Each gets the Wiener filter of its own model. They are in units of `frame_noise` (frame,), and so is the result.
    `brightness` (frame,) is the mean signal itself.
    """
    result, uncertainty = spectra.astype(float) * frame_noise, np.zeros((len(frame_noise),) * 2)
    mean_scores = spectra @ (brightness / frame_noise)

    def smooth(sweep: Sweep) -> np.ndarray:
        frames = sweep.frames
        model = SpectrumModel.first_guess(result[:, frames], sweep, brightness[frames], frame_noise[frames])
        for _ in range(_ROUNDS):
            model.improve()
        scale = np.sqrt(np.square(result[:, frames]).mean(1))
        scaled_power, centers_ppm = np.square(scale) * power, sweep.offsets_ppm[model.lines.argmax(0)]
        dips = model.dips(scale * mean_scores, scaled_power)
        found = model.make_room_for_lines(dips & among_solutes(centers_ppm))
        noise = model.noise_level[:, None] * model.noise_shape
        removal = noise[..., None] * model.precision()
        left = (np.eye(len(frames)) - removal) * noise[:, None]
        uncertainty[np.ix_(frames, frames)] = np.tensordot(scaled_power, left, 1)
        result[:, frames] -= np.einsum("sfg,sg->sf", removal, result[:, frames])
        whole = np.hstack([model.lines[:, found & np.isfinite(centers_ppm)], free_m0(sweep)])
        return np.eye(len(frame_noise))[:, frames] @ whole

    lines = np.hstack([np.empty((len(frame_noise), 0)), *parallel_map(smooth, sweeps)])
    return Smoothed(
        result / frame_noise, lines / frame_noise[:, None], uncertainty / np.outer(frame_noise, frame_noise)
    )
