import numpy as np
import pytest
from scipy.integrate import quad

import cestkit as ck

X = np.linspace(84, 72, 33)


def depth(x, center, width=1.8):
    return 1 / (1 + 4 * (x - center) ** 2 / width**2)


def phantom(first, second, centers=(76.3, 78.0), noise=0.005):
    z = np.exp(-first[..., None] * depth(X, centers[0]) - second[..., None] * depth(X, centers[1]))
    return ck.ZSpectra(z + np.random.default_rng(0).normal(0, noise, z.shape), X, nucleus="129Xe")


def test_overlapping_agents_are_found_and_separated():
    first, second = np.zeros((2, 24, 12))
    first[:16], second[8:] = 1.2, 0.7
    one, two = ck.analyze_agents(phantom(first, second), band_ppm=2).agents
    assert (one.center_ppm, two.center_ppm, one.width_ppm) == pytest.approx((76.3, 78.0, 1.8), abs=0.05)
    np.testing.assert_allclose(one.maps["cest_separated"][..., 0], 1 - np.exp(-first), atol=0.02)
    np.testing.assert_allclose(two.maps["cest_separated"][..., 0], 1 - np.exp(-second), atol=0.02)
    assert one.maps["cest_effect"][16:].mean() == pytest.approx(1 - np.exp(-0.7 * depth(76.3, 78.0)), abs=0.01)
    band = quad(lambda x: 1 - np.exp(-1.2 * depth(x, 76.3)), 75.3, 77.3)[0]
    assert one.maps["cest_band"][:8].mean() == pytest.approx(band, rel=0.01)
    np.testing.assert_allclose(one.maps["line_position"][:16], 76.3, atol=0.1)
    assert np.isnan(one.maps["line_position"][16:]).all()


def test_the_line_fit_follows_a_shift_and_a_small_region_is_not_missed():
    centers = np.broadcast_to(np.linspace(79.3, 79.8, 30)[:, None, None], (30, 30, 1))
    first, second = np.zeros((30, 30)), np.ones((30, 30))
    first[:5, :5], second[:5, :5] = 1, 0
    one, two = ck.analyze_agents(phantom(first, second, (75.0, centers))).agents
    assert one.center_ppm == pytest.approx(75, abs=0.1)
    np.testing.assert_allclose(two.maps["line_position"][5:], centers[5:], atol=0.05)
    np.testing.assert_allclose(two.maps["line_width"][5:], 1.8, atol=0.15)


def test_noise_alone_gives_no_agent():
    with pytest.raises(ck.UnsupportedError, match="`agents_ppm`"):
        ck.analyze_agents(phantom(np.zeros((20, 20)), np.zeros((20, 20)), noise=0.15))


def test_one_on_resonant_frame_gives_the_plain_effect():
    z = ck.normalize(ck.Series(np.tile([200.0, 50.0], (3, 3, 1)), [1964, 76.3], nucleus="129Xe", m0_frames=[0]))
    np.testing.assert_allclose(ck.analyze_agents(z).maps["cest_effect_76.3ppm"], 0.75)


def test_snr_is_signal_over_the_complex_noise_level():
    signal = np.zeros((100, 100, 1), bool)
    signal[:50] = True
    noise = np.random.default_rng(0).normal(0, 2, (3, 2, 100, 100, 1, 2))
    repeats = [
        ck.Series(np.hypot(60 * signal[..., None] + a, b), [1964, 76], nucleus="129Xe", m0_frames=[0]) for a, b in noise
    ]
    found = ck.snr(repeats, signal, ~signal)
    assert found.mean == pytest.approx(30, rel=0.03)
    assert found.spread == pytest.approx(np.std(found.values, ddof=1))


def test_a_decaying_polarization_is_no_agent():
    with pytest.raises(ck.UnsupportedError):
        ck.analyze_agents(ck.ZSpectra(np.tile(np.linspace(1, 0.7, len(X)), (8, 8, 1)), X, nucleus="129Xe"))


def test_the_errors_are_the_scatter_of_a_uniform_phantom():
    (agent,) = ck.analyze_agents(phantom(np.full((30, 30), 1.2), np.zeros((30, 30)), noise=0.02)).agents
    assert agent.errors.keys() == agent.maps.keys()
    for kind, values in agent.maps.items():
        assert np.mean(agent.errors[kind]) == pytest.approx(values.std(), rel=0.15), kind
