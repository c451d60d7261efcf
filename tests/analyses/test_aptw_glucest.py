"""The two asymmetries with a published protocol, and the errors of contrasts that read Z at a few offsets."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.aptw import Aptw
from cestkit.analyses.glucest import Glucest
from cestkit.analyses.spectra import Spectra
from tests.builders import OFFSETS, lorentzian_z, uniform

AT_3T = {"larmor_mhz": 127.7, "b1_ut": 2.0, "saturation_s": 2.0}
AT_7T = {"larmor_mhz": 298.0, "b1_ut": 3.6, "saturation_s": 1.0}
PLAIN = {"motion": False, "denoiser": "none"}


def test_the_definitions_hold_under_a_b0_shift():
    z = ck.ZSpectra(uniform(lorentzian_z(OFFSETS - 0.2)), OFFSETS, **AT_3T)
    results = ck.run(z, analysis=["aptw", "glucest"], b0_map=np.full((6, 5), 0.2), **PLAIN)
    reference, label = lorentzian_z(np.array([-3.5, 3.5]))
    np.testing.assert_allclose(results.maps["aptw"], reference - label, atol=6e-4)
    suppressed = (reference - label) * (2 - reference - label)
    np.testing.assert_allclose(results.maps["aptw_fluid_suppressed"], suppressed, atol=6e-4)
    np.testing.assert_allclose(results.maps["glucest"], 1 - lorentzian_z(3.0) / lorentzian_z(-3.0), atol=6e-4)
    assert not results.steps["APTw"].verdicts
    assert results.steps["GluCEST"].verdicts[0].figure == "the scan has 128 MHz and 2 µT"


def test_the_least_consensus_protocol_needs_a_b0_map():
    offsets = np.array([-4, -3.5, -3, 3, 3.5, 4])
    z = ck.ZSpectra(uniform(lorentzian_z(offsets - 0.1)), offsets, **AT_3T)
    without = ck.run(z, analysis="aptw", **PLAIN)
    assert "aptw" not in without.maps and "`b0_map`" in without.steps["APTw"].notes[0]
    found = ck.run(z, analysis="aptw", b0_map=np.full((6, 5), 0.1), **PLAIN).maps["aptw"]
    np.testing.assert_allclose(found, lorentzian_z(-3.5) - lorentzian_z(3.5), atol=2e-3)


@pytest.mark.parametrize("name", ["aptw", "aptw_fluid_suppressed", "glucest"])
def test_errors_match_the_scatter(name):
    grid = (60, 50, 1)
    data = uniform(lorentzian_z(OFFSETS - 0.125), grid) + np.random.default_rng(0).normal(
        0, 0.01, (*grid, len(OFFSETS))
    )
    z = ck.ZSpectra(data, OFFSETS, noise=np.full(grid, 0.01), b0_ppm=np.full(grid, 0.125))
    spectra = Spectra(z, np.ones(grid, bool))
    (found,) = [one for kind in (Aptw, Glucest) for one in kind().run(spectra).maps if one.name == name]
    assert found.error.mean() == pytest.approx(found.values.std(), rel=0.05)
