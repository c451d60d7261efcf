from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, lorentzian_z, uniform


def test_the_cohort_compares_groups_and_links_both_ways(opened, cli, tmp_path):
    amplitudes = {"anna": 0.02, "bo <b>": 0.03, "cy": 0.06}
    for number, amplitude in enumerate(amplitudes.values()):
        z = lorentzian_z(OFFSETS, {"water": (0.8, 1, 0), "amide": (amplitude, 1, 3.5)})
        ck.write_series(f"{number}.nii", ck.ZSpectra(uniform(z), OFFSETS))
    Path("scans.csv").write_text("name,input,age,group\nanna,0.nii,30,well\nbo <b>,1.nii,40,well\ncy,2.nii,50,ill\n")
    ck.run_batch("scans.csv", "out", workers=1, analysis="asymmetry", denoiser="none", b0_correction=False)
    report = opened(tmp_path / "out/index.html")
    assert report.text("#caption") == "MTRasym in whole mask, each scan's mean, by group"
    groups = dict(report.page.evaluate("groups.data.map((box) => [box.name, box.y])"))
    assert list(groups) == ["ill (n = 1)", "well (n = 2)"]
    np.testing.assert_allclose(sorted(groups["well (n = 2)"]), [0.02, 0.03], rtol=0.01)
    rows = {row["scan"]: row for row in csv_rows(report.download("#save-values", tmp_path))}
    assert rows["cy"]["group"] == "ill" and float(rows["cy"]["mean"]) == pytest.approx(0.06, rel=0.01)

    report.do("click", "a:text-is('bo <b>')")
    assert report.page.title() == "CEST report bo <b>"
    assert report.download("#save-values", tmp_path).name.startswith("bo-b_values")
    report.do("click", "a[rel=up]")
    assert report.page.title() == "CEST cohort"
