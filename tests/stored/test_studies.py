"""Each study-RELEASE.zip holds what that release wrote, through write_study.py. Never write them again."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pydicom
import pytest

import cestkit as ck
from cestkit.contrasts.ph import load_ph_agent
from cestkit.fitting.plof.model import load_plof_model
from cestkit.jobs.settings import job_settings
from tests.builders import csv_rows, nifti

AMIDE = 0.04


def unpacked(release, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"study-{release}.zip"), folder)
    return folder


@pytest.fixture(params=["0.1.0", "0.2.0"])
def study(request, tmp_path):
    return unpacked(request.param, tmp_path)


@pytest.fixture
def later_study(tmp_path):
    return unpacked("0.2.0", tmp_path)


def test_every_option_keeps_its_value(study):
    stored = tomllib.loads((study / "every_option.toml").read_text())
    del stored["format_version"]
    settings = job_settings({}, study / "every_option.toml").model_dump(mode="json")
    assert len(stored) > 50 and {name: settings[name] for name in stored} == stored


def test_results_load(study):
    results = ck.load_results(study / "results")
    np.testing.assert_array_equal(results.maps["mtr_ld_amide"], nifti(study / "results/mtr_ld_amide.nii.gz"))
    assert results.maps["mtr_ld_amide"].mean() == pytest.approx(AMIDE, abs=0.002)
    assert [row["mean"] for row in results.rows if row["map"] == "b0"] == [pytest.approx(0.1, abs=0.01)]
    assert ck.load(study / "results/z.nii.gz").b1_ut == 0.6


def test_results_are_exported_only_to_their_own_series(study, cli):
    assert "--trust-source" in cli("export results --dicom b1 --map mtr_ld_amide -o sent", fails=True)
    cli("export results --dicom a1 --map mtr_ld_amide -o sent")
    image = pydicom.dcmread(study / "sent/mtr_ld_amide/values/0001.dcm")
    percent = image.pixel_array * image.RescaleSlope + image.RescaleIntercept
    stored = nifti(study / "results/mtr_ld_amide.nii.gz")[:, ::-1, 0]  # DICOM's rows run the other way
    np.testing.assert_allclose(percent.T, 100 * stored, atol=0.001)


def test_a_run_from_the_settings_replaces_the_results(study, cli):
    earlier = nifti(study / "results/mtr_ld_amide.nii.gz")
    cli("run --config results/settings.toml -o results --overwrite")
    np.testing.assert_allclose(nifti(study / "results/mtr_ld_amide.nii.gz"), earlier, atol=5e-4)
    listed = json.loads((study / "results/provenance.json").read_bytes())["files"]
    found = [path.relative_to(study / "results").as_posix() for path in (study / "results").rglob("*.*")]
    assert sorted(found) == sorted([*listed, "provenance.json"])


def test_settings_that_were_edited_are_not_replaced(study, cli):
    with (study / "results/settings.toml").open("a") as settings:
        settings.write("# as in the paper\n")
    assert "settings.toml" in cli("run --config results/settings.toml -o results --overwrite", fails=True)
    assert "as in the paper" in (study / "results/settings.toml").read_text()


def test_a_cohort_is_compared_as_it_is(study, cli):
    cli("compare cohort --by group --map mtr_ld_amide -o compared")
    (row,) = csv_rows(study / "compared/comparison.csv")
    assert float(row["difference"]) == pytest.approx(0.02, abs=0.002)


def test_a_cohort_is_brought_up_to_date_once(study, cli, scheduler):
    batch = f"batch cohort.csv --config results/settings.toml -o cohort --scheduler {scheduler}"
    assert "4 processed" in cli(batch)
    assert "4 unchanged" in cli(batch)
    assert np.mean(ck.load_results(study / "cohort/b1").maps["mtr_ld_amide"]) == pytest.approx(0.06, abs=0.002)


def test_drawn_regions_keep_their_voxels_and_names(later_study, cli):
    cli("run --config results/settings.toml --rois regions.json -o again")
    again = ck.load_results(later_study / "again")
    amide = again.maps["mtr_ld_amide"].ravel()
    means = {
        row["region"]: row["mean"] for row in again.rows if (row["source"], row["map"]) == ("rois", "mtr_ld_amide")
    }
    assert means == pytest.approx({"lesion": amide[:2].mean(), "côté sain": amide[-1]})


def test_a_calibration_gives_the_ph_that_it_gave(later_study, cli):
    cli("fit --config ph/settings.toml -o again")
    then, now = (
        [float(row["ph"]) for row in csv_rows(later_study / name / "fit.csv")[1:-1]] for name in ("ph", "again")
    )
    np.testing.assert_allclose(now, then, atol=0.01)


def test_spin_systems_and_models_open_whole(later_study):
    tissue = ck.load_spin_system(later_study / "gray-matter-3t.yaml")
    assert (tissue.pools["amide"].dw, tissue.mt_line is not None) == (3.5, True)
    for name, model in (("brain", load_plof_model), ("iopamidol", load_ph_agent)):
        path = later_study / f"{name}.toml"
        assert_holds(model(path).model_dump(mode="json"), tomllib.loads(path.read_text(encoding="utf-8")))


def assert_holds(opened, stored):
    for key in stored.keys() - {"format_version"}:
        if isinstance(stored[key], dict):
            assert_holds(opened[key], stored[key])
        else:
            assert opened[key] == stored[key]
