"""B0 and its drift against Bloch-McConnell spectra whose field is known."""

from functools import cache

import numpy as np
import pytest

import cestkit as ck
from cestkit.pipeline.quality import verdicts
from tests.builders import lorentzian_z, nifti, save_nifti
from tests.pulseq_files import Writer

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
def with_fast_amine(b1_ut, step_ppm=0.2):
    pools = {"water": ck.Pool(t1=3.3, t2=0.67), "amine": ck.Pool(t1=3.3, t2=0.02, f=0.0027, k=8000, dw=3)}
    offsets = np.arange(-5, 5.01, step_ppm)
    system = ck.SpinSystem(pools=pools, larmor_mhz=500, b0_ppm=0.07)
    return ck.bloch_mcconnell(system, ck.block_sequence(offsets, b1_ut, 15)), offsets


@pytest.mark.parametrize("b1_ut", [1, 3, 5])
def test_a_fast_pool_does_not_pull_the_water_line(b1_ut):
    """A symmetric line is pulled by up to 0.3 ppm."""
    z, offsets = with_fast_amine(b1_ut)
    noisy = z + 0.003 * np.random.default_rng(0).standard_normal((10, 10, 1, len(z)))
    np.testing.assert_allclose(ck.fit_water_line(ck.ZSpectra(noisy, offsets)), 0.07, atol=0.014 * b1_ut)


def test_a_pull_that_few_offsets_hide_in_each_voxel_is_taken_out():
    z, offsets = with_fast_amine(2, step_ppm=0.5)
    noisy = ck.ZSpectra(z + 0.003 * np.random.default_rng(0).standard_normal((10, 10, 1, len(z))), offsets)
    assert np.median(ck.fit_water_line(ck.ZSpectra(z[None, None], offsets))) > 0.07 + 0.06
    assert np.median(ck.fit_water_line(noisy)) == pytest.approx(0.07, abs=0.015)


@pytest.mark.parametrize(("b1_ut", "grade"), [(1, "good"), (5, "check")])
def test_a_pull_that_is_left_gets_a_verdict(b1_ut, grade):
    z, offsets = with_fast_amine(b1_ut)
    judged = run(ck.ZSpectra(z + np.zeros((*FIELD.shape, 1)), offsets, denoised=True))[1]["Water line"]
    assert judged.grade == grade and ("lopsided" in judged.figure) == (grade == "check")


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


def test_the_pull_of_a_fast_pool_is_not_taken_for_drift():
    pools = {"water": ck.Pool(t1=1.6, t2=0.07), "amine": ck.Pool(t1=1, t2=0.05, f=0.003, k=3000, dw=3)}
    pools["mt"], offsets = ck.Pool(t1=1, t2=4e-5, f=0.08, k=30, dw=-2), np.arange(-5, 5.01, 0.25)
    system, sequence = ck.SpinSystem(pools=pools, larmor_mhz=128), ck.block_sequence(offsets, 2, 2)
    z = ck.bloch_mcconnell(system, sequence, vary={"b0_ppm": FIELD.ravel()}).reshape(*FIELD.shape, -1)
    z = ck.ZSpectra(z + np.random.default_rng(0).normal(0, 0.004, z.shape), offsets, denoised=True)
    assert np.median(ck.fit_water_line(z) - FIELD) > 0.03
    np.testing.assert_allclose(run(z, b0_map=FIELD)[0].maps["b0"], FIELD, atol=1e-6)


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


@pytest.mark.parametrize(
    ("wrong", "topic"),
    [(-FIELD, "B0 sign"), (5 * FIELD, "B0 map"), (FIELD + 0.5, "B0 map")],
    ids=["sign", "unit", "shimmed anew"],
)
@pytest.mark.parametrize("with_map_after", [False, True])
def test_a_map_that_the_water_line_contradicts_gives_way_to_it(wrong, topic, with_map_after):
    after = {"b0_map_after": wrong - 0.1} if with_map_after else {}
    results, judged = run(scan(), b0_map=wrong, **after)
    assert judged[topic].grade == "poor" and "field drift" not in results.steps
    np.testing.assert_allclose(results.maps["b0"], FIELD, atol=0.02)
    np.testing.assert_allclose(results.maps["mtr_asym"], ASYMMETRY, atol=0.003)


