# %% [markdown]
# # The figures of Döpfert et al. 2014
#
# The paper raises the SNR of xenon Hyper-CEST in two ways: by PCA along the offsets, and by acquiring only a third of
# the lines, each with a larger flip angle. We repeat its experiments on a simulated phantom of two nested tubes,
# three times each, and compare the SNR with the paper's.

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import SubFigure

import cestkit as ck

EXPERIMENTS = {  # matrix, lines, reconstruction, and the paper's SNR without and with PCA
    "32 x 32, full": (32, 32, "fft", 8.5, 18.7),
    "64 x 64, full": (64, 64, "fft", 3.1, 6.8),
    "64 x 64, 34 %, SVT": (64, 22, "svt", 7.8, 15.3),
}


def with_pca(series: ck.Series) -> ck.Series:
    return ck.denoise(series, method="pca", rank=2, center="voxel").series


kspaces, images, snr = [], [], []
for title, (size, lines, method, paper, paper_pca) in EXPERIMENTS.items():
    scans = [ck.simulate_xenon(size=size, lines=lines, seed=seed) for seed in range(3)]
    repeats = [ck.reconstruct(scan.kspace, method=method).series for scan in scans]
    regions = scans[0].inner | scans[0].outer, scans[0].background
    plain, filtered = ck.snr(repeats, *regions), ck.snr([with_pca(series) for series in repeats], *regions)
    print(f"{title:20} SNR {plain.mean:.1f} (paper {paper}), with PCA {filtered.mean:.1f} (paper {paper_pca})")
    kspaces.append(scans[0].kspace)
    images.append(repeats[0])
    snr.append((plain.mean, filtered.mean))

small, full, sparse = snr
by_pca, by_sampling, by_both = small[1] / small[0], sparse[0] / full[0], sparse[1] / full[0]
print(f"Gain by PCA {by_pca:.1f} (paper 2.2), by sub-sampling {by_sampling:.1f} (2.5), by both {by_both:.1f} (4.9)")

# %% [markdown]
# The paper's Figure 2 shows images on the two resonances and far from both, before and after PCA. Only two components
# hold more than noise.


# %%
def draw_columns(figure: SubFigure, columns: dict[str, ck.Series]) -> None:
    for (title, series), axes in zip(columns.items(), figure.subplots(3, len(columns)).T, strict=True):
        for offset, ax in zip((79.5, 76.3, 1964.4), axes, strict=True):
            frame = abs(series.offsets_ppm - offset).argmin()
            ax.imshow(series.data[:, :, 0, frame], "gray", vmin=0, vmax=np.percentile(series.data, 99.8))
            ax.set(title=f"{title}\n{series.offsets_ppm[frame]:.1f} ppm", xticks=[], yticks=[])


series = images[0]
figure2 = plt.figure(figsize=(10, 6.5), layout="constrained")
left, middle, right = figure2.subfigures(1, 3, width_ratios=(2, 1, 2))
draw_columns(left, {"measured": series, "two components": with_pca(series)})
casorati = series.data.reshape(-1, series.data.shape[3])
components = np.linalg.svd(casorati - casorati.mean(1, keepdims=True), full_matrices=False)[0]
for number, ax in enumerate(middle.subplots(3)):
    ax.imshow(abs(components[:, number]).reshape(series.grid[:2]), "gray")
    ax.set(title=f"component {number + 1}", xticks=[], yticks=[])
top, bottom = right.subplots(2)
ck.plot.eigenvalues(ck.denoise(series, method="pca", rank=2, center="voxel"), ax=top)
singular = np.linalg.svd(casorati, compute_uv=False)
bottom.plot(np.arange(1, len(singular) + 1), singular / singular[0], "x")
bottom.set(xlabel="Component (number)", ylabel="Singular value (times the first)")
figure2.savefig("doepfert2014_figure2.png")

# %% [markdown]
# Its Figure 3 compares the sub-sampled scan with the full one. We add cestkit's default reconstruction.

# %%
kspace, complete = kspaces[2], images[1]
zero_filled, svt, default = (ck.reconstruct(kspace, method=method).series for method in ("fft", "svt", "subspace"))
columns = {
    "zero-filled": zero_filled,
    "SVT": svt,
    "SVT + PCA": with_pca(svt),
    "full": complete,
    "full + PCA": with_pca(complete),
    "cestkit's default": default,
}
figure3 = plt.figure(figsize=(12, 6), layout="constrained")
left, right = figure3.subfigures(1, 2, width_ratios=(1, 5))
ck.plot.sampling(kspace.sampled, ax=left.subplots())
draw_columns(right, columns)
figure3.savefig("doepfert2014_figure3.png", dpi=70)
