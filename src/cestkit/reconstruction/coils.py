"""From the scanner's coils to a few virtual ones whose noise is independent and equally strong."""

import numpy as np

from cestkit.numerics.lowrank import principal_axes, second_moments

_LEAST_VARIANCE = 1e-3  # of the mean, so that a dead or duplicated coil is not amplified without bound
_SIGNAL_KEPT, _ALWAYS_KEPT, _MOST_KEPT = 0.999, 8, 16
_SENSITIVITY_LOST = 3e-4  # of its power; more than this shows in the noise of a fourfold acceleration
_MOST_LINES = 96
_SAMPLES_A_COIL = 50  # with fewer, the covariance's own error does more harm than whitening does good


def noise_covariance(lines: np.ndarray, sampled: np.ndarray, basis: np.ndarray) -> np.ndarray | None:
    """The coils' noise from the scan itself: what the spectral components leave in the outer half of the readout.

    `lines` is (ky, kz, frame, coil, kx from the center outward), and `basis` (frame, component).
    Returns (coil, coil), or None if too few lines were sampled in more frames than there are components.
    """
    counts, coils = sampled.sum(-1), lines.shape[3]
    residuals, freedom = [], 0
    for index in np.argsort(-counts, axis=None, kind="stable")[:_MOST_LINES]:
        line = np.unravel_index(index, counts.shape)
        samples = lines[line][sampled[line], :, lines.shape[4] // 2 :]
        signal_free = np.linalg.svd(basis[sampled[line]])[0][:, basis.shape[1] :]
        residuals.append(np.tensordot(signal_free.conj(), samples, (0, 0)).swapaxes(1, 2).reshape(-1, coils))
        freedom += len(residuals[-1])
    if freedom < _SAMPLES_A_COIL * coils:
        return None
    covariance = second_moments(np.concatenate(residuals)).conj()
    return covariance if covariance.any() else None


def virtual_coils(center: np.ndarray, covariance: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The matrix (virtual coil, coil) that whitens the noise and leaves out mixtures without signal, and the way back.

    `center` (sample, coil) holds samples from the middle of k-space. No `covariance` means white noise.
    """
    whiten = np.eye(center.shape[1])
    if covariance is not None:
        variances, axes = np.linalg.eigh(covariance)
        whiten = axes.conj().T / np.sqrt(np.maximum(variances / variances.mean(), _LEAST_VARIANCE))[:, None]
    power, mixtures = principal_axes(center @ whiten.T)
    needed = 1 + int(np.searchsorted(np.cumsum(power), _SIGNAL_KEPT * power.sum()))
    alive = int((power > 1e-8 * power[0]).sum())
    kept = min(max(needed, _ALWAYS_KEPT), _MOST_KEPT, alive)
    mixing, unmixing = mixtures[:, :kept].T @ whiten, np.linalg.solve(whiten, mixtures[:, :kept].conj())
    return mixing.astype(np.complex64), unmixing.astype(np.complex64)


def coils_by_position(sensitivities: np.ndarray) -> np.ndarray:
    """(x, mixture, coil): orthonormal mixtures that hold `sensitivities` (y, z, coil, x) at each position x.

    This is geometric coil compression (Zhang et al., doi 10.1002/mrm.24267).
    """
    by_x = sensitivities.reshape(-1, *sensitivities.shape[2:]).T.astype(complex, order="C")
    power, mixtures = np.linalg.eigh(by_x @ by_x.conj().swapaxes(1, 2))
    dropped = int(np.searchsorted(np.cumsum(power.sum(0)), _SENSITIVITY_LOST * power.sum()))
    return mixtures[:, :, dropped:].conj().swapaxes(1, 2).astype(np.complex64)