def test_without_a_dip_a_map_of_the_wrong_sign_gives_no_maps_unless_the_user_insists():
    z = scan(np.array([-4, -3.5, -3, 3, 3.5, 4]))
    assert run(z, b0_map=FIELD)[1]["B0 sign"].grade == "good"
    results, judged = run(z, b0_map=-FIELD)
    assert judged["B0 sign"].grade == "poor" and not results.maps
    assert "`b0_check=False`" in results.steps["MTRasym"].notes[0]
    np.testing.assert_allclose(run(z, b0_map=-FIELD, b0_check=False)[0].maps["b0"], -FIELD, atol=1e-6)


@cache
def pulsed(folder):
    """(field, 1, offset) spectra of a fluid and of a gel under a train of Gaussian pulses, and their fields."""
    offsets, fields = np.arange(-4, 4.01, 0.25), np.linspace(-0.2, 0.2, 24)
    shape, writer = np.exp(-(np.linspace(-2.5, 2.5, 20_000) ** 2) / 2).astype(complex), Writer(B0=3)
    for offset in offsets:
        for _ in range(30):
            writer.pulse(70, shape, hz=offset * 127.7).wait(5000)
        writer.spoil().read()
    (folder / "train.seq").write_text(writer.text())
    sequence = ck.load_sequence(folder / "train.seq")
    systems = (ck.SpinSystem(pools={"water": ck.Pool(t1=2, t2=t2)}, larmor_mhz=127.7) for t2 in (1.2, 0.03))
    fluid, gel = (abs(ck.bloch_mcconnell(one, sequence, vary={"b0_ppm": fields}))[:, None] for one in systems)
    return fluid, gel, offsets, fields[:, None, None]


@pytest.mark.parametrize(
    ("fluid_columns", "grade"), [(slice(18, 22), "good"), (slice(14), "check"), (slice(34), "poor")]
)
def test_jagged_dips_give_the_right_b0_or_none(tmp_path_factory, fluid_columns, grade):
    fluid, gel, offsets, field = pulsed(tmp_path_factory.getbasetemp())
    data = np.repeat(gel, 40, axis=1)
    data[:, fluid_columns] = fluid
    results, judged = run(ck.ZSpectra(data[:, :, None], offsets, denoised=True), mask=np.ones((24, 40, 1)))
    assert judged["Water line"].grade == grade
    if grade == "poor":
        assert not results.maps
    else:
        assert np.nanmax(abs(results.maps["b0"] - field)) < 0.06
        assert np.isfinite(results.maps["b0"][3:-3]).all() == (grade == "good")


def test_the_measured_fluid_gets_its_b0_from_wasabi_alone(siemens):
    aptw, wasabi = (ck.load(siemens / name, offsets=siemens / f"{name}.seq") for name in ("aptw", "wasabi"))
    results, judged = run(aptw, motion=False, denoiser="none")
    assert not results.maps and "`wasabi`" in judged["Water line"].advice
    results, judged = run(aptw, wasabi=wasabi, motion=False, denoiser="none")
    assert {judged[topic].grade for topic in judged if topic.startswith("B0")} == {"good"}
    assert "mtr_asym" in results.maps and "field drift" not in results.steps


def test_the_command_takes_a_map_from_after(cli, tmp_path):
    ck.write_series(tmp_path / "z.nii.gz", scan(drift_ppm=0.1))
    for name, values in (("before", FIELD), ("after", FIELD + 0.1)):
        save_nifti(tmp_path / f"{name}.nii", values)
    out = cli("run z.nii.gz --b0-map before.nii --b0-map-after after.nii --analysis asymmetry --no-report -o out")
    assert "drifted by +0.100 ppm" in out
    np.testing.assert_allclose(nifti("out/mtr_asym.nii.gz"), ASYMMETRY, atol=0.0012)
