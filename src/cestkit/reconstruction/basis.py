"""The phase and the spectral components of a sub-sampled scan, from coarse images of its frames."""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.kspace import extent
from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.reconstruction.calibration import Calibration
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import blurred, noise_passed, voxel_rows
from cestkit.reconstruction.patterns import by_axis, mirrored, shared_center
from cestkit.reconstruction.phase import frame_phase, smooth_phase

_BLUR = 2.0  # voxels; it takes away more noise than signal, and so shows the weak components of whole regions
_ABOVE_NOISE = 1.2
_MOST_RANK = 16
_STEADY_RANK = 4  # so few components cannot hide a changing phase
_RIDGE, _FRAME_RIDGE = 1e-5, 0.01
_STEPS, _FAVOR = 12, 0.5
_CLOSE = 0.1  # noise levels; beyond this, plain least squares only fits noise
_PHASE_PAYS = 0.75
"""A phase for each frame makes every step several times slower. It must cut the rank to this share."""


@dataclass(frozen=True, eq=False)
class Basis:
    """`spectra` (frame, component) is complex, and orthonormal for real weights.

    `power` (component,) is the signal in each, relative to the first. `excess` is how many times the strongest
    component that is left out exceeds the noise, or 1. In living subjects that is pulsation, ghosts or motion.
    """

    spectra: np.ndarray
    power: np.ndarray
    excess: float = 1.0


def find_basis(encoding: Encoding, lines: np.ndarray, calibration: Calibration) -> tuple[Encoding, Basis]:
    """The encoding with the images' phase in it, and the components of what remains. `lines` has unit noise."""
    even = _symmetric_part(encoding)
    previews, pattern = _previews(even, lines, calibration)
    variance, independent = (value.mean() for value in noise_passed(pattern, even.readout, _BLUR))

    def with_phase(by_frame: np.ndarray | None) -> tuple[Encoding, Basis]:
        phased, images = replace(even, frame_phase=by_frame), previews
        if by_frame is not None:
            images = previews * by_frame.conj()
        leading = principal_axes(voxel_rows(images))[1][:, :1].conj()
        mean = _complex_components(phased, phased.adjoint(lines), leading, np.ones(1))
        phase = smooth_phase(mean, float(encoding.sampled.mean() ** -0.5))
        basis = _principal_spectra(blurred(images * phase.conj(), _BLUR), variance, independent)
        return replace(encoding, sensitivities=encoding.sensitivities * phase, frame_phase=by_frame), basis

    steady = with_phase(None)
    if len(steady[1].power) <= _STEADY_RANK:
        return steady
    by_frame = frame_phase(previews)
    before, after = (_count(images, variance, independent) for images in (previews, previews * by_frame.conj()))
    if after > _PHASE_PAYS * before:
        return steady
    return with_phase(by_frame)


def plain_components(encoding: Encoding, zero_filled: np.ndarray, basis: Basis) -> np.ndarray:
    """(y, z, component, x): real images by least squares, with only as much ridge as keeps weak ones bounded."""
    normal = encoding.normal_in(basis.spectra)
    ridge = (_RIDGE / basis.power).clip(max=1).astype(np.float32)[:, None]
    target = np.ascontiguousarray((basis.spectra.conj().T @ zero_filled).real)
    # Steps favor the strong components, so that what the lines leave open is put down to those.
    favor = (basis.power**_FAVOR).astype(np.float32)[:, None]
    return solve(
        lambda images: normal(images).real + ridge * images,
        target,
        _STEPS,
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
    images += solve(lambda x: encoding.normal(x) + _FRAME_RIDGE * x, zero_filled - encoding.normal(images), _STEPS)
    return images, np.ones_like(encoding.sampled)


def _count(images: np.ndarray, variance: float, independent: float) -> int:
    """The complex components of `images` that stand out from the noise."""
    power = principal_axes(voxel_rows(blurred(images, _BLUR)))[0]
    return int((power > _ABOVE_NOISE * 2 * variance * noise_edge(len(power), independent)).sum())


def _principal_spectra(images: np.ndarray, variance: float, independent: float) -> Basis:
    """Real and imaginary parts count as frames of their own, so a phase that is not quite right costs one component."""
    power, axes = principal_axes(voxel_rows(np.concatenate([images.real, images.imag], 2)))
    edge = _ABOVE_NOISE * variance * noise_edge(len(power), independent)
    rank = int(np.clip((power > edge).sum(), 1, _MOST_RANK))
    excess = float(np.sqrt(power[rank:].max(initial=edge) / edge))
    real, imaginary = np.split(axes[:, :rank], 2)
    signal = np.maximum(power[:rank] - variance, 0.1 * variance)
    return Basis((real + 1j * imaginary).astype(np.complex64), signal / signal[0], excess)
