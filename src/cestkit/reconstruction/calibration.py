"""The noise level and the spectral basis of sub-sampled k-space, from the data alone."""

from dataclasses import dataclass

import numpy as np

from cestkit.numerics.fourier import to_images
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.reconstruction.factors import LEAST_NOISE, Factors
from cestkit.reconstruction.images import SPACE
from cestkit.reconstruction.patterns import FEWEST_SHARED, tied_frames, varies_by_frame

_SAMPLES_A_FRAME = 6  # in the shared lines, for their covariance to show the noise
_MOST_LINES, _BANDS, _ROUNDS, _MOST_RANK = 96, 4, 25, 12


@dataclass(frozen=True, eq=False)
class Calibration:
    """`noise` is the standard deviation of a real or imaginary part. `basis` (frame, rank) is orthonormal,
    and `power` (rank,) is the signal in each of its columns, descending."""

    noise: float
    basis: np.ndarray
    power: np.ndarray


def center_outward(readout: np.ndarray) -> np.ndarray:
    """The indices of the acquired samples of `readout` (kx,), by their distance from the center of k-space."""
    acquired = np.flatnonzero(readout)
    return acquired[np.argsort(abs(acquired - len(readout) // 2), kind="stable")]


def calibrate(lines: np.ndarray, sampled: np.ndarray) -> Calibration:
    """From the lines that all frames share if there are enough of them, else from any that overlap.

    `lines` is (ky, kz, frame, coil, kx from the center outward).
    """
    ny, nz, frames, coils, samples = lines.shape
    if len(groups := tied_frames(sampled)) > 1:
        return _joined([calibrate(lines[:, :, group], sampled[..., group]) for group in groups], groups)
    shared = np.asarray(sampled.all(-1))
    central = shared[ny // 2, nz // 2] or not varies_by_frame(sampled)
    enough_samples = shared.sum() * samples * coils >= _SAMPLES_A_FRAME * frames
    if central and enough_samples and shared.sum() >= min(FEWEST_SHARED, ny * nz):
        return _from_shared_lines(lines[shared].transpose(3, 0, 2, 1))
    counts = sampled.sum(-1)
    energy = np.square(abs(lines)).sum((2, 3, 4)) * (counts >= min(2, frames))
    ky, kz = np.unravel_index(np.argsort(-energy, axis=None)[: min(_MOST_LINES, np.count_nonzero(energy))], (ny, nz))
    return _from_overlapping_lines(lines[ky, kz].transpose(3, 0, 2, 1), sampled[ky, kz])


def noise_in_images(lines: np.ndarray, sampled: np.ndarray, readout: np.ndarray) -> float:
    """The noise from the median of the images' finest detail along the readout, for frames too few to compare.

    `lines` is (ky, kz, frame, coil, kx).
    """
    finest = np.zeros(len(readout), bool)
    finest[center_outward(readout)[readout.sum() // 2 :]] = True
    share = finest.mean() * sampled.mean((0, 1))
    power = np.square(abs(to_images(lines * finest, SPACE))) / share[:, None, None]
    return float(np.sqrt(np.median(power) / (2 * np.log(2))))


def _joined(parts: list[Calibration], groups: list[np.ndarray]) -> Calibration:
    """One component for groups of frames that share no line. They are taken to have the same mean signal and phase."""
    spectrum = np.zeros(sum(map(len, groups)), complex)
    for part, group in zip(parts, groups, strict=True):
        leading = part.basis[:, 0]
        spectrum[group] = leading * np.exp(-1j * np.angle(leading.sum())) * np.sqrt(len(group) / len(spectrum))
    noise = float(np.median([part.noise for part in parts]))
    return Calibration(noise, spectrum[:, None], np.array([max(part.power[0] for part in parts)]))


def _from_shared_lines(lines: np.ndarray) -> Calibration:
    """`lines` is (readout from the center outward, line, coil, frame). The ends of the readout hold mostly noise."""
    frames = lines.shape[-1]
    center, outer = lines[: -(-len(lines) // 4)].reshape(-1, frames), lines[len(lines) // 2 :].reshape(-1, frames)
    values, vectors = principal_axes(center)
    # A quarter of the eigenvalues of pure noise lie below this share of its variance (Marchenko-Pastur).
    lower_quartile = max(1 - 0.8 * np.sqrt(frames / len(outer)), 0.3)
    variance = max(np.quantile(principal_axes(outer)[0], 0.25) / lower_quartile, LEAST_NOISE**2 * values.mean())
    rank = max(1, int((values > 1.1 * noise_edge(frames, len(center)) * variance).sum()))
    power = np.maximum(values[:rank] - variance, 1e-3 * variance)
    return Calibration(float(np.sqrt(variance / 2)), vectors[:, :rank].conj(), power)


def _from_overlapping_lines(lines: np.ndarray, sampled: np.ndarray) -> Calibration:
    """The rank grows for as long as the likelihood pays for it."""
    frames = lines.shape[-1]
    bands = [
        band.swapaxes(0, 1).reshape(len(sampled), -1, frames).astype(complex)
        for band in np.array_split(lines, min(_BANDS, len(lines)))
    ]
    scatter = np.concatenate([band.swapaxes(1, 2) @ band.conj() for band in bands])
    samples = np.repeat([band.shape[1] for band in bands], len(sampled))
    model = Factors(scatter, samples, np.tile(sampled, (len(bands), 1)).astype(float))
    best: tuple[float, np.ndarray, float] | None = None
    for rank in range(1, max(min(_MOST_RANK, frames - 1), 1) + 1):
        model.add_factor()
        for _ in range(_ROUNDS):
            cost = model.improve()
        cost += rank * frames * np.log(samples.sum())  # the price of the loadings, as in the Bayesian criterion
        if best is not None and cost > best[0]:
            break
        best = cost, model.loadings, model.variance
    assert best is not None
    vectors, values, _ = np.linalg.svd(best[1], full_matrices=False)
    return Calibration(float(np.sqrt(best[2] / 2)), vectors, values**2)
