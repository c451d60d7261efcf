"""The default reconstruction, as a sequence of stages on each slice or on the whole volume."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.kspace import KSpace
from cestkit.data.progress import Progress, portion
from cestkit.data.series import Series
from cestkit.denoising.denoise import denoise
from cestkit.reconstruction.basis import find_basis
from cestkit.reconstruction.contrast import restore_contrast
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.patterns import check_unfoldable, is_complete, partial_fourier_axes
from cestkit.reconstruction.prepared import Prepared, prepare
from cestkit.reconstruction.rehearsal import needs_rehearsal, rehearsed_error
from cestkit.reconstruction.subspace import TOLERANCE, SubspaceFit, fit_subspace

_STRONG_SNR = 10.0  # below this, magnitudes are biased and their noise is no longer Gaussian
_FIT_SHARE = 0.8  # of the time


@dataclass(frozen=True, eq=False)
class Estimate:
    """Magnitude `images` (x, y, z, frame), their `noise` (x, y, z), and the evidence of a `Reconstruction`."""

    images: np.ndarray
    misfit: float
    history: tuple[float, ...] = ()
    converged: bool = True
    noise: np.ndarray | None = None
    expected_misfit: float | None = None
    rank: int | None = None
    notes: tuple[str, ...] = ()
    rehearsed_error: float | None = None


def reconstruct_by_default(kspace: KSpace, progress: Progress) -> Estimate:
    """Fit what is missing in a subspace, and then denoise the images that agree with every sampled line.

    The denoiser needs a strong signal to beat the fit's own prior, and a complete scan with one needs no fit.
    It also needs enough frames and voxels. Where it has not, the fit stands.
    """
    for slab in kspace.slabs:
        check_unfoldable(kspace.sampled[:, slab], kspace.data.shape[4])
    parts = [prepare(kspace, slab) for slab in kspace.slabs]
    strength = max(part.snr for part in parts) / _STRONG_SNR
    complete = all(is_complete(part.encoding.sampled, kspace.readout) for part in parts)
    notes = _coil_notes(kspace, parts)
    if complete and strength >= 1:
        plain = [_Slab(part, part.encoding, part.encoding.adjoint(part.lines)) for part in parts]
        with suppress(UnsupportedError):
            slabs = _denoised(kspace, plain, 1.0, progress)
            return _summary(slabs, [*notes, "All lines were sampled, so the default denoiser removed the noise."])

    order, step = np.argsort(kspace.offsets_ppm, kind="stable"), _FIT_SHARE / len(parts)
    slabs = [_fitted(part, order, portion(progress, n * step, (n + 1) * step)) for n, part in enumerate(parts)]
    if any(partial_fourier_axes(parts[0].encoding.sampled, kspace.readout)):
        notes.append("One end of k-space was left out (partial Fourier), and follows from the images' smooth phase.")
    if any(slab.encoding.frame_phase is not None for slab in slabs):
        notes.append("The phase changes from frame to frame, and was estimated for each.")
    if complete or strength >= 1:
        with suppress(UnsupportedError):
            slabs = _denoised(kspace, slabs, min(strength, 1), portion(progress, _FIT_SHARE, 1))
            slabs = [slab.with_contrast(order, denoised=True) for slab in slabs]
            notes.append("After the fit, the sampled lines were put back and the default denoiser removed their noise.")
    return _summary(slabs, notes)


@dataclass(frozen=True, eq=False)
class _Slab:
    """One slice or volume on its way: `images` (y, z, frame, x) are complex, in units of the noise.

    `total_noise` (y, z, 1, x), in the same units, is what the denoiser found in a complete scan, artifacts included.
    """

    part: Prepared
    encoding: Encoding
    images: np.ndarray
    rank: int = 0
    fit: SubspaceFit | None = None
    total_noise: np.ndarray | float = 1.0

    def misfit(self) -> np.ndarray:
        return self.part.lines - self.encoding.forward(self.images)

    def noise_energy(self) -> float:
        """The energy of the misfit that perfect images would leave. Each sample's noise has two parts of variance 1."""
        thermal = 2.0 * np.count_nonzero(self.part.lines)
        if self.fit is not None:
            return thermal
        # Each voxel has kept its measured phase, and with it one part. The other includes the artifacts.
        values = self.images.size * self.encoding.sampled.mean()
        return float(thermal - 2 * values + values * np.mean(np.square(np.fmax(self.total_noise, 1))))

    def with_noise(self) -> np.ndarray:
        """The real signal with the misfit projected back, which restores the sampled lines and their noise.

        Along a fit's phase that noise is Gaussian. Without a fit, this is the plain magnitude.
        """
        if self.fit is None:
            return abs(self.images)
        restored = self.encoding.adjoint(self.misfit()) * np.exp(-1j * np.angle(self.images))
        return abs(self.images) + restored.real

    def with_contrast(self, order: np.ndarray, *, denoised: bool = False) -> "_Slab":
        assert self.fit is not None
        images = restore_contrast(
            self.encoding, self.part.lines, self.images, self.fit.spectra, order, denoised=denoised
        )
        return replace(self, images=images)


