import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat
from scipy.optimize import least_squares

import cestkit as ck
from cestkit.fitting.lorentzian.model import protocol_problem
from cestkit.fitting.voxels import FAILED, OUTSIDE
from tests.builders import OFFSETS, POOLS, lorentzian_z, uniform


def test_known_pools_are_recovered_on_shifted_offsets():
    shifts = np.linspace(-0.4, 0.4, 30).reshape(6, 5, 1)
    z = ck.ZSpectra(lorentzian_z(OFFSETS - shifts[..., None]), OFFSETS, b0_ppm=shifts)
    fit = ck.fit_lorentzian(z, model="5pool-7t")
    for pool, values in POOLS.items():
        for quantity, value in zip(("amplitude", "width", "center"), values, strict=True):
            np.testing.assert_allclose(fit.maps[f"{pool}_{quantity}"], value, rtol=2e-3, atol=1e-4)
    assert (fit.status == 0).all()
    assert fit.residual.max() < 1e-5


def test_reaches_scipys_minimum_on_noisy_spectra(scan):
    z, mask = ck.normalize(scan.series), scan.head.brain
    fit = ck.fit_lorentzian(z, mask=mask)
    start, lower, upper = np.array(list(fit.model.parameters.values())).T
    ratios = []
    for spectrum, residual in zip(z.data[mask][::150], fit.residual[mask][::150], strict=True):
        theirs = least_squares(
            lambda p, y=spectrum: lorentzian_z(z.offsets_ppm, dict(enumerate(p[1:].reshape(-1, 3))), p[0]) - y,
            start,
            bounds=(lower, upper),
        )
        ratios.append(residual**2 * len(spectrum) / (2 * theirs.cost))
    assert np.mean(np.array(ratios) < 1.01) >= 0.9


def test_failures_bounds_and_the_outside_are_told_apart():
    data = uniform(lorentzian_z(OFFSETS))
    data[0, 0, 0, 3], data[0, 1], data[0, 2] = np.nan, 40, lorentzian_z(OFFSETS, POOLS | {"amide": (0.25, 1, 3.5)})
    mask = np.ones((6, 5, 1), bool)
    mask[5] = False
    fit = ck.fit_lorentzian(ck.ZSpectra(data, OFFSETS), mask=mask)
    amide = fit.maps["amide_amplitude"]
    assert (fit.status[0, :2] == FAILED).all()
    assert (fit.status[5] == OUTSIDE).all()
    assert np.isnan(amide[0, :2]).all() and np.isnan(amide[5]).all()
    assert amide[0, 2, 0] == np.float32(0.2)
    assert np.argwhere(fit.on_bound("amide_amplitude")).tolist() == [[0, 2, 0]]
    np.testing.assert_allclose(amide[1:5], 0.04, atol=1e-4)


@pytest.mark.parametrize("count", [1, 12])
def test_a_users_model_may_have_any_number_of_pools(tmp_path, count):
    pools = {f"p{i}": (0.1 + 0.02 * i, 1.0, 4.0 * i - 20) for i in range(count)}
    text = "".join(
        f"[Pools.{name}]\r\nAmplitude = [0.2, 0, 1]\r\nwidth = [2, 0.3, 3]\r\n"
        f"center = [{c + 0.3}, {c - 1}, {c + 1}]\r\n"
        for name, (_, _, c) in pools.items()
    )
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig")
    x = np.arange(-25, 30, 0.25)
    fit = ck.fit_lorentzian(ck.ZSpectra(uniform(lorentzian_z(x, pools)), x), model=tmp_path / "mine.toml")
    for name, (amplitude, _, _) in pools.items():
        np.testing.assert_allclose(fit.maps[f"{name}_amplitude"], amplitude, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[pools.a]\namplitude = [2, 0, 1]\nwidth = [1, 1, 2]\ncenter = [0, 0, 0]", "pools.a.amplitude"),
        ("[pools.a]\namplitude = [1, 0, 1]\nwidth = [1, 1, 2]", "pools.a.center' is missing"),
        ('[pools."../a"]\namplitude = [1, 0, 1]\nwidth = [1, 1, 2]\ncenter = [0, 0, 0]', "file names"),
        ("[pools.a]\namplitude = [1, 0, 1]\nwidth = [1, 0, 2]\ncenter = [0, 0, 0]", "above 0"),
        (
            "[pools.a]\namplitude = [1, 0, 1]\nwidth = [1, 1, 2]\ncenter = [0, 0, 0]\n[second_stage]\nwindows_ppm = []",
            "windows_ppm",
        ),
        ("format_version = 2", "upgrade"),
        ("pools = [", "TOML"),
    ],
)
def test_a_faulty_model_is_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ck.CestError, match=f"bad.toml.*{message}"):
        ck.load_model(tmp_path / "bad.toml")


