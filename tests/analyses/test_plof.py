"""PLOF against its equation written out here, against SciPy, and against the Bloch-McConnell equations."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import cestkit as ck
from cestkit.data.table import SpectrumTable
from cestkit.fitting.plof.fit import plof
from cestkit.fitting.plof.model import load_plof_model
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.report.formula import formula_of

NARROW = np.linspace(1.3, 3.5, 50)
PROTOCOL = {"larmor_mhz": 127.7, "b1_ut": 0.6, "saturation_s": 0.8}
PLAIN = {"motion": False, "denoiser": "none"}
GRID = (24, 24, 1)


def z_of(x, level, slope, water, water_width, *pools, t1_s=1.4, b1_ppm=0.2, t=0.8):
    rate = level + slope * x + water / (x**2 + water_width**2 / 4)
    for amplitude, width, center in zip(pools[::3], pools[1::3], pools[2::3], strict=True):
        rate = rate + amplitude * width**2 / (width**2 + 4 * (x - center) ** 2)
    steady = x**2 / (x**2 + b1_ppm**2) / t1_s / rate
    return steady + (1 - steady) * np.exp(-rate * t)


def muscle(x, pcr=0.04, cr=0.03):
    return z_of(x, 0.95, 0, 1.5, 0.4, pcr, 0.5, 2.5, cr, 0.9, 1.95)


def noisy(z, noise, grid=GRID):
    return z + np.random.default_rng(0).normal(0, noise, (*grid, z.shape[-1]))


def test_the_kernel_has_the_equation_and_its_derivatives():
    x, true = np.linspace(1, 8, 60), np.array([0.1, 1.4, -0.02, 1.4, 0.9, 0.1, 1.2, 3.5, 0.12, 0.8, 2.0])
    known = np.array([[1 / 1.4, 0.2]])

    def curve(p):
        return z_of(x - p[0], *p[1:])

    np.testing.assert_allclose(evaluate(plof, x, true[None], [0.8], known)[0], curve(true), atol=1e-6)
    jacobian = np.column_stack([(curve(true + step) - curve(true - step)) / 2e-6 for step in 1e-6 * np.eye(len(true))])
    for free in ([0, 1, 5, 6], [2, 3, 7, 8], [4, 9, 10]):
        room = 1e4 * np.isin(np.arange(len(true)), free)
        problem = Problem(plof, x, true - room, true + room, [0.8], known=known)
        expected = 1e-6 * np.linalg.inv(jacobian[:, free].T @ jacobian[:, free])
        np.testing.assert_allclose(problem.covariance(true[None], np.array([1e-3]), free)[0], expected, rtol=0.01)


def test_free_lines_fit_as_well_as_in_scipy():
    data = noisy(muscle(NARROW), 0.001, (8, 1, 1))
    z = ck.ZSpectra(data, NARROW, b0_ppm=np.zeros((8, 1, 1)), **PROTOCOL)
    fit = ck.fit_plof(z, model="muscle", separate=True)
    start, lower, upper = np.array(list(fit.model.parameters.values())[1:]).T
    for row, residual in zip(data[:, 0, 0], fit.residual.ravel(), strict=True):
        theirs = least_squares(lambda p, row=row: z_of(NARROW, *p) - row, start, bounds=(lower, upper + 1e-9))
        assert residual <= 1.01 * np.sqrt(np.mean(theirs.fun**2))


def test_a_narrow_window_gets_muscle_maps_with_b0_from_the_peaks():
    b0 = np.linspace(-0.2, 0.2, GRID[0])[:, None, None] * np.ones(GRID)
    pcr = np.where(np.indices(GRID)[1] < 12, 0.05, 0.025)
    data = noisy(muscle(NARROW - b0[..., None], pcr[..., None]), 0.001)
    maps = ck.run(ck.ZSpectra(data, NARROW, **PROTOCOL), mask=np.ones(GRID), analysis="plof", **PLAIN).maps
    assert np.abs(maps["b0"] - b0)[4:-4].max() < 0.03
    np.testing.assert_allclose(maps["plof_pcr"][4:-4].mean(0), (muscle(2.5, 0) - muscle(2.5, pcr))[0], atol=0.0015)
    assert maps["plof_cr"].mean() == pytest.approx(muscle(1.95, cr=0) - muscle(1.95), rel=0.15)


def test_errors_match_the_scatter():
    z = ck.ZSpectra(noisy(muscle(NARROW), 0.002), NARROW, b0_ppm=np.zeros(GRID), **PROTOCOL)
    fit = ck.fit_plof(z, model="muscle")
    for pool in ("pcr", "cr"):
        assert fit.effect_error(pool).mean() == pytest.approx(fit.effect(pool).std(), rel=0.15)


def test_a_peak_that_is_absent_is_mapped_as_next_to_nothing():
    spectrum = z_of(NARROW, 0.95, 0, 1.5, 0.4, 0.05, 0.5, 2.0)  # guanidinium alone, as in brain
    maps = ck.run(ck.ZSpectra(noisy(spectrum, 0.001), NARROW, **PROTOCOL), **PLAIN).maps
    assert 0 <= maps["plof_pcr"].mean() < 2 * maps["plof_pcr_se"].mean() < 0.002


def test_peaks_far_from_their_places_get_a_verdict():
    results = ck.run(ck.ZSpectra(noisy(muscle(NARROW - 0.4), 0.001), NARROW, **PROTOCOL), **PLAIN)
    assert ("PLOF peaks", "poor") in [(one.topic, one.grade) for one in results.steps["PLOF"].verdicts]


@pytest.mark.parametrize("offsets", [NARROW, np.r_[np.arange(0.8, 4, 0.1), np.arange(4, 8.1, 0.4)]])
def test_the_muscle_preset_follows_a_fall_of_phosphocreatine(offsets):
    system, left = ck.load_spin_system("muscle"), np.array([1, 0.3, 0])
    vary = {name: left * system.parameters[name] for name in ("pcr_f", "pcr_2_f")}
    mz = ck.bloch_mcconnell(system, ck.block_sequence(offsets, 0.6, 0.8), vary=vary)
    z = ck.ZSpectra(mz[:2, None], offsets, b0_ppm=np.zeros((2, 1, 1)), **PROTOCOL)
    rest, exercise = ck.fit_plof(z, model="muscle", separate=True).effect("pcr").ravel()
    assert rest == pytest.approx((mz[2] - mz[0])[abs(offsets - 2.6).argmin()], rel=0.15)
    assert 1 - exercise / rest == pytest.approx(0.7, abs=0.1)


def test_the_brain_preset_follows_amide_in_a_physical_simulation():
    offsets = np.r_[np.arange(8, 4, -0.2), np.arange(4, -0.61, -0.1)]
    system, sequence = ck.load_spin_system("gray-matter-7t"), ck.block_sequence(offsets, 0.8, 2)
    fraction = system.pools["amide"].f
    mz = ck.bloch_mcconnell(system, sequence, vary={"amide_f": [0, 0.5 * fraction, fraction, 2 * fraction]})
    true = (mz[0] - mz[1:])[:, abs(offsets - 3.5).argmin()]
    z = ck.ZSpectra(mz[1:, None], offsets, larmor_mhz=298, b1_ut=0.8, saturation_s=2)
    found = [row["plof_amide"] for row in ck.fit_tables(SpectrumTable(z, {}), analysis="plof").rows]
    np.testing.assert_allclose(found, true, rtol=0.15, atol=0.003)


def test_curves_are_formulas_that_end_with_the_window():
    fit = ck.fit_plof(ck.ZSpectra(noisy(muscle(NARROW - 0.1), 1e-4, (2, 2, 1)), NARROW, **PROTOCOL), model="muscle")
    whole = fit.curves[0]
    _, values = whole.at((0, 0, 0), np.array([-1, 2.0, 9]))
    np.testing.assert_allclose(values, [np.nan, muscle(1.9), np.nan], atol=3e-4)
    assert all(formula_of(curve, dict.fromkeys(curve.parameters, 0)) for curve in fit.curves)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window_ppm = [1, 3]\n[pools.a]\nwidth = [1, 0.5, 2]\ncenter = [4, 3.9, 4.1]", "outside window_ppm"),
        ("window_ppm = [1, 5]\n[pools.a]\nwidth = [1, 0, 2]\ncenter = [4, 3.9, 4.1]", "lower bound above 0"),
        ("[pools.a]\nwidth = [1, 0.5, 2]\ncenter = [4, 3.9, 4.1]", "'window_ppm' is missing"),
    ],
)
def test_a_faulty_model_is_named(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(ck.CestError, match=f"own.toml: .*{message}"):
        load_plof_model(tmp_path / "own.toml")
