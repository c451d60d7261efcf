"""Which scans and values enter a comparison, what it refuses, and what it writes."""

import json
import runpy
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import stats

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, nifti
from tests.cohorts import AMIDE, TEMPLATE_AFFINE, WHITE, scans_of, with_lesion, write_cohort, write_csv

ROOT = Path(__file__).parents[2]
VALUES = [0.030, 0.032, 0.029, 0.031, 0.036, 0.034, 0.037, 0.035]
GROUP = ["well"] * 4 + ["ill"] * 4


@pytest.fixture
def cohort(tmp_path):
    """Writes a cohort of eight, four well and four ill."""

    def write(more=None, values=VALUES, **columns):
        shutil.rmtree(tmp_path / "cohort", ignore_errors=True)
        return write_cohort(tmp_path / "cohort", scans_of(values, more, **{"group": GROUP} | columns))

    return write


def test_the_command_writes_the_tables(cli, cohort):
    others = ("b0", "amide_amplitude", "mtr_asym")
    values = [{(region, name): v for region in (WHITE, "gray matter") for name in (*others, AMIDE)} for v in VALUES]
    cohort(values=values)
    assert "Welch" in cli("compare cohort --by Group -o out")
    rows = csv_rows(Path("out/comparison.csv"))
    assert [row["map"] for row in rows] == [AMIDE, "mtr_asym"] * 2
    assert float(rows[0]["difference"]) == pytest.approx(0.005)
    assert float(rows[0]["p"]) == pytest.approx(stats.ttest_ind(VALUES[4:], VALUES[:4], equal_var=False).pvalue)
    first = csv_rows(Path("out/values.csv"))[0]
    assert (first["subject"], first["group"], first["value"]) == ("s0", "well", "0.03")
    peak = next(r for r in csv_rows(Path("out/spectra.csv")) if (r["group"], r["offset_ppm"]) == ("ill", "3.5"))
    assert float(peak["mean"]) == pytest.approx(1 - 0.8 / 50 - 0.0355)
    assert float(peak["sd"]) == pytest.approx(np.std(VALUES[4:], ddof=1))

    assert "--overwrite" in cli("compare cohort --by group -o out", fails=True)
    cli("compare cohort --by group -o out --overwrite --map b0 --region", "White matter")
    assert [(row["region"], row["map"]) for row in csv_rows(Path("out/comparison.csv"))] == [(WHITE, "b0")]
    assert "is an input" not in cli("compare cohort --by group -o cohort/by_group")
    Path("cohort/s0/provenance.json").write_text(
        Path("cohort/s0/provenance.json").read_text().replace('"files": [', '"files": ["rois.csv", ')
    )
    assert "is an input" in cli("compare cohort --by group -o cohort/s0 --overwrite", fails=True)


def test_every_scan_that_is_missing_or_left_out_is_named_with_its_reason(cli, tmp_path):
    values = [{(WHITE, AMIDE): v, (WHITE, "mtr_asym"): v, ("gray matter", AMIDE): v} for v in np.arange(1, 14) / 100]
    del values[5][WHITE, "mtr_asym"]
    values[6]["gray matter", AMIDE] = None
    more = {0: {"cause": "It is truncated."}, 3: {"grade": "poor"}}
    write_cohort(tmp_path / "cohort", scans_of(values, more, group=[*"baa", "a", "n/a", *"aaabbbbb"]))
    shutil.rmtree("cohort/s1")
    Path("cohort/s12/rois.csv").write_text("region,map\nwhite matter,mtr_asym")
    printed = cli("compare cohort --by group --exclude s2 -o out")
    reasons = {row["scan"]: row["reason"] for row in csv_rows(Path("out/scans.csv")) if row["reason"]}
    causes = {"s0": "truncated", "s1": "not in", "s2": "--exclude", "s4": "group is not given", "s12": "damaged"}
    causes |= {"s5": "no MTRasym", "s6": "no voxel in gray matter"}
    assert reasons.keys() == causes.keys() and all(causes[name] in reason for name, reason in reasons.items())
    assert all(reason in printed for reason in reasons.values()) and "poor, and still included: s3" in printed
    rows = csv_rows(Path("out/comparison.csv"))
    # The reference is b, though its first scan failed.
    assert [(row["reference"], row["n"], row["missing"]) for row in rows] == [
        *(("b", "4", ""), ("b", "3", "s5"), ("b", "3", "s6"))
    ]
    stricter = ck.compare("cohort", "group", exclude_grade="poor")
    assert "poor" in stricter.left_out["s3"] and not stricter.notes


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"header": {"b1_ut": 1.0}}, r"B1 \(0.6 µT in s0, s1, s2 and s3; 1 µT in s4"),
        ({"header": {"larmor_mhz": 128}}, "frequency"),
        ({"header": {"offsets_ppm": OFFSETS[::2].tolist()}}, "offsets"),
        ({"settings": {"asym_ppm": 2.0}}, "asym_ppm"),
    ],
)
def test_different_protocols_are_compared_only_on_request(cohort, change, named):
    folder = cohort(dict.fromkeys(range(4, 8), change))
    with pytest.raises(ck.CestError, match=f"{named}.*mixed_protocols"):
        ck.compare(folder, "group")
    comparison = ck.compare(folder, "group", mixed_protocols=True)
    assert "differ in" in comparison.notes[0] and comparison.rows[0]["difference"] == pytest.approx(0.005)
    assert ck.compare(cohort({7: change}), "group", exclude="s7").rows[0]["n"] == 3


