"""The stored text files are as each release wrote them for a simulated scan, but for paths that were made relative."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.outputs.load import _region_rows
from tests.builders import csv_rows, save_nifti

AFFINE = np.diag([2.0, 3, 4, 1])


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_results_of_an_earlier_release_open_whole(release, tmp_path):
    shutil.copytree(Path(__file__).with_name(release), tmp_path, dirs_exist_ok=True)
    files = json.loads((tmp_path / "provenance.json").read_bytes())["files"]
    numbers = {file.removesuffix(".nii.gz"): n for n, file in enumerate(files, 1) if file.endswith(".nii.gz")}
    for name, number in numbers.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shape = (3, 2, 1, 5) if name in ("z", "mtr_asym_spectrum") else (3, 2, 1)
        save_nifti(tmp_path / f"{name}.nii.gz", np.full(shape, number), AFFINE)

    stored = ck.load_results(tmp_path)
    inner = {f"{folder}/{name}": one for folder, maps in stored.folders.items() for name, one in maps.items()}
    no_maps = {"z", "z_noise", "mask", "mtr_asym_spectrum"}
    assert {name: one.mean() for name, one in (stored.maps | inner).items()} == {
        name: number for name, number in numbers.items() if name not in no_maps
    }
    assert stored.typed_maps["mtr_ld_amide"].pool == "amide" and stored.typed_maps["b0"].quantity.unit == "ppm"
    assert stored.mask.all() and (stored.affine == AFFINE).all() and stored.provenance["cestkit"] == release
    written = csv_rows(tmp_path / "rois.csv")
    assert [(row["map"], row["count"], row["mean"]) for row in stored.rows] == [
        (row["map"], 120, float(row["mean"])) for row in written
    ]


@pytest.mark.parametrize("powers", [[0.6], [0.6, 0.9]])
def test_loaded_results_are_what_the_run_gave(powers, tmp_path):
    head = ck.make_head((26, 32, 1), (6.8, 6.8, 3))
    scans = [head.scan(b1_ut, motion=0).series for b1_ut in powers]
    given = {"mask": head.brain, "rois": head.brain, "roi_names": {1: "-a, b"}, "tissue": 2 * head.brain}
    results = ck.run(scans, b1_map=head.b1_rel, motion=False, denoiser="pca", **given)
    ck.save(results, tmp_path, report=False)
    stored = ck.load_results(tmp_path)

    np.testing.assert_equal(dict(stored.maps), dict(results.maps))
    np.testing.assert_equal((stored.mask, stored.tissue), (results.mask, results.tissue))
    np.testing.assert_allclose(stored.affine, results.affine, atol=1e-4)
    assert stored.withheld == results.withheld != {}
    assert {n: one.label for n, one in stored.typed_maps.items()} == {n: m.label for n, m in results.typed_maps.items()}
    for level in results.levels if len(powers) > 1 else ():
        np.testing.assert_equal(dict(stored.folders[level.name]), dict(level.maps))
    for read, row in zip(stored.rows, ck.region_table(results), strict=True):
        assert read == pytest.approx(row | {"moved_by": row["moved_by"] or ""})
    with pytest.raises(KeyError, match="was not made"):
        stored.maps[next(iter(results.withheld))]


def region_rows(tmp_path, text):
    (tmp_path / "rois.csv").write_text(text, encoding="utf-8")
    return list(_region_rows(tmp_path / "rois.csv"))


def test_a_region_table_that_a_spreadsheet_saved_keeps_its_values(tmp_path):
    saved = "Source;Label;Region;Map;Count;Mean;Measured SE;My note\nmask;1,0;all;b0;67.789;\u22120,125;;fine\n"
    row = {"source": "mask", "label": 1, "region": "all", "map": "b0", "count": 67789, "mean": -0.125}
    assert region_rows(tmp_path, saved) == [row | {"measured_se": None, "My note": "fine"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "header"),
        ("Results\nsource,region,map,mean\nmask,all,b0,1", "header"),
        ("source,region,map,mean\nmask,all,b0,1\nTotal,,,1", "Total"),
        ("source,region,map,mean\nmask,all,b0,#DIV/0!", "mean has '#DIV/0!'"),
    ],
)
def test_a_damaged_region_table_is_refused(tmp_path, text, cause):
    with pytest.raises(ck.CestError, match=cause):
        region_rows(tmp_path, text)


def test_a_folder_without_whole_results_is_refused(tmp_path):
    with pytest.raises(ck.CestError, match="no finished results"):
        ck.load_results(tmp_path)
    shutil.copy(Path(__file__).with_name("0.2.0") / "provenance.json", tmp_path)
    with pytest.raises(ck.CestError, match=r"b0\.nii\.gz does not exist"):
        ck.load_results(tmp_path)
