"""The default reconstruction: a few spectral components whose images share their edges."""

import numpy as np

from cestkit.data.progress import Progress
from cestkit.numerics.filters import blur
from cestkit.numerics.fourier import FineGrid
from cestkit.numerics.total_variation import gradient_size, minimize_tv
from cestkit.reconstruction.calibration import Calibration

TOLERANCE, _MOST_ITERATIONS = 1e-3, 200
_STRENGTH_POWER = 0.375  # weak components are penalized more, but less than in proportion
_FIRST_WEIGHT, _FLAT_WEIGHT, _EDGE = 0.45, 1.3, 2.0  # in noise levels
_FINE_GRID_UP_TO = 250_000  # unknowns
_STEP = 1.0
_TRUST = 20.0  # in the first basis, where a component is too weak to correct it


def complete_in_subspace(
    kspace: np.ndarray, sampled: np.ndarray, calibration: Calibration, size: np.ndarray, progress: Progress
) -> tuple[np.ndarray, list[float]]:
    """Minimize ‖pattern · FFT(B u) - k‖² / 2σ² + Σ weight |∇u|, then again with the weight lowered at u's edges.

    The norm is joint over components and coils, so no coil sensitivities are needed. On a grid twice as fine,
    the ringing of a sharp edge is not mistaken for variation. Returns full k-space and each step's change.
    """
    basis = (calibration.basis * (calibration.power / calibration.power[0]) ** _STRENGTH_POWER).astype(np.complex64)
    coils, rank, shape = kspace.shape[4], basis.shape[1], kspace.shape[2::-1]
    fine = 2 if coils * rank * np.prod(shape) <= _FINE_GRID_UP_TO else 1
    grid = FineGrid(shape, (1, fine, fine))
    unit = np.float32(calibration.noise / fine)
    # From here on, arrays are (coil, component, z, y, x) with their origin at index 0.
    measured = np.fft.ifftshift(np.tensordot(kspace, basis.conj(), (3, 0)), (0, 1, 2)).transpose(3, 4, 2, 1, 0) / unit
    normal = np.einsum("yzt,ta,tb->zyab", np.fft.ifftshift(sampled, (0, 1)), basis.conj(), basis)

    def by_line(matrices: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        return np.moveaxis(matrices.astype(np.complex64) @ np.moveaxis(spectra, 1, 3), 3, 1)

    def channels(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array.reshape(coils * rank, *array.shape[2:]))

    images = channels(grid.adjoint(by_line(np.linalg.inv(normal + np.eye(rank)), measured)))
    step = _STEP * max(1.0, float(np.percentile(abs(images[::rank]), 99)) / 15)
    inverse = np.linalg.inv(np.eye(rank) + step * normal)
    pulled, change = by_line(step * inverse, measured), inverse - np.eye(rank)

    def spectra(u: np.ndarray) -> np.ndarray:
        return grid.forward(u).reshape(coils, rank, *shape)

    def toward_data(u: np.ndarray) -> np.ndarray:
        return u + channels(grid.adjoint(by_line(change, spectra(u)) + pulled))

    scales = np.array([min(size[:2].mean() / size[2], 1) / fine * (shape[0] > 1), 1, 1])
    level = fine * np.sqrt(coils)  # the noise in the joint norm
    weight = np.full(images.shape[1:], _FIRST_WEIGHT * level, np.float32)
    images, first = minimize_tv(toward_data, images, weight, scales, step, 3 * TOLERANCE, _MOST_ITERATIONS)
    progress(0.5)
    edges = blur(gradient_size(images, scales).astype(np.float32), [0, *[0.4 + 0.3 * fine] * 2], "wrap") * fine
    weight = (_FLAT_WEIGHT * level / (1 + edges / (_EDGE * np.sqrt(coils)))).astype(np.float32)
    images, second = minimize_tv(toward_data, images, weight, scales, step, TOLERANCE, _MOST_ITERATIONS)
    components = np.fft.fftshift(spectra(images).transpose(4, 3, 2, 0, 1), (0, 1, 2))
    components *= unit
    return (components @ _refitted(basis, components, kspace, sampled, calibration.noise).T).swapaxes(
        3, 4
    ), first + second


def _refitted(
    basis: np.ndarray, components: np.ndarray, kspace: np.ndarray, sampled: np.ndarray, noise: float
) -> np.ndarray:
    """The basis fitted again to all of each frame's lines, which gives back contrast that the penalty took."""
    lines = (
        np.moveaxis(components, 0, 2)
        .reshape(-1, components.shape[0] * components.shape[3], basis.shape[1])
        .astype(complex)
    )
    data = kspace.transpose(1, 2, 0, 4, 3).reshape(*lines.shape[:2], -1)
    normal = np.tensordot(sampled.reshape(len(lines), -1), lines.conj().swapaxes(1, 2) @ lines, (0, 0))
    target = data.reshape(-1, len(basis)).T @ lines.reshape(-1, basis.shape[1]).conj()
    prior = np.diag(_TRUST * noise**2 * len(basis) / np.square(abs(basis)).sum(0))
    return np.linalg.solve(normal + prior, (target + basis @ prior)[..., None])[..., 0].astype(np.complex64)
