"""The coils' sensitivities from the central lines, by ESPIRiT (Uecker et al., doi 10.1002/mrm.24751)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cestkit.data.errors import CestError
from cestkit.numerics.fourier import to_images
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.numerics.parallel import parallel_map
from cestkit.reconstruction.calibration import Calibration
from cestkit.reconstruction.images import SPACE
from cestkit.reconstruction.patterns import central_block, spans

_MOST_LINES, _GOOD_LINES, _FEWEST_LINES = 24, 16, 4
_KERNEL_2D, _KERNEL_3D = 6, 4
_WEAKEST = 1e-6  # of the strongest kernel's power; weaker ones describe the object's errors more than the coils
_SQUARINGS = 5  # the power 32 of a voxel's matrix leaves its leading eigenvector


def estimate_sensitivities(lines: np.ndarray, sampled: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(y, z, coil, x) of unit norm over the coils. They include the object's coarse phase.

    `lines` is (ky, kz, frame, coil, kx), whose real and imaginary parts have noise of variance 1.
    """
    ny, nz, _, coils, nx = lines.shape
    if coils == 1:
        return np.ones((ny, nz, 1, nx), np.complex64)
    block, center = _calibration_lines(lines, sampled, calibration)
    acquired = np.flatnonzero(center.any((0, 1, 2, 3)))
    samples = slice(max(nx // 2 - _MOST_LINES // 2, acquired[0]), min(nx // 2 + _MOST_LINES // 2, acquired[-1] + 1))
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
    block = central_block(np.any(sampled, -1), _MOST_LINES)
    if not spans(block, sampled.shape, _FEWEST_LINES):
        raise CestError(
            f"The coils' sensitivities need at least {_FEWEST_LINES} adjacent central lines, in the frames or in a "
            "reference scan, and this scan has none: only `recon_method='fft'` applies."
        )
    wanted = [min(side.stop - side.start, _GOOD_LINES) for side in block]
    for pattern in (np.all(sampled, -1), *np.moveaxis(sampled, 2, 0)):
        exact = central_block(pattern, _MOST_LINES)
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
    most = _KERNEL_3D if nz > 1 else _KERNEL_2D
    kernel = [min(most, (length + 1) // 2) for length in (ny, nz, nx)]
    patches = sliding_window_view(center, kernel, (0, 1, 4))
    rows = np.moveaxis(patches, 4, 3).reshape(-1, coils * int(np.prod(kernel)))
    power, vectors = principal_axes(rows)
    least = max(_WEAKEST * power[0], 2 * noise_edge(len(power), len(rows)))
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
