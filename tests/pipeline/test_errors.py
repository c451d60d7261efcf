"""Standard errors against the true error of simulated scans."""

import numpy as np
import pytest

import cestkit as ck

MAPS = ("mtr_ld_amide", "mtr_ld_noe", "mtr_asym")


@pytest.fixture(scope="module")
def subject():
    head = ck.make_head((70, 86, 1), (2.5, 2.5, 3), seed=7)
    tissue = head.brain & (head.fractions[..., 0] < 0.2)

    def run(noise, seed=0, artifacts=0, **options):
        series = head.scan(noise=noise, motion=0, artifacts=artifacts, seed=seed).series
        return ck.run(series, mask=head.brain, rois=head.lesions, motion=False, **options)

    return run, tissue, run(0, denoiser="none")


@pytest.mark.parametrize("denoiser", ["grouped", "none"])
def test_two_errors_reach_the_truth_and_are_not_much_wider(subject, denoiser):
    run, tissue, ideal = subject
    maps = run(0.01, denoiser=denoiser).maps
    for name in MAPS:
        off, error = abs(maps[name] - ideal.maps[name])[tissue], maps[f"{name}_se"][tissue]
        assert np.mean(off <= 2 * error) > 0.88, name
        assert np.median(error) < 1.5 * np.sqrt(np.mean(off**2)), name


def test_a_region_has_the_contrast_of_its_measured_mean_whatever_the_denoiser(subject):
    run, _, ideal = subject

    def amide(results):
        rows = [row for row in ck.region_table(results) if (row["source"], row["map"]) == ("rois", "mtr_ld_amide")]
        return np.array([(row["measured"], row["measured_se"], row["mean"]) for row in rows]).T

    truth, (measured, error, _), (crushed, _, biased) = map(
        amide, (ideal, run(0.01), run(0.01, denoiser="pca", rank=4))
    )
    assert (abs(measured - truth[0]) < 3 * error).all()
    assert error[0] < 0.003 < error[-1]  # the largest and the smallest lesion
    assert abs(crushed[0] - truth[0, 0]) < abs(biased[0] - truth[2, 0]) / 3
