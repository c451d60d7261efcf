from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.corrections.corrupt_frames import dim_frames

FULL, SIX = np.arange(-6, 6.1, 0.25), np.array([-4, -3.5, -3, 3, 3.5, 4])


def uniform(pools, ppm, larmor_mhz=127.7, b1_ut=2.0, m0_frames=1):
    """An object that is the same everywhere, so that only the spectrum tells a fault from a line."""
    z = ck.bloch_mcconnell(ck.load_spin_system(pools, larmor_mhz=larmor_mhz), ck.block_sequence(ppm, b1_ut, 2))
    data = np.r_[[1] * m0_frames, z] + np.random.default_rng(0).normal(0, 0.005, (24, 24, 1, m0_frames + len(ppm)))
    return ck.Series(abs(data), np.r_[[-300] * m0_frames, ppm], larmor_mhz=larmor_mhz, b1_ut=b1_ut)


def dimmed(scan, frame, factor):
    return replace(scan, data=scan.data * np.where(np.arange(len(scan.offsets_ppm)) == frame, factor, 1))


@pytest.mark.parametrize("factor", [0.5, 0.85])
@pytest.mark.parametrize("ppm", [FULL, FULL[::-1], SIX, np.tile(SIX, 2), np.full(8, 3.5)])
def test_each_frame_beside_the_dip_is_found_and_no_other(ppm, factor):
    scan = uniform("gray-matter-3t", ppm)
    assert not dim_frames(scan).any()
    for frame in 1 + np.flatnonzero(abs(ppm) > 1.5):
        assert np.flatnonzero(dim_frames(dimmed(scan, frame, factor))).tolist() == [frame]


@pytest.mark.parametrize("pools", ["creatine", "iopamidol", "glutamate", "white-matter-7t"])
@pytest.mark.parametrize("step_ppm", [0.25, 0.5, 1])
@pytest.mark.parametrize("b1_ut", [0.3, 1, 2, 4])
def test_a_true_line_is_no_fault(pools, step_ppm, b1_ut):
    assert not dim_frames(uniform(pools, np.arange(-6, 6.1, step_ppm), 300, b1_ut)).any()


def test_a_dim_m0_goes_only_beside_another():
    for count in (2, 3):
        assert np.flatnonzero(dim_frames(dimmed(uniform("creatine", FULL, m0_frames=count), 1, 0.8))).tolist() == [1]
    assert not dim_frames(dimmed(uniform("creatine", FULL), 0, 0.8)).any()
    assert not dim_frames(dimmed(uniform("creatine", FULL, m0_frames=3), 0, 1.2)).any()


@pytest.mark.parametrize(("motion", "factor"), [(True, 0.85), (False, 0.5)])
def test_mtr_asym_keeps_its_value_and_the_offsets_are_not_blamed(small_scan, motion, factor):
    scan, options = small_scan.series, {"analysis": "asymmetry", "denoiser": "none", "motion": motion}
    frame = int(np.flatnonzero(scan.offsets_ppm == 3.5)[0])
    clean, faulty = (ck.run(one, **options) for one in (scan, dimmed(scan, frame, factor)))
    assert np.nanmedian(faulty.maps["mtr_asym"]) == pytest.approx(np.nanmedian(clean.maps["mtr_asym"]), abs=0.005)
    assert "at 3.5 ppm" in faulty.steps["corrupt frames"].notes[0]
    assert {verdict.grade for verdict in faulty.steps["spectrum check"].verdicts if verdict.topic == "Offsets"} == {
        "good"
    }
    assert [one.corrupt[frame] for one in faulty.motion] == [True] * motion


def test_the_measured_brain(measured):
    path = measured / "brain7t/Example_data.mat"
    scan = ck.load(f"{path}::Mz_stack", offsets=f"{path}::P.SEQ.w", m0=f"{path}::M0_stack")
    assert not dim_frames(scan).any()
    for frame in np.flatnonzero(abs(scan.offsets_ppm) > 1.5):
        assert np.flatnonzero(dim_frames(dimmed(scan, frame, 0.85))).tolist() == [frame]
