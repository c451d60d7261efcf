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
    with pytest.raises(ck.CestError, match=f"{listed}.*--series"):
        ck.load(folder, offsets=OFFSETS)
    assert ck.load(folder, offsets=OFFSETS, series=7).data.sum() == DATA.sum()


def test_a_list_beside_dicom_files_is_used_and_stray_files_are_not(tmp_path):
    folder = files.write_classic(tmp_path / "d", DATA)
    (folder / "copy.dcm").write_bytes((folder / "3.dcm").read_bytes())
    (folder / ".DS_Store").write_bytes(b"\0" * 200)
    with pytest.raises(ck.CestError, match="--offsets"):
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
    with pytest.raises(ck.CestError, match="--t1-series"):
        ck.load(images, offsets=t1)
    with pytest.raises(ck.CestError, match="WASABITI"):
        ck.load(images, offsets=files.write_pulseq(tmp_path / "w.seq", offsets_ppm=OFFSETS, Trec=[15, 0.5, 1, 2, 3]))


def test_the_public_protocols(measured):
    from cestkit.io.pulseq import read_pulseq

    aptw, t1, wasabiti, wasabi = map(read_pulseq, sorted((measured / "protocols").glob("*.seq")))
    assert (len(aptw.offsets), aptw.m0_frames, aptw.pulse_s, aptw.recovery_varies) == (34, (0,), 2, False)
    assert (t1.delays_s[0], wasabiti.recovery_varies, wasabi.b1_ut, wasabi.design_mhz) == (10, True, 3.7, 298.0348)
