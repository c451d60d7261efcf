"""The same field, as each vendor and converter stores it."""

import json

import numpy as np
import pytest

import cestkit as ck
from tests import scanner_files as files
from tests.builders import save_nifti

MHZ, DELTA_TE_S = 123.25, 2.46e-3
HZ = np.linspace(-35, 30, 16 * 12 * 3).reshape(16, 12, 3)
CYCLES = HZ * DELTA_TE_S
MAGNITUDE = np.full((*HZ.shape, 1), 900.0)
PHASE = {"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND", "PHASE"]}
ECHOES = {"EchoTime1": 0.00492, "EchoTime2": 0.00738}


def check(volume):
    hz = MHZ * volume.data
    if volume.affine[1, 1] > 0:  # dcm2niix stores the rows from the bottom up
        hz = hz[:, ::-1]
    np.testing.assert_allclose(hz, HZ, atol=0.13)  # half a step of Philips' 12 bits


def with_sidecar(folder, values, sidecar):
    (folder / "b0.json").write_text(json.dumps(sidecar))
    return save_nifti(folder / "b0.nii", values, files.AFFINE)


@pytest.mark.parametrize(
    ("values", "sidecar", "options"),
    [
        (8192 * CYCLES, PHASE | ECHOES, {}),
        (8192 * CYCLES, PHASE, {"delta_te_ms": 2.46}),
        (8192 * CYCLES, {}, {"delta_te_ms": 2.46}),
        (8192 * CYCLES, ECHOES, {"unit": "raw"}),
        (4096 * CYCLES + 2048, PHASE | ECHOES, {}),
        (2 * np.pi * CYCLES, PHASE | ECHOES | {"Manufacturer": "GE"}, {}),
        (2 * np.pi * HZ, {"Units": "rad/s"}, {}),
        (HZ, PHASE | {"Units": "Hz", "Manufacturer": "Philips"}, {}),
        (HZ, PHASE | ECHOES, {"unit": "hz"}),
    ],
)
def test_nifti_with_its_sidecar(tmp_path, values, sidecar, options):
    check(ck.load_b0_map(with_sidecar(tmp_path, values, sidecar), larmor_mhz=MHZ, **options))


def test_a_signed_phase_that_happens_to_be_positive(tmp_path):
    path = with_sidecar(tmp_path, 8192 * (HZ + 40) * DELTA_TE_S, PHASE | ECHOES)
    np.testing.assert_allclose(ck.load_b0_map(path, larmor_mhz=MHZ).data, (HZ + 40) / MHZ, rtol=1e-5)


@pytest.mark.parametrize(
    ("values", "sidecar", "message"),
    [
        (8192 * CYCLES, PHASE, "`b0_delta_te_ms`"),
        (2 * np.rint(4096 * CYCLES), {}, "`b0_unit`"),
        (2000 * np.pi * CYCLES, PHASE | ECHOES | {"Manufacturer": "Philips"}, "scale that is unknown"),
        (1000 + HZ, PHASE | ECHOES, "from 0 or from -4096"),
    ],
)
def test_a_phase_is_never_taken_for_hz(tmp_path, values, sidecar, message):
    with pytest.raises(ck.CestError, match=message):
        ck.load_b0_map(with_sidecar(tmp_path, values, sidecar), larmor_mhz=MHZ)


def test_phase_images_are_no_cest_series(tmp_path):
    with pytest.raises(ck.CestError, match="as phases"):
        ck.load(with_sidecar(tmp_path, HZ, PHASE), offsets=[-1, 0, 1])


@pytest.mark.parametrize("rescale", [{}, {"RescaleSlope": 2, "RescaleIntercept": -4096}])
def test_siemens_dicom_beside_its_magnitudes(tmp_path, rescale):
    folder = files.write_classic(tmp_path / "d", MAGNITUDE, series=6, prefix="m")
    files.write_classic(folder, 4096 * CYCLES[..., None] + 2048, ImageType=["ORIGINAL", "PRIMARY", "P"], **rescale)
    check(ck.load_b0_map(folder, delta_te_ms=2.46))
    protocol = b'tSequenceFileName = "%SiemensSeq%\\gre_field_mapping"\nalTE[0]\t = \t4920\nalTE[1]\t = \t7380\n'
    files.rewrite(folder, lambda ds: ds.add_new((0x0029, 0x1020), "OB", protocol))
    check(ck.load_b0_map(folder))


@pytest.mark.parametrize(
    "marks",
    [{"ImageType": ["ORIGINAL", "PRIMARY", "B0 MAP", "B0"]}, {"ImageType": PHASE["ImageType"], "RescaleType": "Hz"}],
)
def test_philips_dicom_in_one_series_with_its_magnitudes(tmp_path, marks):
    folder = files.write_classic(tmp_path / "d", MAGNITUDE, prefix="m", philips=lambda z, t: 2)
    scale = {"RescaleSlope": 0.2442, "RescaleIntercept": -500}
    files.write_classic(folder, (HZ[..., None] + 500) / 0.2442 / 3, philips=lambda z, t: 3, **scale, **marks)
    check(ck.load_b0_map(folder))


def test_philips_parrec(tmp_path):
    field = {"stored": (HZ + 500) / 0.2442, "type": 3, "slope": 0.2442, "intercept": -500, "scale": 3}
    path = files.write_parrec(tmp_path / "a.PAR", [{"stored": MAGNITUDE[..., 0]}, field])
    check(ck.load_b0_map(path, larmor_mhz=MHZ))
    with pytest.raises(ck.CestError, match="2 volumes"):
        ck.load_b1_map(path)
    with pytest.raises(ck.CestError, match="phase of one echo"):
        ck.load_b0_map(files.write_parrec(path, [field | {"intercept": -3142}]), larmor_mhz=MHZ)
