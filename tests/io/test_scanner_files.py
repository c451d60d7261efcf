import subprocess
from pathlib import Path

import dcm2niix
import nibabel as nib
import numpy as np
import pytest

import cestkit as ck
from tests import scanner_files as files

DATA = np.random.default_rng(0).integers(1, 2000, (16, 12, 4, 5)).astype(float)
OFFSETS = [-300, -2, 0, 2, 3.5]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ([(1, 2)], "a file is missing"),
        ([(z, 2) for z in range(4)], "volume is missing after volume 2"),
        ([(1, t) for t in range(5)], "unevenly"),
        ([(z, 4) for z in range(4)], "5 offsets but 4 frames"),
    ],
)
def test_missing_dicom_files_are_noticed(tmp_path, lost, message):
    folder = files.write_classic(tmp_path / "d", DATA)
    for z, t in lost:
        files.find_file(folder, z, t).unlink()
    with pytest.raises(ck.CestError, match=message):
        ck.load(folder, offsets=OFFSETS)


@pytest.mark.parametrize("keep", [300, -10, -300])
def test_a_truncated_dicom_file_is_refused(tmp_path, keep):
    path = files.find_file(files.write_classic(tmp_path / "d", DATA), 1, 1)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ck.CestError, match=r"missing|damaged|truncated|cannot be read"):
        ck.load(tmp_path / "d", offsets=OFFSETS)


@pytest.mark.parametrize(
    ("other", "listed"),
    [
        ({"series": 8}, r"series 8 \(20 magnitude"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, r"series 7 \(20 phase"),
    ],
)
def test_mixed_dicom_series_are_listed_and_can_be_picked(tmp_path, other, listed):
    folder = files.write_classic(files.write_classic(tmp_path / "d", DATA), DATA + 1, prefix="b", **other)
    with pytest.raises(ck.CestError, match=f"{listed}.*`series`"):
        ck.load(folder, offsets=OFFSETS)
    assert ck.load(folder, offsets=OFFSETS, series=7).data.sum() == DATA.sum()


def test_a_list_beside_dicom_files_is_used_and_stray_files_are_not(tmp_path):
    folder = files.write_classic(tmp_path / "d", DATA)
    (folder / "copy.dcm").write_bytes((folder / "3.dcm").read_bytes())
    (folder / ".DS_Store").write_bytes(b"\0" * 200)
    with pytest.raises(ck.CestError, match="`offsets`"):
        ck.load(folder)
    (folder / "LIST.txt").write_text("\n".join(map(str, OFFSETS)))
    assert ck.load(folder).offsets_ppm.tolist() == OFFSETS


def test_the_siemens_header_names_its_protocol(siemens):
    with pytest.raises(ck.CestError, match=r"20230131_WASABI_3T_001\.seq"):
        ck.load(siemens / "wasabi")


@pytest.mark.parametrize(
    ("method", "b1_ut"),
    [
        (
            {
                "PVM_SatTransFreqValues": OFFSETS,
                "PVM_SatTransFreqUnit": "unit_ppm",
                "PVM_SatTransPulseAmpl_uT": 2,
                "PVM_MagTransPower": 9,
            },
            2,
        ),
        ({"PVM_SatTransFreqValues": np.multiply(OFFSETS, 123.25), "PVM_SatTransFreqUnit": "unit_Hz"}, None),
        (
            {
                "PVM_SatTransFreqValues": [0] * 5,
                "MT_Offsets_NoM0": [1, 2, 3],
                "SatFreqList": np.multiply(OFFSETS, 123.25),
                "PVM_MagTransPower": 3.5,
            },
            3.5,
        ),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2])
def test_bruker_offsets_pass_over_stale_keys(tmp_path, method, b1_ut, repeats):
    scan = ck.load(files.write_bruker(tmp_path / "3", np.tile(DATA, repeats), method | {"PVM_NRepetitions": repeats}))
    np.testing.assert_allclose(scan.offsets_ppm, OFFSETS * repeats)
    assert scan.b1_ut == b1_ut


def test_bruker_repeats_need_the_headers_word_and_a_whole_file(tmp_path):
    folder = files.write_bruker(tmp_path / "3", np.tile(DATA, 2), {"Cest_Offsets": np.multiply(OFFSETS, 123.25)})
    with pytest.raises(ck.CestError, match="5 offsets but 10 frames"):
        ck.load(folder)
    assert len(ck.load(folder / "pdata/1/2dseq", offset_repeats=2).offsets_ppm) == 10
    with pytest.raises(ck.CestError, match="scan folders, 3"):
        ck.load(tmp_path)
    (folder / "pdata/1/2dseq").write_bytes(b"\0" * 100)
    with pytest.raises(ck.CestError, match="truncated"):
        ck.load(folder)


