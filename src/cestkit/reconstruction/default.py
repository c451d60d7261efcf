"""The default reconstruction: prepare the coils, fit in a subspace, denoise, and restore the regions' means."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.kspace import KSpace
from cestkit.data.processing import Processing
from cestkit.data.progress import Progress, portion
from cestkit.denoising.denoise import denoise
from cestkit.reconstruction.basis import find_basis
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import unit_phase
from cestkit.reconstruction.patterns import check_unfoldable, is_complete, partial_fourier_axes
from cestkit.reconstruction.prepared import Prepared, prepare
from cestkit.reconstruction.regional import restore_regional_means
from cestkit.reconstruction.result import Reconstruction, series_of
from cestkit.reconstruction.retrospective import lacks_shared_center, retrospective_error
from cestkit.reconstruction.settings import SETTINGS
from cestkit.reconstruction.subspace import TOLERANCE, SubspaceFit, fit_subspace

_FIT_SHARE = 0.8  # of the time
_LEFT_BY_SAMPLING = 0.1
"""The denoiser's error, in units of the scan's `noise`, goes with this power of the sampled share. It is empirical."""
_LEFT_BY_FIT, _LEFT_IN_REGIONS = 0.3, 0.1
"""Without the denoiser: of the noise along each spectral component, and in each frame. They are empirical too."""
_STORED_DECIMALS = 4  # so that a run on the stored images has the same errors


def reconstruct_by_default(kspace: KSpace, progress: Progress) -> Reconstruction:
    """Fit what is missing in a subspace, denoise, and give regions the mean spectra that the sampled lines show.

    The denoiser needs a strong signal to beat the fit's own priors, and a complete scan with one needs no fit.
    It also needs enough frames and voxels. Where it has not, the fit stands.
    """
    for place in kspace.slabs:
        check_unfoldable(kspace.sampled[:, place], kspace.data.shape[4])
    parts = [prepare(kspace, place) for place in kspace.slabs]
    strong = max(part.snr for part in parts) >= SETTINGS.strong_snr
    notes = _coil_notes(kspace, parts)
    if strong and all(is_complete(part.encoding.sampled, kspace.readout) for part in parts):
        with suppress(UnsupportedError):
            slabs, leftover = _denoised(kspace, [_Slab.transformed(part) for part in parts], progress)
            notes.append("All lines were sampled, so the default denoiser removed the noise.")
            return _summary(kspace, slabs, leftover, notes, strong=strong, used_denoiser=True)

    step = _FIT_SHARE / len(parts)
    slabs = [
        _Slab.fitted(part, portion(progress, n * step, (n + 1) * step), strong=strong) for n, part in enumerate(parts)
    ]
    leftover, denoised = _left_by_fit(slabs[len(slabs) // 2]), False
    if any(partial_fourier_axes(parts[0].encoding.sampled, kspace.readout)):
        notes.append("One end of k-space was left out (partial Fourier), and follows from the images' smooth phase.")
    if any(slab.encoding.frame_phase is not None for slab in slabs):
        notes.append("The phase changes from frame to frame, and was estimated for each.")
    if strong:
        with suppress(UnsupportedError):
            slabs, leftover = _denoised(kspace, slabs, portion(progress, _FIT_SHARE, 1))
            denoised = True
            notes.append("After the fit, the sampled lines were put back and the default denoiser removed their noise.")
    order = np.argsort(kspace.offsets_ppm, kind="stable")
    slabs = [slab.with_regional_means(order, strong=strong) for slab in slabs]
    return _summary(kspace, slabs, leftover, notes, strong=strong, used_denoiser=denoised)


@dataclass(frozen=True, eq=False)
class _Slab:
    """One slice or volume on its way through the method. All arrays are in units of the noise.

    Attributes
    ----------
    encoding : that of `part`, with the images' phase in it once they are fitted.
    zero_filled, images : (y, z, frame, x) complex. The first is the adjoint of `encoding`, applied to the lines.
    total_noise : (y, z, 1, x), what the denoiser found in a complete scan, artifacts included.
    """

    part: Prepared
    encoding: Encoding
    zero_filled: np.ndarray
    images: np.ndarray
    rank: int = 0
    fit: SubspaceFit | None = None
    total_noise: np.ndarray | float = 1.0

    @classmethod
    def transformed(cls, part: Prepared) -> "_Slab":
        return cls(part, part.encoding, part.zero_filled, part.zero_filled)

    @classmethod
    def fitted(cls, part: Prepared, progress: Progress, *, strong: bool) -> "_Slab":
        part = part.with_fewer_coils()
        encoding, basis = find_basis(part.encoding, part.lines, part.calibration, strong=strong)
        zero_filled = encoding.adjoint(part.lines)
        fit = fit_subspace(encoding, zero_filled, basis, progress, strong=strong)
        return cls(part, encoding, zero_filled, fit.images, len(basis.power), fit)

    @property
    def sampled_share(self) -> float:
        return float(self.encoding.sampled.mean())

    @property
    def noise(self) -> np.ndarray:
        """(y, z, 1, x), in the scan's own units: that of a full scan in the same time."""
        return self.part.noise * np.fmax(self.total_noise, 1) * self.sampled_share**-0.5

    def misfit(self) -> np.ndarray:
        """The sampled lines minus those of the images."""
        lines = self.encoding.forward(self.images)
        return np.subtract(self.part.lines, lines, out=lines)

    def noise_energy(self) -> float:
        """The energy of the misfit that perfect images would leave. Each sample's noise has two parts of variance 1."""
        thermal = 2.0 * np.count_nonzero(self.part.lines)
        if self.fit is not None:
            return thermal
        # Each voxel has kept its measured phase, and with it one part. The other includes the artifacts.
        values = self.images.size * self.sampled_share
        return float(thermal - 2 * values + values * np.mean(np.square(np.fmax(self.total_noise, 1))))

    def with_noise(self) -> np.ndarray:
        """The real signal with the misfit projected back, which restores the sampled lines and their noise.

        A line that few frames have stands in for the others too, or the edges that the fit blurred would stay blurred.
        Along a fit's phase the noise is Gaussian. Without a fit, this is the plain magnitude.
        """
        if self.fit is None:
            return abs(self.images)
        weights = 1 / np.maximum(self.encoding.sampled.mean(-1, np.float32), 1 / SETTINGS.most_line_weight)
        misfit = self.misfit()
        misfit *= weights[..., None, None, None]
        restored = self.encoding.adjoint(misfit) * unit_phase(self.images).conj()
        return abs(self.images) + restored.real

    def with_regional_means(self, order: np.ndarray, *, strong: bool) -> "_Slab":
        """`order` sorts the frames by offset."""
        images = restore_regional_means(self.encoding, self.zero_filled, self.images, order, strong=strong)
        return replace(self, images=images)


