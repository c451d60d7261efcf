from itertools import product

import numpy as np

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


def test_names_always_end_up_unique_and_those_that_were_stay():
    for names in product(["a", "A", "a (1)", "a (2)", "CSF", "csf (rois)", "b"], repeat=4):
        unique = unique_names(dict(enumerate(names, 1)), ["CSF"])
        assert len({"csf", *map(str.casefold, unique.values())}) == 5
        assert names.count("b") != 1 or "b" in unique.values()
