import json
import pickle

import nibabel as nib
import numpy as np
import pytest

import cestkit as ck
from tests.scanner_files import AFFINE, PERSONAL, write_bruker, write_classic

OFFSETS = [-300, -3.5, 3.5]
SIGNAL = np.pad(np.ones((12, 12, 1)), ((4, 4), (4, 4), (0, 0)))[..., None] * [2000, 1600, 1500] + 1
RUN = "run a --offsets=-300,-3.5,3.5 --analysis asymmetry --no-motion --no-report -o out"


def run(*sources):
    return ck.run([ck.load(source, offsets=OFFSETS) for source in sources], analysis="asymmetry", motion=False)


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ("b", "scan 1 and scan 2"),
        ("--before b", "scan 1 and --before"),
        ("--b1-map map", "scan 1 and --b1-map"),
        ("--m0 m0", "the files of scan 1"),
    ],
)
def test_another_patients_scan_is_refused_unless_they_belong_together(others, named, cli, tmp_path):
    write_classic(tmp_path / "a", SIGNAL)
    for name, data in {"b": SIGNAL, "m0": SIGNAL[..., :1], "map": SIGNAL[..., :1] * 0 + 100}.items():
        write_classic(tmp_path / name, data, PatientID="ID-555")
    command = RUN.replace("run a", f"run a {others}")
    said = cli(command, fails=True)
    assert f"ID differs between {named}" in said and "--same-patient" in said and "555" not in said
    cli(f"{command} --same-patient")


def test_one_patient_may_be_spelled_in_several_ways(tmp_path):
    scan = write_classic(tmp_path / "a", SIGNAL)
    spelled = write_classic(tmp_path / "b", SIGNAL, PatientName="PERSON^SECRET^^", PatientBirthDate="")
    nib.Nifti1Image(SIGNAL, ck.load(scan, offsets=OFFSETS).affine).to_filename(tmp_path / "c.nii")
    (tmp_path / "c.json").write_text(json.dumps({"PatientName": "Secret_Person", "PatientBirthDate": "1961-02-03"}))
    results = run(scan, spelled, tmp_path / "c.nii")
    assert np.nanmedian(results.maps["mtr_asym"]) == pytest.approx(0.05, abs=1e-3)
    assert PERSONAL["PatientID"].encode() not in pickle.dumps(results.levels[0].z)
    (tmp_path / "c.json").write_text(json.dumps({"PatientBirthDate": "1961-03-02"}))
    with pytest.raises(ck.CestError, match="birth date differs between scan 1 and scan 2"):
        run(scan, tmp_path / "c.nii")


def test_paravision_and_bids_name_their_subjects(tmp_path):
    write_bruker(tmp_path / "mouse", SIGNAL, {})
    with pytest.raises(ck.CestError, match="name differs"):
        run(tmp_path / "mouse", write_classic(tmp_path / "b", SIGNAL, PatientName="Other"))
    paths = [tmp_path / f"sub-{name}_cest.nii" for name in ("01_run-1", "01_run-2", "02_run-1")]
    for path in paths:
        nib.Nifti1Image(SIGNAL, AFFINE).to_filename(path)
    run(*paths[:2])
    with pytest.raises(ck.CestError, match="BIDS label differs between scan 1 and scan 3"):
        run(*paths)
