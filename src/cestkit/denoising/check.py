"""Would denoising lose my lesion? Answered on the user's own scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.casorati import usable_voxels
from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size
from cestkit.data.progress import Progress, silent
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.denoise import denoise
from cestkit.denoising.options import CHECK_DEFAULTS
from cestkit.fitting.line_shape import line

METHODS = ("grouped", "pca")
_MOST_VOXELS = 30_000


@dataclass(frozen=True)
class PlantedPeak:
    """One size and height of lesion, and the share of its contrast that each method kept."""

    diameter_voxels: float
    voxels: int
    height: float
    kept: dict[str, float]

    @property
    def row(self) -> dict[str, object]:
        """For a table."""
        sizes = {"diameter_voxels": self.diameter_voxels, "voxels": self.voxels, "height": self.height}
        return sizes | {f"kept_by_{method}": round(share, 2) for method, share in self.kept.items()}


def check_denoising(
    scan: OffsetImages,
    *,
    offset_ppm: float = CHECK_DEFAULTS.check_ppm,
    width_ppm: float = 1.0,
    diameters_voxels: Sequence[float] = (1, 3, 5),
    heights: Sequence[float] = (0.01, 0.02, 0.05),
    sites: int = 3,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> list[PlantedPeak]:
    """Plant a Lorentzian dip in a ball of voxels, denoise with and without it, and measure what is left of it.

    Heights are in Z, and diameters in in-plane voxels. Each lesion is planted alone, since like lesions help
    each other to survive, and its result is the mean over `sites` places. Of a large scan, the middle slices are used.
    """
    shape = line(scan.offsets_ppm, 1.0, width_ppm, offset_ppm) * scan.saturated
    if shape.max() < 0.5:
        raise CestError(f"No offset lies near {offset_ppm:g} ppm: choose another with --check-ppm.")
    scan, voxels = _middle_slab(scan, usable_voxels(scan.data, mask))
    before = {method: denoise(scan, method=method, mask=voxels).series.data for method in METHODS}
    m0 = np.ones(scan.grid) if isinstance(scan, ZSpectra) else abs(before[METHODS[0]]).max(-1)
    distances = _distances_from_sites(voxels & (m0 >= np.percentile(m0[voxels], 90) / 2), scan, sites)
    cases = list(product(diameters_voxels, heights))
    results: list[PlantedPeak] = []
    for diameter, height in cases:
        kept: dict[str, list[float]] = {method: [] for method in METHODS}
        balls = [voxels & (distance <= diameter / 2) for distance in distances]
        for ball in balls:
            data = scan.data.copy()
            peak = -height * m0[ball, None] * shape * (np.sign(data[ball]) if np.iscomplexobj(data) else 1)
            data[ball] += peak
            for method in METHODS:
                seen = (
                    denoise(replace(scan, data=data), method=method, mask=voxels).series.data[ball]
                    - before[method][ball]
                )
                kept[method].append(np.vdot(peak, seen).real / np.vdot(peak, peak).real)
        size = round(np.mean([ball.sum() for ball in balls]))
        results.append(PlantedPeak(diameter, size, height, {m: float(np.mean(shares)) for m, shares in kept.items()}))
        progress(len(results) / len(cases))
    return results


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