def _left_by_fit(slab: _Slab) -> np.ndarray:
    assert slab.fit is not None
    components = np.linalg.qr(slab.fit.spectra.real)[0].T
    return np.vstack([_LEFT_BY_FIT * components, _LEFT_IN_REGIONS * np.eye(components.shape[1])])


def _denoised(kspace: KSpace, slabs: list[_Slab], progress: Progress) -> tuple[list[_Slab], np.ndarray]:
    """What the denoiser makes of the slabs together, and the error that is left."""
    signal = _stacked([slab.with_noise() * slab.part.noise for slab in slabs])
    found = denoise(series_of(kspace, signal), progress=progress)
    clean, noise = (np.moveaxis(array, 0, -1) for array in (found.series.data, found.noise[..., None]))
    results = []
    for slab, place in zip(slabs, kspace.slabs, strict=True):
        result = replace(slab, images=np.maximum(clean[:, place], 0) / slab.part.noise * unit_phase(slab.images))
        if slab.fit is None:
            result = replace(result, rank=found.rank, total_noise=noise[:, place] / slab.part.noise)
        results.append(result)
    return results, found.series.processing.leftover * float(kspace.sampled.mean()) ** _LEFT_BY_SAMPLING


def _summary(
    kspace: KSpace, slabs: list[_Slab], leftover: np.ndarray, notes: list[str], *, strong: bool, used_denoiser: bool
) -> Reconstruction:
    history = np.max([slab.fit.history if slab.fit else () for slab in slabs], axis=0)
    energy = sum(_energy(slab.part.lines) for slab in slabs)
    doubtful = [slab for slab in slabs if lacks_shared_center(slab.encoding.sampled)]
    series = series_of(
        kspace,
        _stacked([abs(slab.images) * slab.part.noise for slab in slabs]),
        noise=_stacked([slab.noise for slab in slabs])[..., 0],
        denoised=True,
        processing=Processing(leftover=leftover.round(_STORED_DECIMALS)),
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
        retrospective_error=max(
            (retrospective_error(slab.encoding, slab.images, strong=strong) for slab in doubtful), default=None
        ),
        used_denoiser=used_denoiser,
        used_texture=any(slab.fit is not None and slab.fit.texture > 0 for slab in slabs),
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