def test_a_lost_frame_and_the_days_frequency_are_no_other_protocol(cohort):
    lost = {"header": {"offsets_ppm": OFFSETS[OFFSETS != 3.5].tolist()}}
    more = {0: lost | {"notes": ["Frame 9 of series 1, at 3.5 ppm, is corrupt."]}}
    more[1] = {"header": {"larmor_mhz": 297.9, "offsets_ppm": (OFFSETS * 1.0001).tolist()}}
    comparison = ck.compare(cohort(more), "group")
    well = comparison.spectra(WHITE)["well"]
    assert len(well.count) == len(OFFSETS) and well.count.tolist() == np.where(OFFSETS == 3.5, 3, 4).tolist()
    assert not comparison.notes
    assert "denoiser" in ck.compare(cohort({2: {"settings": {"denoiser": "none"}}}), "group").notes[0]


def test_it_says_if_motion_or_snr_differ(cohort):
    motion, snr = [0.3, 0.5, 0.4, 0.6, 1.3, 1.6, 1.2, 1.4], [99, 103, 97, 101, 100, 98, 104, 99]
    folder = cohort({n: {"motion": motion[n], "snr": snr[n]} for n in range(8)})
    comparison = ck.compare(folder, "group")
    expected = [stats.ttest_ind(one[4:], one[:4], equal_var=False).pvalue for one in (motion, snr)]
    assert [row["p"] for row in comparison.quality] == pytest.approx(expected)
    (note,) = comparison.notes
    assert note.startswith("Motion differs, with 1.38 in ill against 0.45 in well") and "covariate=motion" in note
    assert ck.compare(folder, "group", covariate="motion").rows[0]["p"] > 10 * comparison.rows[0]["p"]
    assert ck.compare(cohort({n: {"snr": 50} for n in range(4)}), "group").notes[0].startswith("SNR differs")


def test_each_subject_is_one_sample(cohort):
    folder = cohort(participant_id="aabbccdd", visit="12121212")
    comparison = ck.compare(folder, "group")
    means = np.reshape(VALUES, (4, 2)).mean(1)
    assert comparison.values(WHITE, AMIDE)["ill"] == pytest.approx({"c": means[2], "d": means[3]})
    assert comparison.rows[0]["p"] == pytest.approx(stats.ttest_ind(means[2:], means[:2], equal_var=False).pvalue)
    assert "averaged" in comparison.notes[0] and "averaged" in comparison.methods[0]
    assert ck.compare(folder, "group", where="visit=2").rows[0]["difference"] == pytest.approx(0.003)
    with pytest.raises(ck.CestError, match="paired=True"):
        ck.compare(folder, "visit")
    assert ck.compare(folder, "visit", subject="scan").rows[0]["n"] == 4
    paired = ck.compare(folder, "visit", paired=True, exclude="s0")
    assert "to pair it with" in paired.left_out["s1"] and paired.rows[0]["difference"] == pytest.approx(-0.002 / 3)
    assert "Each scan counts as another" in ck.compare(cohort(visit="12121212"), "visit").notes[0]
    assert "s0 and s1 have the very same" in ck.compare(cohort(values=[VALUES[1], *VALUES[1:]]), "group").notes[0]


def test_bids_names_tell_the_subject_and_a_table_adds_columns(tmp_path):
    names = [f"sub-0{n // 2}_ses-{'ab'[n % 2]}_cest" for n in range(8)]
    folder = write_cohort(tmp_path / "cohort", scans_of(VALUES, {n: {"name": name} for n, name in enumerate(names)}))
    assert ck.compare(folder, "session", paired=True).rows[0]["n"] == 4
    table = tmp_path / "participants.tsv"
    for text in (
        "participant_id\tgroup\nsub-03\till\nsub-02\till\nsub-00\twell\nsub-01\twell\nsub-09\twell",
        "\ufeffMy study;\r\nSubject;Group\r\n3;ill\r\n2;Ill \r\n\r\n0;well\r\n1;WELL\r\nsub-09;well\r\nTotal;5",
    ):
        table.write_text(text, encoding="utf-8")
        comparison = ck.compare(folder, "group", table=table)
        assert (comparison.rows[0]["difference"], comparison.rows[0]["n"]) == (pytest.approx(-0.005), 2)
        assert "sub-09, of whom the cohort has no scan" in comparison.notes[0]
    table.write_text("subject,visit,dose\n" + "\n".join(f"0{n // 2},{'ab'[n % 2]},{n}" for n in range(8)))
    doses = ck.compare(folder, "dose", table=table, subject="scan").rows[0]
    assert doses["difference"] == pytest.approx(stats.linregress(range(8), VALUES).slope)


