from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, lorentzian_z, uniform
from tests.cohorts import AMIDE, WHITE, scans_of, with_lesion, write_cohort
from tests.report.browsing import HOSTILE


def test_the_cohort_compares_groups_and_links_both_ways(opened, cli, scheduler, tmp_path):
    amplitudes = {"anna": 0.02, "bo <b>": 0.03, "cy": 0.06}
    for number, amplitude in enumerate(amplitudes.values()):
        z = lorentzian_z(OFFSETS, {"water": (0.8, 1, 0), "amide": (amplitude, 1, 3.5)})
        ck.write_series(f"{number}.nii", ck.ZSpectra(uniform(z), OFFSETS))
    Path("scans.csv").write_text("name,input,age,group\nanna,0.nii,30,well\nbo <b>,1.nii,40,well\ncy,2.nii,50,ill\n")
    ck.run_batch("scans.csv", "out", scheduler=scheduler, analysis="asymmetry", denoiser="none", b0_correction=False)
    report = opened(tmp_path / "out/index.html")
    assert report.text("#groups-caption") == "MTRasym in whole mask, each scan's mean, by group"
    groups = dict(report.page.evaluate("groups.data.filter((t) => t.name).map((t) => [t.name, t.y])"))
    assert list(groups) == ["well (n = 2)", "ill (n = 1)"]
    np.testing.assert_allclose(sorted(groups["well (n = 2)"]), [0.02, 0.03], rtol=0.01)
    rows = {row["scan"]: row for row in csv_rows(report.download("#save-values", tmp_path))}
    assert rows["cy"]["group"] == "ill" and float(rows["cy"]["mean"]) == pytest.approx(0.06, rel=0.01)

    report.do("click", "a:text-is('bo <b>')")
    assert report.page.title() == "CEST report bo <b>"
    assert report.download("#save-values", tmp_path).name.startswith("bo-b_values")
    report.do("click", "a[rel=up]")
    assert report.page.title() == "CEST cohort"


def drawn(report, figure):
    script = "(id) => document.getElementById(id).data.filter((t) => t.name).map((t) => [t.name, t])"
    return dict(report.page.evaluate(script, figure))


def test_a_comparison_shows_subjects_spectra_and_maps(opened, tmp_path):
    amide = np.array([0.030, 0.032, 0.029, 0.036, 0.034, 0.037, 0.5])
    values = [{(WHITE, AMIDE): v, (("rois", 1, HOSTILE), AMIDE): 2 * v, (WHITE, "mtr_asym"): -v} for v in amide]
    images = [with_lesion(n, 0.01 * (n > 2)) for n in range(7)]
    more = {n: {"images": {AMIDE: images[n]}, "grade": "poor" if n == 1 else "good"} for n in range(7)}
    scans = scans_of(values, more, group=["<b>well"] * 3 + ["ill"] * 4, subject="abcabcd", age=range(30, 37))
    cohort = write_cohort(tmp_path / "cohort", scans)
    ck.compare(cohort, "group", tmp_path / "out", paired=True)
    report = opened(tmp_path / "out/report.html")
    well, ill = drawn(report, "groups").values()
    assert well["y"] == amide[:3].tolist() and well["marker"]["symbol"] == ["circle", "x", "circle"]
    assert ill["customdata"][0] == "../cohort/s3/report.html"
    assert "ill minus <b>well: 0.00533 (95% CI" in report.text("#groups-caption")
    assert "s6" in report.text("#scans tr:nth-child(2)") and "to pair it with" in report.text("#scans")
    assert "paired t-test" in report.text("#methods")
    spectrum = drawn(report, "spectra")["ill (n = 3)"]
    assert spectrum["y"][spectrum["x"].index(3.5)] == pytest.approx(1 - 0.8 / 50 - amide[3:6].mean(), abs=1e-6)
    # The patient's right is on the left, and anterior is up.
    difference = (np.mean(images[3:6], 0) - np.mean(images[:3], 0))[::-1, ::-1, 4].T
    shown = np.array(drawn(report, "maps")["ill minus &lt;b&gt;well"]["z"], float)
    np.testing.assert_allclose(shown, difference, atol=2e-5)
    for figure in ("groups", "spectra", "maps"):
        assert report.download(f"[data-saves={figure}]", tmp_path).read_bytes().startswith(b"\x89PNG")

    report.do("click", "#results [data-region='1']")
    assert report.text("#groups-caption").startswith(f"MTR_LD amide in {HOSTILE}")
    assert drawn(report, "groups")["ill (n = 3)"]["y"] == (2 * amide[3:6]).tolist()
    report.do("select_option", "#map", label="MTRasym")
    assert "No scan has this value" in report.text("#groups-caption") and report.page.is_hidden("#maps")

    ck.compare(cohort, "age", tmp_path / "line", subject="scan", exclude="s6")
    line = opened(tmp_path / "line/report.html").page.evaluate("groups.data[0]")
    assert line["y"] == pytest.approx(np.polyval(np.polyfit(range(30, 36), amide[:6], 1), line["x"]))
