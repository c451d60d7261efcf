# %% [markdown]
# # Exchange rates in a phantom
#
# Three tubes hold the same amount of creatine at different pH, and so differ in their exchange rates.
# We simulate their spectra at three powers with the Bloch-McConnell equations, and add noise.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cestkit as ck

system = ck.load_spin_system("creatine", larmor_mhz=300)
offsets_ppm, powers_ut = np.linspace(-4, 4, 33), [0.5, 1.5, 4]
ppm, b1_ut = (values.ravel() for values in np.meshgrid(offsets_ppm, powers_ut))
sequence = ck.block_sequence(ppm, b1_ut, saturation_s=3)  # or ck.load_sequence("protocol.seq")

true_rates = [150, 500, 2000]
mz = ck.bloch_mcconnell(system, sequence, vary={"creatine_k": true_rates})  # (tube, readout)
measured = mz + np.random.default_rng(0).normal(0, 0.005, mz.shape)

# %% [markdown]
# The fit plays the same sequence, and varies the parameters that we free. Each tube is one voxel here.

# %%
z = ck.ZSpectra(measured[:, None, None], ppm)
fit = ck.fit_exchange(z, system, sequence, free={"creatine_f": (1e-5, 1e-2), "creatine_k": (10, 2e4)})
rates, errors = fit.maps["creatine_k"].ravel(), fit.errors["creatine_k"].ravel()
concentrations_mm = fit.concentration_mm("creatine")[0].ravel()

fitted = ck.bloch_mcconnell(system, sequence, vary={name: values.ravel() for name, values in fit.maps.items()})
figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for tube, ax in enumerate(axes):
    for power in powers_ut:
        (line,) = ax.plot(offsets_ppm, fitted[tube, b1_ut == power], label=f"{power} µT")
        ax.plot(offsets_ppm, measured[tube, b1_ut == power], ".", color=line.get_color())
    found = f"{rates[tube]:.0f} ± {errors[tube]:.0f} /s, {concentrations_mm[tube]:.0f} mM"
    ax.set(title=f"True {true_rates[tube]} /s\nfitted {found}", xlabel="Offset (ppm)", xlim=(4.2, -4.2))
axes[0].set_ylabel("Z")
axes[0].legend(frameon=False)
figure.savefig("exchange_rates.png")
