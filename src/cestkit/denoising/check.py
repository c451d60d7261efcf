"""Would denoising lose my lesion? Answered on the user's own scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size
from cestkit.data.progress import Progress, silent
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.denoise import denoise
from cestkit.denoising.options import CHECK_DEFAULTS
from cestkit.fitting.line_shape import line
from cestkit.numerics.regrid import takes_volumes

METHODS = ("grouped", "pca")
_MOST_VOXELS = 30_000


@dataclass(frozen=True)
class PlantedPeak:
    """One size and height of lesion, and the share of its contrast that each method kept.

    Attributes
    ----------
    diameter_voxels, voxels : the lesion's diameter in the plane, and its size.
    height : the peak's height in Z.
    kept : by method, where 1 is all.
    standard_errors : the height over its error in the mean of the lesion's noisy voxels, if their noise is
        independent.
    """

    diameter_voxels: float
    voxels: int
    height: float
    kept: dict[str, float]
    standard_errors: float

    @property
    def row(self) -> dict[str, object]:
        """For a table."""
        sizes = {"diameter_voxels": self.diameter_voxels, "voxels": self.voxels, "height": self.height}
        sizes["standard_errors"] = round(self.standard_errors, 1)
        return sizes | {f"kept_by_{method}": round(share, 2) for method, share in self.kept.items()}


@takes_volumes
def check_denoising(
    scan: OffsetImages,
    *,
    offset_ppm: float = CHECK_DEFAULTS.check_ppm,
    width_ppm: float = 1.0,
    diameters_voxels: Sequence[float] = (3, 5, 11),
    heights: Sequence[float] = (0.003, 0.015, 0.05),
    sites: int = 2,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> list[PlantedPeak]:
    """Plant a Lorentzian dip in a ball of voxels, denoise with and without it, and measure what is left of it.

    Each lesion is planted alone, since like lesions help each other to survive. Of a large scan, the middle slices
    are used.

    Parameters
    ----------
    scan : (x, y, z, frame) raw signal or Z, not yet denoised.
    offset_ppm, width_ppm : the dip's center, and its full width at half its height.
    diameters_voxels, heights : the lesions to try, in in-plane voxels and in Z. A tenth of amide is about 0.003.
    sites : each result is the mean over so many places.
    mask : (x, y, z); by default every voxel.
    progress : called with the share that is done.

    Examples
    --------
    >>> rows = [peak.row for peak in ck.check_denoising(scan, diameters_voxels=[3], heights=[0.02], mask=mask)]
    """
    shape = line(scan.offsets_ppm, 1.0, width_ppm, offset_ppm) * scan.saturated
    if shape.max() < 0.5:
        raise CestError(f"No offset lies near {offset_ppm:g} ppm: choose another with `check_ppm`.")
    scan, voxels = _middle_slab(scan, scan.usable(mask))
    before = {method: denoise(scan, method=method, mask=voxels).series for method in METHODS}
    clean = before["grouped"]
    m0 = np.ones(scan.grid) if isinstance(scan, ZSpectra) else abs(clean.data).max(-1)
    distances = _distances_from_sites(voxels & (m0 >= np.percentile(m0[voxels], 90) / 2), scan, sites)
    cases = list(product(diameters_voxels, heights))
    results: list[PlantedPeak] = []
    for diameter, height in cases:
        balls = [voxels & (distance <= diameter / 2) for distance in distances]
        peaks = [-height * m0[ball, None] * shape for ball in balls]
        lesions, kept = list(zip(balls, peaks, strict=True)), {}
        for method, series in before.items():
            kept[method] = float(np.mean([_kept(scan, series, method, voxels, *lesion) for lesion in lesions]))
        errors = [np.linalg.norm(peak / np.asarray(clean.noise)[ball, None]) for ball, peak in lesions]
        size = round(np.mean([ball.sum() for ball in balls]))
        results.append(PlantedPeak(diameter, size, height, kept, float(np.mean(errors))))
        progress(len(results) / len(cases))
    return results


def _kept(
    scan: OffsetImages, before: OffsetImages, method: str, mask: np.ndarray, ball: np.ndarray, peak: np.ndarray
) -> float:
    """The share of `peak` (voxel, frame), planted in `ball`, by which the denoised scan differs from `before`."""
    data = scan.data.copy()
    if np.iscomplexobj(data):
        peak = peak * np.sign(data[ball])
    data[ball] += peak
    seen = denoise(replace(scan, data=data), method=method, mask=mask).series.data[ball] - before.data[ball]
    return float(np.vdot(peak, seen).real / np.vdot(peak, peak).real)


def _middle_slab(scan: OffsetImages, voxels: np.ndarray) -> tuple[OffsetImages, np.ndarray]:
    """The check denoises dozens of times, so a large scan is cut to the slices around the middle of its mask."""
    counts = voxels.sum((0, 1))
    depth, middle = max(_MOST_VOXELS // counts.max(), 5), round(np.average(np.arange(len(counts)), weights=counts))
    part = np.s_[:, :, max(middle - depth // 2, 0) : middle + (depth + 1) // 2]
    if counts.sum() <= _MOST_VOXELS or not voxels[part].any():
        return scan, voxels
    maps = {name: values[part] for name, values in vars(scan).items() if np.ndim(values) >= 3}
    return replace(scan, **maps), voxels[part]


def _distances_from_sites(tissue: np.ndarray, scan: OffsetImages, count: int) -> list[np.ndarray]:
    """For each of some random places well inside the tissue, every voxel's distance from it."""
    inner = ndimage.minimum_filter(tissue, 5, mode="nearest")
    places = np.argwhere(inner if inner.any() else tissue)
    steps = voxel_size(scan.affine) / voxel_size(scan.affine)[:2].mean()
    grid = np.moveaxis(np.indices(scan.grid), 0, -1)
    return [np.linalg.norm((grid - site) * steps, axis=-1) for site in np.random.default_rng(0).choice(places, count)]
