"""Denoising of one series, or of several jointly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati, to_casorati, usable_voxels
from cestkit.data.errors import CestError
from cestkit.data.joint import frame_slices, join_frames, single_m0, split_frames, valid_in
from cestkit.data.progress import Progress, silent
from cestkit.data.series import Images, Series, ZSpectra
from cestkit.denoising.grouped import grouped
from cestkit.denoising.options import DENOISE_DEFAULTS, Center, DenoiseOptions, RankRule
from cestkit.denoising.pca import pca
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.numerics.parallel import threads
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.slabs import with_rows


@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Brief, Generic[Images]):
    """A denoised series and the evidence for it.

    Attributes
    ----------
    series : the input's type and frames. Outside `mask` it keeps the input.
    original : the input.
    rank : the number of spectral components kept.
    eigenvalues : descending. The default method gives them in units of the noise variance.
    is_rician_corrected : whether the bias that noise leaves in magnitudes was removed.
    is_smoothed : whether the components were smoothed along the offsets.
    """

    series: Images
    original: Images
    mask: np.ndarray
    method: str
    rank: int
    eigenvalues: np.ndarray
    is_rician_corrected: bool = False
    is_smoothed: bool = False

    @property
    def noise(self) -> np.ndarray:
        """(x, y, z): the standard deviation of the input's noise, which for the default method includes artifacts."""
        return np.asarray(self.series.noise)

    @property
    def residual(self) -> np.ndarray:
        """(x, y, z, frame): what was removed."""
        with np.errstate(invalid="ignore"):
            return self.original.data - self.series.data


@takes_volumes
def denoise(
    scan: Images,
    *,
    method: str = DENOISE_DEFAULTS.denoiser,
    rank: RankRule | int = DENOISE_DEFAULTS.rank,
    center: Center = DENOISE_DEFAULTS.center,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> Denoised[Images]:
    """Denoise a `Series` or `ZSpectra`. Raw signal gives the better result.

    Parameters
    ----------
    scan : (x, y, z, frame) magnitudes, complex signal or Z.
    method : "grouped", which has nothing to tune, or the papers' "pca".
    rank, center : for "pca" only. See `DenoiseOptions`.
    mask : (x, y, z); by default every voxel.
    progress : called with the share that is done.

    Raises
    ------
    UnsupportedError : if there are too few frames or voxels.

    Examples
    --------
    >>> clean = ck.denoise(scan, mask=ck.load_map("mask.nii")).series
    """
    return denoise_jointly([scan], method=method, rank=rank, center=center, mask=mask, progress=progress)[0]


@takes_volumes
def denoise_jointly(
    scans: Sequence[Images],
    *,
    method: str = DENOISE_DEFAULTS.denoiser,
    rank: RankRule | int = DENOISE_DEFAULTS.rank,
    center: Center = DENOISE_DEFAULTS.center,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> list[Denoised[Images]]:
    """`denoise` for several aligned series of one examination, such as B1 levels, which then help each other.

    Parameters
    ----------
    scans : on one grid, and all raw or all normalized.
    method, rank, center, mask, progress : as in `denoise`.

    Examples
    --------
    >>> low, high = ck.denoise_jointly([scan, head.scan(0.9).series], mask=mask)
    """
    options = DenoiseOptions.checked(denoiser=method, rank=rank, center=center)
    if options.denoiser == "none":
        raise CestError("The method must be grouped or pca.")
    is_pca = options.denoiser == "pca"
    if not is_pca and (options.rank, options.center) != (DENOISE_DEFAULTS.rank, DENOISE_DEFAULTS.center):
        raise CestError("`rank` and `center` apply only to the method pca.")
    measured = list(scans) if is_pca else [_with_mean_m0(scan) for scan in scans]
    images = join_frames(measured)
    valid = valid_in(images, measured)
    voxels = context = usable_voxels(images, mask, valid)
    normalized = isinstance(scans[0], ZSpectra)
    if not is_pca and not normalized:  # outside the object, Z is a ratio of two noises
        context = ndimage.maximum_filter(voxels, 2 * GROUPED.rim_voxels + 1) & valid
    rows, region = to_casorati(images, context), Region.of(context, scans[0].affine, voxels)
    # A power of two changes no digit, and keeps squares within the range of float32.
    unit = 1.0 if normalized else float(2 ** np.round(np.log2(abs(rows[:: 1 + len(rows) // 1000]).max())))
    rows /= unit
    with threads():
        if is_pca:
            found = pca(rows, region, options.rank, options.center)
        else:
            found = grouped(rows, region, measured, progress)
    found.rows[:] *= unit
    joined = with_rows(images, voxels, found.rows[region.is_wanted])
    modes = found.error_modes()
    results = []
    for scan, clean, frames in zip(scans, split_frames(joined, measured), frame_slices(measured), strict=True):
        noise = from_casorati(
            found.voxel_noise[region.is_wanted] * (unit * np.median(found.frame_noise[frames])), voxels
        )
        if scan.noise is not None:
            noise = np.fmax(noise, scan.noise)
        own_frames = slice(frames.start - (single_m0(scan) is not None), frames.stop)
        processing = replace(scan.processing, leftover=modes[:, own_frames])
        series = replace(_with_m0_stack(clean, scan, voxels), noise=noise, denoised=True, processing=processing)
        evidence = found.rank, found.eigenvalues, found.is_rician_corrected, found.is_smoothed
        results.append(Denoised(series, scan, voxels, options.denoiser, *evidence))
    return results


def _with_mean_m0(scan: Images) -> Images:
    """A stack of M0 images may be interpolated, and would mislead the noise estimate. Its mean is one more frame."""
    if not isinstance(scan, Series) or scan.m0 is None or scan.m0.shape[3] == 1:
        return scan
    with np.errstate(invalid="ignore"):
        return replace(scan, m0=scan.m0.mean(-1, keepdims=True))


def _with_m0_stack(clean: Images, original: Images, voxels: np.ndarray) -> Images:
    """The inverse of `_with_mean_m0`: the original stack, moved to the denoised mean."""
    stack, mean = getattr(original, "m0", None), single_m0(clean)
    if stack is None or mean is None or stack.shape[3] == 1:
        return clean
    moved = stack.copy()
    moved[voxels] += mean[voxels] - stack[voxels].mean(-1, keepdims=True)
    return replace(clean, m0=moved)  # type: ignore[call-arg]