def test_the_measured_bruker_scan(measured):
    scan = ck.load(measured / "bruker7t/4")
    stored = np.fromfile(measured / "bruker7t/4/pdata/1/2dseq", "<i2").reshape(176, 1, 64, 64).T
    np.testing.assert_allclose(scan.data, 0.0092302962756378 * stored, rtol=1e-6)
    np.testing.assert_allclose(scan.offsets_ppm[[0, 3, 43, 44]], [-100, -10, 10, -100], atol=0.01)
    assert (scan.b1_ut, round(scan.larmor_mhz, 3)) == (3.5, 300.319)


@pytest.fixture
def images(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    return tmp_path / "a.npy"


@pytest.mark.parametrize("version", [3, 4, 5])
def test_pulseq_definitions(tmp_path, images, version):
    path = files.write_pulseq(
        tmp_path / "p.seq",
        version,
        offsets_ppm=[-2, -80, 0, 2, 3.5],
        M0_offset=-80,
        FREQ=127.7,
        tp=0.005,
        B1=3.7,
        B1pa=1.78,
        B1rms=3,
    )
    scan = ck.load(images, offsets=path, larmor_mhz=123.2)
    np.testing.assert_allclose(scan.offsets_ppm * 123.2, np.array([-2, -80, 0, 2, 3.5]) * 127.7)
    assert (scan.m0_frames, scan.b1_ut, scan.pulse_s) == ((1,), 3.7, 0.005)


def test_t1_and_wasabiti_protocols_are_no_spectra(tmp_path, images):
    t1 = files.write_pulseq(tmp_path / "t1.seq", offsets_ppm=[0] * 5, TI=[5, 3, 1, 0.5, 0.1])
    assert ck.load_recovery(images, str(t1)).delays_s.tolist() == [5, 3, 1, 0.5, 0.1]
    with pytest.raises(ck.CestError, match="`t1_series`"):
        ck.load(images, offsets=t1)
    with pytest.raises(ck.CestError, match="WASABITI"):
        ck.load(images, offsets=files.write_pulseq(tmp_path / "w.seq", offsets_ppm=OFFSETS, Trec=[15, 0.5, 1, 2, 3]))


def test_the_public_protocols(measured):
    from cestkit.io.pulseq.frames import read_pulseq

    aptw, t1, wasabiti, wasabi = map(read_pulseq, sorted((measured / "protocols").glob("*.seq")))
    assert (len(aptw.offsets), aptw.m0_frames, aptw.pulse_s, aptw.recovery_varies) == (34, (0,), 2, False)
    assert (t1.delays_s[0], wasabiti.recovery_varies, wasabi.b1_ut, wasabi.design_mhz) == (10, True, 3.7, 298.0348)


@pytest.mark.parametrize("code", [1, b"\1\0"], ids=["typed", "untyped"])
def test_ges_phase_images_are_no_magnitudes(tmp_path, code):
    ge = {"Manufacturer": "GE MEDICAL SYSTEMS", "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"]}
    for prefix, kind, data in (("m", 0, DATA), ("p", code, DATA + 1)):
        folder = files.write_classic(tmp_path / "d", data, prefix=prefix, **ge)
        kind_as = "UN" if isinstance(kind, bytes) else "SS"
        files.rewrite(folder, lambda ds, vr=kind_as, kind=kind: ds.add_new((0x43, 0x102F), vr, kind), f"{prefix}*")
    with pytest.raises(ck.CestError, match="20 phase images"):
        ck.load(folder, offsets=OFFSETS, offset_repeats=2)
    assert ck.load(folder, offsets=OFFSETS, series=7).data.sum() == DATA.sum()


SAT_TRANS = {
    "PVM_SatTransOnOff": "On",
    "PVM_SatTransFreqUnit": "unit_ppm",
    "PVM_SatTransFreqValues": OFFSETS[1:],
    "PVM_SatTransRefScan": "On",
    "PVM_SatTransPulseAmpl_uT": 1.5,
}


@pytest.mark.parametrize("repeats", [1, 2, 4])
@pytest.mark.parametrize("per_ppm", [1, 123.25])
def test_paravision_360s_reference_scan_is_m0(tmp_path, repeats, per_ppm):
    method = SAT_TRANS | {"PVM_NRepetitions": repeats, "PVM_SatTransFreqValues": np.multiply(OFFSETS[1:], per_ppm)}
    method["PVM_SatTransFreqUnit"] = "unit_ppm" if per_ppm == 1 else "unit_Hz"
    scan = ck.load(files.write_bruker(tmp_path / "3", np.tile(DATA, repeats), method))
    np.testing.assert_allclose(scan.offsets_ppm[scan.saturated], OFFSETS[1:] * repeats)
    assert (scan.m0_choice.frames, scan.b1_ut) == ((0,), 1.5)


