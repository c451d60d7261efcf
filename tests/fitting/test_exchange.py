from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.optimize import least_squares

import cestkit as ck
from cestkit.fitting.exchange.frames import readouts_by_setting
from tests import bloch
from tests.pulseq_files import spectrum_protocol

PPM, B1_UT = (values.ravel() for values in np.meshgrid(np.r_[-5, -3, -1.5, 1, 2:4.1:0.5, 6], [0.7, 2, 5]))
SEQUENCE = ck.block_sequence(PPM, B1_UT, 3.0)
FREE = {"amine_f": (1e-5, 1e-2), "amine_k": (10, 2e4), "water_t2": (0.02, 3)}


def spectra(rows, ppm=PPM, **keywords):
    return ck.ZSpectra(np.atleast_2d(rows)[:, None, None], ppm, **keywords)


def column(values):
    return np.asarray(values)[:, None, None]


def test_the_minimum_and_its_errors_equal_scipys():
    def curve(logs):
        f, k, t2 = np.exp(logs)
        return bloch.block_spectrum(bloch.two_pools(f=f, k=k, t2=t2), PPM, B1_UT, 3)

    truth = np.log([2e-3, 1500, 0.2])
    z = curve(truth) + np.random.default_rng(0).normal(0, 0.003, len(PPM))
    theirs = least_squares(lambda logs: curve(logs) - z, truth)
    variances = np.diag(np.linalg.inv(theirs.jac.T @ theirs.jac)) * 2 * theirs.cost / (len(PPM) - 3)
    fit = ck.fit_exchange(spectra(z), bloch.two_pools(), SEQUENCE, free=FREE)
    np.testing.assert_allclose([fit.maps[name].item() for name in FREE], np.exp(theirs.x), rtol=1e-3)
    np.testing.assert_allclose([fit.errors[name].item() for name in FREE], np.exp(theirs.x) * variances**0.5, rtol=0.01)
    np.testing.assert_allclose(fit.curves().ravel(), curve(theirs.x), atol=1e-4)
    assert fit.concentration_mm("amine")[0].item() == pytest.approx(np.exp(theirs.x[0]) * 111_000 / 3, rel=1e-3)


@pytest.mark.parametrize("noisy_m0", [False, True])
def test_errors_are_calibrated_with_known_maps_and_a_pending_shift(noisy_m0):
    rng, count = np.random.default_rng(1), 300
    truth = dict(
        zip(FREE, np.exp(rng.uniform(*np.log([[5e-4, 150, 0.1], [3e-3, 3000, 0.5]]), (count, 3))).T, strict=True)
    )
    t1_s, b0_ppm, b1_rel = rng.uniform([1.5, -0.2, 0.8], [3.5, 0.2, 1.2], (count, 3)).T
    known = {"water_t1": t1_s, "b1_rel": b1_rel}
    clean = ck.bloch_mcconnell(bloch.two_pools(), SEQUENCE, vary=truth | known | {"b0_ppm": b0_ppm})
    z = (clean + rng.normal(0, 0.004, clean.shape)) / rng.normal(1, 0.004 * noisy_m0, (count, 1))
    fit = ck.fit_exchange(
        spectra(z, b0_ppm=column(b0_ppm)),
        bloch.two_pools(),
        SEQUENCE,
        free=FREE,
        known={name: column(values) for name, values in known.items()},
        noisy_m0=noisy_m0,
    )
    for name, values in truth.items():
        deviations = (fit.maps[name].ravel() - values) / fit.errors[name].ravel()
        assert 0.85 < deviations.std() < 1.25
        assert abs(deviations).max() < 5


@pytest.mark.parametrize("spread", [0, 0.01])
def test_the_water_of_a_real_voxel_does_not_ring(spread):
    """With a long T2 and short saturation, the exact equations ring, and fields that vary by 1 % do not."""
    system, sequence, rng = (
        bloch.two_pools(128, k=1000, t2=1.5),
        ck.block_sequence(PPM, B1_UT, 1),
        np.random.default_rng(3),
    )
    fields = {"b1_rel": rng.normal(1, spread, 4000), "b0_ppm": rng.normal(0, spread, 4000)}
    z = ck.bloch_mcconnell(system, sequence, vary=fields).mean(0)
    fit = ck.fit_exchange(spectra(z), bloch.two_pools(128), sequence, free=FREE)
    assert fit.system.dephased == bool(spread)
    assert (fit.maps["amine_f"].item(), fit.maps["amine_k"].item()) == pytest.approx((1e-3, 1000), rel=0.03)


def test_shifts_and_fields_may_be_free_with_default_bounds():
    truth = {"amine_k": 900, "amine_dw": 2.8, "b0_ppm": -0.3, "water_t1": 2.0}
    z = bloch.block_spectrum(bloch.two_pools().with_values(**truth), PPM, B1_UT, 3)
    fit = ck.fit_exchange(spectra(z), bloch.two_pools(), SEQUENCE, free=list(truth))
    assert {name: fit.maps[name].item() for name in truth} == pytest.approx(truth, rel=1e-3)


