"""The quantities that belong to no analysis: fields, masks, and what the steps show of their work."""

from functools import partial

from cestkit.data.maps import Quantity

_field = partial(Quantity, b1_scaling="none", place="fields", rank=100)
_other = partial(Quantity, b1_scaling="none", place="viewer", rank=110)

B0 = _field("b0", "ΔB0", "ppm", colors="RdBu_r", scale="symmetric")
B1 = _field("b1", "B1", "relative", colors="magma")
T1 = _field("t1", "T1", "s", colors="magma")
FAT_FRACTION = _field("fat", "Fat", "fraction", colors="RdBu_r", scale="symmetric", least_span=0.4)
T2 = _field("t2", "T2", "s", colors="magma")
B1_EXTRAPOLATION = _field(
    "b1_extrapolation", "B1 extrapolation", "share beyond the levels", colors="RdBu_r", scale="symmetric"
)
RESIDUAL = _other("{pool}_residual", "Fit residual: {pool}", "RMS of Z", colors="magma")
ANATOMY = _other("anatomy", "Anatomy", "a.u.", colors="gray", scale="from zero")
NOISE = _other("noise", "Noise", "input's units", colors="magma")
REMOVED = _other("removed", "Removed", "noise levels", colors="RdBu_r", limits=(-3, 3))
TISSUE = _other("tissue", "Tissue", "1 CSF, 2 gray, 3 white", colors="cividis", limits=(0, 3), whole_numbers=True)
LEFT_SLAB = _other(
    "left_slab", "Left the slab", "1 yes, 0 no", place="mask", colors="cividis", limits=(0, 1), whole_numbers=True
)
COMMON_QUANTITIES = (
    B0,
    B1,
    T1,
    T2,
    FAT_FRACTION,
    B1_EXTRAPOLATION,
    RESIDUAL,
    ANATOMY,
    NOISE,
    REMOVED,
    TISSUE,
    LEFT_SLAB,
)
