"""Before and after an agent, and time courses, with a peak of known height in a known place."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, lorentzian_z, nifti, raw, save_nifti

GRID = (40, 40, 1)
X, Y, _ = np.indices(GRID)
BODY = np.hypot(X - 20, (Y - 20) * 1.2) < 15
SPOT = np.hypot(X - 24, Y - 17) < 4.5
CORE, FAR = ndimage.binary_erosion(SPOT[..., 0])[..., None], np.hypot(X - 15, Y - 23) < 4
ANATOMY = ndimage.gaussian_filter(BODY * (1 + 0.3 * np.sin(X / 2) * np.cos(Y / 3)), (0.8, 0.8, 0))[..., None]
PLAIN = {"motion": False, "denoiser": "none", "mask": BODY}


def signal(height=0.0, b0_ppm=0.0, offsets=OFFSETS, agent_ppm=4.25, seed=0):
    agent = 1 - lorentzian_z(offsets - b0_ppm, {"agent": (height, 1.5, agent_ppm)})
    images = raw(lorentzian_z(offsets - b0_ppm) - SPOT[..., None] * agent) * ANATOMY
    return images + np.random.default_rng(seed).normal(0, 1, images.shape)


def series(images, offsets=OFFSETS, affine=None, **protocol):
    return ck.Series(images, np.r_[-300, offsets], np.eye(4) if affine is None else affine, **protocol)


def test_the_agent_is_found_despite_motion_and_another_b0():
    before = np.roll(signal(b0_ppm=-0.2, seed=1), 2, axis=0)
    results = ck.run(series(signal(0.1, 0.15)), before=series(before), analysis="asymmetry", mask=BODY)
    fall, asymmetry = results.maps["change_4.25ppm"], results.maps["asym_change_4.25ppm"]
    assert (fall[CORE].mean(), asymmetry[CORE].mean()) == pytest.approx((0.1, 0.1), abs=0.006)
    assert abs(fall[FAR]).max() < 0.008
    (profile,) = results.levels[0].outcomes["change"].findings.profiles
    assert abs(profile.values[FAR].mean(0)).max() < 0.02  # at the water line too


def test_an_earlier_scan_on_another_grid_is_resampled():
    shifted = np.eye(4)
    shifted[0, 3] = 3
    before = series(signal(seed=1)[3:], affine=shifted)
    maps = ck.run(series(signal(0.1)), before=before, analysis="change", change_ppm=[4.25, 2], **PLAIN).maps
    assert maps["change_4.25ppm"][CORE].mean() == pytest.approx(0.1, abs=0.003)
    outside = BODY & ~SPOT & (ANATOMY[..., 0] > 0.7)
    assert np.std((maps["change_2ppm"] / maps["change_2ppm_se"])[outside]) == pytest.approx(1, abs=0.35)


def test_each_scan_has_its_own_separate_m0(cli):
    for name, images in (("after", signal(0.1)), ("before", 1.3 * signal(seed=1))):
        save_nifti(f"{name}.nii", images[..., 1:])
        save_nifti(f"{name}_m0.nii", images[..., 0])
    np.savetxt("offsets.txt", OFFSETS)
    command = "fit after.nii --offsets offsets.txt --m0 after_m0.nii --before before.nii --analysis change --no-report"
    assert "--before-m0" in cli(f"{command} -o out", fails=True)
    cli(f"{command} --before-m0 before_m0.nii -o out")
    assert nifti("out/change_4.25ppm.nii.gz")[CORE].mean() == pytest.approx(0.1, abs=0.003)


def test_scans_of_one_offset_can_be_compared():
    at = np.full(4, 1.2)
    after, before = (series(signal(height, offsets=at, agent_ppm=1.2), at) for height in (0.05, 0))
    assert ck.run(after, before=before, **PLAIN).maps["change_1.2ppm"][CORE].mean() == pytest.approx(0.05, abs=0.002)


def test_an_earlier_scan_at_another_power_is_refused():
    with pytest.raises(ck.CestError, match="2 µT and `before` has 1 µT"):
        ck.run(series(signal(), b1_ut=2), before=series(signal(), b1_ut=1))


def test_a_time_course_at_one_offset(cli):
    uptake = np.r_[np.zeros(5), np.linspace(0.01, 0.08, 15)]
    at = np.array([1.2])
    frames = [signal(height, offsets=at, agent_ppm=1.2, seed=n) for n, height in enumerate(uptake)]
    save_nifti("dge.nii", np.concatenate([frames[0][..., :1], *(frame[..., 1:] for frame in frames)], -1))
    save_nifti("rois.nii", CORE)
    offsets = ",".join(["-300", *["1.2"] * len(uptake)])
    cli(f"run dge.nii --offsets={offsets} --baseline-passes 5 --pass-s 30 --rois rois.nii --no-report -o out")
    area = np.trapezoid(uptake[4:], dx=30)
    assert nifti("out/dynamic_area_1.2ppm.nii.gz")[CORE].mean() == pytest.approx(area, rel=0.05)
    assert nifti("out/dynamic_change_1.2ppm.nii.gz")[CORE].mean() == pytest.approx(uptake[5:].mean(), rel=0.05)
    curve = [row for row in csv_rows(Path("out/roi_time_course_1.2ppm.csv")) if row["source"] == "rois"]
    np.testing.assert_allclose([float(row["mean"]) for row in curve], uptake, atol=0.004)
    assert json.loads(Path("out/time_course_1.2ppm.json").read_text())["along"]["time_s"][-1] == 570


def test_a_drift_of_b0_is_no_uptake():
    passes = [series(signal(0.05 * (n > 2), b0_ppm=0.02 * n, seed=n)) for n in range(6)]
    results = ck.run(passes, baseline_passes=3, change_ppm=[1, 4.25], **PLAIN)
    near_water, agent = results.maps["dynamic_change_1ppm"], results.maps["dynamic_change_4.25ppm"]
    assert abs(near_water[FAR].mean()) < 0.003  # left alone, the drift would give 0.02
    assert agent[CORE].mean() == pytest.approx(0.05, abs=0.002)
    scatter = np.std((agent / results.maps["dynamic_change_4.25ppm_se"])[FAR])
    assert 0.6 < scatter < 1.6
    assert "`pass_s`" in " ".join(results.steps["time course"].notes)


def test_a_time_course_needs_a_baseline_and_later_passes():
    scan = series(signal())
    with pytest.raises(ck.CestError, match="`baseline_passes`"):
        ck.run(scan, analysis="dynamic")
    results = ck.run([scan, replace(scan)], baseline_passes=2, **PLAIN)
    assert results.steps["time course"].notes == ["The scan has 2 pass(es), so `baseline_passes` cannot be 2."]
