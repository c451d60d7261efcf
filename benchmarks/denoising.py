"""Measures what the default denoiser gains and loses, and prints the figures of docs/methods/denoising.md.

    python benchmarks/denoising.py [measured] [simulated] [sizes] [stages] [lesions] [errors]

Needs the extra `benchmark`, and for the measured scans CESTKIT_TEST_DATA.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers
from halves import Denoiser, Halves, measured_halves
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.stats import gmean
from tables import show

import cestkit as ck
from cestkit.denoising import components, grouped, groups, regional_means, smoothing
from cestkit.denoising.settings import GROUPED
from cestkit.fitting.line_shape import line

HEAD = ck.make_head((70, 86, 1), (2.5, 2.5, 3), seed=11)
MASK = HEAD.brain
FAINT = 0.003
METHODS: dict[str, Denoiser] = {
    "Default": lambda scan, mask: ck.denoise(scan, mask=mask).series.data,
    "DIPY's MP-PCA": lambda scan, mask: peers.dipy_denoise(scan.data, mask),
    "The paper's PCA": lambda scan, mask: ck.denoise(scan, method="pca", mask=mask).series.data,
}
WITHOUT = {
    "nothing": nullcontext,
    "the noise level of each frame": lambda: patch.object(grouped, "frame_noise", lambda rows, _: 1 + 0 * rows[0]),
    "the artifacts in the noise map": lambda: patch.object(
        grouped, "artifact_factor", lambda rows, *_: 1 + 0 * rows[:, 0]
    ),
    "the blur of weak components": lambda: patch.object(components, "GROUPED", replace(GROUPED, component_voxels=0)),
    "the smoothing": lambda: patch.object(smoothing, "parallel_map", lambda *_: None),
    "the groups": lambda: patch.object(groups, "like_groups", lambda rows, *_: [np.arange(len(rows))]),
    "the outlier regions": lambda: patch.object(grouped, "find_outliers", lambda *_: []),
    "the regional means": lambda: patch.object(grouped, "restore_regional_means", lambda *_, **__: 0),
    "the Rician correction": lambda: patch.object(grouped, "remove_rician_bias", lambda _, spread: spread),
}


def averages(scan: object, denoise: Denoiser) -> float:
    """The squared error in Z of a simulated scan over that of the denoised one."""
    mask = scan.head.brain
    clean = replace(scan.series, data=denoise(scan.series, mask))
    before, after = (np.square(ck.normalize(one).data - scan.z.data)[mask].mean() for one in (scan.series, clean))
    return float(before / after)


def share_kept(
    scan: ck.Series, mask: np.ndarray, denoise: Denoiser, *, voxels: int = 100, height: float = FAINT, ppm: float = 3.5
) -> float:
    """What is left of a peak, 1 ppm wide, in the `voxels` nearest to a place deep in the mask."""
    depth = ndimage.distance_transform_edt(mask[:, :, mask.shape[2] // 2])
    place = np.r_[np.argwhere(depth >= min(7, depth.max()))[0], mask.shape[2] // 2] + np.array([0.2, 0.3, 0.1])
    distance = np.linalg.norm(np.moveaxis(np.indices(mask.shape), 0, -1) - place, axis=-1)
    m0 = ndimage.gaussian_filter(scan.data.max(-1), (1, 1, 0)) * mask * (distance < np.sort(distance, None)[voxels])
    dip = height * m0[..., None] * line(scan.offsets_ppm, 1.0, 1.0, ppm) * scan.saturated
    seen = denoise(scan, mask) - denoise(replace(scan, data=scan.data - dip), mask)
    return float((seen * dip).sum() / np.square(dip).sum())


def all_halves() -> list[Halves]:
    return list(measured_halves(Path(os.environ["CESTKIT_TEST_DATA"])))


def on_halves(halves: Halves, denoise: Denoiser) -> tuple[float, float]:
    return halves.averages(denoise), share_kept(halves.series[0], halves.mask, denoise)


def means(figures: ArrayLike) -> np.ndarray:
    """Over the first axis, of figures whose last axis is the gain and the share kept. The gain's is geometric."""
    gains, shares = np.moveaxis(figures, -1, 0)
    return np.stack([gmean(gains), shares.mean(0)], -1)


def cell(gain: float, kept: float) -> str:
    return f"{gain:.1f}, {kept:.2f}"


def measured() -> Iterator[tuple[object, ...]]:
    figures = []
    for halves in all_halves():
        figures.append([on_halves(halves, method) for method in METHODS.values()])
        yield halves.title, *(cell(*pair) for pair in figures[-1])
    yield "Mean", *(cell(*pair) for pair in means(figures))


def sizes() -> Iterator[tuple[object, ...]]:
    scans = all_halves()
    for voxels in (200, 100, 50, 25):
        with patch.object(
            grouped, "restore_regional_means", partial(regional_means.restore_regional_means, voxels=voxels)
        ):
            yield voxels, cell(*means([on_halves(halves, METHODS["Default"]) for halves in scans]))


