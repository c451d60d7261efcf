import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, POOLS, lorentzian_z, uniform


@pytest.mark.parametrize(("pool", "offset"), [("amide", 3.5), ("noe", -3.5), ("amine", 2.0), ("mt", -2.0)])
def test_contrasts_follow_their_definitions(pool, offset):
    z = ck.ZSpectra(uniform(lorentzian_z(OFFSETS)), OFFSETS)
    fit = ck.fit_lorentzian(z)
    label, reference = lorentzian_z(offset), lorentzian_z(offset, {k: v for k, v in POOLS.items() if k != pool})
    np.testing.assert_allclose(ck.mtr_ld(fit, pool), reference - label, atol=1e-4)
    np.testing.assert_allclose(ck.mtr_rex(fit, pool), 1 / label - 1 / reference, atol=2e-4)
    np.testing.assert_allclose(ck.arex(fit, pool, np.full((6, 5), 2.0)), (1 / label - 1 / reference) / 2, atol=1e-4)
    lower = ck.ZSpectra(z.data - 0.01, OFFSETS)
    np.testing.assert_allclose(ck.mtr_ld(fit, pool, measured=lower), reference - label + 0.01, atol=1e-4)


def test_asymmetry_interpolates_on_asymmetric_shifted_offsets():
    x = np.r_[np.arange(-6, 0, 0.3), np.arange(0, 5, 0.13)][::-1]
    z = ck.ZSpectra(uniform(lorentzian_z(x - 0.2)), x, b0_ppm=np.full((6, 5), 0.2))
    np.testing.assert_allclose(ck.mtr_asym(z), lorentzian_z(-3.5) - lorentzian_z(3.5), atol=3e-4)


def test_asymmetry_is_given_only_where_both_sides_were_sampled():
    x = np.arange(-4, 4.1, 0.25)
    shifts = np.zeros((6, 5))
    shifts[0, 0] = 0.9
    found = ck.mtr_asym(ck.ZSpectra(uniform(lorentzian_z(x)), x, b0_ppm=shifts))
    assert np.argwhere(np.isnan(found)).tolist() == [[0, 0, 0]]
    assert ck.mtr_asym(ck.ZSpectra(uniform([0.7, 0.6]), [-3.5, 3.5]))[0, 0, 0] == pytest.approx(0.1)
    with pytest.raises(ck.UnsupportedError, match="both"):
        ck.mtr_asym(ck.ZSpectra(uniform(lorentzian_z(x[12:])), x[12:]))
    with pytest.raises(ck.UnsupportedError, match="both"):
        ck.mtr_asym(ck.ZSpectra(uniform(np.full(6, 0.7)), [-4, -3.5, -3, 3, 3.5, 4]), 2)
