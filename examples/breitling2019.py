"""Repeats the experiment of Breitling et al. 2019 on the simulator, and draws its Figures 2 and 3.

Six scans at each of two B1 levels. One scan, the average of six, and one scan after the paper's PCA are compared,
with cestkit's default denoiser beside them.

    python examples/breitling2019.py OUT
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import cestkit as ck
from cestkit import plot

LEVELS_UT, REPEATS, SLICES = (0.6, 0.9), 6, 3
POOLS = ("amide", "noe")
TISSUES = {"gray matter": (2, "tab:red"), "white matter": (3, "tab:blue"), "CSF": (1, "tab:green")}


def main(folder: Path) -> None:
    head = ck.make_head((104, 128, SLICES))
    scans = [
        [head.scan(b1_ut, seed=REPEATS * n + i).series for i in range(REPEATS)] for n, b1_ut in enumerate(LEVELS_UT)
    ]
    one, six = [repeats[0] for repeats in scans], [scan for repeats in scans for scan in repeats]
    shared = {"b1_map": head.b1_rel, "brain": True}
    runs = {
        "one scan": ck.run(one, denoiser="none", **shared),
        "six averages": ck.run(six, denoiser="none", **shared),
        "one scan, PCA": ck.run(one, preset="breitling2019", **shared),
        "one scan, default": ck.run(one, **shared),
    }
    ideal = ck.fit_lorentzian(head.z(np.mean(LEVELS_UT), fields=False), mask=head.brain)
    tissue = head.brain & (head.fractions[..., 0] < 0.1)

    spectra, maps = Figure((14, 3.6), layout="constrained"), Figure((14, 7), layout="constrained")
    panels = zip(runs.items(), spectra.subplots(1, 4, sharey=True), maps.subplots(2, 4).T, strict=True)
    print(f"{'RMS error of MTR_LD':22}", *(f"{pool:>7}" for pool in POOLS))
    for (title, results), spectrum_ax, map_axes in panels:
        for name, (label, color) in TISSUES.items():
            pure = np.argwhere(head.brain & (head.fractions[..., label - 1] > 0.99) & (head.lesions == 0))
            voxel = tuple(pure[np.linalg.norm(pure - [45, 64, 1], axis=1).argmin()])
            plot.spectrum(results.levels[0].z, voxel, ax=spectrum_ax, color=color, label=name).set_title(title)
        errors = []
        for pool, ax, limits in zip(POOLS, map_axes, ((0, 0.07), (0, 0.2)), strict=True):
            found, true = results.maps[f"mtr_ld_{pool}"], ck.mtr_ld(ideal, pool)
            plot.maps(found, f"mtr_ld_{pool}", affine=head.affine, limits=limits, ax=ax)
            ax.set_title(f"{ax.get_title()}, {title}")
            errors.append(np.sqrt(np.nanmean((found - true)[tissue] ** 2)) / true[tissue].mean())
        print(f"{title:22}", *(f"{error:7.1%}" for error in errors))
    spectra.axes[0].legend()
    folder.mkdir(parents=True, exist_ok=True)
    spectra.savefig(folder / "figure2.png", dpi=90)
    maps.savefig(folder / "figure3.png", dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out"))