def simulated() -> Iterator[tuple[object, ...]]:
    slab = {"shape": (70, 86, 6), "voxel_mm": (2.5, 2.5, 3), "seed": 11}
    sparse, shuffled = np.r_[-50, -15, np.linspace(-6, 6, 25), 15, 50], np.linspace(-8, 8, 81)
    np.random.default_rng(0).shuffle(shuffled)
    for title, larmor_mhz, options in (
        ("7 T, 54 offsets", 298, {}),
        ("The same at 0.5 % noise, with artifacts", 298, {"noise": 0.005, "artifacts": 1}),
        ("3 T, 29 offsets", 128, {"offsets_ppm": sparse}),
        ("9.4 T, 81 shuffled offsets", 400, {"offsets_ppm": shuffled}),
    ):
        scan = ck.make_head(**slab, larmor_mhz=larmor_mhz).scan(motion=0, **options)
        figures = [(averages(scan, one), share_kept(scan.series, scan.head.brain, one)) for one in METHODS.values()]
        yield title, *(cell(*pair) for pair in figures)


def stages() -> Iterator[tuple[object, ...]]:
    default, scans = METHODS["Default"], all_halves()
    calm, living = HEAD.scan(motion=0), HEAD.scan(noise=0.005, artifacts=1, motion=0)
    noisy, other = HEAD.scan(noise=0.04, motion=0), HEAD.scan(noise=0.03, motion=0, seed=1).series
    moved = ck.make_head((70, 86, 8), (2.5, 2.5, 3), seed=11).scan(noise=0.005)
    moved = replace(moved, series=ck.correct_motion(moved.series).series)

    def with_noisier_series(scan: ck.Series, mask: np.ndarray) -> np.ndarray:
        return ck.denoise_jointly([scan, replace(other, data=3 * other.data)], mask=mask)[0].series.data

    for name, removal in WITHOUT.items():
        with removal():
            gains = [gmean([halves.averages(default) for halves in scans])]
            gains += [averages(scan, default) for scan in (calm, noisy, living)]
            gains += [averages(calm, with_noisier_series), amide_averages(moved)]
            small = share_kept(calm.series, MASK, default, voxels=21, height=0.03, ppm=5.3)
            faint = share_kept(living.series, MASK, default)
        yield name, *(f"{gain:.1f}" for gain in gains), f"{small:.2f}", f"{faint:.2f}"


def amide_averages(scan: object) -> float:
    """As `averages`, for the height of amide over a straight line, away from the ends of the slab."""
    tissue = ndimage.binary_erosion(scan.head.brain, iterations=2)
    offsets = scan.z.offsets_ppm
    near = abs(offsets - 3.5) < 1.5
    height = np.linalg.pinv(np.c_[line(offsets, 1.0, 1.0, 3.5), offsets, np.ones_like(offsets)][near])[0]
    before, after = (
        np.square((ck.normalize(one).data - scan.z.data)[tissue][:, near] @ height).mean()
        for one in (scan.series, ck.denoise(scan.series, mask=scan.head.brain).series)
    )
    return float(before / after)


def lesions() -> Iterator[tuple[object, ...]]:
    series = HEAD.scan(motion=0).series
    known, new = (ck.check_denoising(series, offset_ppm=ppm, mask=MASK) for ppm in (3.5, 5.3))
    for a, b in zip(known, new, strict=True):
        kept = (f"{peak.kept[method]:.2f}" for peak in (a, b) for method in ("grouped", "pca"))
        yield a.voxels, a.height, f"{b.standard_errors:.0f}", *kept


def errors() -> Iterator[tuple[object, ...]]:
    tissue = MASK & (HEAD.fractions[..., 0] < 0.2)

    def maps(denoiser: str = "grouped", **options: float) -> dict[str, np.ndarray]:
        return ck.run(HEAD.scan(motion=0, **options).series, mask=MASK, motion=False, denoiser=denoiser).maps

    ideal = maps("none", noise=0)
    for title, runs in (
        ("Without denoising", [maps("none")]),
        ("Denoised", [maps()]),
        ("Denoised, with artifacts", [maps(noise=0.005, artifacts=1, seed=seed) for seed in range(8)]),
    ):
        cells = []
        for name in ("mtr_ld_amide", "mtr_ld_noe", "mtr_asym"):
            off = np.array([abs(run[name] - ideal[name])[tissue] for run in runs])
            error = np.array([run[f"{name}_se"][tissue] for run in runs])
            cells.append(f"{np.mean(off <= 2 * error):.0%}, {np.nanmedian(error) / np.nanmean(off**2) ** 0.5:.2f}")
        yield title, *cells


TABLES = {
    "measured": (f"Scan | {' | '.join(METHODS)}", measured),
    "simulated": (f"Scan | {' | '.join(METHODS)}", simulated),
    "sizes": ("Region in voxels | Averages, and share kept", sizes),
    "stages": ("Without | Measured | 1 % noise | 4 % noise | Artifacts | Joint | Motion | Small | Faint", stages),
    "lesions": ("Voxels | Height | Standard errors | 3.5 ppm, default | PCA | 5.3 ppm, default | PCA", lesions),
    "errors": ("Run | Amide MTR_LD | NOE MTR_LD | MTRasym", errors),
}

if __name__ == "__main__":
    for header, rows in (TABLES[name] for name in sys.argv[1:] or TABLES):
        show(header, rows())
