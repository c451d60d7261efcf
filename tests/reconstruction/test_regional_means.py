"""A contrast far below the noise survives in a region's mean. Scans with and without it have the same noise."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.numerics.fourier import to_images
from cestkit.simulation.coils import acquire

SIZE, OFFSETS = 56, np.linspace(-5, 5, 21)
HEAD = ck.make_head((SIZE, SIZE, 1), (3.8, 3.8, 5.0))
SERIES = HEAD.scan(offsets_ppm=OFFSETS, noise=0, motion=0).series
FRAMES, LINE = len(SERIES.offsets_ppm), np.arange(SIZE)[:, None, None]
DISC = np.hypot(*(np.indices((SIZE, SIZE, 1))[:2] - np.array([22, 33])[:, None, None, None])) < 5.7
RANDOM = ck.sampling_pattern(SIZE, FRAMES, 18, 8)


def line(offsets_ppm, center, width):
    return 1 / (1 + 4 * ((offsets_ppm - center) / width) ** 2)


def without_and_with(series, region, dip, sampled, coils, noise, seed=0):
    """Two scans, the second with Z lower by `dip` (frame,) in the `region`."""
    planted = replace(series, data=series.data - region[..., None] * dip * series.data[..., :1])
    sampled = np.broadcast_to(sampled, (series.grid[1], 1, len(dip)))
    return [acquire(one, sampled, coils=coils, noise=noise, seed=seed) for one in (series, planted)]


def brain_scans(dip, sampled, coils, noise, seed=0):
    return without_and_with(SERIES, DISC, dip, sampled, coils, noise * SERIES.data[HEAD.brain][:, 0].mean(), seed)


def kept(scans, series, region, dip):
    plain, planted = (ck.reconstruct(scan).series.data[region].mean(0) for scan in scans)
    return (plain - planted) @ dip / (dip @ dip) / abs(series.data[region][:, 0]).mean()


@pytest.mark.parametrize(
    ("sampled", "coils", "noise"),
    [
        pytest.param(LINE >= 0, 6, 0.01, id="full"),
        pytest.param(LINE >= 0, 1, 0.12, id="full and faint"),
        pytest.param(RANDOM, 6, 0.01, id="random"),
        pytest.param(RANDOM, 6, 0.12, id="random and faint"),
        pytest.param((LINE % 3 == 0) | (abs(LINE - 27.5) < 6), 6, 0.01, id="regular"),
        pytest.param((LINE + np.arange(FRAMES)) % 2 == 0, 6, 0.01, id="interleaved"),
    ],
)
def test_a_tenth_of_amide_in_100_voxels(sampled, coils, noise):
    dip = 0.003 * line(SERIES.offsets_ppm, 3.5, 1)
    assert kept(brain_scans(dip, sampled, coils, noise), SERIES, DISC, dip) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("depth", [0.001, 0.01])
def test_a_line_that_one_offset_samples(depth):
    """The share of so faint a dip scatters by 0.07 with the noise, so it is averaged."""
    dip = depth * (SERIES.offsets_ppm == -4)
    shares = [kept(brain_scans(dip, RANDOM, 6, 0.01, seed), SERIES, DISC, dip) for seed in range(4)]
    assert np.mean(shares) == pytest.approx(1, abs=0.25)


def test_the_mean_spectrum_of_the_whole_brain():
    found = ck.reconstruct(brain_scans(np.zeros(FRAMES), RANDOM, 6, 0.01)[0]).series.data
    seen, true = (images[HEAD.brain].mean(0) for images in (found, SERIES.data))
    beside_water = abs(SERIES.offsets_ppm) > 0  # at water, a magnitude has a floor
    np.testing.assert_allclose((seen / seen[0])[beside_water], (true / true[0])[beside_water], atol=0.0015)


def test_a_run_from_the_coils_keeps_a_faint_peak_in_its_maps():
    dip = 0.003 * line(SERIES.offsets_ppm, 3.5, 1)
    plain, planted = (
        ck.run(scan, mask=HEAD.brain, analysis=["asymmetry"]).maps["mtr_asym"][DISC].mean()
        for scan in brain_scans(dip, RANDOM, 6, 0.01)
    )
    assert (planted - plain) / 0.003 == pytest.approx(1, abs=0.25)


def test_a_faint_agent_in_xenon():
    """3 % of the signal is a seventh of a voxel's noise."""
    phantom = ck.simulate_xenon(lines=64, noise=0)
    offsets = phantom.kspace.offsets_ppm
    series = ck.Series(to_images(phantom.kspace.data[..., 0]), offsets, nucleus="129Xe")
    x, y = np.indices((64, 64, 1))[:2] - 32
    region = (x < -7) & (abs(y) < 9) & (phantom.truth[..., 0] > 0.5 * phantom.truth.max())
    assert 95 < region.sum() < 115  # a piece of the outer tube
    dip = 0.03 * line(offsets, 82.5, 1.5)
    scans = without_and_with(series, region, dip, ck.sampling_pattern(64, 17, 22, 9), 1, 0.025)
    assert kept(scans, series, region, dip) == pytest.approx(1, abs=0.25)

    plain, planted = (ck.run(scan, mask=region | phantom.inner | phantom.outer).levels[0].z for scan in scans)
    dip = 0.03 * line(plain.offsets_ppm, 82.5, 1.5)
    assert (plain.data - planted.data)[region].mean(0) @ dip / (dip @ dip) == pytest.approx(1, abs=0.25)
