"""Water and fat are simulated apart by the Bloch equations, and their signals added."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import cestkit as ck
from cestkit.contrasts.fat import find_fat
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.quality.verdicts import verdicts
from cestkit.pipeline.undenoised import without_denoising

PPM = np.r_[-100, -50, -20, -10, -8, np.arange(-6, 6.1, 0.25), 8, 10, 20, 50, 100]
GRID, FATTY = (20, 20, 1), np.s_[:8]
PLAIN = {"motion": False, "denoiser": "none"}


def spectra(larmor_mhz, b1_ut, fat=0.0, noe=1.0, recovered=0.0, ppm=PPM):
    """White matter with `fat` in its first rows. It has `recovered` so far by the readout."""
    tissue = ck.load_spin_system(f"white-matter-{3 if larmor_mhz < 200 else 7}t", larmor_mhz=larmor_mhz)
    lipid = ck.SpinSystem(pools={"water": ck.Pool(t1=0.35, t2=0.03)}, larmor_mhz=larmor_mhz, b0_ppm=-3.4)
    sequence = ck.block_sequence(ppm, b1_ut, 2)
    water = ck.bloch_mcconnell(tissue.with_values(noe_f=noe * tissue.pools["noe"].f), sequence)
    z = np.tile(recovered + (1 - recovered) * water, (*GRID, 1))
    z[FATTY] += fat * (ck.bloch_mcconnell(lipid, sequence) - z[FATTY])
    z = abs(z + np.random.default_rng(0).normal(0, 0.003, z.shape))
    return ck.ZSpectra(z, ppm, noise=np.full(GRID, 0.003), larmor_mhz=larmor_mhz, b1_ut=b1_ut, saturation_s=2)


def fraction(z):
    return find_fat(z, np.ones(GRID, bool)).fraction


@pytest.mark.parametrize("larmor_mhz", [127.7, 298])
@pytest.mark.parametrize("b1_ut", [0.6, 1, 2])
def test_a_tenth_of_fat_is_found_and_rich_noe_is_not(larmor_mhz, b1_ut):
    found = fraction(spectra(larmor_mhz, b1_ut, fat=0.1, recovered=0.03))
    assert (found[FATTY] > 0).mean() > 0.97 and not found[8:].any()
    assert np.median(found[FATTY]) == pytest.approx(0.1, abs=0.035)  # at high power, some of it is saturated at water
    assert not fraction(spectra(larmor_mhz, b1_ut, noe=2, recovered=0.08)).any()
    assert not fraction(spectra(larmor_mhz, b1_ut, noe=4)).any()


def test_fat_that_is_opposed_to_water_is_negative():
    assert np.median(fraction(spectra(298, 0.8, fat=-0.125))[FATTY]) == pytest.approx(-0.125, abs=0.03)


def test_only_what_fat_ruins_is_empty():
    rois = np.ones(GRID)
    rois[12:] = 2
    results = ck.run(spectra(127.7, 0.7, fat=0.1), rois=rois, **PLAIN)
    truth = ck.run(spectra(127.7, 0.7), **PLAIN)
    assert "fat" not in truth.maps and np.median(results.maps["fat"][FATTY]) == pytest.approx(0.1, abs=0.02)
    for maps in (results.maps, without_denoising(results).maps):
        for name in ("mtr_asym", "mtr_asym_se", "mtr_ld_noe"):
            assert np.isnan(maps[name][FATTY]).all() and np.isfinite(maps[name][8:]).all()
    for name in ("mtr_ld_mt", "ld_3.5ppm"):
        assert np.isfinite(results.maps[name][FATTY]).mean() > 0.8
        assert np.nanmedian(results.maps[name][FATTY]) == pytest.approx(np.median(truth.maps[name]), rel=0.25)
    for row in ck.region_table(results):
        if row["map"] == "mtr_asym":
            assert (row["mean"], row["measured"]) == pytest.approx((truth.maps["mtr_asym"].mean(),) * 2, abs=0.002)
    (profile,) = results.levels[0].outcomes["asymmetry_spectrum"].findings.profiles
    assert np.isnan(profile.values[FATTY][..., profile.axis.values == 3.5]).all()
    assert [one.figure for one in verdicts(results) if one.topic == "Fat"] == ["in 40% of voxels"]


def test_a_tables_row_says_what_fat_ruins():
    z = spectra(127.7, 2, fat=0.15)
    table = SpectrumTable(replace(z, data=z.data[[0, -1], :1], noise=None), {"tube": ("oily", "lean")})
    results = ck.fit_tables(table, analysis="aptw")
    oily, lean = results.rows
    assert [(one.grade, one.figure) for one in verdicts(results) if one.topic == "Fat"] == [
        ("poor", "in 50% of spectra")
    ]
    assert np.isnan(oily["aptw"]) and oily["note"].startswith("Fat distorts aptw") and oily["fat"] > 0.08
    assert np.isfinite(lean["aptw"]) and not lean["note"]


def test_six_offsets_cannot_show_fat():
    assert find_fat(spectra(127.7, 2, fat=0.3, ppm=np.array([-4, -3.5, -3, 3, 3.5, 4])), np.ones(GRID, bool)) is None


def test_the_measured_head_has_fat_in_its_scalp_alone(measured):
    path = measured / "brain7t/Example_data.mat"
    scan = ck.load(f"{path}::Mz_stack", offsets=f"{path}::P.SEQ.w", m0=f"{path}::M0_stack", larmor_mhz=297.18)
    fat = ck.run(scan, analysis="asymmetry", **PLAIN).maps["fat"][..., 0]
    brain = ndimage.binary_erosion(np.isfinite(loadmat(path)["dB0_stack_ext"]), iterations=12)
    assert brain.sum() > 3000 and not np.nan_to_num(fat[brain]).any() and (fat > 0).sum() > 200
