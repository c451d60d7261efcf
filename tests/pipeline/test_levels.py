"""Which frames are levels and which are repeats, and the B1 correction across levels."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, POOLS, lorentzian_z, raw, uniform

X = np.r_[-300, OFFSETS]


def at_power(b1_ut):
    """Every pool but water grows in proportion to B1."""
    pools = {name: (height * (1 if name == "water" else b1_ut), *shape) for name, (height, *shape) in POOLS.items()}
    return uniform(lorentzian_z(OFFSETS, pools))


def in_one_series(powers, **keywords):
    data = np.concatenate([raw(at_power(b1_ut)) for b1_ut in powers], -1)
    return ck.Series(data, np.tile(X, len(powers)), **keywords)


@pytest.mark.parametrize("told_by", ["protocol", "user"])
def test_b1_levels_in_one_series_are_levels(told_by):
    powers = (1.0, 0.4, 0.7)
    if told_by == "protocol":
        results = ck.run(in_one_series(powers, b1_ut=np.repeat(powers, len(X))), b1_map=np.full((6, 5), 1.1))
    else:
        results = ck.run(in_one_series(powers), b1_ut=powers, b1_map=np.full((6, 5), 1.1))
    assert [level.name for level in results.levels] == ["b1-0.4uT", "b1-0.7uT", "b1-1uT"]
    for level, b1_ut in zip(results.levels, sorted(powers), strict=True):
        np.testing.assert_allclose(level.maps["mtr_ld_amide"], b1_ut * POOLS["amide"][0], atol=2e-4)
    np.testing.assert_allclose(results.maps["mtr_ld_amide"], 0.7 / 1.1 * POOLS["amide"][0], atol=2e-4)


def test_passes_that_differ_are_not_averaged_and_one_b1_does_not_flatten_levels():
    with pytest.raises(ck.CestError, match="spectra differ"):
        ck.run(in_one_series((0.4, 1.0), b1_ut=1))
    with pytest.raises(ck.CestError, match="several B1 levels"):
        ck.run(in_one_series((0.4, 1.0), b1_ut=np.repeat([0.4, 1], len(X))), b1_ut=1)


def test_saturation_times_are_levels_that_b1_correction_leaves_alone():
    scans = [ck.ZSpectra(at_power(b1), OFFSETS, b1_ut=b1, saturation_s=time) for b1, time in ((0.5, 1), (1, 2))]
    results = ck.run(scans, b1_map=np.ones((6, 5)))
    assert [level.name for level in results.levels] == ["b1-0.5uT_tsat-1s", "b1-1uT_tsat-2s"]
    assert not results.steps["B1 correction"].ran and "mtr_ld_amide" not in results.maps


def test_a_corrupt_frame_leaves_the_repeats_apart(small_scan):
    passes = [small_scan.head.scan(motion=0, seed=seed).series for seed in range(3)]
    data, offsets = np.concatenate([one.data for one in passes], -1), passes[0].offsets_ppm
    frame = len(offsets) + int(np.flatnonzero(offsets == 3.5)[0])
    data[..., frame] = np.roll(data[..., frame], 12, 0)
    results = ck.run(replace(passes[0], data=data, offsets_ppm=np.tile(offsets, 3)), repeats="apart", denoiser="none")
    assert [level.name for level in results.levels] == ["repeat-1", "repeat-2", "repeat-3"]
    assert [3.5 in level.z.offsets_ppm for level in results.levels] == [True, False, True]


def test_b1_correction_takes_nothing_from_a_level_of_weight_zero():
    one = np.ones((2, 2, 1), np.float32)
    found = ck.correct_b1([0.1 * one, 0.2 * one, np.nan * one], [0.5, 1, 2], one, target_ut=0.75)
    np.testing.assert_allclose(found.data, 0.15, rtol=1e-6)
    assert np.isnan(ck.correct_b1([0.1 * one, np.nan * one], [0.5, 1], one).data).all()


@pytest.mark.parametrize(("second_ppm", "is_corrected"), [(77.1, True), (80, False)])
def test_xenon_levels_are_corrected_where_they_share_an_agent(second_ppm, is_corrected):
    x = np.linspace(72, 84, 41)

    def level(b1_ut, center):
        z = np.exp(lorentzian_z(x, {"cage": (0.1 * b1_ut, 1.5, center)}, 0))
        return ck.ZSpectra(uniform(z), x, nucleus="129Xe", b1_ut=b1_ut)

    results = ck.run([level(4, 77), level(6, second_ppm)], b1_map=np.ones((6, 5)), denoiser="none")
    assert results.steps["B1 correction"].ran == is_corrected
    if is_corrected:
        np.testing.assert_allclose(results.maps["cest_separated_77.0ppm"], 1 - np.exp(-0.5), atol=0.005)


@pytest.mark.parametrize("b1_on", ["maps", "z"])
def test_a_target_that_no_voxel_came_near_leaves_the_levels_as_they_are(b1_on):
    scans = [ck.ZSpectra(at_power(b1_ut), OFFSETS, b1_ut=b1_ut) for b1_ut in (0.5, 1)]
    results = ck.run(scans, b1_map=np.ones((6, 5)), b1_target_ut=5, b1_on=b1_on)
    assert not results.steps["B1 correction"].ran and "near 5 µT" in results.steps["B1 correction"].notes[0]
    np.testing.assert_allclose(results.levels[1].maps["mtr_ld_amide"], POOLS["amide"][0], atol=2e-4)