def test_what_the_data_cannot_determine_has_a_large_error():
    """Where exchange is much faster than the saturation, only f over k shows."""
    sequence = ck.block_sequence(PPM, 0.5, 3)
    z = ck.bloch_mcconnell(bloch.two_pools(k=2e5), sequence) + np.random.default_rng(2).normal(0, 0.003, len(PPM))
    fit = ck.fit_exchange(spectra(z), bloch.two_pools(), sequence, free={"amine_f": (0, 0.1), "amine_k": (10, 1e6)})
    assert fit.errors["amine_k"].item() > 0.5 * fit.maps["amine_k"].item()


def test_m0_readouts_divide_spectra_and_a_series_has_a_factor(tmp_path):
    ppm, b1_ut = np.r_[-300, PPM], np.r_[2, B1_UT]
    sequence = ck.load_sequence(spectrum_protocol(ppm, 400, b1_ut=b1_ut, M0_offset=-300).write(tmp_path / "p.seq"))
    system = bloch.two_pools(scale=0.0)
    mz = ck.bloch_mcconnell(system.with_values(amine_k=800), sequence)
    assert mz[0] < 0.85
    for scan in spectra(mz[1:] / mz[0]), ck.Series(1e4 * mz[None, None, None], ppm):
        fit = ck.fit_exchange(scan, system, sequence, free=["amine_k", "amine_f"])
        assert fit.maps["amine_k"].item() == pytest.approx(800, rel=1e-3)
        np.testing.assert_allclose(fit.curves(), scan.data, rtol=1e-3)


def test_magnitudes_match_a_signal_that_changes_sign():
    ppm = np.linspace(-1.5, 1.5, 21)
    mz = bloch.block_spectrum(bloch.two_pools(b1_rel=0.9), ppm, 3.7, 0.005)
    assert mz.min() < -0.2
    for z in mz, abs(mz):
        fit = ck.fit_exchange(spectra(z, ppm), bloch.two_pools(), ck.block_sequence(ppm, 3.7, 0.005), free=["b1_rel"])
        assert fit.maps["b1_rel"].item() == pytest.approx(0.9, rel=1e-4)


def test_voxels_without_data_or_known_values_fail_alone():
    z = np.tile(bloch.block_spectrum(bloch.two_pools(k=700), PPM, B1_UT, 3), (5, 1))
    z[1, 3] = np.nan
    known = {"water_t1": column([3, 3, np.nan, 0, 3])}
    fit = ck.fit_exchange(spectra(z), bloch.two_pools(), SEQUENCE, free=FREE, known=known, mask=column([1, 1, 1, 1, 0]))
    assert fit.status.ravel().tolist() == [0, 1, 1, 1, -1]
    np.testing.assert_allclose(fit.maps["amine_k"].ravel(), [700, *[np.nan] * 4], rtol=1e-3)


def test_sorted_frames_find_their_readouts():
    order = np.argsort(PPM, kind="stable")[:-2]
    scan = spectra(np.ones(len(order)), PPM[order], b1_ut=B1_UT[order])
    assert readouts_by_setting(scan, bloch.two_pools(), SEQUENCE).tolist() == order.tolist()
    with pytest.raises(ck.CestError, match="in several ways"):
        readouts_by_setting(replace(scan, b1_ut=None), bloch.two_pools(), SEQUENCE)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sequence": ck.block_sequence(PPM[1:], 1, 1)}, "has 29 readouts but the scan has 30 frames"),
        ({"sequence": ck.block_sequence(-PPM, 1, 1)}, "Frame 0 of the scan is at -5 ppm, but .* at 5 ppm"),
        ({"free": {}}, "at least one parameter"),
        ({"free": {"amine_k": (500, 50)}}, "a lower and then a higher"),
        ({"free": {"amine_k": (-5, 50)}}, "amine_k must lie between"),
        ({"known": {"amine_k": 5}}, "both free and known"),
        ({"known": {"water_t1": 1500}}, "give it in seconds"),
        ({"known": {"b1_rel": 100}}, "check its unit"),
        ({"known": {"b1_rel": np.ones((2, 2, 1))}}, "has the shape"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(ck.CestError, match=message):
        ck.fit_exchange(spectra(np.ones(30)), bloch.two_pools(), **{"sequence": SEQUENCE, "free": FREE} | keywords)


def test_fingerprints_of_the_arginine_tubes(measured):
    scan = loadmat(measured / "fingerprint/arginine.mat")
    tubes = scan["tubes"][..., None]
    fit = ck.fit_exchange(
        ck.Series(scan["images"], np.full(30, 3.0)),
        replace(ck.load_spin_system("arginine"), reset=False),
        ck.load_sequence(measured / "fingerprint/acq_protocol.seq"),
        free={"water_t1": (2.5, 3.3), "water_t2": (0.6, 1.2), "arginine_f": None, "arginine_k": None},
        mask=tubes > 0,
        signal="transverse",
    )
    for tube, rate in enumerate((170, 220, 370), 1):
        assert np.median(fit.concentration_mm("arginine")[0][tubes == tube]) == pytest.approx(50, abs=7)
        assert np.median(fit.maps["arginine_k"][tubes == tube]) == pytest.approx(rate, rel=0.08)
