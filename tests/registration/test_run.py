"""Regions from another image in a run, and what it writes."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from cestkit.data.identity import Identity, patient_of
from tests.builders import csv_rows, save_nifti
from tests.registration import heads

QUICK = "--no-motion --denoiser none --analysis asymmetry"
SHAPE, VOXEL_MM = (72, 88, 1), (2.5, 2.5, 3)
MOVED = heads.moved([0, 0, 4], [5, -4, 0])


def seen_after(motion, values, affine, order):
    """The image on the same grid, of a head that has moved."""
    return ndimage.affine_transform(values, np.linalg.inv(affine) @ motion @ affine, order=order, mode="nearest")


@pytest.fixture(scope="module")
def visit():
    """A scan; and the head's T1-weighted image and lesions at an earlier visit, in another position."""
    head = ck.make_head(SHAPE, VOXEL_MM)
    t1 = head.fractions @ np.array(heads.SIGNAL["t1"], np.float32)
    earlier = (seen_after(MOVED, image, head.affine, order) for image, order in ((t1, 3), (head.lesions, 0)))
    return head, head.scan(motion=0).series, *(ck.Volume(image, head.affine) for image in earlier)


@pytest.fixture
def files(visit, tmp_path):
    _, scan, t1, lesions = visit
    ck.write_series(tmp_path / "cest.nii", scan)
    for name, volume in {"t1": t1, "lesions": lesions}.items():
        save_nifti(tmp_path / f"{name}.nii", volume.data, volume.affine)
    return tmp_path


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def grades(folder):
    return {one["topic"]: one["grade"] for one in json.loads((folder / "provenance.json").read_text())["quality"]}


@pytest.mark.parametrize("spaces", [["anatomy"], ["template"], ["anatomy", "template"]])
def test_regions_follow_the_head_and_maps_go_the_other_way(spaces, visit, files, cli):
    head, _, _, lesions = visit
    cli(f"run cest.nii {QUICK} --rois lesions.nii -o out " + " ".join(f"--{space} t1.nii" for space in spaces))
    used, true = nib.load(files / "out/rois.nii.gz").get_fdata() == 1, head.lesions == 1
    assert dice(used, true) > (0.75 if "template" in spaces else 0.85) > 0.7 > dice(lesions.data == 1, true)
    own = nib.load(files / "out/mtr_asym.nii.gz").get_fdata()
    expected = seen_after(MOVED, np.nan_to_num(own), head.affine, 1)
    brain = seen_after(MOVED, head.brain.astype(np.uint8), head.affine, 0) > 0
    for space in spaces:
        there = nib.load(files / f"out/{space}/mtr_asym.nii.gz").get_fdata()
        known = brain & np.isfinite(there)
        assert known.sum() > 0.98 * brain.sum() and np.isnan(there[0, 0, 0])
        assert np.corrcoef(there[known], expected[known])[0, 1] > 0.9
        assert {path.name for path in (files / "out" / space).glob("*.h5")} == {
            f"scan_to_{space}.h5",
            f"{space}_to_scan.h5",
        }
        assert f"Registration to the {space}" in (files / "out/report.html").read_text(encoding="utf-8")
    assert grades(files / "out")["Registration"] == "good"
    assert "mtr_asym" in ck.load_results(files / "out").folders[spaces[0]]


def test_a_failed_registration_gives_no_region_values(visit, files, cli):
    t1 = visit[2]
    save_nifti(files / "t1.nii", t1.data[:, ::-1], t1.affine)
    cli(f"run cest.nii {QUICK} --anatomy t1.nii --rois lesions.nii --mask lesions.nii -o out")
    assert {row["source"] for row in csv_rows(files / "out/rois.csv")} == {"mask"}
    assert grades(files / "out")["Registration"] == "poor"
    assert not (files / "out/anatomy").exists() and not (files / "out/rois.nii.gz").exists()


def test_a_cohorts_table_names_each_anatomy_and_it_may_be_a_series(visit, files, cli, scheduler):
    head, scan, _, _ = visit
    frames = [seen_after(MOVED, frame, head.affine, 1) for frame in np.moveaxis(scan.data, -1, 0)]
    save_nifti(files / "earlier.nii", np.stack(frames, -1), head.affine)
    (files / "scans.csv").write_text("name,input,anatomy\na,cest.nii,earlier.nii\n")
    cli(f"batch scans.csv {QUICK} --rois lesions.nii --no-report --scheduler {scheduler} -o cohort")
    assert dice(nib.load(files / "cohort/a/rois.nii.gz").get_fdata() == 1, head.lesions == 1) > 0.85


def test_the_anatomy_must_be_the_patients_and_the_template_need_not(visit):
    _, scan, t1, _ = visit
    scan, other = replace(scan, identity=Identity(patient_of("A"))), replace(t1, identity=Identity(patient_of("B")))
    options = {"motion": False, "denoiser": "none", "analysis": "asymmetry"}
    with pytest.raises(ck.CestError, match="anatomy"):
        ck.run(scan, anatomy=other, **options)
    assert not ck.run(scan, template=other, **options).registrations["template"].has_failed


def test_regions_on_another_grid_are_placed_by_the_headers_unless_they_miss(visit):
    head, scan, _, _ = visit
    options = {"motion": False, "denoiser": "none", "analysis": "asymmetry"}
    cropped = ck.Volume(head.lesions[4:], head.affine @ heads.moved(mm=[4, 0, 0]))
    results = ck.run(scan, rois=cropped, **options)
    np.testing.assert_array_equal(results.rois, head.lesions)
    assert "headers alone" in results.steps["placing of regions"].notes[0]
    with pytest.raises(ck.CestError, match="`rois` misses the object"):
        ck.run(scan, rois=ck.Volume(np.ones((5, 5, 1)), head.affine), **options)


def test_a_new_position_before_is_no_poor_motion(visit):
    head, scan, _, _ = visit
    frames = [seen_after(MOVED, frame, head.affine, 3) for frame in np.moveaxis(scan.data, -1, 0)]
    results = ck.run(scan, before=replace(scan, data=abs(np.stack(frames, -1))), denoiser="none", analysis="asymmetry")
    true_mm = np.linalg.norm(heads.places(SHAPE, (MOVED - np.eye(4)) @ head.affine + np.diag([0, 0, 0, 1])), axis=-1)
    assert np.median(results.motion[1].displacement) == pytest.approx(true_mm[head.brain].mean(), rel=0.1)
    assert [verdict.grade for verdict in results.steps["motion correction"].verdicts] == ["good"]
