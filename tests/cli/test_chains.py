"""Single steps, one after another, give what a whole run gives."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import cestkit as ck
from tests.builders import nifti


def assert_same_maps(chained, whole):
    names = sorted(path.relative_to(whole) for path in Path(whole).rglob("*.nii.gz") if not path.name.startswith("z_"))
    assert len(names) > 10
    for name in names:
        np.testing.assert_array_equal(nifti(Path(chained, name)), nifti(Path(whole, name)), err_msg=str(name))


def figure(folder, topic):
    quality = json.loads(Path(folder, "provenance.json").read_text())["quality"]
    return next(verdict["figure"] for verdict in quality if verdict["topic"] == topic)


def test_motion_denoise_and_fit_with_a_corrupt_frame_a_bad_m0_and_voxels_that_leave(cli):
    scan = ck.make_head((52, 64, 5), (3.4, 3.4, 3)).scan(motion=0).series
    data = scan.data.copy()
    data[..., 30:] = ndimage.shift(data[..., 30:], (0.5, 0, 0.7, 0), order=1, mode="nearest")
    data[..., 12] = np.roll(data[..., 12], 15, 0)
    data[26, 20, 2, 0] = 0
    ck.write_series("cest.nii.gz", replace(scan, data=data))
    out = cli("run cest.nii.gz -o whole --no-report")
    assert "is corrupt" in out and "moved out of" in out and "without a positive M0" in out
    cli("motion cest.nii.gz -o moved --no-report")
    cli("denoise moved/corrected.nii.gz -o clean --no-report")
    cli("fit clean/denoised.nii.gz -o chained --no-report")
    assert_same_maps("chained", "whole")
    assert figure("chained", "SNR") == figure("whole", "SNR")
    assert "removed the noise already" in cli("run clean/denoised.nii.gz -o again --no-motion --no-report")
    assert_same_maps("again", "whole")


def test_recon_and_run_denoise_once(cli):
    ck.write_kspace("k.cfl", ck.simulate_xenon(size=32, lines=12, center_lines=5).kspace)
    cli("run k.cfl -o whole --no-report --agents-ppm 76.3,79.5")
    cli("recon k.cfl -o images --no-report")
    assert "removed the noise already" in cli("run images/series.nii.gz -o chained --no-report --agents-ppm 76.3,79.5")
    assert_same_maps("chained", "whole")