def test_columns_are_read_as_people_type_them(cohort):
    ages = [31.5, 40, 28, 55.25, 61, 47, 39, 50]
    expected = stats.linregress(ages[:7], VALUES[:7]).slope
    typed = ["31,5", "40", "28", "55,25", "61", "47", "39", "N/A"]
    assert ck.compare(cohort(age=typed), "age").rows[0]["difference"] == pytest.approx(expected)
    comparison = ck.compare(cohort(group=["well", "Well.", "ｗｅｌｌ", "wlel", *GROUP[4:]]), "group")
    assert comparison.design.sizes == ["well (n = 3)", "wlel (n = 1)", "ill (n = 4)"] and "wlel" in comparison.notes[0]
    large = cohort(values=np.arange(24) / 100, group="ab" * 12, age=[*range(30, 42)] * 2)
    assert ck.compare(large, "age").rows[0]["difference"] == pytest.approx(0.01)
    folder = cohort(dose=["0", "0.0", "0", "5", "5", "10", "10", "10"])
    assert [row["group"] for row in ck.compare(folder, "dose", categorical="dose").rows] == ["5", "10"]
    assert ck.compare(folder, "dose", continuous="dose").rows[0]["effect_measure"] == "r"


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"by": "grop"}, "no column 'grop', only group"),
        ({"x": "00111222"}, {"by": "x"}, "categorical=x.*continuous=x"),
        ({"x": [*"1234567", "8 y"]}, {"covariate": "x"}, "x of s7 is '8 y'"),
        ({"x": "aaaabbbb"}, {"covariate": "x"}, "cannot be told from that of the covariates"),
        ({"x": "abcdefgh"}, {"by": "x"}, r"with a \(n = 1\).*fewer than two subjects"),
        ({"x": "aaaaaaaa"}, {"by": "x"}, "nothing to compare"),
        ({"x": "abababab", "subject": "ppqqrrss"}, {"covariate": "x"}, "s0 and s1 are one subject's"),
        ({}, {"paired": True}, "give `subject`"),
        ({}, {"exclude": "s9"}, "'s9', which is none"),
        ({}, {"where": "group=sick"}, "as in group=well"),
        ({}, {"reference": "sick"}, "well and ill"),
        ({}, {"map": "amide"}, "only mtr_ld_amide"),
        ({}, {"statistic": "measured"}, "no value 'measured'"),
        ({}, {"exclude": [f"s{n}" for n in range(8)]}, "No scan is left"),
    ],
)
def test_what_cannot_be_compared_is_refused(cohort, columns, options, message):
    with pytest.raises(ck.CestError, match=message):
        ck.compare(cohort(**columns), **{"by": "group"} | options)


def test_a_cohort_of_release_0_2_0(tmp_path):
    """Its labels are in rois.csv alone, and a scan's regions could share a name."""
    stored, regions, status = ROOT / "tests/stored/0.2.0", [], []
    template = next(row for row in csv_rows(stored / "rois.csv") if row["map"] == AMIDE)
    for n, (value, group) in enumerate(zip(VALUES, GROUP, strict=True)):
        shutil.copytree(stored, tmp_path / f"_s{n}")
        own = [("tissue", 3, WHITE, value), ("rois", 1, WHITE, 2 * value), ("rois", 2, "lesion", 3 * value)]
        own = [*own, ("rois", 5, "lesion", 4 * value)] if n else own[1:]
        rows = [template | dict(zip(("source", "label", "region", "mean"), one, strict=True)) for one in own]
        write_csv(tmp_path / f"_s{n}/rois.csv", rows)
        regions += [{"scan": f"'=s{n}", "scan_level": group} | row for row in rows]
        status.append({"scan": f"'=s{n}", "status": "processed", "quality": "check", "cause": "", "doubts": ""})
    write_csv(tmp_path / "rois.csv", regions)
    write_csv(tmp_path / "status.csv", [*status, status[0] | {"scan": "x", "status": "failed", "cause": "No file."}])
    comparison = ck.compare(tmp_path, "level")
    found = {row["region"]: (row["n_reference"], round(row["mean"] / 0.0355, 6)) for row in comparison.rows}
    assert found == {WHITE: (3, 1), "white matter (rois)": (4, 2), "lesion (2)": (4, 3), "lesion (5)": (3, 4)}
    assert comparison.left_out == {"x": "It failed: No file."} and list(comparison.gaps) == ["=s0"]


