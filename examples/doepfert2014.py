"""Repeats the experiments of Döpfert et al. 2014 on the simulator: its Figures 2 and 3, and its SNR figures.

Run it as `python examples/doepfert2014.py OUT`.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure

import cestkit as ck
from cestkit import plot

SHOWN_PPM = (79.5, 76.3, 1964.4)
EXPERIMENTS = {  # matrix, lines, reconstruction, and the paper's SNR without and with PCA
    "32 x 32, full": (32, 32, "fft", 8.5, 18.7),
    "64 x 64, full": (64, 64, "fft", 3.1, 6.8),
    "64 x 64, 34 %, SVT": (64, 22, "svt", 7.8, 15.3),
}


def with_pca(series: ck.Series) -> ck.Series:
    return ck.denoise(series, method="pca", rank=2, center="voxel").series


def draw_rows(figure: Figure | SubFigure, rows: dict[str, ck.Series]) -> None:
    for (title, series), axes in zip(rows.items(), figure.subplots(len(SHOWN_PPM), len(rows)).T, strict=True):
        for offset, ax in zip(SHOWN_PPM, axes, strict=True):
            frame = abs(series.offsets_ppm - offset).argmin()
            ax.imshow(series.data[:, :, 0, frame], "gray", vmin=0, vmax=np.percentile(series.data, 99.8))
            ax.set(title=f"{title}\n{series.offsets_ppm[frame]:.1f} ppm", xticks=[], yticks=[])


def figure2(series: ck.Series) -> Figure:
    figure = Figure((11, 8), layout="constrained")
    left, middle, right = figure.subfigures(1, 3, width_ratios=(2, 1, 2))
    draw_rows(left, {"measured": series, "two components": with_pca(series)})
    casorati = series.data.reshape(-1, series.data.shape[3])
    components = np.linalg.svd(casorati - casorati.mean(1, keepdims=True), full_matrices=False)[0]
    for number, ax in enumerate(middle.subplots(3)):
        ax.imshow(abs(components[:, number]).reshape(series.grid[:2]), "gray")
        ax.set(title=f"component {number + 1}", xticks=[], yticks=[])
    top, bottom = right.subplots(2)
    plot.eigenvalues(ck.denoise(series, method="pca", rank=2, center="voxel"), ax=top)
    singular = np.linalg.svd(casorati, compute_uv=False)
    bottom.plot(np.arange(1, len(singular) + 1), singular / singular[0], "x")
    bottom.set(xlabel="Component (number)", ylabel="Singular value (times the first)")
    return figure


def figure3(sparse: ck.KSpace, full: ck.Series) -> Figure:
    figure = Figure((16, 7), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(1, 5))
    plot.sampling(sparse.sampled, ax=left.subplots())
    zero_filled, svt, default = (ck.reconstruct(sparse, method=method).series for method in ("fft", "svt", "subspace"))
    rows = {
        "zero-filled": zero_filled,
        "SVT": svt,
        "SVT + PCA": with_pca(svt),
        "full": full,
        "full + PCA": with_pca(full),
    }
    draw_rows(right, rows | {"cestkit's default": default})
    return figure


def main(folder: Path) -> None:
    first, snr = {}, []
    print(f"{'SNR':22}{'plain':>12}{'paper':>7}{'with PCA':>14}{'paper':>7}")
    for title, (size, lines, method, paper, paper_pca) in EXPERIMENTS.items():
        scans = [ck.simulate_xenon(size=size, lines=lines, seed=seed) for seed in range(3)]
        repeats = [ck.reconstruct(scan.kspace, method=method).series for scan in scans]
        regions = scans[0].inner | scans[0].outer, scans[0].background
        plain, filtered = ck.snr(repeats, *regions), ck.snr([with_pca(series) for series in repeats], *regions)
        print(
            f"{title:22}{plain.mean:6.1f} ± {plain.spread:.1f}{paper:7}"
            f"{filtered.mean:8.1f} ± {filtered.spread:.1f}{paper_pca:7}"
        )
        first[size, lines] = scans[0].kspace, repeats[0]
        snr.append((plain.mean, filtered.mean))
    small, full, sparse = snr
    by_pca, by_sampling, by_both = small[1] / small[0], sparse[0] / full[0], sparse[1] / full[0]
    print(f"Gain by PCA {by_pca:.1f} (paper 2.2), by sub-sampling {by_sampling:.1f} (2.5), by both {by_both:.1f} (4.9)")
    folder.mkdir(parents=True, exist_ok=True)
    figure2(first[32, 32][1]).savefig(folder / "figure2.png", dpi=90)
    figure3(first[64, 22][0], first[64, 64][1]).savefig(folder / "figure3.png", dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out"))
