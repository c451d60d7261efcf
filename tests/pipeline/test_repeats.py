"""Scans that differ in any region are no repeats."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import OFFSETS, POOLS, lorentzian_z, raw, uniform, with_rician_noise

QUICK = {"motion": False, "denoiser": "none", "analysis": "asymmetry"}


def scan_of(seed, *, agent=0.0, width=0, drift_ppm=0.0, noise=0.01):
    z = uniform(lorentzian_z(OFFSETS - drift_ppm), (36, 36, 1))
    z[10 : 10 + width, 10 : 10 + width] = lorentzian_z(OFFSETS, POOLS | {"agent": (agent, 1.5, 4.25)})
    return ck.Series(with_rician_noise(raw(z), 1000 * noise, seed), np.r_[-300, OFFSETS])


def verdict_on(topic, results):
    return next(one for one in verdicts(results) if one.topic == topic)


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.05])
def test_noise_and_a_little_drift_leave_repeats_averaged(noise):
    results = ck.run([scan_of(0, noise=noise), scan_of(1, drift_ppm=0.08, noise=noise)], **QUICK)
    assert [level.name for level in results.levels] == [""]
    assert verdict_on("Repeats", results).grade == "good"


@pytest.mark.parametrize(("agent", "width"), [(0.15, 5), (0.04, 18)], ids=["small and strong", "large and faint"])
def test_an_agent_in_one_region_keeps_the_scans_apart(agent, width):
    scans = [scan_of(0), scan_of(1, agent=agent, width=width)]
    results = ck.run(scans, **QUICK)
    before, after = (level.maps["mtr_asym"][10:15, 10:15].mean() for level in results.levels)
    assert after - before == pytest.approx(agent / 2, abs=0.012)
    assert "`before`" in verdict_on("Repeats", results).advice
    pooled = ck.run(scans, repeats="pooled", **QUICK)
    assert len(pooled.levels) == 1
    assert verdict_on("Repeats", pooled).grade == "check"


def passes(*scans):
    return ck.Series(np.concatenate([scan.data for scan in scans], -1), np.tile(np.r_[-300, OFFSETS], len(scans)))


def test_passes_are_averaged_only_where_they_agree():
    series = passes(scan_of(0), scan_of(1), scan_of(2, agent=0.15, width=7))
    rois = np.zeros((36, 36, 1), int)
    rois[11:16, 11:16], rois[25:, 25:] = 1, 2
    results = ck.run(series, rois=rois, **QUICK)
    assert verdict_on("Passes", results).grade == "check"
    assert verdict_on("Regions", results).figure.endswith("100% of region 1")
    asymmetry = results.maps["mtr_asym"]
    assert np.isnan(asymmetry[10:17, 10:17]).all()
    assert np.isfinite(asymmetry).mean() > 0.85
    for options in ({"repeats": "pooled"}, {"before": passes(scan_of(3), scan_of(4), scan_of(5))}):
        assert ck.run(series, **QUICK | options).mask.all()
    assert ck.run(passes(scan_of(0), scan_of(1)), **QUICK).mask.all()


def test_passes_that_differ_nearly_everywhere_are_refused():
    with pytest.raises(ck.CestError, match="repeats='apart'"):
        ck.run(passes(scan_of(0), scan_of(1, agent=0.1, width=26)), **QUICK)


def test_the_measured_scans_before_and_after_an_injection_are_kept_apart(measured):
    results = ck.run([ck.load(measured / "bruker7t" / name) for name in "45"], **QUICK)
    assert [level.name for level in results.levels] == ["input-1", "input-2"]


def test_normalized_passes_are_denoised_and_averaged_like_raw_ones():
    series = passes(scan_of(0), scan_of(1))
    true = lorentzian_z(-3.5) - lorentzian_z(3.5)
    maps = ck.run(ck.normalize(series), motion=False, analysis="asymmetry").maps
    assert maps["mtr_asym"].mean() == pytest.approx(true, abs=0.002)
    assert maps["mtr_asym"].std() < 0.005  # 0.01 without denoising


def test_normalized_inputs_are_denoised_and_joined_for_an_analysis_across_them():
    scans = [ck.normalize(scan) for scan in (scan_of(0), scan_of(1))]
    results = ck.run(scans, motion=False, analysis="dynamic", baseline_passes=1)
    assert results.denoising and results.across_levels["dynamic"].maps
