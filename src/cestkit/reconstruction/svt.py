"""Nuclear-norm minimization by singular value thresholding (Cai, Candès and Shen, doi 10.1137/080738970)."""

import numpy as np

from cestkit.data.progress import Progress
from cestkit.numerics.lowrank import principal_axes

_THRESHOLD = 5.0
"""Times the largest singular value of the data. The larger it is, the purer the nuclear norm, and the slower."""
TOLERANCE, _MOST_ITERATIONS = 1e-4, 3000


def complete_by_svt(kspace: np.ndarray, sampled: np.ndarray, progress: Progress) -> tuple[np.ndarray, list[float]]:
    """Minimize τ ‖X‖* + ‖X‖² / 2 such that X matches the sampled lines. Also returns each step's relative misfit.

    The FFT is unitary, so the Casorati matrix of k-space has the singular values of that of the images.
    The dual ascent has Nesterov's momentum, which the paper's has not: the same solution in far fewer steps.
    """
    by_frame = np.moveaxis(kspace, 3, -1)
    data = by_frame.reshape(-1, kspace.shape[3])
    known = np.broadcast_to(sampled[:, :, None], by_frame.shape).reshape(data.shape).astype(np.float32)
    threshold, size = _THRESHOLD * _singular(data)[0][0], np.linalg.norm(data)
    dual = ahead = np.float32(_THRESHOLD) * data  # anything smaller would be thresholded to nothing
    misfits: list[float] = []
    run = 0
    while len(misfits) < _MOST_ITERATIONS:
        values, vectors = _singular(ahead)
        shrinkage = (vectors * (1 - threshold / np.maximum(values, threshold))) @ vectors.conj().T
        estimate = ahead @ shrinkage.astype(data.dtype)
        residual = data - estimate * known
        misfits.append(float(np.linalg.norm(residual) / size))
        if misfits[-1] < TOLERANCE:
            break
        progress(float(np.clip(np.log(misfits[-1]) / np.log(TOLERANCE), 0, 1)))
        step = ahead + residual - dual
        run = run + 1 if np.vdot(residual, step).real > 0 else 0  # restart when the momentum points uphill
        dual = dual + step
        ahead = dual + np.float32(run / (run + 3)) * step
    return np.moveaxis(estimate.reshape(by_frame.shape), -1, 3), misfits


def _singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = principal_axes(matrix)
    return np.sqrt(values * len(matrix)), vectors