def test_a_real_batch_of_visits(cli, small_scan, scheduler):
    """What a comparison reads must be what a batch writes: names, labels, motion, SNR and corrupt frames."""
    lines = ["subject,visit,sample,input"]
    for n in range(4):
        series = small_scan.head.scan(noise=0.01 * (1 + n % 2), motion=0, seed=n).series
        if n == 0:
            series.data[..., 41] *= 0.6
        ck.write_series(f"{n}.nii", series)
        lines.append(f"p{n // 2},{('pre', 'post')[n % 2]},B{n},{n}.nii")
    Path("scans.csv").write_text("\n".join([*lines, "p2,pre,B4,lost.nii"]))
    ck.run_batch("scans.csv", "cohort", scheduler=scheduler, analysis="asymmetry", denoiser="none", report=False)
    offsets = [json.loads(Path(f"cohort/p0_{visit}/z.json").read_text())["offsets_ppm"] for visit in ("pre", "post")]
    assert len(offsets[0]) == len(offsets[1]) - 1
    comparison = ck.compare("cohort", "visit", paired=True)
    means = [float(row["mean"]) for row in csv_rows(Path("cohort/rois.csv")) if row["map"] == "mtr_asym"]
    assert comparison.rows[0]["difference"] == pytest.approx(np.mean(means[1::2]) - np.mean(means[::2]))
    motion, snr = comparison.quality
    assert 0 < motion["mean"] < 1 and (snr["mean_reference"], snr["mean"]) == pytest.approx((100, 50), rel=0.15)
    assert list(comparison.left_out) == ["p2_pre"] and comparison.scans[-1].labels["sample"] == "B4"


IMAGES = [with_lesion(n, 0.01 * (n > 3)) for n in range(8)]


def on_template(**more):
    return {n: {"images": {AMIDE: image}} | more.get(f"s{n}", {}) for n, image in enumerate(IMAGES)}


def test_mean_and_difference_maps_on_a_shared_template(cohort, tmp_path):
    thin = IMAGES[0].copy()
    thin[:, :, 1], thin[:, :, 0] = np.nan, 0.5
    failed = {"images": {}, "verdicts": ["Registration"]}
    comparison = ck.compare(cohort(on_template(s0={"images": {AMIDE: thin}}, s7=failed)), "group", tmp_path / "out")
    assert "lack s7, whose registration failed" in comparison.notes[-1]
    well, ill = np.mean(IMAGES[:4], 0), np.mean(IMAGES[4:7], 0)
    well[:, :, 1] = np.mean(IMAGES[1:4], 0)[:, :, 1]
    for name, expected in (("mean_well", well), ("mean_ill", ill), ("difference_ill", ill - well)):
        np.testing.assert_allclose(nifti(tmp_path / f"out/maps/{AMIDE}_{name}.nii.gz"), expected, atol=1e-7)
    assert (nib.load(tmp_path / f"out/maps/{AMIDE}_mean_ill.nii.gz").affine == TEMPLATE_AFFINE).all()

    paired = ck.compare(cohort(on_template(s7=failed), subject="abcdabcd"), "group", paired=True).maps(AMIDE)
    np.testing.assert_allclose(paired.differences["ill"], ill - np.mean(IMAGES[:3], 0), atol=1e-7)
    other = ck.compare(cohort(on_template(s2={"settings": {"template": "/other/mni.nii"}})), "group")
    assert other.maps(AMIDE) is None and "s2 had another template" in other.notes[-1]


def test_the_example_hands_the_maps_to_nilearn(cohort, tmp_path):
    pytest.importorskip("nilearn")
    images = np.array([with_lesion(n, 0.02 * (n > 3)) for n in range(8)])
    ck.compare(cohort({n: {"images": {AMIDE: images[n]}} for n in range(8)}), "group", tmp_path / "out", exclude="s1")
    runpy.run_path(str(ROOT / "examples/voxelwise.py"))["main"](tmp_path / "out", AMIDE)
    inside, lesion = np.isfinite(IMAGES[0]), with_lesion(0, 1) > 0.5
    test = stats.ttest_ind(images[4:, inside], images[[0, 2, 3]][:, inside])
    np.testing.assert_allclose(nifti(tmp_path / f"out/{AMIDE}_t.nii.gz")[inside], test.statistic, atol=1e-3)
    found = nifti(tmp_path / f"out/{AMIDE}_z_fdr.nii.gz") != 0
    assert found[lesion].mean() > 0.9 and (found & ~lesion).sum() <= 0.15 * found.sum()
