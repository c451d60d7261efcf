"""The examples of the guide, run as they are written on the public scans."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import cestkit as ck
from tests.builders import csv_rows, nifti

GUIDE = "\n## ".join(page.read_text("utf-8") for page in sorted(Path(__file__).parents[1].glob("docs/guide/*.md")))
RECIPES = {
    heading: re.findall(r"^cestkit (.*)", section.replace("\\\n", " "), re.MULTILINE)
    for heading, section in re.findall(r"^## Example: (.*?)\n(.*?)(?=^## |\Z)", GUIDE, re.MULTILINE | re.DOTALL)
}


@pytest.fixture
def recipe(cli, measured, tmp_path):
    """Runs the commands under a heading, or only the first `count`, and returns what the last one printed."""
    for folder in measured.iterdir():
        (tmp_path / folder.name).symlink_to(folder)

    def run(heading, count=None):
        return [cli(command) for command in RECIPES[heading][:count]][-1]

    return run


def test_every_recipe_is_run_here():
    source = Path(__file__).read_text(encoding="utf-8")
    elsewhere = ["from DICOM to the archive"]  # in the tests of the export
    assert [heading for heading in RECIPES if f'recipe("{heading}")' not in source] == elsewhere


def test_brain(recipe):
    said = recipe("a human brain at 7 T")
    theirs = loadmat("brain7t/Example_data.mat")["dB0_stack_ext"]
    assert np.nanmedian(abs(nifti("brain/b0.nii.gz")[..., 0] - theirs)) == pytest.approx(0.011, abs=0.003)
    medians = [np.nanmedian(nifti(f"brain/mtr_ld_{pool}.nii.gz")) for pool in ("amide", "noe")]
    assert medians == pytest.approx([0.032, 0.14], rel=0.05)
    assert "B1 (check)" in said and not Path("brain/mtr_ld_amine.nii.gz").exists()


def test_stroke(recipe):
    recipe("stroke, with offsets on one side")
    theirs, lesion, mirror = loadmat("stroke9t/stroke.mat"), np.s_[26:34, 37:44], np.s_[26:34, 20:27]
    for pool, (low, high) in {"amide": (0.7, 0.85), "guan": (0.45, 0.7), "amine": (1.5, 2.5)}.items():
        found = nifti(f"stroke/plof_{pool}.nii.gz")[..., 0]
        fitted = np.isfinite(found)
        assert low < found[lesion].mean() / found[mirror].mean() < high
        assert np.corrcoef(found[fitted], theirs[f"authors_{pool}"][fitted])[0, 1] > 0.7
    three_point = nifti("stroke/three_point_amide.nii.gz")
    assert three_point[lesion].mean() < 0.5 * three_point[mirror].mean()


def test_muscle(recipe):
    recipe("a calf at 3 T")
    muscle = ndimage.binary_erosion(nifti("calf/mask.nii.gz")[..., 0] > 0, iterations=3)
    for pool, typical in {"pcr": 0.017, "cr": 0.019}.items():
        found = np.where(muscle, nifti(f"calf/plof_{pool}.nii.gz")[..., 0], np.nan)
        low, median, high = np.nanpercentile(found, [25, 50, 75])
        assert median == pytest.approx(typical, rel=0.15) and high - low < 0.35 * median
        assert np.nanmedian(abs(np.diff(found))) < 0.06 * median
        assert np.isfinite(found[muscle]).mean() > 0.9


def test_muscle_in_mm(recipe):
    recipe("phosphocreatine in mM")
    quartiles = np.nanpercentile(nifti("calf_mm/concentration_pcr.nii.gz"), [25, 50, 75])
    assert quartiles == pytest.approx([44, 49, 53], rel=0.1)


def test_ph(recipe, tmp_path):
    recipe("calibrating pH")
    assert sum(bool(row["ph"]) for row in csv_rows(Path("ph/fit.csv"))) >= 21
    (table,) = ck.load_tables("spectra/TableofData_SatP2SatT6002.csv", larmor_mhz=300)

    def some(rows):
        labels = {name: tuple(np.array(texts)[rows]) for name, texts in table.labels.items()}
        conditions = {name: values[rows] for name, values in table.conditions.items()}
        return type(table)(replace(table.spectra, data=table.spectra.data[rows]), labels, conditions)

    misses = []
    for sample in range(28):  # the calibration never sees the sample that it is tried on
        left_out = np.arange(28) == sample
        ck.calibrate_ph(some(~left_out)).calibration.write(tmp_path / "others.json")
        rows = ck.fit_tables(some(left_out), analysis="ph", ph_calibration=tmp_path / "others.json").rows
        misses += [row["ph"] - float(row["pH"]) for row in rows]
    assert np.isfinite(misses).sum() >= 20 and np.sqrt(np.nanmean(np.square(misses))) < 0.15


def test_before_and_after(recipe):
    recipe("calibrating pH", count=1)
    said = recipe("a mouse after iopamidol")
    assert "made at 2 µT and the scan at 3.5 µT" in said and not Path("injection/ph.nii.gz").exists()
    fall = nifti("injection/change_4.25ppm.nii.gz")[..., 0]
    patches, _ = ndimage.label(fall > 0.15)
    bladder = patches == np.bincount(patches[patches > 0]).argmax()
    elsewhere = fall[~ndimage.binary_dilation(bladder, iterations=3)]
    assert 15 < bladder.sum() < 60 and fall[bladder].mean() == pytest.approx(0.22, abs=0.04)
    assert abs(np.nanmedian(elsewhere)) < 0.015


def test_workbook(recipe):
    recipe("AREX from a workbook")
    rows = {(row["sheet"], row["column"]): row for row in csv_rows(Path("workbook/fit.csv"))}
    gray = rows["GM_7T", "0.6"]
    assert float(gray["arex_noe"]) == pytest.approx(float(gray["mtr_rex_noe"]) / 1.7917, rel=1e-5)
    assert [key for key, row in rows.items() if row["aptw"]] == [("GM_3T", "2"), ("WM_3T", "2")]


def test_mt_and_amide_of_the_workbook(recipe):
    recipe("MT and amide from a workbook")
    rows = {row["sheet"]: row for row in csv_rows(Path("workbook_mt/fit.csv"))}
    found = [float(rows[sheet][f"fraction_{pool}"]) for pool in ("mt", "amide") for sheet in ("GM_3T", "WM_3T")]
    assert found == pytest.approx([0.086, 0.137, 0.0032, 0.0038], rel=0.1)
