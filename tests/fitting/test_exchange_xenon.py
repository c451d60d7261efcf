from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from tests import bloch

PPM, B1_UT = np.tile(np.linspace(-140, -90, 51), 3), np.repeat([2, 5, 12], 51)
FREE_XENON_PPM = 196


def scan(hosts, count=1, noise=0.0):
    """By the full equations, with the offsets counted from the gas, and over a frame without saturation."""
    free = ck.load_spin_system("xenon-cryptophane", larmor_mhz=110.7)
    pools = {f"host{n}": ck.Pool(t1=125, t2=5, f=f, k=k, dw=dw) for n, (f, k, dw) in enumerate(hosts)}
    system = replace(free, pools={"water": free.pools["water"]} | pools)
    z = bloch.block_spectrum(system, PPM, B1_UT, 4) / np.exp(-4 / 125)
    z = z + np.random.default_rng(0).normal(0, noise, (count, 1, 1, len(z)))
    return ck.ZSpectra(z, PPM + FREE_XENON_PPM, b1_ut=B1_UT, saturation_s=4, larmor_mhz=110.7, nucleus="129Xe")


@pytest.mark.parametrize("hosts", [[(0.007, 40, -132)], [(0.001, 300, -132), (0.002, 1500, -100)]])
def test_the_closed_form_recovers_the_full_equations(hosts):
    fit = ck.fit_hypercest(scan(hosts), [dw + FREE_XENON_PPM + 1 for _, _, dw in hosts])
    for f, k, dw in hosts:
        name = f"{dw + FREE_XENON_PPM + 1:.1f}ppm"
        assert (fit.maps[f"{name}_f"].item(), fit.maps[f"{name}_k"].item()) == pytest.approx((f, k), rel=0.03)
        assert fit.maps[f"{name}_dw"].item() == pytest.approx(dw + FREE_XENON_PPM, abs=0.2)


def test_errors_follow_the_noise():
    fit = ck.fit_hypercest(scan([(0.001, 300, -132)], count=400, noise=0.02), [64])
    for name in ("64.0ppm_f", "64.0ppm_k", "64.0ppm_dw"):
        assert np.median(fit.errors[name]) == pytest.approx(fit.maps[name].std(), rel=0.15)


def test_what_is_missing_is_named():
    with pytest.raises(ck.UnsupportedError, match="needs `b1_ut` and `saturation_s`"):
        ck.fit_hypercest(replace(scan([(0.001, 300, -132)]), b1_ut=None, saturation_s=None), [64])
