"""B0 and its drift against Bloch-McConnell spectra whose field is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat

import cestkit as ck
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import lorentzian_z, nifti, raw, save_nifti, with_rician_noise
from tests.pulseq_files import Writer

STEPS = np.arange(-6, 6.1, 0.5)
ALTERNATING = STEPS[np.argsort(-abs(STEPS), kind="stable")]
SIX = np.array([-4, -3.5, -3, 3, 3.5, 4])
FIELD = np.linspace(-0.2, 0.25, 30).reshape(6, 5, 1)
POOLS = {"water": (0.7, 4, 0), "mt": (0.25, 50, -2), "amide": (0.03, 2, 3.5)}
ASYMMETRY = lorentzian_z(-3.5, POOLS) - lorentzian_z(3.5, POOLS)


def scan(offsets=ALTERNATING, drift_ppm=0.0):
    field = FIELD[..., None] + drift_ppm * (np.arange(len(offsets)) + 0.5) / len(offsets)
    return ck.ZSpectra(lorentzian_z(offsets - field, POOLS), offsets, noise=np.full(FIELD.shape, 1e-4), denoised=True)


def brain(offsets, field=FIELD):
    """At 3 T and 2 µT, with a fast pool that pulls the water line."""
    pools = {"water": ck.Pool(t1=1.6, t2=0.07), "amine": ck.Pool(t1=1, t2=0.05, f=0.003, k=3000, dw=3)}
    system = ck.SpinSystem(pools=pools | {"mt": ck.Pool(t1=1, t2=4e-5, f=0.08, k=30, dw=-2)}, larmor_mhz=128)
    z = ck.bloch_mcconnell(system, ck.block_sequence(offsets, 2, 2), vary={"b0_ppm": field.ravel()})
    return ck.ZSpectra(z.reshape(*field.shape, -1), offsets, noise=np.full(field.shape, 1e-4), denoised=True)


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
    assert judged.grade == grade and ("asymmetric" in judged.figure) == (grade == "check")


def test_no_shift_is_reported_beyond_the_offsets():
    offsets, shifts = np.arange(8, -0.41, -0.1), np.array([0, -0.25, -0.6, -0.9, -1.2])
    found = ck.fit_water_line(ck.ZSpectra(lorentzian_z(offsets - shifts[:, None, None]), offsets)).ravel()
    np.testing.assert_allclose(found, [0, -0.25, np.nan, np.nan, np.nan], atol=0.02)


def test_measured_drift_is_corrected():
    assert abs(run(scan(drift_ppm=0.1))[0].maps["mtr_asym"] - ASYMMETRY).min() > 0.005
    results, judged = run(scan(drift_ppm=0.1), b0_map=FIELD, b0_map_after=FIELD + 0.1)
    np.testing.assert_allclose(results.maps["mtr_asym"], ASYMMETRY, atol=0.0012)
    assert results.steps["field drift"].facts["drift_ppm"] == pytest.approx(0.1, abs=0.015)
    assert judged["B0 map"].grade == "good"


@pytest.mark.parametrize("step_ppm", [-0.2, 0.05, 0.5])
def test_a_step_between_the_map_and_the_scan_is_no_drift(step_ppm):
    results, judged = run(scan(), b0_map=FIELD - step_ppm)
    np.testing.assert_allclose(results.maps["mtr_asym"], ASYMMETRY, atol=0.0012)
    assert results.steps["B0 correction"].facts["step_ppm"] == pytest.approx(step_ppm, abs=0.01)
    assert "field drift" not in results.steps and judged["B0 map"].grade == "good"


def test_a_drift_that_is_taken_for_a_step_is_within_the_error():
    maps = run(scan(drift_ppm=0.08), b0_map=FIELD)[0].maps
    assert (abs(maps["mtr_asym"] - ASYMMETRY) < 2 * maps["mtr_asym_se"]).all()


def test_the_bias_of_the_water_line_is_within_the_error():
    maps, truth = run(brain(STEPS))[0].maps, np.subtract(*brain([-3.5, 3.5], 0 * FIELD).data[0, 0, 0])
    assert 0.001 < abs(np.median(maps["mtr_asym"]) - truth) < 2 * np.median(maps["mtr_asym_se"]) < 0.012


def test_the_noise_of_a_map_is_within_the_error():
    field = np.linspace(-0.2, 0.2, 400).reshape(20, 20, 1)
    noisy = field + np.random.default_rng(0).normal(0, 0.02, field.shape)
    maps = run(brain(STEPS, field), b0_map=noisy)[0].maps
    assert np.std(maps["mtr_asym"]) == pytest.approx(np.median(maps["mtr_asym_se"]), rel=0.2)


def test_a_correct_map_invents_no_change():
    z, before = brain(STEPS), brain(STEPS, FIELD + 0.1)
    maps = ck.run(z, before=before, b0_map=FIELD, analysis="change", change_ppm=[1.5, 3.5]).maps
    np.testing.assert_allclose(maps["b0"], FIELD, atol=1e-6)
    assert abs(maps["asym_change_3.5ppm"]).max() < 0.0005 and abs(maps["asym_change_1.5ppm"]).max() < 0.002


def test_a_broken_earlier_scan_gives_no_change():
    never_saturated = replace(scan(), data=np.ones_like(scan().data))
    results = ck.run(scan(), before=never_saturated, analysis="change", change_ppm=[3.5])
    assert (
        "change_3.5ppm" not in results.maps
        and "earlier scan cannot be used" in results.steps["change from before"].notes[0]
    )


def test_a_broken_scan_keeps_its_map_and_says_why_it_has_no_contrasts():
    results = run(replace(scan(), data=np.ones_like(scan().data)), b0_map=FIELD)[0]
    assert list(results.maps) == ["b0"] and "saturation" in results.withheld["mtr_asym"]


def test_a_level_without_the_dip_takes_the_field_of_one_with_it():
    levels = [replace(scan(SIX), b1_ut=1), replace(scan(), b1_ut=2)]
    for level in run(levels)[0].levels:
        np.testing.assert_allclose(level.maps["mtr_asym"], ASYMMETRY, atol=0.003)


def test_a_step_between_levels_reaches_the_fit_of_all():
    system = ck.load_spin_system("creatine")
    system = replace(system, pools=system.pools | {"water": ck.Pool(t1=3, t2=0.3)}, larmor_mhz=400)
    offsets, levels = np.arange(-3, 3.1, 0.2), []
    for b1_ut, step_ppm in ((0.5, 0), (1, 0.15), (2, -0.1)):
        sequence, vary = ck.block_sequence(offsets, b1_ut, 4), {"b0_ppm": FIELD[0].ravel() + step_ppm}
        z = ck.bloch_mcconnell(system, sequence, vary=vary)[:, None, None]
        levels.append(ck.ZSpectra(z, offsets, denoised=True, larmor_mhz=400, b1_ut=b1_ut, saturation_s=4))
    maps = ck.run(levels, pools="creatine", mask=np.ones((5, 1, 1))).maps
    np.testing.assert_allclose(maps["exchange_rate_creatine"], 945, rtol=0.08)


def test_just_beyond_the_last_offset_there_is_no_value():
    field = np.broadcast_to(np.array([-0.6, -0.53, -0.48, 0.48, 0.53, 0.6])[:, None, None], FIELD.shape)
    z = ck.ZSpectra(lorentzian_z(SIX - field[..., None], POOLS), SIX)
    results = run(z, b0_map=field)[0]
    np.testing.assert_allclose(results.maps["mtr_asym"], np.where(abs(field) < 0.5, ASYMMETRY, np.nan), atol=0.001)
    assert "in 20 voxel(s), which are left empty" in results.steps["MTRasym"].notes[0]
    np.testing.assert_array_equal(np.isnan(ck.mtr_asym(ck.correct_b0(z, field))), abs(field) > 0.5)


def test_a_regions_mean_spectrum_has_only_voxels_that_can_be_read():
    field = np.where(FIELD > 0, 0.8, 0.2)
    results = run(ck.ZSpectra(lorentzian_z(SIX - field[..., None], POOLS), SIX), b0_map=field)[0]
    (row,) = (row for row in ck.region_table(results) if row["map"] == "mtr_asym")
    assert row["measured"] == pytest.approx(ASYMMETRY, abs=0.002)


@pytest.mark.parametrize(("field", "is_checked"), [(FIELD, True), (0.2 + FIELD / 100, False)])
def test_a_sign_that_cannot_be_checked_is_said_to_be_so(field, is_checked):
    results, judged = run(ck.ZSpectra(lorentzian_z(SIX - field[..., None], POOLS), SIX), b0_map=field)
    assert ("B0 sign" in judged) == is_checked
    assert any("right sign" in note for note in results.steps["B0 correction"].notes) != is_checked


@pytest.mark.parametrize("offsets", [SIX, np.array([-3.5, 3.5])], ids=["six", "two"])
def test_the_images_show_the_noise_that_few_offsets_cannot(offsets):
    x, y, _ = np.indices((40, 40, 1))
    z = lorentzian_z(offsets, POOLS) * np.where(x < 20, 1, 0.8)[..., None]
    signal = raw(z) * (1 + 0.2 * np.sin(y))[..., None]
    series = ck.Series(with_rician_noise(signal, 4), np.r_[-300, offsets])
    maps = run(series, mask=np.ones(x.shape), motion=False)[0].maps
    truth = ASYMMETRY * np.where(x < 20, 1, 0.8)
    assert np.std((maps["mtr_asym"] - truth) / maps["mtr_asym_se"]) == pytest.approx(1, abs=0.12)


def test_the_pull_of_a_fast_pool_is_not_taken_for_a_step():
    offsets = np.arange(-5, 5.01, 0.25)
    z = brain(offsets).data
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
    [(-FIELD, "B0 sign"), (5 * FIELD, "B0 map"), (FIELD[::-1] * FIELD * 20, "B0 map")],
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
    z = scan(SIX)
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


def test_b0_is_continued_between_the_jagged_ventricles_of_the_measured_brain(measured):
    stored = loadmat(measured / "brain7t/Example_data.mat", simplify_cells=True)
    scan = ck.Series(stored["Mz_stack"], stored["P"]["SEQ"]["w"], m0=stored["M0_stack"])
    scan = scan.frames(np.flatnonzero(abs(scan.offsets_ppm) <= 4.5))
    results = ck.run(scan, brain=True, motion=False, analysis="asymmetry")
    assert np.isfinite(results.maps["b0"][results.mask]).all()
    assert abs(results.maps["b0"][..., 0] - stored["dB0_stack_ext"])[58:72, 48:60].max() < 0.1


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
