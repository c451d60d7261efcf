"""The default reconstruction, as a sequence of stages on each slice or on the whole volume."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.handover import Handover
from cestkit.data.kspace import KSpace
from cestkit.data.progress import Progress, portion
from cestkit.denoising.denoise import denoise
from cestkit.reconstruction.patterns import check_unfoldable, is_complete, partial_fourier_axes
from cestkit.reconstruction.prepared import Prepared, prepare
from cestkit.reconstruction.rehearsal import needs_rehearsal, rehearsed_error
from cestkit.reconstruction.result import Reconstruction, series_of
from cestkit.reconstruction.slab import Slab
from cestkit.reconstruction.subspace import TOLERANCE

_STRONG_SNR = 10.0  # below this, magnitudes are biased and their noise is no longer Gaussian
_FIT_SHARE = 0.8  # of the time
_LEFT_BY_SAMPLING = 0.25
"""The denoiser's error, in units of the scan's `noise`, goes with this power of the sampled share. It is empirical."""
_LEFT_BY_FIT = 0.3
"""Of the noise along each spectral component, where only the fit's priors removed it. It is empirical too."""
_STORED_DECIMALS = 4  # so that a run on the stored images has the same errors


def reconstruct_by_default(kspace: KSpace, progress: Progress) -> Reconstruction:
    """Fit what is missing in a subspace, and then denoise the images that agree with every sampled line.

    The denoiser needs a strong signal to beat the fit's own priors, and a complete scan with one needs no fit.
    It also needs enough frames and voxels. Where it has not, the fit stands.
    """
    for place in kspace.slabs:
        check_unfoldable(kspace.sampled[:, place], kspace.data.shape[4])
    parts = [prepare(kspace, place) for place in kspace.slabs]
    strength = max(part.snr for part in parts) / _STRONG_SNR
    complete = all(is_complete(part.encoding.sampled, kspace.readout) for part in parts)
    notes = _coil_notes(kspace, parts)
    if complete and strength >= 1:
        with suppress(UnsupportedError):
            slabs, leftover = _denoised(kspace, [Slab.transformed(part) for part in parts], 1.0, progress)
            notes.append("All lines were sampled, so the default denoiser removed the noise.")
            return _summary(kspace, slabs, leftover, notes, used_denoiser=True)

    order, step = np.argsort(kspace.offsets_ppm, kind="stable"), _FIT_SHARE / len(parts)
    slabs = [
        Slab.fitted(part, portion(progress, n * step, (n + 1) * step), texture=strength < 1)
        for n, part in enumerate(parts)
    ]
    leftover, denoised = _left_by_fit(slabs[len(slabs) // 2]), False
    if any(partial_fourier_axes(parts[0].encoding.sampled, kspace.readout)):
        notes.append("One end of k-space was left out (partial Fourier), and follows from the images' smooth phase.")
    if any(slab.encoding.frame_phase is not None for slab in slabs):
        notes.append("The phase changes from frame to frame, and was estimated for each.")
    if complete or strength >= 1:
        with suppress(UnsupportedError):
            slabs, leftover = _denoised(kspace, slabs, min(strength, 1), portion(progress, _FIT_SHARE, 1))
            denoised = True
            notes.append("After the fit, the sampled lines were put back and the default denoiser removed their noise.")
    slabs = [slab.with_contrast(order, denoised=denoised) for slab in slabs]
    return _summary(kspace, slabs, leftover, notes, used_denoiser=denoised)


def _left_by_fit(slab: Slab) -> np.ndarray:
    assert slab.fit is not None
    return _LEFT_BY_FIT * np.linalg.qr(slab.fit.spectra.real)[0].T


def _denoised(kspace: KSpace, slabs: list[Slab], share: float, progress: Progress) -> tuple[list[Slab], np.ndarray]:
    """The slabs, moved by `share` toward what the denoiser makes of them together; and the error that is left."""
    signal = _stacked([slab.with_noise() * slab.part.noise for slab in slabs])
    found = denoise(series_of(kspace, signal), progress=progress)
    clean, noise = (np.moveaxis(array, 0, -1) for array in (found.series.data, found.noise[..., None]))
    results = []
    for slab, place in zip(slabs, kspace.slabs, strict=True):
        magnitude = share * np.maximum(clean[:, place], 0) / slab.part.noise + (1 - share) * abs(slab.images)
        result = slab.with_magnitude(magnitude)
        if slab.fit is None:
            result = replace(result, rank=found.rank, total_noise=noise[:, place] / slab.part.noise)
        results.append(result)
    return results, found.series.handover.leftover * float(kspace.sampled.mean()) ** _LEFT_BY_SAMPLING


def _summary(
    kspace: KSpace, slabs: list[Slab], leftover: np.ndarray, notes: list[str], *, used_denoiser: bool
) -> Reconstruction:
    history = np.max([slab.fit.history if slab.fit else () for slab in slabs], axis=0)
    energy = sum(_energy(slab.part.lines) for slab in slabs)
    doubtful = [slab for slab in slabs if needs_rehearsal(slab.encoding.sampled)]
    series = series_of(
        kspace,
        _stacked([abs(slab.images) * slab.part.noise for slab in slabs]),
        noise=_stacked([slab.noise for slab in slabs])[..., 0],
        denoised=True,
        handover=Handover(leftover=leftover.round(_STORED_DECIMALS)),
    )
    return Reconstruction(
        series,
        "subspace",
        kspace.sampled,
        misfit=float(np.sqrt(sum(_energy(slab.misfit()) for slab in slabs) / energy)),
        history=tuple(history.tolist()),
        converged=bool((history[-1:] < TOLERANCE).all()),
        expected_misfit=float(np.sqrt(sum(slab.noise_energy() for slab in slabs) / energy)),
        rank=max(slab.rank for slab in slabs),
        notes=tuple(notes),
        rehearsed_error=max((rehearsed_error(slab.encoding, slab.images) for slab in doubtful), default=None),
        used_denoiser=used_denoiser,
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