def test_two_stages_match_scipy_with_a_flat_top():
    def line(x, a, width, center, flat=0.0):
        return a / (1 + 4 * np.maximum(abs(x - center) - flat, 0) ** 2 / width**2)

    def first(p):
        return p[0] - line(OFFSETS, *p[1:4], flat=0.5 / (0.02 * 123)) - line(OFFSETS, *p[4:])

    def second(p):
        return p[0] + sum(line(OFFSETS, *pool) for pool in p[1:].reshape(3, 3))

    data = first(np.array([0.98, 0.75, 1.6, 0, 0.15, 40, -1.5])) - second(
        np.array([0, 0.03, 1.2, 3.5, 0.015, 1, 2, 0.05, 3, -3.5])
    )
    fit = ck.fit_lorentzian(ck.ZSpectra(uniform(data), OFFSETS, larmor_mhz=123, pulse_s=0.02))
    assert fit.model.name == "2stage-3t"
    inside = ((OFFSETS > -8) & (OFFSETS < -1.5)) | ((OFFSETS > 1.5) & (OFFSETS < 6))
    ranges = np.array(list(fit.model.parameters.values())).T
    ranges[2] += 1e-9  # SciPy takes no fixed parameter
    one = least_squares(lambda p: (first(p) - data)[~inside], ranges[0, :7], bounds=ranges[1:, :7]).x
    two = least_squares(
        lambda p: (first(one) - second(p) - data)[inside], ranges[0, 7:], bounds=ranges[1:, 7:], gtol=1e-14
    ).x
    np.testing.assert_allclose(fit.at(0).curve(OFFSETS), first(one) - second(two) * inside, atol=2e-4)
    assert ck.mtr_ld(fit, "noe")[0, 0, 0] == pytest.approx(line(-3.5, *two[7:]), abs=3e-4)


@pytest.mark.parametrize("denoised", [False, True])
def test_two_standard_errors_cover_the_noise_free_fit(scan, denoised):
    mask = scan.head.brain
    series = ck.denoise(scan.series, mask=mask).series if denoised else scan.series
    fit, ideal = (ck.fit_lorentzian(ck.with_b0(z, scan.head.b0_ppm), mask=mask) for z in (ck.normalize(series), scan.z))
    for name, values in fit.maps.items():
        assert np.mean(abs(values - ideal.maps[name])[mask] <= 2 * fit.errors[name][mask]) >= 0.92, name
    assert np.median(fit.errors["amide_amplitude"][mask]) < 0.015


@pytest.mark.parametrize(
    ("offsets", "problem"),
    [
        (np.arange(1.3, 3.5, 0.05), "water dip"),
        (OFFSETS[1::4], "water dip|too few"),
    ],
)
def test_protocols_that_cannot_carry_the_model(offsets, problem):
    assert any(word in protocol_problem(ck.load_model("5pool-7t"), offsets) for word in problem.split("|"))
    assert protocol_problem(ck.load_model("5pool-7t"), OFFSETS) is None


@pytest.mark.parametrize(
    ("pools", "model"), [("gray-matter-3t", "5pool-narrow-3t"), ("white-matter-7t", "5pool-narrow")]
)
def test_amide_and_noe_follow_their_pools_where_the_offsets_end_at_5_ppm(pools, model):
    system, rng, offsets = ck.load_spin_system(pools), np.random.default_rng(4), np.linspace(-5, 5, 41)
    names = ("amide_f", "noe_f", "mt_f", "water_t2")
    vary = {name: system.parameters[name] * np.exp(rng.normal(0, 0.15, 100)) for name in names}
    z = ck.bloch_mcconnell(system, ck.block_sequence(offsets, 0.6, 3), vary=vary) + rng.normal(0, 0.001, (100, 41))
    fit = ck.fit_lorentzian(ck.ZSpectra(z.reshape(10, 10, 1, -1), offsets, larmor_mhz=system.larmor_mhz))
    assert fit.model.name == model
    for pool in ("amide", "noe"):
        assert np.corrcoef(ck.mtr_ld(fit, pool).ravel(), vary[f"{pool}_f"])[0, 1] > 0.85


@pytest.mark.parametrize("reach_ppm", [100, 6.1])
def test_amide_at_3_t_hardly_ever_jumps_where_the_spectra_change_gradually(measured, reach_ppm):
    """Paths through a mouse's smoothed brain, in steps of a twentieth of a voxel. With free widths, 3 % jump."""
    mouse = loadmat(measured / "mouse_brain/MouseBrain.mat", simplify_cells=True)
    kept, inner = abs(mouse["offs"]) < reach_ppm, ndimage.binary_erosion(mouse["brainMask"], iterations=4)
    smooth = ndimage.gaussian_filter(np.dstack([mouse["m0Img"], mouse["zImg"][..., kept]]), (2, 2, 0))
    z = smooth[..., 1:] / smooth[..., :1]
    paths = np.linspace(z[inner], np.roll(z, 1, 1)[inner], 21)
    fit = ck.fit_lorentzian(ck.ZSpectra(paths[:, :, None], mouse["offs"][kept], larmor_mhz=127.7))
    amide = ck.mtr_ld(fit, "amide")
    jumps = abs(np.diff(amide, axis=0)).max(0) > 0.1 * amide.mean()
    assert jumps.mean() < 0.005
