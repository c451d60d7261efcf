"""Every public scan through the command, against its authors' maps or what is known of it."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

from tests.builders import csv_rows, nifti


def test_the_human_brain(cli, measured):
    path = measured / "brain7t/Example_data.mat"
    cli("run -o out", f"{path}::Mz_stack", "--offsets", f"{path}::P.SEQ.w", "--m0", f"{path}::M0_stack")
    theirs = loadmat(path)["dB0_stack_ext"]
    brain = ndimage.binary_erosion(np.isfinite(theirs), iterations=4) & (nifti("out/mask.nii.gz")[..., 0] > 0)
    b0, amide, noe = (nifti(f"out/{name}.nii.gz")[brain, 0] for name in ("b0", "mtr_ld_amide", "mtr_ld_noe"))
    assert np.nanmedian(abs(b0 - theirs[brain])) < 0.02
    assert (np.nanmedian(amide), np.nanmedian(noe)) == pytest.approx((0.032, 0.139), rel=0.05)


@pytest.mark.parametrize(
    ("name", "images", "offsets", "more", "present", "absent"),
    [
        (
            "mouse_brain/MouseBrain.mat",
            "zImg",
            "offs",
            {"--m0": "m0Img", "--mask": "brainMask"},
            "mtr_ld_noe",
            "tissue",
        ),
        ("calf3t/Data.mat", "image", "Freq", {}, "b0", "mtr_asym"),
        ("epi3t/MouseEPI.mat", "img_all", "offs_all", {}, "mtr_asym", "tissue"),
        ("epi3t/PhantomEPI.mat", "img_all", "offs_all", {}, "mtr_asym", "tissue"),
    ],
)
def test_the_other_matlab_scans(cli, measured, name, images, offsets, more, present, absent):
    options = [
        part
        for flag, variable in (more | {"--offsets": offsets}).items()
        for part in (flag, f"{measured / name}::{variable}")
    ]
    out = cli("run -o out --larmor-mhz 127.7", f"{measured / name}::{images}", *options)
    assert np.isfinite(nifti(f"out/{present}.nii.gz")[nifti("out/mask.nii.gz") > 0]).mean() > 0.9
    assert not Path(f"out/{absent}.nii.gz").exists()
    assert ("+17.3%" in out) == ("Phantom" in name)


def test_the_bruker_mouse_needs_no_option_and_gets_no_amide_map(cli, measured):
    out = cli("run -o out", measured / "bruker7t/4")
    assert "b0, fat, mtr_asym." in out and "from 164 frames to 41" in out
    assert not list(Path("out").glob("mtr_*_amide*")) and Path("out/mtr_asym.nii.gz").exists()


def test_the_siemens_phantom(cli, siemens):
    cli(
        "run -o out",
        siemens / "aptw",
        "--offsets",
        siemens / "aptw.seq",
        "--wasabi",
        siemens / "wasabi",
        "--wasabi-offsets",
        siemens / "wasabi.seq",
    )
    assert 3.7 * nifti("out/b1.nii.gz")[120, 223 - 110, 1] == pytest.approx(4.14, rel=0.02)
    assert Path("out/mtr_asym.nii.gz").exists() and not Path("out/fit").exists()


def test_the_spectrum_tables(cli, measured):
    cli("fit -o brain --no-report", measured / "spectra/XLS_qCEST_MultiB0B1.xlsx")
    rows = {(row["sheet"], row["column"]): row for row in csv_rows(Path("brain/fit.csv"))}
    assert len(rows) == 28
    assert float(rows["WM_7T", "0.9"]["mtr_ld_mt"]) > float(rows["GM_7T", "0.9"]["mtr_ld_mt"]) > 0.02
    path = measured / "spectra/TableofData_SatP2SatT6002.csv"
    cli("fit -o agent --asym-ppm 6 --no-b0-correction", path)
    expected = [(float(row["-6"]) - float(row["6"])) / float(row["100"]) for row in csv_rows(path)]
    assert [float(row["mtr_asym"]) for row in csv_rows(Path("agent/fit.csv"))] == pytest.approx(expected, abs=1e-6)
