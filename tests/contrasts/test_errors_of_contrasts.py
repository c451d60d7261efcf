"""Standard errors against the scatter over many noisy copies of one spectrum."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.asymmetry import Asymmetry
from cestkit.analyses.lorentzian import Lorentzian
from cestkit.analyses.spectra import Spectra
from cestkit.fitting.lorentzian.model import LorentzianModel, load_model
from tests.builders import OFFSETS, lorentzian_z, uniform

GRID, SHIFT = (40, 25, 1), 0.11


def in_two_stages(x):
    background = lorentzian_z(x, {"water": (0.7, 1.8, 0), "mt": (0.15, 40, -1)})
    lines = lorentzian_z(x, {"amide": (0.04, 1.2, 3.5), "amine": (0.03, 0.8, 2), "noe": (0.06, 3, -3.5)}, 0)
    return background + lines * (((x > -8) & (x < -1.5)) | ((x > 1.5) & (x < 6)))


def noisy(offsets, noise, *, told=True, curve=lorentzian_z):
    data = uniform(curve(offsets - SHIFT), GRID)
    data = data + noise * np.random.default_rng(0).standard_normal(data.shape)
    z = ck.ZSpectra(data, offsets, b0_ppm=np.full(GRID, SHIFT), noise=np.full(GRID, noise) if told else None)
    return Spectra(z, np.ones(GRID, bool), t1_s=np.full(GRID, 1.6))


def ratios(findings):
    return {one.name: float(np.median(one.error) / one.values.std()) for one in findings.maps}


@pytest.mark.parametrize("z_lab", ["fitted", "measured"])
def test_errors_of_pool_contrasts_match_their_scatter(z_lab):
    found = ratios(Lorentzian(load_model("5pool-7t"), z_lab, ()).run(noisy(OFFSETS, 0.001)))
    assert len(found) == 12
    assert found == pytest.approx(dict.fromkeys(found, 1), abs=0.12)


@pytest.mark.parametrize("z_lab", ["fitted", "measured"])
def test_the_second_stage_inherits_the_error_of_the_first(z_lab):
    model = load_model("2stage-3t").model_dump()
    model["second_stage"]["constant"] = (0, -0.2, 0.2)  # a parameter on its bound scatters less than its error says
    model["baseline"] = (1, 0.5, 1.5)
    model["pools"]["mt"] |= {"center": (-1, -9, 5), "width": (40, 10, 90)}
    found = ratios(Lorentzian(LorentzianModel(**model), z_lab, ()).run(noisy(OFFSETS, 0.001, curve=in_two_stages)))
    assert found == pytest.approx(dict.fromkeys(found, 1), abs=0.12)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("offsets", [OFFSETS, np.tile(np.arange(-6, 6.1, 0.4), 2)])
def test_the_error_of_the_asymmetry_matches_its_scatter(offsets, told):
    found = ratios(Asymmetry(3.5).run(noisy(offsets, 0.01, told=told)))
    assert found["mtr_asym"] == pytest.approx(1, abs=0.1 if told else 0.2)


def test_too_few_offsets_show_no_noise():
    (found,) = Asymmetry(3.5).run(noisy(np.array([-4, -3.5, -3, 3, 3.5, 4]), 0.01, told=False)).maps
    assert found.error is None
