from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from tests.builders import squared_error


def worst_error_mm(found, true, head):
    points = np.c_[np.argwhere(head.brain)[::20], np.ones(len(np.argwhere(head.brain)[::20]))] @ head.affine.T
    return np.linalg.norm(points @ (found - true).swapaxes(1, 2), axis=-1).mean(1).max()


@pytest.mark.parametrize("size", [1, 4])
def test_poses_are_found_through_the_water_dip(slab, size):
    scan, still = slab.scan(motion=size), slab.scan(motion=0, noise=0).series
    found = ck.correct_motion(scan.series)
    assert found.corrected and not found.in_plane and not found.corrupt.any()
    assert worst_error_mm(found.transforms, scan.transforms, slab) < 0.25 * size**0.5  # a tenth of a voxel
    inner = ndimage.binary_erosion(slab.brain, iterations=2)
    assert squared_error(found.series.data, still.data, inner) < 0.5 * squared_error(
        scan.series.data, still.data, inner
    )


def test_a_still_head_is_left_untouched(slab):
    series = slab.scan(motion=0).series
    found = ck.correct_motion(series)
    assert found.series is series
    np.testing.assert_array_equal(found.transforms, np.tile(np.eye(4), (55, 1, 1)))


def test_one_slice_without_geometry_is_registered_in_voxels_to_an_m0_that_comes_last(scan):
    data = scan.series.data[..., ::-1].copy()
    data[..., :20] = ndimage.shift(data[..., :20], (1.5, -0.5, 0, 0), mode="nearest")
    found = ck.correct_motion(ck.Series(data, scan.series.offsets_ppm[::-1]))
    assert (found.unit, found.in_plane) == ("voxels", True)
    np.testing.assert_allclose(found.shifts[:20], [[1.5, -0.5, 0]] * 20, atol=0.1)
    np.testing.assert_allclose(found.shifts[20:], 0, atol=0.1)


def test_series_are_registered_to_the_first_and_voxels_that_left_are_marked(slab):
    first, second = slab.scan(0.6, motion=0).series, slab.scan(0.9, motion=0, seed=1).series
    second = replace(second, data=ndimage.shift(second.data, (0.6, 0, 0.7, 0), mode="nearest"))
    _, found = ck.correct_motion_jointly([first, second])
    np.testing.assert_allclose(found.shifts, [[1.5, 0, 2.1]] * 55, atol=0.2)
    assert found.left_slab[5:-5, 5:-5, -1].all()
    assert not found.left_slab[5:-5, 5:-5, :-1].any()


def test_many_repeats_are_aligned_in_batches(head):
    scans = [head.scan(motion=1.5, seed=seed) for seed in range(5)]
    for found, scan in zip(ck.correct_motion_jointly([scan.series for scan in scans]), scans, strict=True):
        assert worst_error_mm(found.transforms, scan.transforms, head) < 0.2


def test_separate_m0_complex_data_and_broken_voxels(head):
    scan = head.scan(motion=1.5)
    data = scan.series.data * np.exp(0.7j)
    data[40, 40, 0, 9], data[60, 70, 0, 30] = np.nan, 1e30
    found = ck.correct_motion(ck.Series(data[..., 1:], scan.z.offsets_ppm, head.affine, m0=data[..., 0]))
    assert worst_error_mm(found.transforms, scan.transforms[1:], head) < 0.2
    assert np.argwhere(~(abs(found.series.data) < 2000).all(-1)).tolist() == [[40, 40, 0], [60, 70, 0]]
    np.testing.assert_allclose(np.angle(found.series.data[50, 30]), 0.7, atol=1e-3)


def test_ghosted_dark_and_blank_frames_are_marked(scan):
    data = scan.series.data.copy()
    data[..., 8] = 0.7 * data[..., 8] + 0.3 * np.roll(data[..., 8], 30, 1)
    data[..., 40] *= 0.1
    data[..., 47] = 0
    found = ck.correct_motion(replace(scan.series, data=data))
    assert np.flatnonzero(found.corrupt).tolist() == [8, 40, 47]
    assert not found.corrected


def test_the_measured_tube_phantom_is_left_untouched(measured):
    path = measured / "epi3t/PhantomEPI.mat"
    series = ck.load(f"{path}::img_all", offsets=f"{path}::offs_all")
    assert ck.correct_motion(series).series is series
