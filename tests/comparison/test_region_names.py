import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import cestkit as ck
from cestkit.io.region_names import unique_names
from tests.builders import OFFSETS, lorentzian_z, uniform


def test_a_users_region_is_not_mistaken_for_a_tissue_class_or_another_region():
    data, rois = uniform(lorentzian_z(OFFSETS, {"water": (0.8, 1, 0), "amide": (0.03, 1, 3.5)})), np.zeros((6, 5, 1))
    data[0], rois[0], rois[1] = lorentzian_z(OFFSETS, {"water": (0.8, 1, 0), "amide": (0.06, 1, 3.5)}), 1, 2
    regions = {"rois": rois, "roi_names": {1: "White matter", 2: "lesion", 3: "lesion"}, "tissue": 3 * (rois == 0)}
    results = ck.run(ck.ZSpectra(data, OFFSETS), analysis="asymmetry", denoiser="none", b0_correction=False, **regions)
    means = {row["region"]: round(row["mean"], 3) for row in ck.region_table(results) if row["map"] == "mtr_asym"}
    assert means == {"whole mask": 0.035, "white matter": 0.03, "White matter (rois)": 0.06, "lesion (2)": 0.03}


@given(st.dictionaries(st.integers(1, 4), st.sampled_from(["a", "A", "a (1)", "a (2)", "CSF", "csf (rois)", "b"])))
def test_names_always_end_up_unique_and_those_that_were_stay(names):
    unique = unique_names(names, ["CSF"])
    assert len({"csf", *map(str.casefold, unique.values())}) == len(names) + 1
    assert list(names.values()).count("b") != 1 or "b" in unique.values()
