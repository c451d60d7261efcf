# %% [markdown]
# # From twelve subjects to a figure
#
# There are six controls and six patients, with one coarse simulated slice each. The patients have 15 % more amide,
# all subjects differ by 3 %, and nothing else depends on the group. With scans of your own, you would only write the
# table `scans.csv`. This example needs cestkit's extra `cluster`.

# %%
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cestkit as ck

rng, lines = np.random.default_rng(0), ["subject,input,group,age"]
for number, group in enumerate(6 * ["control"] + 6 * ["patient"], 1):
    head = ck.make_head((52, 64, 1), (3.4, 3.4, 3), lesions=False, seed=number)
    amide = head.properties["amide"] * rng.normal(1.15 if group == "patient" else 1, 0.03)
    head = replace(head, properties=head.properties | {"amide": amide})
    ck.write_series(f"s{number:02}.nii.gz", head.scan(seed=number).series)
    lines.append(f"s{number:02},s{number:02}.nii.gz,{group},{rng.integers(25, 70)}")
Path("scans.csv").write_text("\n".join(lines))

# %% [markdown]
# `cestkit batch` processes all scans, and `cohort/index.html` then lists those first that most need a look.
# Here all ask for a check of B1, which is uneven at 7 T and was not mapped.

# %%
subprocess.run([sys.executable, "-m", "cestkit", "batch", "scans.csv", "--brain", "-o", "cohort"], check=True)

# %% [markdown]
# The hypothesis is about amide in the two tissues, so the p-values are corrected over those two rows alone.
# We also adjust for age.

# %%
comparison = ck.compare("cohort", "group", covariate="age", map="mtr_ld_amide", region=["gray matter", "white matter"])
row = comparison.row("white matter", "mtr_ld_amide")
difference, low, high = (100 * row[name] / row["mean_reference"] for name in ("difference", "ci_low", "ci_high"))
print(f"Amide was {difference:.0f} % higher in the patients (95 % CI {low:.0f} to {high:.0f} %).")

# %% [markdown]
# The figure has a point for each subject, and each group's mean spectrum with its standard deviation.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(7.5, 3), width_ratios=(2, 3), layout="constrained")
for place, by_subject in enumerate(comparison.values("white matter", "mtr_ld_amide").values()):
    percent = 100 * np.array(list(by_subject.values()))
    left.scatter(place + np.linspace(-0.15, 0.15, len(percent)), percent)
    left.hlines(percent.mean(), place - 0.3, place + 0.3, "black")
left.set_xticks([0, 1], ["control", "patient"])
left.set(ylabel="Amide in white matter (%)", title=f"corrected p = {row['p_corrected']:.1g}")

for group, z in comparison.spectra("white matter").items():
    near = (z.offsets_ppm > 2) & (z.offsets_ppm < 5)
    offsets, mean, sd = z.offsets_ppm[near], z.mean[near], z.sd[near]
    right.plot(offsets, mean, label=group)
    right.fill_between(offsets, mean - sd, mean + sd, alpha=0.25)
right.set(xlim=(4.8, 2.1), xlabel="Offset (ppm)", ylabel="Z")
right.legend(frameon=False)
figure.savefig("group_study.png")