def _fitted(part: Prepared, order: np.ndarray, progress: Progress) -> _Slab:
    texture = part.snr < _STRONG_SNR
    part = part.with_fewer_coils()
    encoding, basis = find_basis(part.encoding, part.lines, part.calibration)
    fit = fit_subspace(encoding, encoding.adjoint(part.lines), basis, progress, texture=texture)
    return _Slab(part, encoding, fit.images, len(basis.power), fit).with_contrast(order)


def _denoised(kspace: KSpace, slabs: list[_Slab], share: float, progress: Progress) -> list[_Slab]:
    """The slabs' magnitudes, moved by `share` toward those that the denoiser makes of all slabs together."""
    signal = _stacked([slab.with_noise() * slab.part.noise for slab in slabs])
    scan = Series(signal, kspace.offsets_ppm, kspace.affine, m0_frames=kspace.m0_frames, **kspace.acquisition)
    found = denoise(scan, progress=progress)
    clean, noise = (np.moveaxis(array, 0, -1) for array in (found.series.data, found.noise[..., None]))
    results = []
    for slab, place in zip(slabs, kspace.slabs, strict=True):
        magnitude = share * np.maximum(clean[:, place], 0) / slab.part.noise + (1 - share) * abs(slab.images)
        images = magnitude * np.exp(1j * np.angle(slab.images))
        if slab.fit:
            results.append(replace(slab, images=images))
        else:
            total_noise = noise[:, place] / slab.part.noise
            results.append(replace(slab, images=images, rank=found.rank, total_noise=total_noise))
    return results


def _summary(slabs: list[_Slab], notes: list[str]) -> Estimate:
    history = np.max([slab.fit.history if slab.fit else () for slab in slabs], axis=0)
    energy = sum(_energy(slab.part.lines) for slab in slabs)
    # A full scan in the same time would have this noise.
    noise = [s.part.noise * np.fmax(s.total_noise, 1) * float(s.encoding.sampled.mean() ** -0.5) for s in slabs]
    rehearsed = [rehearsed_error(s.encoding, s.images) for s in slabs if needs_rehearsal(s.encoding.sampled)]
    return Estimate(
        _stacked([abs(slab.images) * slab.part.noise for slab in slabs]),
        misfit=float(np.sqrt(sum(_energy(slab.misfit()) for slab in slabs) / energy)),
        history=tuple(history.tolist()),
        converged=bool((history[-1:] < TOLERANCE).all()),
        noise=_stacked(noise)[..., 0],
        expected_misfit=float(np.sqrt(sum(slab.noise_energy() for slab in slabs) / energy)),
        rank=max(slab.rank for slab in slabs),
        notes=tuple(notes),
        rehearsed_error=max(rehearsed, default=None),
    )


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """The slabs' images (y, z, frame, x) as one (x, y, z, frame)."""
    return np.moveaxis(np.concatenate(parts, 1), -1, 0)


def _energy(kspace: np.ndarray) -> float:
    return float(np.square(abs(kspace)).sum(dtype=float))


def _coil_notes(kspace: KSpace, parts: list[Prepared]) -> list[str]:
    coils, virtual = kspace.data.shape[4], max(part.lines.shape[3] for part in parts)
    if coils == 1:
        return []
    if kspace.noise_covariance is not None:
        notes = [f"The noise of the {coils} coils was whitened from the noise scans."]
    elif all(part.whitened for part in parts):
        notes = [f"There are no noise scans, so the noise of the {coils} coils was whitened from the data."]
    else:
        notes = [f"There are no noise scans and few frames, so the {coils} coils' noise was taken to be white."]
    if virtual < coils:
        notes.append(f"The coils were compressed to {virtual}.")
    source = "the central lines" if kspace.coil_reference is None else "the reference scan"
    return [*notes, f"The coils' sensitivities were estimated from {source}."]
