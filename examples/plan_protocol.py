# %% [markdown]
# # Choosing the power of a protocol
#
# More power gives a fast pool more signal, but it also widens the water line and saturates more of the background.
# Which power suits amide and NOE at 3 T? `plan` simulates the protocol in gray matter, and needs no scan.

# %%
import matplotlib.pyplot as plt

import cestkit as ck

powers_ut = [0.3, 0.6, 1, 1.5, 2]
rows = ck.plan("-50,-20,-6:0.25:6,20,50", larmor_mhz=128, b1_ut=powers_ut, saturation_s=2, snr=100)

# %% [markdown]
# A map follows its own pool if its specificity is above 1, and only then does a run make it unasked.
# `voxels` is how large two regions must be to show a difference of 10 % in the pool, without denoising.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for name in ("mtr_ld_amide", "mtr_ld_noe"):
    own = [row for row in rows if row["map"] == name]
    left.plot(powers_ut, [row["specificity"] for row in own], "o-", label=name)
    right.semilogy(powers_ut, [row["voxels"] for row in own], "o-")
    print(name, "is made at", [row["b1_ut"] for row in own if row["default"]], "µT")
left.axhline(1, color="gray", linestyle=":")
left.set(xlabel="B1 (µT)", ylabel="Specificity", ylim=(0, None))
right.set(xlabel="B1 (µT)", ylabel="Voxels to show a change of 10 %")
left.legend(frameon=False)
figure.savefig("plan_protocol.png")
