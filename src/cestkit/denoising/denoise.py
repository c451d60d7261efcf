"""Denoising of one series, or of several jointly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.casorati import from_casorati, to_casorati, usable_voxels
from cestkit.data.errors import CestError
from cestkit.data.joint import frame_slices, join_frames, split_frames
from cestkit.data.progress import Progress, silent
from cestkit.data.series import Images, OffsetImages, ZSpectra
from cestkit.denoising.grouped import grouped_complex, grouped_magnitude, grouped_normalized
from cestkit.denoising.options import DENOISE_DEFAULTS, Center, DenoiseOptions, RankRule
from cestkit.denoising.pca import pca
from cestkit.denoising.region import Region
from cestkit.numerics.parallel import threads

_RIM = 2
"""Voxels around the mask that the default denoiser looks at, so that its edge has neighbors on all sides."""


@dataclass(frozen=True, eq=False)
class Denoised(Generic[Images]):
    """A denoised series and the evidence for it.

    Attributes
    ----------
    series : the input's type and frames. Outside `mask` it keeps the input.
    original : the input.
    rank : the number of spectral components kept.
    eigenvalues : descending. The default method gives them in units of the noise variance.
    """

    series: Images
    original: Images
    mask: np.ndarray
    method: str
    rank: int
    eigenvalues: np.ndarray

    @property
    def noise(self) -> np.ndarray:
        """(x, y, z): the standard deviation of the input's noise."""
        return np.asarray(self.series.noise)

    @property
    def residual(self) -> np.ndarray:
        """(x, y, z, frame): what was removed."""
        with np.errstate(invalid="ignore"):
            return self.original.data - self.series.data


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
    method : "grouped", which has nothing to tune, or the papers' "pca".
    rank, center : for "pca" only. See `DenoiseOptions`.
    mask : (x, y, z); by default every voxel.

    Raises
    ------
    UnsupportedError : if there are too few frames or voxels.
    """
    return denoise_jointly([scan], method=method, rank=rank, center=center, mask=mask, progress=progress)[0]


def denoise_jointly(
    scans: Sequence[Images],
    *,
    method: str = DENOISE_DEFAULTS.denoiser,
    rank: RankRule | int = DENOISE_DEFAULTS.rank,
    center: Center = DENOISE_DEFAULTS.center,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> list[Denoised[Images]]:
    """`denoise` for several aligned series of one examination, such as B1 levels, which then help each other."""
    options = DenoiseOptions.checked(denoiser=method, rank=rank, center=center)
    method = options.denoiser
    if method == "none":
        raise CestError("The method must be grouped or pca.")
    if method != "pca" and (rank, center) != (DENOISE_DEFAULTS.rank, DENOISE_DEFAULTS.center):
        raise CestError("A rank or a centering applies only to the method pca (--denoiser pca).")
    images = join_frames(scans)
    voxels = context = usable_voxels(images, mask)
    normalized = isinstance(scans[0], ZSpectra)
    if method != "pca" and not normalized and mask is not None:  # outside the object, Z is a ratio of two noises
        context = usable_voxels(images, ndimage.maximum_filter(voxels, 2 * _RIM + 1))
    rows, region = to_casorati(images, context), Region.of(context, scans[0].affine)
    # A power of two changes no digit, and keeps squares within the range of float32.
    unit = 1.0 if normalized else float(2 ** np.round(np.log2(abs(rows[:: 1 + len(rows) // 1000]).max())))
    rows /= unit
    with threads():
        if method == "pca":
            found = pca(rows, region, options.rank, options.center)
        else:
            default = (
                grouped_normalized if normalized else grouped_complex if np.iscomplexobj(rows) else grouped_magnitude
            )
            found = default(rows, region, _spectral_order(scans), progress)
    inside = to_casorati(voxels, context)
    joined = from_casorati(found.rows[inside] * unit, voxels, images)
    results = []
    for scan, clean, frames in zip(scans, split_frames(joined, scans), frame_slices(scans), strict=True):
        noise = from_casorati(found.voxel_noise[inside] * (unit * np.median(found.frame_noise[frames])), voxels)
        series = replace(clean, noise=noise if scan.noise is None else np.fmax(noise, scan.noise), denoised=True)
        results.append(Denoised(series, scan, voxels, method, found.rank, found.eigenvalues))
    return results


def _spectral_order(scans: Sequence[OffsetImages]) -> np.ndarray:
    """The joined frames, series by series, in the order of their offsets."""
    slices = frame_slices(scans)
    order = np.arange(slices[-1].stop)
    for scan, frames in zip(scans, slices, strict=True):
        order[frames] = frames.start + scan.frame_table.spectral_order()
    return order
