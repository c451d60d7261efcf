# %% [markdown]
# # Before and after an injection
#
# A simulated brain is scanned twice at 1 µT. Between the scans, its lesions take up an agent that exchanges at 2 ppm.
# The head also moves, so the two scans must be aligned before they are subtracted.

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

import cestkit as ck

head = ck.make_head((104, 128, 1))
uptake = head.properties["amine"] * np.where(head.lesions > 0, 8, 1)
injected = replace(head, properties=head.properties | {"amine": uptake})
before, after = head.scan(1.0, seed=1).series, injected.scan(1.0, seed=2).series

results = ck.run(after, before=before, change_ppm=2, analysis="change", mask=head.brain)

# %% [markdown]
# The map is Z before minus Z after, so the agent is positive. The lesion's spectra show where it resonates.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), width_ratios=(2, 3), layout="constrained")
ck.plot.maps(results, "change_2ppm", ax=left)
level, lesion = results.levels[0], head.lesions == 1
ck.plot.spectrum(level.before, lesion, label="before", ax=right)
ck.plot.spectrum(level.z, lesion, label="after", ax=right)
right.set_title("The large lesion")
right.legend(frameon=False)
figure.savefig("injection.png")