def test_a_bruker_module_that_is_off_gives_neither_offsets_nor_b1(tmp_path):
    off = SAT_TRANS | {"PVM_SatTransOnOff": "Off", "PVM_MagTransOnOff": "Off", "PVM_MagTransPower": 9}
    scan = ck.load(files.write_bruker(tmp_path / "3", DATA, off | {"CestArray": np.multiply(OFFSETS, 123.25)}))
    np.testing.assert_allclose(scan.offsets_ppm, OFFSETS)
    assert scan.b1_ut is None


def test_parrec_files_that_cannot_be_one_series_are_refused(tmp_path):
    for changes, message in (
        ([{"echo": 1}, {"echo": 2}], "several echoes"),
        ([{"dynamic": d, "phase": p} for d in (1, 2) for p in (1, 2)], "order is unknown"),
        ([{"dynamic": 1}, {"dynamic": 3}], "Found 2 dynamic scan values, but expected 3"),
        ([{"type": 3}], "no magnitude"),
    ):
        path = files.write_parrec(tmp_path / "a.PAR", [{"stored": DATA[..., 0]} | change for change in changes])
        with pytest.raises(ck.CestError, match=message):
            ck.load(path, offsets=[1, 2])
    (tmp_path / "a.REC").write_bytes(bytes(100))
    with pytest.raises(ck.CestError, match="truncated"):
        ck.load(path, offsets=[1, 2])
    (tmp_path / "a.REC").unlink()
    with pytest.raises(ck.CestError, match=r"needs a\.REC"):
        ck.load(path, offsets=[1, 2])


def test_a_scanners_parrec_file_reads_as_dcm2niix_converts_it(tmp_path):
    """nibabel ships this oblique scan of a phantom."""
    par = Path(nib.__file__).parent / "tests/data/phantom_EPI_asc_CLEAR_2_1.PAR"
    subprocess.run([dcm2niix.bin, "-z", "n", "-f", "a", "-o", tmp_path, par], check=True, capture_output=True)
    scan = ck.load(par, offsets=[1, 2, 3])
    found, true = map(nib.as_closest_canonical, (nib.Nifti1Image(scan.data, scan.affine), nib.load(tmp_path / "a.nii")))
    np.testing.assert_allclose(found.get_fdata(), true.get_fdata(), rtol=1e-4, atol=1e-2)
    np.testing.assert_allclose(found.affine, true.affine, atol=0.05)


def test_no_file_stays_mapped(tmp_path):
    """Windows can neither delete nor replace such a file."""
    nib.save(nib.Nifti1Image(DATA[..., 0], np.eye(4)), tmp_path / "a.nii")
    array = ck.load_map(tmp_path / "a.nii").data
    while isinstance(array, np.ndarray):
        assert not isinstance(array, np.memmap)
        array = array.base


@pytest.mark.parametrize(("named", "nucleus"), [("1H", "1H"), ("129Xe", "129Xe"), ("13C", "13C"), ("C13", "13C")])
def test_headers_give_the_nucleus(tmp_path, named, nucleus):
    dicom = files.write_classic(tmp_path / "d", DATA, ImagedNucleus=named)
    bruker = files.write_bruker(tmp_path / "3", DATA, {"PVM_Nucleus1": f"<{named}>"})
    assert [ck.load(folder, offsets=OFFSETS).nucleus for folder in (dicom, bruker)] == [nucleus] * 2


def test_the_method_file_is_named_only_if_its_offsets_are_used(tmp_path):
    folder = files.write_bruker(tmp_path / "3", DATA, {"Cest_Offsets": np.multiply(OFFSETS, 123.25)})
    assert ck.load(folder).notes[0] == "The offsets are Cest_Offsets of the method file."
    assert ck.load(folder, offsets=OFFSETS).notes == ()


@pytest.mark.parametrize("key", ["Fp_SatOffset", "Fp_SatOffsetHz"])
def test_a_bruker_schedule_and_its_train(tmp_path, key):
    method = {"Fp_SatOffset": [3] * 5, "Fp_SatPows": [0, 1, 2, 3, 4], "Fp_SatDur": [100] * 5, "Fp_FlipAngle": [60] * 5}
    method |= {key: [369.75] * 5, "Fp_TRDels": [9, 1, 1, 1, 2], "PVM_MagTransPulsNumb": 10}
    method |= {"PVM_MagTransInterDelay": 25, "PVM_MagTransPulse1Enum": "<gauss>"}
    method["PVM_MagTransPulse1"] = "(100, 27.4, 1200, No, 3, 2740, 0.41, 0.29, 0, 50, 0.03, <gauss.exc>)"
    scan = ck.load(files.write_bruker(tmp_path / "3", DATA, method))
    np.testing.assert_allclose([scan.offsets_ppm, scan.b1_ut, scan.recovery_s], [[3] * 5, range(5), [9, 1, 1, 1, 2]])
    assert (scan.saturation_s, scan.pulses, scan.duty_cycle, scan.flip_deg) == pytest.approx((1.225, 10, 0.8, 60))
    assert scan.pulse_shape == "gauss" and scan.m0_choice.frames == (0,)
