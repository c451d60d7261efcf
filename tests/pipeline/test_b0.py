"""B0 and its drift against Bloch-McConnell spectra whose field is known."""

from functools import cache

import numpy as np
import pytest

import cestkit as ck
from cestkit.pipeline.quality import verdicts
from tests.builders import lorentzian_z, nifti, save_nifti

STEPS = np.arange(-6, 6.1, 0.5)
ALTERNATING = STEPS[np.argsort(-abs(STEPS), kind="stable")]
FIELD = np.linspace(-0.2, 0.25, 30).reshape(6, 5, 1)
POOLS = {"water": (0.7, 4, 0), "mt": (0.25, 50, -2), "amide": (0.03, 2, 3.5)}
ASYMMETRY = lorentzian_z(-3.5, POOLS) - lorentzian_z(3.5, POOLS)


def scan(offsets=ALTERNATING, drift_ppm=0.0):
    field = FIELD[..., None] + drift_ppm * (np.arange(len(offsets)) + 0.5) / len(offsets)
    return ck.ZSpectra(lorentzian_z(offsets - field, POOLS), offsets, noise=np.full(FIELD.shape, 1e-4), denoised=True)


def run(z, **options):
    results = ck.run(z, analysis="asymmetry", **options)
    return results, {verdict.topic: verdict for verdict in verdicts(results)}


@cache
def with_fast_amine(b1_ut):
    pools = {"water": ck.Pool(t1=3.3, t2=0.67), "amine": ck.Pool(t1=3.3, t2=0.02, f=0.0027, k=8000, dw=3)}
    offsets = np.arange(-5, 5.01, 0.2)
    system = ck.SpinSystem(pools=pools, larmor_mhz=500, b0_ppm=0.07)
    return ck.bloch_mcconnell(system, ck.block_sequence(offsets, b1_ut, 15)), offsets


@pytest.mark.parametrize("b1_ut", [1, 3, 5])
def test_a_fast_pool_does_not_pull_the_water_line(b1_ut):
    """A symmetric line is pulled by up to 0.3 ppm."""
    z, offsets = with_fast_amine(b1_ut)
    noisy = z + 0.003 * np.random.default_rng(0).standard_normal((10, 10, 1, len(z)))
    np.testing.assert_allclose(ck.fit_water_line(ck.ZSpectra(noisy, offsets)), 0.07, atol=0.014 * b1_ut)


def test_no_shift_is_reported_beyond_the_offsets():
    offsets, shifts = np.arange(8, -0.41, -0.1), np.array([0, -0.25, -0.6, -0.9, -1.2])
    found = ck.fit_water_line(ck.ZSpectra(lorentzian_z(offsets - shifts[:, None, None]), offsets)).ravel()
    np.testing.assert_allclose(found, [0, -0.25, np.nan, np.nan, np.nan], atol=0.02)


@pytest.mark.parametrize("maps", [{"b0_map": FIELD}, {"b0_map": FIELD, "b0_map_after": FIELD + 0.1}])
def test_measured_drift_is_corrected(maps):
    assert abs(run(scan(drift_ppm=0.1))[0].maps["mtr_asym"] - ASYMMETRY).min() > 0.005
    results, judged = run(scan(drift_ppm=0.1), **maps)
    np.testing.assert_allclose(results.maps["mtr_asym"], ASYMMETRY, atol=0.0012)
    assert results.steps["field drift"].facts["drift_ppm"] == pytest.approx(0.1, abs=0.015)
    assert judged["B0 map"].grade == "good"


def test_a_map_from_after_needs_one_from_before():
    with pytest.raises(ck.CestError, match="from before"):
        run(scan(), b0_map_after=FIELD)


def test_unmeasured_drift_is_in_the_error_where_the_order_lets_it_in():
    still, drifted = run(scan())[0], run(scan(drift_ppm=0.05))[0]
    change = abs(drifted.maps["mtr_asym"] - still.maps["mtr_asym"]).mean()
    assert still.maps["mtr_asym_se"].mean() == pytest.approx(change, rel=0.2)
    assert "drift" in still.steps["B0 correction"].notes[-1]
    ascending = run(scan(STEPS))[0]
    assert ascending.maps["mtr_asym_se"].mean() < change / 5
    assert "drift" not in ascending.steps["B0 correction"].notes[-1]


@pytest.mark.parametrize("offsets", [STEPS, np.array([-4, -3.5, -3, 3, 3.5, 4])], ids=["dip", "no dip"])
def test_a_map_of_the_wrong_sign_is_named_and_not_taken_for_drift(offsets):
    assert run(scan(offsets), b0_map=FIELD)[1]["B0 sign"].grade == "good"
    results, judged = run(scan(offsets), b0_map=-FIELD)
    assert judged["B0 sign"].grade == "poor" and "field drift" not in results.steps


def test_a_jagged_water_line_does_not_speak_against_wasabi(siemens):
    aptw, wasabi = (ck.load(siemens / name, offsets=siemens / f"{name}.seq") for name in ("aptw", "wasabi"))
    alone = run(aptw, motion=False)[1]["Water line"]
    assert alone.grade == "check" and "`wasabi`" in alone.advice
    results, judged = run(aptw, wasabi=wasabi, motion=False)
    assert {judged[topic].grade for topic in judged if topic.startswith("B0")} == {"good"} and "B0 map" in judged
    assert "field drift" not in results.steps


def test_the_command_takes_a_map_from_after(cli, tmp_path):
    ck.write_series(tmp_path / "z.nii.gz", scan(drift_ppm=0.1))
    for name, values in (("before", FIELD), ("after", FIELD + 0.1)):
        save_nifti(tmp_path / f"{name}.nii", values)
    out = cli("run z.nii.gz --b0-map before.nii --b0-map-after after.nii --analysis asymmetry --no-report -o out")
    assert "drifted by +0.100 ppm" in out
    np.testing.assert_allclose(nifti("out/mtr_asym.nii.gz"), ASYMMETRY, atol=0.0012)
