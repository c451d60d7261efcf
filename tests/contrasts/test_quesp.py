import numpy as np
import pytest

import cestkit as ck
from tests import bloch
from tests.pulseq_files import Writer

PPM, B1_UT = np.tile([3.0, -3.0], 5), np.repeat([0.5, 1, 2, 4, 6], 2)


def spectra(rows, **keywords):
    settings = {"b1_ut": B1_UT, "larmor_mhz": 400} | keywords
    return ck.ZSpectra(np.atleast_2d(rows)[:, None, None], PPM, **settings)


@pytest.mark.parametrize("seconds", [1, 20])
@pytest.mark.parametrize("k", [1000, 2500])
def test_both_forms_recover_the_full_equations_at_any_saturation_time(seconds, k):
    z = bloch.block_spectrum(bloch.two_pools(k=k, b1_rel=0.9), PPM, B1_UT, seconds)
    fit = ck.fit_quesp(spectra(z, saturation_s=seconds), 3, t1_s=3, b1_rel=0.9)
    assert (fit.maps["f"].item(), fit.maps["k"].item()) == pytest.approx((1e-3, k), rel=0.03)
    assert (fit.omega_f.item(), fit.omega_k.item()) == pytest.approx((1e-3, k), rel=0.07)


def test_in_the_steady_state_the_term_is_mtr_rex_over_t1():
    z = bloch.block_spectrum(bloch.two_pools(), PPM, B1_UT, 100)
    fit = ck.fit_quesp(spectra(z), 3, t1_s=3)
    np.testing.assert_allclose(fit.measured.ravel(), (1 / z[::2] - 1 / z[1::2]) / 3, rtol=1e-4)
    np.testing.assert_allclose(fit.fitted, fit.measured, rtol=0.01)


def test_a_train_of_shaped_pulses_needs_and_uses_its_sequence(tmp_path):
    writer, bell = Writer(), np.hanning(50_000)
    for ppm, b1_ut in zip(PPM, B1_UT, strict=True):
        for number in range(50):
            writer.pulse(b1_ut * bloch.GAMMA / np.sqrt(3 / 8), bell, ppm * 400, 2.4 * number**2).wait(30_000)
        writer.spoil().read()
    sequence = ck.load_sequence(writer.write(tmp_path / "train.seq"))
    z = spectra(ck.bloch_mcconnell(bloch.two_pools(k=800), sequence), saturation_s=3.97, pulse_s=0.05)
    fit = ck.fit_quesp(z, 3, t1_s=3, sequence=sequence)
    assert (fit.maps["f"].item(), fit.maps["k"].item()) == pytest.approx((1e-3, 800), rel=0.1)
    assert np.isnan(fit.omega_k).all()
    with pytest.raises(ck.UnsupportedError, match="`sequence`"):
        ck.fit_quesp(z, 3, t1_s=3)


def test_errors_follow_the_noise():
    clean = bloch.block_spectrum(bloch.two_pools(k=1000), PPM, B1_UT, 3)
    z = clean + np.random.default_rng(0).normal(0, 0.003, (500, len(PPM)))
    fit = ck.fit_quesp(spectra(z, saturation_s=3, noise=np.full((500, 1, 1), 0.003)), 3, t1_s=3)
    for name in "fk":
        assert np.median(fit.errors[name]) == pytest.approx(fit.maps[name].std(), rel=0.2)


def test_too_few_powers_or_one_side_are_refused():
    for z in spectra(np.ones(10), b1_ut=np.repeat([1, 2], [4, 6])), spectra(np.ones(10)).frames(PPM > 0):
        with pytest.raises(ck.UnsupportedError, match="3 or more known powers"):
            ck.fit_quesp(z, 3, t1_s=3)
