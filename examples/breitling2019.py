# %% [markdown]
# # The figures of Breitling et al. 2019
#
# The paper asks whether one scan that is denoised by PCA is as good as the average of six. We repeat its experiment
# on a simulated slice: six scans at each of two B1 levels. cestkit's default denoiser stands beside the paper's.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cestkit as ck

LEVELS_UT, REPEATS = (0.6, 0.9), 6

head = ck.make_head((104, 128, 1))
scans = [[head.scan(b1, seed=REPEATS * n + i).series for i in range(REPEATS)] for n, b1 in enumerate(LEVELS_UT)]
one, six = [repeats[0] for repeats in scans], [scan for repeats in scans for scan in repeats]
shared = {"b1_map": head.b1_rel, "brain": True, "analysis": "lorentzian"}
runs = {
    "one scan": ck.run(one, denoiser="none", **shared),
    "six averages": ck.run(six, denoiser="none", **shared),
    "one scan, PCA": ck.run(one, preset="breitling2019", **shared),
    "one scan, default": ck.run(one, **shared),
}

# %% [markdown]
# The paper's Figure 2 shows the spectrum of one voxel in each tissue.

# %%
TISSUES = {"gray matter": (2, "tab:red"), "white matter": (3, "tab:blue"), "CSF": (1, "tab:green")}

figure2, axes = plt.subplots(1, 4, figsize=(12, 3.2), sharey=True, layout="constrained")
for (title, results), ax in zip(runs.items(), axes, strict=True):
    for name, (label, color) in TISSUES.items():
        pure = np.argwhere(head.brain & (head.fractions[..., label - 1] > 0.99) & (head.lesions == 0))
        voxel = tuple(pure[np.linalg.norm(pure - [45, 64, 0], axis=1).argmin()])
        ck.plot.spectrum(results.z, voxel, ax=ax, color=color, label=name).set_title(title)
axes[0].legend()
figure2.savefig("breitling2019_figure2.png")

# %% [markdown]
# Its Figure 3 shows the maps of amide and NOE after B1 correction. Since the head is simulated, we can also tell how
# far each map is from that of noise-free spectra.

# %%
ideal = ck.fit_lorentzian(head.z(np.mean(LEVELS_UT), fields=False), mask=head.brain)
tissue = head.brain & (head.fractions[..., 0] < 0.1)

figure3, axes = plt.subplots(2, 4, figsize=(13, 6), layout="constrained")
for (title, results), column in zip(runs.items(), axes.T, strict=True):
    for (pool, highest), ax in zip({"amide": 0.07, "noe": 0.2}.items(), column, strict=True):
        ck.plot.maps(results, f"mtr_ld_{pool}", limits=(0, highest), ax=ax)
        ax.set_title(f"{ax.get_title()}, {title}", fontsize="medium")
        found, true = results.maps[f"mtr_ld_{pool}"][tissue], ck.mtr_ld(ideal, pool)[tissue]
        print(f"{title:18} {pool:6} RMS error {np.sqrt(np.nanmean((found - true) ** 2)) / true.mean():.1%}")
figure3.savefig("breitling2019_figure3.png")
