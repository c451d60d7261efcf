"""What a run says about its denoising."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.progress import silent
from cestkit.denoising.options import DenoiseOptions
from cestkit.pipeline.steps.denoising import denoised

OFFSETS = np.r_[-300, np.arange(-6, 6.1, 0.25)]
X, Y, _ = np.indices((60, 60, 1))


def lorentzian(center, width, offsets=OFFSETS):
    return 1 / (1 + 4 * (offsets - center) ** 2 / width**2)


def phantom(amide=0 * X, offsets=OFFSETS):
    """Without `amide` (x, y, z), its brightness and its NOE make two components."""
    z = 1 - 0.8 * lorentzian(0, 1.5, offsets) - (0.1 + 0.05 * np.sin(X / 4))[..., None] * lorentzian(-3.5, 3, offsets)
    signal = (1 + Y / 100)[..., None] * (z - amide[..., None] * lorentzian(3.5, 1, offsets))
    return ck.Series(signal + np.random.default_rng(0).normal(0, 0.01, signal.shape), offsets)


def account(scan, **options):
    return denoised([scan], np.ones(scan.grid, bool), DenoiseOptions(**options), silent)[1]


def doubts(scan, **options):
    verdicts = account(scan, **options).verdicts
    assert verdicts
    return " ".join(verdict.figure for verdict in verdicts if verdict.grade != "good")


def test_a_pca_that_erases_a_lesion_is_reported_with_its_offset():
    scan = phantom(0.02 * (np.hypot(X - 20, Y - 30) < 3))
    assert "errors at 3.5 ppm" in doubts(scan, denoiser="pca", rank=2)
    assert not doubts(scan)


def test_a_pca_that_erases_faint_anatomy_is_reported():
    assert "structure" in doubts(phantom(0.003 * np.sin(Y / 4)), denoiser="pca", rank=2)


@pytest.mark.parametrize("options", [{}, {"denoiser": "pca", "rank": 2}])
def test_noise_is_no_cause_for_doubt(options):
    assert not doubts(phantom(), **options)
    assert not doubts(ck.normalize(phantom()), **options)


def test_nor_are_artifacts():
    scan = ck.make_head((70, 86, 1), (2.5, 2.5, 3), lesions=False).scan(noise=0.005, artifacts=1, motion=0)
    assert {one.grade for one in denoised([scan.series], scan.head.brain, DenoiseOptions(), silent)[1].verdicts} == {
        "good"
    }


def test_the_methods_name_the_smoothing_only_where_it_ran():
    dense, sparse = account(phantom()), account(phantom(offsets=OFFSETS[::3]))
    assert "smoothing along the offsets" in dense.methods
    assert "smoothing" not in sparse.methods
    assert dense.facts["settings"]["region_voxels"] == 100
