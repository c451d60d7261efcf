"""Measures what the default denoiser gains and loses, and prints the Markdown tables of docs/denoising.md.

    python benchmarks/denoising.py

Needs the extra `benchmark`. The measured scans are included if CESTKIT_TEST_DATA names their folder.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers

import cestkit as ck
from cestkit.denoising import grouped, groups, subspace

SCAN = ck.simulate_brain(motion=0, seed=11)
MASK = SCAN.head.brain
WITHOUT = {
    "nothing": lambda: patch.object(grouped, "_PATCH_SHARE", grouped._PATCH_SHARE),
    "the search for blurred components": lambda: patch.object(subspace, "_BLUR", 0),
    "the wider two neighborhoods": lambda: patch.object(groups, "_NEIGHBORHOODS", (0.5,)),
    "the groups (one for all voxels)": lambda: patch.object(groups, "_GROUP_SIZES", (10**6,) * 8),
    "the sparing of outliers": lambda: patch.object(groups, "_OUTLIER", np.inf),
    "the Wiener filter in patches": lambda: patch.object(grouped, "_PATCH_SHARE", 0),
    "the rescue of blobs": lambda: patch.object(grouped, "rescue_blobs", lambda residual, *_: 0 * residual[:, 0]),
    "the Rician correction": lambda: patch.object(grouped, "remove_rician_bias", lambda _, spread: spread),
}


def show(header: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"| {header} |\n|---{'|--:' * header.count('|')}|")
    for row in rows:
        print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)


def error(images: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    return float(np.mean((images - truth)[mask] ** 2))


def averages(z: ck.ZSpectra) -> float:
    return error(ck.normalize(SCAN.series).data, SCAN.z.data, MASK) / error(z.data, SCAN.z.data, MASK)


def methods() -> Iterator[tuple[str, float]]:
    yield "default, on raw signal", averages(ck.normalize(ck.denoise(SCAN.series, mask=MASK).series))
    yield "default, on Z", averages(ck.denoise(ck.normalize(SCAN.series), mask=MASK).series)
    yield "DIPY's MP-PCA", averages(ck.normalize(replace(SCAN.series, data=peers.dipy_denoise(SCAN.series.data, MASK))))
    yield "PCA, on raw signal", averages(ck.normalize(ck.denoise(SCAN.series, method="pca", mask=MASK).series))
    yield "PCA, on Z, as published", averages(ck.denoise(ck.normalize(SCAN.series), method="pca", mask=MASK).series)


def stages() -> Iterator[tuple[object, ...]]:
    for name, removal in WITHOUT.items():
        with removal():
            peaks = (
                ck.check_denoising(
                    SCAN.series, offset_ppm=ppm, diameters_voxels=[3], heights=[0.03], sites=16, mask=MASK
                )
                for ppm in (3.5, 5.3)
            )
            yield (
                name,
                averages(ck.normalize(ck.denoise(SCAN.series, mask=MASK).series)),
                *(f"{peak[0].kept['grouped']:.2f}" for peak in peaks),
            )


def lesions() -> Iterator[tuple[object, ...]]:
    known, new = (ck.check_denoising(SCAN.series, offset_ppm=ppm, sites=5, mask=MASK) for ppm in (3.5, 5.3))
    for a, b in zip(known, new, strict=True):
        yield a.voxels, a.height, *(f"{peak.kept[method]:.2f}" for peak in (a, b) for method in ("grouped", "pca"))


def independence() -> Iterator[tuple[object, ...]]:
    """The difference between two denoised scans of one head is their leftover noise."""
    other = SCAN.head.scan(motion=0, seed=12).series
    first, second = (
        ck.mtr_asym(ck.normalize(ck.denoise(s, mask=MASK).series), mask=MASK) for s in (SCAN.series, other)
    )
    noise = first - second
    yield "correlation", *(f"{np.nanmean(noise[d:] * noise[:-d]) / np.nanvar(noise):.2f}" for d in (1, 2, 4, 8))


def standard_errors() -> Iterator[tuple[object, ...]]:
    def fitted(z: ck.ZSpectra) -> object:
        return ck.fit_lorentzian(ck.with_b0(z, SCAN.head.b0_ppm), mask=MASK)

    ideal = fitted(SCAN.z)
    for name, series in (("without denoising", SCAN.series), ("denoised", ck.denoise(SCAN.series, mask=MASK).series)):
        fit = fitted(ck.normalize(series))
        ratios = {key: abs(values - ideal.maps[key])[MASK] / fit.errors[key][MASK] for key, values in fit.maps.items()}
        covered = [np.mean(ratio <= 2) for ratio in ratios.values()]
        # A calibrated error would put the median of these ratios at 0.674.
        yield (
            name,
            f"{min(covered):.1%}",
            *(f"{0.674 / np.median(ratios[f'{pool}_amplitude']):.1f}" for pool in ("amide", "noe")),
        )


def against_dipy(
    noisy: ck.Series, truth: np.ndarray, mask: np.ndarray, frames: int | slice = slice(None)
) -> tuple[str, str]:
    """The errors of the input and of DIPY with its best patch size, over ours."""
    candidates = (
        noisy.data,
        ck.denoise(noisy, mask=mask).series.data,
        *(peers.dipy_denoise(noisy.data, mask, r) for r in (3, 4, 5)),
    )
    before, ours, *theirs = (error(images[..., frames], truth, mask) for images in candidates)
    return f"{before / ours:.2f}", f"{min(theirs) / ours:.2f}"


def measured(folder: Path) -> Iterator[tuple[object, ...]]:
    scans = {
        "human brain, 7 T": ("brain7t/Example_data.mat", "Mz_stack", "P.SEQ.w"),
        "mouse brain": ("mouse_brain/MouseBrain.mat", "zImg", "offs"),
        "human calf": ("calf3t/Data.mat", "image", "Freq"),
        "tube phantom, EPI": ("epi3t/PhantomEPI.mat", "img_all", "offs_all"),
        "mouse, EPI": ("epi3t/MouseEPI.mat", "img_all", "offs_all"),
    }
    for title, (name, images, offsets) in scans.items():
        scan = ck.load(f"{folder / name}::{images}", offsets=f"{folder / name}::{offsets}")
        mask = ck.foreground(scan)
        level, own = scan.data[mask].max(1).mean(), np.nanmedian(ck.denoise(scan, mask=mask).noise)
        real, imaginary = np.random.default_rng(0).normal(0, 0.03 * level, (2, *scan.data.shape))
        yield (
            f"{title}, 3 % added",
            f"{own / level:.1%}",
            *against_dipy(replace(scan, data=np.hypot(scan.data + real, imaginary)), scan.data, mask),
        )
    # That mouse has more noise of its own than was added, so it is judged again by one of its M0 frames, held out.
    rest = replace(scan, data=np.delete(scan.data, 2, 3), offsets_ppm=np.delete(scan.offsets_ppm, 2))
    yield "mouse, EPI, one M0 against another", f"{own / level:.1%}", *against_dipy(rest, scan.data[..., 2], mask, 1)
    scan = ck.load(folder / "bruker7t/4")
    first, *others = np.split(scan.data, 4, axis=3)
    one, mask = ck.Series(first, scan.offsets_ppm[:44], scan.affine), ck.foreground(scan)
    own = np.nanmedian(ck.denoise(one, mask=mask).noise) / first[mask].max(1).mean()
    yield "mouse tumor, one repeat against the other three", f"{own:.1%}", *against_dipy(one, np.mean(others, 0), mask)


if __name__ == "__main__":
    show("Method | Averages", methods())
    show("Without | Averages | Kept at 3.5 ppm | Kept at 5.3 ppm", stages())
    show("Voxels | Height | 3.5 ppm, default | PCA | 5.3 ppm, default | PCA", lesions())
    show("Distance in voxels | 1 | 2 | 4 | 8", independence())
    show("Fit | Least coverage | Amide amplitude | NOE amplitude", standard_errors())
    if data := os.environ.get("CESTKIT_TEST_DATA"):
        show("Scan | Own noise | Input's error over ours | DIPY's over ours", measured(Path(data)))
