"""Measures what the default denoiser gains and loses, and prints the Markdown tables of docs/denoising.md.

    python benchmarks/denoising.py [measured] [simulated] [stages] [measured_lesions] [lesions] [errors]

Needs the extra `benchmark`, and for the measured scans CESTKIT_TEST_DATA.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers
from halves import Denoiser, measured_halves
from tables import show

import cestkit as ck
from cestkit.denoising import grouped, groups, kinds

HEAD = ck.make_head((104, 128, 1), seed=11)
MASK = HEAD.brain
METHODS: dict[str, Denoiser] = {
    "Default": lambda scan, mask: ck.denoise(scan, mask=mask).series.data,
    "DIPY's MP-PCA": lambda scan, mask: peers.dipy_denoise(scan.data, mask),
    "The paper's PCA": lambda scan, mask: ck.denoise(scan, method="pca", mask=mask).series.data,
}
WITHOUT = {
    "nothing": nullcontext,
    "the artifacts in the noise map": lambda: patch.object(grouped, "whole_noise", lambda rows, *_: 1 + 0 * rows[:, 0]),
    "that and the smoothing": lambda: patch.object(grouped, "smooth_sweeps", lambda *_: ()),
    "the groups": lambda: patch.object(groups, "like_groups", lambda rows, *_: [np.arange(len(rows))]),
    "the patches": lambda: patch.object(grouped, "blend_in_patches", lambda *_: None),
    "the regions that stand out": lambda: patch.object(grouped, "find_standouts", lambda *_: []),
    "the Rician correction": lambda: patch.object(kinds, "remove_rician_bias", lambda _, spread: spread),
}


def averages(scan: object, denoise: Denoiser) -> float:
    """The squared error in Z of a simulated scan over that of the denoised one."""
    mask = scan.head.brain
    clean = replace(scan.series, data=denoise(scan.series, mask))
    before, after = (np.square(ck.normalize(one).data - scan.z.data)[mask].mean() for one in (scan.series, clean))
    return float(before / after)


def measured() -> Iterator[tuple[object, ...]]:
    gains = []
    for halves in measured_halves(Path(os.environ["CESTKIT_TEST_DATA"])):
        gains.append([halves.averages(method) for method in METHODS.values()])
        yield halves.title, *(f"{gain:.1f}" for gain in gains[-1])
    yield "Geometric mean", *(f"{gain:.1f}" for gain in np.exp(np.log(gains).mean(0)))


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
        yield title, *(f"{averages(scan, method):.1f}" for method in METHODS.values())


def stages() -> Iterator[tuple[object, ...]]:
    calm, living = HEAD.scan(motion=0), HEAD.scan(noise=0.005, artifacts=1, motion=0)
    for name, removal in WITHOUT.items():
        with removal():
            gains = [f"{averages(scan, METHODS['Default']):.1f}" for scan in (calm, living)]
            (peak,) = ck.check_denoising(calm.series, offset_ppm=5.3, diameters_voxels=[5], heights=[0.03], mask=MASK)
        yield name, *gains, f"{peak.kept['grouped']:.2f}"


def measured_lesions() -> Iterator[tuple[object, ...]]:
    for title, scan, mask in measured_brains(Path(os.environ["CESTKIT_TEST_DATA"])):
        for ppm in (3.5, 5.3):
            peaks = ck.check_denoising(scan, offset_ppm=ppm, diameters_voxels=(5, 13), heights=(0.01, 0.03), mask=mask)
            yield title, ppm, *(f"{peak.kept['grouped']:.2f} ({peak.standard_errors:.0f})" for peak in peaks)


def measured_brains(folder: Path) -> Iterator[tuple[str, ck.Series, np.ndarray]]:
    human, mouse, stroke = (
        f"{folder / name}.mat::" for name in ("brain7t/Example_data", "mouse_brain/MouseBrain", "stroke9t/stroke")
    )
    scan = ck.load(f"{human}Mz_stack", offsets=f"{human}P.SEQ.w", m0=f"{human}M0_stack")
    yield "Human brain", scan, ck.brain_mask(scan)
    scan = ck.load(f"{mouse}zImg", offsets=f"{mouse}offs", m0=f"{mouse}m0Img")
    yield "Mouse brain", scan, ck.load_map(f"{mouse}brainMask").data
    yield "Mouse with a stroke", ck.load(f"{stroke}imgs", offsets=f"{stroke}fullppm"), ck.load_map(f"{stroke}ROI").data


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
    "stages": ("Without | Averages | With artifacts | Lesion kept", stages),
    "measured_lesions": ("Scan | ppm | Small, 0.01 | Small, 0.03 | Large, 0.01 | Large, 0.03", measured_lesions),
    "lesions": ("Voxels | Height | Standard errors | 3.5 ppm, default | PCA | 5.3 ppm, default | PCA", lesions),
    "errors": ("Run | Amide MTR_LD | NOE MTR_LD | MTRasym", errors),
}

if __name__ == "__main__":
    for header, rows in (TABLES[name] for name in sys.argv[1:] or TABLES):
        show(header, rows())
