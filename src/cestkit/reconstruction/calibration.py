"""The noise level and the spectral basis of sub-sampled k-space, from the data alone."""

from dataclasses import dataclass

import numpy as np

from cestkit.numerics.fourier import to_images
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.reconstruction.images import SPACE
from cestkit.reconstruction.patterns import FEWEST_SHARED, tied_frames, varies_by_frame
from cestkit.reconstruction.settings import SETTINGS

_SAMPLES_A_FRAME = 6  # in the shared lines, for their covariance to show the noise
_BANDS, _ROUNDS = 4, 25  # of the readout, each with a scale of its own; of expectation maximization
_LEAST_NOISE = 1e-4  # of the RMS at the center, so that noise-free data still has a scale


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


def calibrate(lines: np.ndarray, sampled: np.ndarray, readout: np.ndarray) -> Calibration:
    """From the lines that all frames share if there are enough of them, else from any that overlap.

    `lines` is (ky, kz, frame, coil, kx).
    """
    (ny, nz, frames, coils, _), samples = lines.shape, center_outward(readout)
    if len(groups := tied_frames(sampled)) > 1:
        return _joined([calibrate(lines[:, :, group], sampled[..., group], readout) for group in groups], groups)
    shared = np.asarray(sampled.all(-1))
    central = shared[ny // 2, nz // 2] or not varies_by_frame(sampled)
    enough_samples = shared.sum() * len(samples) * coils >= _SAMPLES_A_FRAME * frames
    if central and enough_samples and shared.sum() >= min(FEWEST_SHARED, ny * nz):
        return _from_shared_lines(lines[shared].transpose(3, 0, 2, 1)[samples])
    counts = sampled.sum(-1)
    energy = np.square(abs(lines)).sum((2, 3, 4)) * (counts >= min(2, frames))
    strongest = np.argsort(-energy, axis=None)[: min(SETTINGS.noise_lines, np.count_nonzero(energy))]
    ky, kz = np.unravel_index(strongest, (ny, nz))
    return _from_overlapping_lines(lines[ky, kz].transpose(3, 0, 2, 1)[samples], sampled[ky, kz])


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
    variance = max(np.quantile(principal_axes(outer)[0], 0.25) / lower_quartile, _LEAST_NOISE**2 * values.mean())
    rank = max(1, int((values > SETTINGS.above_noise * noise_edge(frames, len(center)) * variance).sum()))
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
    model = _Factors(scatter, samples, np.tile(sampled, (len(bands), 1)).astype(float))
    best: tuple[float, np.ndarray, float] | None = None
    for rank in range(1, max(min(SETTINGS.most_components, frames - 1), 1) + 1):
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


class _Factors:
    """Probabilistic PCA with missing entries.

    Samples are y ~ N(0, scale B Bᴴ + variance I), in groups that each have their own scale and frames `seen`.
    """

    def __init__(self, scatter: np.ndarray, samples: np.ndarray, seen: np.ndarray) -> None:
        self.scatter, self.samples, self.seen = scatter, samples, seen
        self.entries = samples * seen.sum(1)
        self.energy = np.einsum("gtt->g", scatter).real
        self.scale = self.energy / self.entries
        self.least_variance = _LEAST_NOISE**2 * self.scale.max()
        self.variance = float(max(self.scale.min(), self.least_variance))
        self.loadings = np.zeros((seen.shape[1], 0), complex)

    def add_factor(self) -> None:
        """Start a new column along what the present ones leave unexplained."""
        loadings, _, readers = self._posterior()
        rest = np.eye(len(self.loadings)) - loadings @ readers
        left = (rest @ self.scatter @ rest.conj().swapaxes(1, 2)).sum(0)
        values, vectors = np.linalg.eigh(left)
        strength = np.sqrt(max(values[-1], 0) / (self.samples @ (self.scale * self.seen.mean(1))))
        self.loadings = np.column_stack([self.loadings, vectors[:, -1] * strength])

    def improve(self) -> float:
        """One round of expectation maximization. Returns the negative log likelihood before it."""
        loadings, covariance, readers = self._posterior()
        cross = self.scatter @ readers.conj().swapaxes(1, 2)
        moments = readers @ cross + self.samples[:, None, None] * covariance
        explained = np.einsum("gtr,gtr->", cross, loadings.conj()).real
        spread = np.linalg.slogdet(covariance / self.scale[:, None, None])[1]
        cost = (self.energy.sum() - explained) / self.variance + self.entries.sum() * np.log(self.variance)

        cross = cross.sum(0)
        self.loadings = (cross[:, None] @ np.linalg.inv(np.tensordot(self.seen.T, moments, 1)))[:, 0]
        left = self.energy.sum() - np.vdot(self.loadings, cross).real
        self.variance = max(left / self.entries.sum(), self.least_variance)
        self.scale = np.einsum("grr->g", moments).real / (self.samples * moments.shape[1])
        # Moving the factors' common covariance into the loadings speeds the rounds up many times.
        self.loadings = self.loadings @ np.linalg.cholesky(
            (moments / self.scale[:, None, None]).sum(0) / self.samples.sum()
        )
        return float(cost - self.samples @ spread)

    def _posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each group: its rows of B, the covariance of the factors given a sample, and the map to their mean."""
        loadings = self.seen[..., None] * self.loadings
        weighted = loadings.conj().swapaxes(1, 2) / self.variance
        covariance = np.linalg.inv(weighted @ loadings + np.eye(loadings.shape[2]) / self.scale[:, None, None])
        return loadings, covariance, covariance @ weighted
