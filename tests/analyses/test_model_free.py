"""Three-point contrasts and the Lorentzian difference, and on which scans each analysis runs unasked."""

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, POOLS, lorentzian_z, uniform

PLAIN = {"motion": False, "denoiser": "none"}
BACKGROUND = {name: POOLS[name] for name in ("water", "mt")}
GRID = (30, 30, 1)


def scan(pools=POOLS, offsets=OFFSETS, noise=0.0, **protocol):
    data = uniform(lorentzian_z(offsets - 0.1, pools), GRID)
    data = data + np.random.default_rng(0).normal(0, noise, data.shape)
    return ck.ZSpectra(data, offsets, noise=np.full(GRID, noise) if noise else None, **protocol)


def test_three_point_values_and_errors():
    maps = ck.run(scan(noise=0.003), analysis="three_point", **PLAIN).maps
    for pool, (first, peak, last) in {"amide": (3, 3.6, 4.2), "noe": (-5, -3.5, -2)}.items():
        found, true = maps[f"three_point_{pool}"], (lorentzian_z(first) + lorentzian_z(last)) / 2 - lorentzian_z(peak)
        assert found.mean() == pytest.approx(true, abs=0.001)
        assert maps[f"three_point_{pool}_se"].mean() == pytest.approx(found.std(), rel=0.1)


def test_own_points_may_be_uneven():
    straight = ck.ZSpectra(uniform(0.6 + 0.002 * OFFSETS - 0.05 * (OFFSETS == 2)), OFFSETS)
    maps = ck.run(straight, three_point_ppm=[3, 2, 1.5], b0_correction=False, **PLAIN).maps
    np.testing.assert_allclose(maps["three_point_2ppm"], 0.05, atol=1e-6)
    with pytest.raises(ck.CestError, match="three different offsets on one side"):
        ck.run(straight, three_point_ppm=[-1, 2, 3])


def test_the_difference_is_what_water_and_mt_leave():
    pools = BACKGROUND | {"amide": POOLS["amide"]}
    results = ck.run(scan(pools, noise=0.003), analysis="difference", **PLAIN)
    amide, opposite = results.maps["ld_3.5ppm"], results.maps["ld_-3.5ppm"]
    assert (amide.mean(), opposite.mean()) == pytest.approx((0.04, 0), abs=0.002)
    assert results.maps["ld_3.5ppm_se"].mean() == pytest.approx(amide.std(), rel=0.15)
    (profile,) = results.levels[0].outcomes["difference"].findings.profiles
    assert OFFSETS[profile.values.mean((0, 1, 2)).argmax()] == 3.5


@pytest.mark.parametrize(
    ("protocol", "water_ppm", "expected"),
    [
        ({"larmor_mhz": 298, "b1_ut": 0.8}, 1.3, {"three_point", "difference"}),
        ({"larmor_mhz": 128, "b1_ut": 0.6}, 1.3, {"difference"}),
        ({"larmor_mhz": 128, "b1_ut": 2, "saturation_s": 2}, 5, {"aptw"}),
        ({"larmor_mhz": 298, "b1_ut": 3.6, "saturation_s": 1}, 5, {"glucest"}),
        ({"larmor_mhz": 298, "b1_ut": 3.6, "saturation_s": 6}, 5, set()),
    ],
)
def test_only_what_suits_the_protocol_runs_unasked(protocol, water_ppm, expected):
    pools = POOLS if water_ppm < 2 else {"water": (0.8, water_ppm, 0), "mt": POOLS["mt"]}
    z = ck.ZSpectra(uniform(lorentzian_z(OFFSETS, pools)), OFFSETS, **protocol)
    outcomes = set(ck.run(z, **PLAIN).levels[0].outcomes)
    assert outcomes - {"asymmetry", "lorentzian", "plof"} == expected | {"asymmetry_spectrum"}
