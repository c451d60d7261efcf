"""The folder 0.1.0 holds files as that release wrote them, but for paths that were made relative. Never edit them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.jobs.settings import job_settings
from tests.builders import OFFSETS, POOLS, lorentzian_z, nifti, save_nifti, uniform

STORED = Path(__file__).with_name("0.1.0")
PROVENANCE = json.loads((STORED / "provenance.json").read_text(encoding="utf-8"))


@pytest.fixture
def folder(tmp_path):
    """Those files, with the images that they were written for."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("provenance.json"))
    save_nifti(tmp_path / "cest.nii.gz", 1000 * uniform(lorentzian_z(OFFSETS - 0.1), (12, 10, 1)))
    save_nifti(tmp_path / "cest_m0.nii.gz", np.full((12, 10, 1, 1), 1000))
    return tmp_path


def test_its_sidecar_and_model_open_whole(folder):
    scan = ck.load(folder / "cest.nii.gz")
    np.testing.assert_array_equal(scan.offsets_ppm, OFFSETS)
    assert (scan.larmor_mhz, scan.b1_ut, scan.pulse_s, scan.denoised) == (298, 0.6, 0.015, False)
    assert (scan.m0 == 1000).all()
    assert list(ck.load_model(folder / "model.toml").pools) == list(POOLS)


def test_its_settings_keep_their_values(folder):
    settings = json.loads(json.dumps(job_settings({}, folder / "settings.toml").model_dump()).replace(f"{folder}/", ""))
    assert {name: settings[name] for name in PROVENANCE["settings"]} == PROVENANCE["settings"]
    assert settings["m0_drift"] == "voxel"  # which is what its preset did


def test_its_run_is_repeated_with_the_same_files_and_keys_over_its_results(folder, cli):
    (folder / "out").mkdir()
    shutil.copy(STORED / "provenance.json", folder / "out")
    assert "--overwrite" in cli("run --config settings.toml -o out", fails=True)
    cli("run --config settings.toml -o out --overwrite")
    again = json.loads((folder / "out/provenance.json").read_text(encoding="utf-8"))
    unsupported = {"mtr_ld_amine.nii.gz", "mtr_rex_amine.nii.gz"}
    assert set(PROVENANCE["files"]) - unsupported <= set(again["files"]) and set(PROVENANCE) <= set(again)
    steps = {step["name"]: step for step in again["steps"]}
    for step in PROVENANCE["steps"]:
        assert set(step) <= set(steps[step["name"]])
    np.testing.assert_allclose(nifti("out/mtr_asym.nii.gz"), lorentzian_z(-3) - lorentzian_z(3), atol=5e-4)
    np.testing.assert_allclose(nifti("out/mtr_ld_amide.nii.gz"), POOLS["amide"][0], atol=1e-3)
