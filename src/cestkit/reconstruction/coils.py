"""The receive coils: their noise, their compression to a few virtual ones, and their sensitivities."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cestkit.data.errors import CestError
from cestkit.numerics.fourier import to_images
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import parallel_map
from cestkit.reconstruction.calibration import Calibration, calibrate, center_outward
from cestkit.reconstruction.images import SPACE
from cestkit.reconstruction.patterns import central_block, spans, tied_frames
from cestkit.reconstruction.settings import SETTINGS

_LEAST_VARIANCE = 1e-3  # of the mean, so that a dead or duplicated coil is not amplified without bound
_SAMPLES_A_COIL = 50  # with fewer, the covariance's own error does more harm than whitening does good
_SQUARINGS = 5  # the power 32 of a voxel's matrix leaves its leading eigenvector


def noise_covariance(lines: np.ndarray, sampled: np.ndarray, readout: np.ndarray) -> np.ndarray | None:
    """The coils' noise from the scan itself: what the spectral components leave in the outer half of the readout.

    `lines` is (ky, kz, frame, coil, kx).
    Returns (coil, coil), or None if too few lines were sampled in more frames than there are components.
    """
    if len(groups := tied_frames(sampled)) > 1:
        return noise_covariance(lines[:, :, groups[0]], sampled[..., groups[0]], readout)
    basis, outer = calibrate(lines, sampled, readout).basis, center_outward(readout)[readout.sum() // 2 :]
    counts, coils = sampled.sum(-1), lines.shape[3]
    residuals, freedom = [], 0
    for index in np.argsort(-counts, axis=None, kind="stable")[: SETTINGS.noise_lines]:
        line = np.unravel_index(index, counts.shape)
        samples = lines[line][sampled[line]][..., outer]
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
    needed = 1 + int(np.searchsorted(np.cumsum(power), (1 - SETTINGS.coil_power_lost) * power.sum()))
    alive = int((power > 1e-8 * power[0]).sum())
    kept = min(np.clip(needed, *SETTINGS.coils), alive)
    mixing, unmixing = mixtures[:, :kept].T @ whiten, np.linalg.solve(whiten, mixtures[:, :kept].conj())
    return mixing.astype(np.complex64), unmixing.astype(np.complex64)


def coils_by_position(sensitivities: np.ndarray, axes: list[int]) -> np.ndarray:
    """(y, z, x, mixture, coil): orthonormal mixtures that hold `sensitivities` (y, z, coil, x), alike along `axes`.

    This is geometric coil compression (Zhang et al., doi 10.1002/mrm.24267).
    """
    summed = [axis % 3 for axis in axes]
    voxels = np.moveaxis(np.moveaxis(sensitivities, 2, -1), summed, range(-1 - len(axes), -1)).astype(complex)
    voxels = voxels.reshape(*voxels.shape[: 3 - len(axes)], -1, voxels.shape[-1])
    power, mixtures = np.linalg.eigh(np.expand_dims(voxels.swapaxes(-1, -2) @ voxels.conj(), summed))
    dropped = int(np.searchsorted(np.cumsum(power.sum((0, 1, 2))), SETTINGS.coil_power_lost * power.sum()))
    return mixtures[..., dropped:].conj().swapaxes(-1, -2).astype(np.complex64)


def estimate_sensitivities(lines: np.ndarray, sampled: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(y, z, coil, x) of unit norm over the coils, by ESPIRiT (Uecker et al., doi 10.1002/mrm.24751).

    They include the object's coarse phase.
    `lines` is (ky, kz, frame, coil, kx), whose real and imaginary parts have noise of variance 1.
    """
    ny, nz, _, coils, nx = lines.shape
    if coils == 1:
        return np.ones((ny, nz, 1, nx), np.complex64)
    block, center = _calibration_lines(lines, sampled, calibration)
    acquired = np.flatnonzero(center.any((0, 1, 2, 3)))
    half = SETTINGS.calibration_lines[-1] // 2
    samples = slice(max(nx // 2 - half, acquired[0]), min(nx // 2 + half, acquired[-1] + 1))
    center = center[..., samples]
    if center.shape[1] < nz:
        return _espirit(center, (*block, samples), (ny, nz, coils, nx))
    # Across a thin slab the sensitivities jump from one face to the other, which no small kernel can follow.
    planes = np.split(to_images(center, (1,)), nz, axis=1)
    return np.concatenate(
        [_espirit(plane, (block[0], slice(0, 1), samples), (ny, 1, coils, nx)) for plane in planes], 1
    )


def _espirit(center: np.ndarray, place: tuple[slice, ...], shape: tuple[int, int, int, int]) -> np.ndarray:
    """`center` (ky, kz, image, coil, kx) lies at `place` (ky, kz, kx) in a k-space of `shape` (ky, kz, coil, kx)."""
    ny, nz, _, nx = shape
    projection = _kernel_projection(center)
    # Starting from the coils' own images gives the result their phase, which has no singularities in the object.
    maps = _coarse_images(center[:, :, 0], place, shape)
    wy, wz, wx = (_waves(length, size) for length, size in zip((ny, nz, nx), projection.shape[1:4], strict=True))
    by_x = np.einsum("xcf,iabcjdef->adbexij", wx, projection, optimize=True).astype(np.complex64)

    def plane(y: int) -> np.ndarray:
        matrices = np.tensordot(wz, np.tensordot(wy[y], by_x, 2), 2)  # (z, x, coil, coil)
        for _ in range(_SQUARINGS):
            matrices = matrices @ matrices
            matrices /= np.einsum("zxii->zx", matrices).real[..., None, None] + np.float32(1e-30)
        return np.einsum("zxij,zjx->zix", matrices, maps[y])

    maps = np.stack(parallel_map(plane, range(ny)))
    return maps / np.maximum(np.linalg.norm(maps, axis=2, keepdims=True), np.float32(1e-20))


def _calibration_lines(
    lines: np.ndarray, sampled: np.ndarray, calibration: Calibration
) -> tuple[tuple[slice, slice], np.ndarray]:
    """A central block, and one or two images' k-space in it as (ky, kz, image, coil, kx).

    Best are frames that each have the whole block. If that is narrow, each line comes from the frames that have it.
    """
    fewest, enough, most = SETTINGS.calibration_lines
    block = central_block(np.any(sampled, -1), most)
    if not spans(block, sampled.shape, fewest):
        raise CestError(
            f"The coils' sensitivities need at least {fewest} adjacent central lines, in the frames or in a "
            "reference scan, and this scan has none: only `recon_method='fft'` applies."
        )
    wanted = [min(side.stop - side.start, enough) for side in block]
    for pattern in (np.all(sampled, -1), *np.moveaxis(sampled, 2, 0)):
        exact = central_block(pattern, most)
        if all(np.greater_equal(pattern[exact].shape, wanted)):
            whole = np.moveaxis(lines[exact][:, :, sampled[exact].all((0, 1))], 2, -1)
            leading = principal_axes(whole.reshape(-1, whole.shape[-1]))[1][:, :2]
            return exact, np.moveaxis(whole @ leading.astype(np.complex64), -1, 2)
    return block, _leading_component(lines[block], sampled[block], calibration)[:, :, None]


def _leading_component(lines: np.ndarray, sampled: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(ky, kz, coil, kx): the first spectral component of each line, from the frames that have it.

    A plain mean would give each line the contrast of its own frames. This is the Wiener estimate.
    """
    basis = calibration.basis
    seen = basis.conj().T * sampled[:, :, None]
    energy = np.square(abs(lines)).mean((3, 4)).sum(2) / (sampled @ np.square(abs(basis[:, 0])))
    power = energy[..., None] * calibration.power / calibration.power[0]
    ridge = (2 / np.maximum(power, 1e-6))[..., None] * np.eye(basis.shape[1])
    weights = np.linalg.solve(seen @ basis + ridge, seen)[:, :, 0]
    return np.einsum("yzt,yztcx->yzcx", weights.astype(np.complex64), lines)


def _kernel_projection(center: np.ndarray) -> np.ndarray:
    """(coil, ky, kz, kx) twice: the projection on the patches of k-space that the coils can produce."""
    ny, nz, _, coils, nx = center.shape
    most = SETTINGS.espirit_kernel[nz > 1]
    kernel = [min(most, (length + 1) // 2) for length in (ny, nz, nx)]
    patches = sliding_window_view(center, kernel, (0, 1, 4))
    rows = np.moveaxis(patches, 4, 3).reshape(-1, coils * int(np.prod(kernel)))
    power, vectors = principal_axes(rows)
    least = max(SETTINGS.espirit_threshold * power[0], 2 * noise_edge(len(power), len(rows)))
    # Where the signal is so clean that nearly all patches seem possible, the projection would say nothing.
    count = np.clip((power > least).sum(), 1, max(len(power) // 2, len(power) // coils * 3 // 2))
    signal = vectors[:, :count]
    return (signal.conj() @ signal.T).reshape(2 * (coils, *kernel))


def _waves(length: int, size: int) -> np.ndarray:
    """(voxel, size, size): the phase between two samples of a kernel, at each voxel along one axis."""
    wave = np.exp(2j * np.pi * np.outer(np.arange(length) - length // 2, np.arange(size)) / length)
    return (wave[:, :, None] * wave[:, None].conj() / size).astype(np.complex64)


def _coarse_images(center: np.ndarray, place: tuple[slice, ...], shape: tuple[int, ...]) -> np.ndarray:
    """The images of `center` (ky, kz, coil, kx) under a triangular window, which does not ring. Their peak is 1."""
    wy, wz, wx = (np.bartlett(side.stop - side.start + 2)[1:-1] for side in place)
    kspace = np.zeros(shape, np.complex64)
    kspace[place[0], place[1], :, place[2]] = center * wy[:, None, None, None] * wz[:, None, None] * wx
    images = to_images(kspace, SPACE)
    return images / np.maximum(abs(images).max(), np.float32(1e-20))
