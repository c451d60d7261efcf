"""Standard errors against the true error of simulated scans."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.asymmetry import Asymmetry
from cestkit.analyses.base import Findings
from cestkit.data.maps import Map, Quantity
from cestkit.numerics.fourier import to_kspace

MAPS = ("mtr_ld_amide", "mtr_ld_noe", "mtr_asym")


@pytest.fixture(scope="module")
def head():
    return ck.make_head((70, 86, 1), (2.5, 2.5, 3), seed=7)


@pytest.fixture(scope="module")
def subject(head):
    def run(noise, **options):
        return run_on(head, scan(head, noise), **options)

    return run, run(0, denoiser="none")


def scan(head, noise, seed=0, **protocol):
    return head.scan(noise=noise, motion=0, seed=seed, **protocol).series


def run_on(head, scans, analysis=("asymmetry", "lorentzian"), **options):
    return ck.run(scans, mask=head.brain, rois=head.lesions, motion=False, analysis=analysis, **options)


def with_more_amide(head, gain=1):
    return replace(
        head, properties=head.properties | {"amide": head.properties["amide"] * (1 + gain * head.fractions[..., 1])}
    )


def assert_errors_are_true(head, found, ideal, names):
    """Two errors reach the truth, and are not much wider."""
    tissue = head.brain & (head.fractions[..., 0] < 0.2)
    for name in names:
        off, error = abs(found.maps[name] - ideal.maps[name])[tissue], found.maps[f"{name}_se"][tissue]
        assert np.mean(off <= 2 * error) > 0.88, name
        assert np.median(error) < 1.5 * np.sqrt(np.mean(off**2)), name


@pytest.mark.parametrize("options", [{}, {"denoiser": "none"}, {"denoise_on": "corrected"}])
def test_the_errors_of_one_level(head, subject, options):
    run, ideal = subject
    assert_errors_are_true(head, run(0.01, **options), ideal, MAPS)


@pytest.mark.parametrize("b1_on", ["maps", "z"])
def test_the_errors_and_the_regions_after_b1_correction(head, b1_on):
    def run(noise, **options):
        levels = [scan(head, noise, seed, b1_ut=b1_ut) for seed, b1_ut in enumerate((0.6, 0.9))]
        return run_on(head, levels, "asymmetry", b1_map=head.b1_rel, b1_on=b1_on, **options)

    found, ideal = run(0.01), run(0, denoiser="none")
    assert_errors_are_true(head, found, ideal, ["mtr_asym"])
    lesions = [row for row in ck.region_table(found) if (row["source"], row["level"]) == ("rois", "")]
    rows = [row for row in lesions if row["map"] == "mtr_asym"]
    assert len(rows) == 3
    for row in rows:
        true = ideal.maps["mtr_asym"][head.lesions == row["label"]].mean()
        assert abs(row["measured"] - true) < 3 * row["measured_se"] < 0.03


def test_the_errors_after_a_reconstruction(head, subject):
    clean, random = scan(head, 0), np.random.default_rng(0)
    lines = to_kspace(clean.data.astype(np.complex64), (0, 1))
    lines += 0.01 * head.m0[head.brain].mean() * (random.standard_normal((*lines.shape, 2)) @ [1, 1j])
    is_central = abs(np.arange(86) - 43)[:, None, None] < 8
    sampled = is_central | (random.random(lines.shape[1:]) < 0.4)
    kspace = ck.KSpace(lines, sampled, clean.offsets_ppm, clean.affine, **clean.acquisition)
    assert_errors_are_true(head, run_on(head, kspace), subject[1], MAPS)


def test_the_errors_of_a_change(head):
    def run(noise, **options):
        later, before = scan(with_more_amide(head), noise), scan(head, noise, seed=1)
        return run_on(head, later, "change", before=before, change_ppm=3.5, **options)

    assert_errors_are_true(head, run(0.01), run(0, denoiser="none"), ["change_3.5ppm", "asym_change_3.5ppm"])


def test_the_errors_of_a_time_course(head):
    def run(noise, **options):
        baseline, later = (scan(one, noise, offsets_ppm=np.full(40, 3.5)) for one in (head, with_more_amide(head)))
        series = replace(baseline, data=np.concatenate([baseline.data[..., :21], later.data[..., 21:]], -1))
        return run_on(head, series, "dynamic", baseline_passes=20, **options)

    assert_errors_are_true(head, run(0.01), run(0, denoiser="none"), ["dynamic_change_3.5ppm"])


def test_the_errors_of_a_faint_uptake_in_a_few_spectra(head):
    def run(noise, **options):
        offsets = np.tile(np.arange(-4, 4.1, 0.5), 6)
        baseline, later = (scan(one, noise, offsets_ppm=offsets) for one in (head, with_more_amide(head, 0.5)))
        series = replace(baseline, data=np.concatenate([baseline.data[..., :52], later.data[..., 52:]], -1))
        return run_on(head, series, "dynamic", baseline_passes=3, change_ppm=3.5, **options)

    assert_errors_are_true(head, run(0.015), run(0, denoiser="none"), ["dynamic_change_3.5ppm"])


def test_a_region_has_the_contrast_of_its_measured_mean_whatever_the_denoiser(subject):
    run, ideal = subject

    def amide(results):
        rows = [row for row in ck.region_table(results) if (row["source"], row["map"]) == ("rois", "mtr_ld_amide")]
        return np.array([(row["measured"], row["measured_se"], row["mean"]) for row in rows]).T

    truth, (measured, error, _), (crushed, _, biased) = map(
        amide, (ideal, run(0.01), run(0.01, denoiser="pca", rank=4))
    )
    assert (abs(measured - truth[0]) < 3 * error).all()
    assert error[0] < 0.003 < error[-1]  # the largest and the smallest lesion
    assert abs(crushed[0] - truth[0, 0]) < abs(biased[0] - truth[2, 0]) / 3


def test_a_fit_in_the_results_has_the_errors_that_are_written(head):
    results = run_on(head, scan(head, 0.01), ("lorentzian", "plof"))
    for name, outcome in results.levels[0].outcomes.items():
        fit, errors = results.fits[name], {one.name: one.error for one in outcome.findings.parameters}
        np.testing.assert_allclose(fit.errors["amide_amplitude"], errors["amide_amplitude"], rtol=1e-5)
        np.testing.assert_allclose(
            np.sqrt(fit.covariance("amide_amplitude"))[..., 0, 0], fit.error_of({"amide_amplitude": 1}), rtol=1e-4
        )
        plain = fit.with_error_factors({}).errors["amide_amplitude"]
        assert np.nanmedian(errors["amide_amplitude"] / plain) < 0.8  # as denoising has lowered them
    np.testing.assert_allclose(results.fits["plof"].effect_error("amide"), results.maps["plof_amide_se"], rtol=1e-5)


def test_an_array_that_an_analysis_gives_as_an_error_is_not_changed(head, monkeypatch):
    def with_a_parameter(self, spectra):
        z = spectra.corrected
        return Findings(
            maps=[], parameters=[Map(Quantity("depth", "Depth", "fraction"), z.data[..., 0], error=z.noise)]
        )

    expected = run_on(head, scan(head, 0.01), "asymmetry").levels[0].z.noise
    monkeypatch.setattr(Asymmetry, "run", with_a_parameter)
    (level,) = run_on(head, scan(head, 0.01), "asymmetry").levels
    np.testing.assert_array_equal(level.z.noise, expected)
    assert np.nanmedian(level.outcomes["asymmetry"].findings.parameters[0].error / expected) < 0.8
