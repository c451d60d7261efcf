import json
import re
from pathlib import Path

import pytest

import cestkit as ck
from cestkit.batch.bids import bids_scans, write_derivatives
from cestkit.batch.cohort import Member
from cestkit.batch.worker import Outcome
from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.outputs.folder import replacing
from tests.builders import save_nifti

NAME = re.compile(r"(sub-\w+)/(?:(ses-\w+)/)?cest/\1(?(2)_\2)(_[a-z]+-[A-Za-z0-9]+)+_[a-z]+\.(nii\.gz|json)")


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/dataset_description.json").write_text('{"Name": "Study", "BIDSVersion": "1.9.0"}')
    return tmp_path / "raw"


def test_a_bids_cohort_gives_a_derivative_that_follows_its_scans(dataset, small_scan, scheduler):
    good, broken = (dataset / f"sub-{n}/ses-a/cest/sub-{n}_ses-a_run-2_cest.nii.gz" for n in ("01", "02"))
    for path in (good, broken):
        path.parent.mkdir(parents=True)
        ck.write_series(path, small_scan.series)
    broken.write_bytes(b"")
    out = dataset / "derivatives/cestkit"
    options = {"scheduler": scheduler, "motion": False, "denoiser": "none", "report": False, "analysis": ["asymmetry"]}
    assert [outcome.status for outcome in ck.run_batch(dataset, out, **options)] == ["processed", "failed"]

    description = json.loads((out / "dataset_description.json").read_text())
    assert (description["DatasetType"], description["GeneratedBy"][0]["Name"]) == ("derivative", "cestkit")
    ignored = (out / ".bidsignore").read_text().split()
    listed = {path.name for path in out.iterdir() if f"/{path.name}" not in ignored}
    assert listed == {".bidsignore", "dataset_description.json", "sub-01"}
    assert {"/sub-01/ses-a/cest", "*_cestmap.*"} <= set(ignored)
    assert all(NAME.fullmatch(path.relative_to(out).as_posix()) for path in (out / "sub-01").rglob("*.*"))
    stem = out / "sub-01/ses-a/cest/sub-01_ses-a_run-2_desc-mtrAsym_cestmap"
    assert stem.with_suffix(".nii.gz").read_bytes() == (out / "sub-01_ses-a_run-2_cest/mtr_asym.nii.gz").read_bytes()
    sidecar = json.loads(stem.with_suffix(".json").read_text())
    assert (sidecar["Units"], sidecar["Sources"]) == ("fraction", [f"bids:raw:{good.relative_to(dataset).as_posix()}"])
    assert description["DatasetLinks"] == {"raw": dataset.as_uri()}

    with pytest.raises(ck.CestError, match=r"dataset_description\.json exists"):
        ck.run_batch(dataset, dataset, **options)
    good.write_bytes(b"")
    ck.run_batch(dataset, out, **options)
    assert not (out / "sub-01").exists()


def test_only_scans_of_a_described_data_set_count(dataset, tmp_path):
    paths = ["raw/sub-1/cest/sub-1_cest.nii", "raw/sub-1/cest/scan.nii", "raw/sub-1/cest/sub-2_cest.nii"]
    members = [Member(path, {"inputs": [str(tmp_path / path)]}) for path in (*paths, "other/sub-1/cest/sub-1_cest.nii")]
    assert [scan.member.name for scan in bids_scans([*members, Member("empty", {})])] == paths[:1]


def test_levels_and_scans_with_the_same_entities_get_names_of_their_own(dataset, small_scan, tmp_path):
    inputs = {"a": ["acq-low_cest", "acq-high_cest"], "b": ["apt"]}
    members = [
        Member(name, {"inputs": [str(dataset / f"sub-1/cest/sub-1_{end}.nii") for end in ends]})
        for name, ends in inputs.items()
    ]
    for member in members:
        with replacing(tmp_path / member.folder, {}, overwrite=False) as stage:
            (stage / "b1-0.6uT").mkdir()
            for name in ("mask", "tissue", "b1-0.6uT/ld_-3.5ppm"):
                save_nifti(stage / f"{name}.nii.gz", small_scan.head.m0)
                write_map_sidecar(stage / f"{name}.nii.gz", name, "fraction")
    outcomes = [Outcome(member.name, member.folder, "processed") for member in members]
    write_derivatives(tmp_path / "new", tmp_path, bids_scans(members), outcomes)
    assert {path.name for path in Path(tmp_path, "new/sub-1/cest").glob("*.gz")} == {
        f"sub-1_desc-{scan}{end}.nii.gz"
        for scan in "ab"
        for end in ("Mask_mask", "Tissue_dseg", "B10p6uTLdMinus3p5ppm_cestmap")
    }
    table = Path(tmp_path, "new/sub-1/cest/sub-1_desc-aTissue_dseg.tsv").read_text().splitlines()
    assert table == ["index\tname\tmapping", "1\tCSF\t3", "2\tgray matter\t1", "3\twhite matter\t2"]
