# %% [markdown]
# # A first scan in Python
#
# We process one simulated slice of a brain at 7 T, and look at what denoising does to its amide map.
# The slice has three lesions with more amide, of 20, 10 and 6 mm.

# %%
import matplotlib.pyplot as plt

import cestkit as ck

head = ck.make_head((104, 128, 1))
scan = head.scan().series  # for a scan of your own: ck.load("cest.nii.gz")
results = ck.run(scan, brain=True)
noisy = ck.run(scan, brain=True, denoiser="none", analysis="lorentzian")
print(results)

# %% [markdown]
# Each plotting function draws on the axes that you give it. For a region, `plot.fit` shows the mean spectrum
# and the means of the fitted lines.

# %%
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), width_ratios=(3, 3, 5), layout="constrained")
ck.plot.maps(noisy, "mtr_ld_amide", limits=(0, 0.07), ax=left).set_title("Amide, as measured")
ck.plot.maps(results, "mtr_ld_amide", limits=(0, 0.07), ax=middle).set_title("Amide, denoised")
ck.plot.fit(results.fits["lorentzian"], results.z, head.lesions == 1, ax=right).set_title("The large lesion")
figure.savefig("first_scan.png")

# %% [markdown]
# The region table has two values for each region. `mean` is the mean of the denoised map, and `measured` comes from
# the region's mean spectrum before denoising. They agree in large regions. In a small and faint one, trust `measured`.

# %%
rows = ck.region_table(results, head.lesions, roi_names={1: "20 mm", 2: "10 mm", 3: "6 mm"})
amide = {row["region"]: row for row in rows if row["map"] == "mtr_ld_amide"}
for region, row in amide.items():
    print(f"{region:13} mean {row['mean']:.3f}, measured {row['measured']:.3f} ± {row['measured_se']:.3f}")
