"""The phase and the spectral components of a sub-sampled scan, from coarse images of its frames."""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.kspace import extent
from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.reconstruction.calibration import Calibration
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import SPACE, blurred, noise_passed, unit_phase, voxel_rows
from cestkit.reconstruction.patterns import by_axis, mirrored, shared_center
from cestkit.reconstruction.settings import SETTINGS

_STEADY_RANK = 4  # so few components cannot hide a changing phase
_RIDGE, _FRAME_RIDGE = 1e-5, 0.01  # they only keep plain least squares bounded
_CLOSE = 0.1  # noise levels; beyond this, plain least squares only fits noise


@dataclass(frozen=True, eq=False)
class Basis:
    """`spectra` (frame, component) is complex, and orthonormal for real weights.

    `power` (component,) is the signal in each, relative to the first.
    """

    spectra: np.ndarray
    power: np.ndarray


def find_basis(
    encoding: Encoding, lines: np.ndarray, calibration: Calibration, *, strong: bool
) -> tuple[Encoding, Basis]:
    """The encoding with the images' phase in it, and the components of what remains. `lines` has unit noise.

    Without their phase the images are all but real, which halves the unknowns.
    """
    even = _symmetric_part(encoding)
    previews, pattern = _previews(even, lines, calibration)
    variance, independent = (value.mean() for value in noise_passed(pattern, even.readout, SETTINGS.basis_width))

    def with_phase(by_frame: np.ndarray | None) -> tuple[Encoding, Basis]:
        phased, images = replace(even, frame_phase=by_frame), previews
        if by_frame is not None:
            images = previews * by_frame.conj()
        leading = principal_axes(voxel_rows(images))[1][:, :1].conj()
        mean = _complex_components(phased, phased.adjoint(lines), leading, np.ones(1))
        phase = _smooth_phase(mean, SETTINGS.phase_width[strong])
        basis = _principal_spectra(blurred(images * phase.conj(), SETTINGS.basis_width), variance, independent)
        return replace(encoding, sensitivities=encoding.sensitivities * phase, frame_phase=by_frame), basis

    steady = with_phase(None)
    if len(steady[1].power) <= _STEADY_RANK:
        return steady
    by_frame = _frame_phase(previews)
    before, after = (_count(images, variance, independent) for images in (previews, previews * by_frame.conj()))
    if after > SETTINGS.frame_phase_rank * before:
        return steady
    return with_phase(by_frame)


def plain_components(encoding: Encoding, zero_filled: np.ndarray, basis: Basis) -> np.ndarray:
    """(y, z, component, x): real images by least squares, with only as much ridge as keeps weak ones bounded."""
    normal = encoding.normal_in(basis.spectra)
    ridge = (_RIDGE / basis.power).clip(max=1).astype(np.float32)[:, None]
    target = np.ascontiguousarray((basis.spectra.conj().T @ zero_filled).real)
    # Steps favor the strong components, so that what the lines leave open is put down to those.
    favor = np.sqrt(basis.power).astype(np.float32)[:, None]
    return solve(
        lambda images: normal(images).real + ridge * images,
        target,
        SETTINGS.steps,
        tolerance=_CLOSE,
        preconditioner=lambda images: favor * images,
    )


def _complex_components(
    encoding: Encoding, zero_filled: np.ndarray, spectra: np.ndarray, power: np.ndarray
) -> np.ndarray:
    both = Basis(np.hstack([spectra, 1j * spectra]).astype(np.complex64), np.r_[power, power])
    real, imaginary = np.split(plain_components(encoding, zero_filled, both), 2, axis=2)
    return real + 1j * imaginary


def _symmetric_part(encoding: Encoding) -> Encoding:
    """Without what partial Fourier leaves unpaired, which would give the edges of a real image a phase."""
    kx, ky, kz = (mirrored(extent(acquired)) for acquired in by_axis(encoding.sampled, encoding.readout))
    return replace(encoding, sampled=encoding.sampled & np.outer(ky, kz)[..., None], readout=encoding.readout & kx)


def _previews(encoding: Encoding, lines: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """Images of each frame that are unfolded but may be blurred, and the pattern whose noise they have."""
    shared = shared_center(encoding.sampled)
    if shared.any():
        shared &= mirrored(shared[..., 0])[..., None]
        return replace(encoding, sampled=shared).adjoint(lines), shared
    zero_filled, spectra = encoding.adjoint(lines), calibration.basis.astype(np.complex64)
    images = spectra @ _complex_components(encoding, zero_filled, spectra, calibration.power / calibration.power[0])
    # Then each frame alone, for what those components lack.
    images += solve(
        lambda x: encoding.normal(x) + _FRAME_RIDGE * x, zero_filled - encoding.normal(images), SETTINGS.steps
    )
    return images, np.ones_like(encoding.sampled)


def _count(images: np.ndarray, variance: float, independent: float) -> int:
    """The complex components of `images` that stand out from the noise."""
    power = principal_axes(voxel_rows(blurred(images, SETTINGS.basis_width)))[0]
    return int((power > SETTINGS.above_noise * 2 * variance * noise_edge(len(power), independent)).sum())


def _principal_spectra(images: np.ndarray, variance: float, independent: float) -> Basis:
    """Real and imaginary parts count as frames of their own, so a phase that is not quite right costs one component."""
    power, axes = principal_axes(voxel_rows(np.concatenate([images.real, images.imag], 2)))
    edge = SETTINGS.above_noise * variance * noise_edge(len(power), independent)
    rank = int(np.clip((power > edge).sum(), 1, SETTINGS.most_components))
    real, imaginary = np.split(axes[:, :rank], 2)
    signal = np.maximum(power[:rank] - variance, 0.1 * variance)
    return Basis((real + 1j * imaginary).astype(np.complex64), signal / signal[0])


def _frame_phase(images: np.ndarray) -> np.ndarray:
    """(y, z, frame, x): the smooth phase by which each of `images` differs from the brightest."""
    leading = principal_axes(voxel_rows(images))[1][:, 0]
    # The brightest frame keeps its signal everywhere, where a sum of frames of unlike phase can cancel.
    difference = images * images[:, :, [np.argmax(abs(leading))]].conj()
    return _smooth_phase(difference, SETTINGS.frame_phase_width * max(images.shape[0], images.shape[-1]))


def _smooth_phase(images: np.ndarray, width: float) -> np.ndarray:
    """The phase of each of `images` (y, z, frame, x), after a blur of `width` voxels."""
    phase = _ramp(images)
    for _ in range(2):  # a mean over a region is pulled toward its bright side; the second pass takes that back
        phase *= unit_phase(blurred(images * phase.conj(), width))
    return phase


def _ramp(images: np.ndarray) -> np.ndarray:
    """Each image's linear phase, which an echo off the center of k-space gives, and which a blur would cancel."""
    phase = np.ones(images.shape, np.complex64)
    for axis in SPACE:
        slope = np.angle((np.roll(images, -1, axis) * images.conj()).sum(SPACE, keepdims=True))
        position = np.arange(images.shape[axis], dtype=np.float32) - images.shape[axis] // 2
        phase *= np.exp(1j * slope * np.moveaxis(position[:, None, None, None], 0, axis))
    return phase
