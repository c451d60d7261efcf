from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

import cestkit as ck
from tests.builders import OFFSETS, POOLS, lorentzian_z, raw, squared_error, with_rician_noise


def worst_error_mm(found, true, head):
    points = np.c_[np.argwhere(head.brain)[::20], np.ones(len(np.argwhere(head.brain)[::20]))] @ head.affine.T
    return np.linalg.norm(points @ (found - true).swapaxes(1, 2), axis=-1).mean(1).max()


def drawn_head(poses, offsets, affine, grid):
    """A head made of formulas, which are evaluated anew at each frame's moved positions. Nothing is resampled.

    Each pose has an offset, or a list of them.
    """
    rng = np.random.default_rng(0)
    waves, phases = rng.normal(0, 0.22, (3, 24)).astype(np.float32), rng.uniform(0, 7, 24).astype(np.float32)
    world = np.c_[np.indices(grid).reshape(3, -1).T, np.ones(np.prod(grid))] @ affine.T
    frames = []
    for pose, offset in zip(poses, offsets, strict=True):
        at = (world @ np.linalg.inv(pose).T)[:, :3].astype(np.float32)
        inside = expit(30 * (1 - np.linalg.norm(at / [60, 72, 70], axis=1)))
        white = expit(0.8 * np.cos(at @ waves + phases).sum(1))
        from_water = np.float32(offset).reshape(-1, 1) - 0.3 * np.sin(at[:, 0] / 50 + at[:, 1] / 70)
        gray_z, white_z = (lorentzian_z(from_water, POOLS | {"mt": (mt, 35, -2.2)}) for mt in (0.08, 0.18))
        frames.extend(inside * (1000 * (1 - white) * gray_z + 750 * white * white_z))
    return np.stack(frames, -1).reshape(*grid, -1), world[:, :3]


def shifted(images, voxels):
    """Frame by frame, which is several times as fast as in four dimensions."""
    return np.stack([ndimage.shift(frame, voxels, mode="nearest") for frame in np.moveaxis(images, -1, 0)], -1)


@pytest.mark.parametrize("size", [1, 4])
def test_poses_are_found_through_the_water_dip(size):
    grid, offsets, rng = (60, 70, 10), np.r_[-300, OFFSETS], np.random.default_rng(size)
    affine = nib.affines.from_matvec(np.diag([2.5, 2.5, 3]), [-74, -86, -13.5])
    progress = np.linspace(0, 1, len(offsets))[:, None]
    path = size * (progress * [0.5, -0.4, 0.3, 0.3, -0.2, 0.6] + (progress > 0.6) * [-0.2, 0.3, 0.2, 0, 0.2, -0.2])
    poses = [nib.affines.from_matvec(nib.eulerangles.euler2mat(*np.radians(row[3:])), row[:3]) for row in path]
    moved, world = drawn_head(poses, offsets, affine, grid)
    still, _ = drawn_head([np.eye(4)], [offsets], affine, grid)
    noisy = np.hypot(moved + rng.normal(0, 7, moved.shape), rng.normal(0, 7, moved.shape))

    found = ck.correct_motion(ck.Series(noisy, offsets, affine))
    assert found.corrected and not found.in_plane and not found.corrupt.any()
    head = still[..., 0] > 500
    points = np.c_[world[head.ravel()], np.ones(head.sum())]
    errors_mm = np.linalg.norm(points @ (found.transforms - poses).swapaxes(1, 2), axis=-1).mean(1)
    assert errors_mm.max() < 0.25 * size**0.5  # a tenth of a voxel
    inner = ndimage.binary_erosion(head, iterations=2)
    assert squared_error(found.series.data, still, inner) < 0.5 * squared_error(noisy, still, inner)


def test_a_still_head_is_left_untouched(slab):
    series = slab.scan(motion=0).series
    found = ck.correct_motion(series)
    assert found.series is series
    np.testing.assert_array_equal(found.transforms, np.tile(np.eye(4), (55, 1, 1)))


def test_one_slice_without_geometry_is_registered_in_voxels_to_an_m0_that_comes_last(scan):
    data = scan.series.data[..., ::-1].copy()
    data[..., :20] = shifted(data[..., :20], (1.5, -0.5, 0))
    found = ck.correct_motion(ck.Series(data, scan.series.offsets_ppm[::-1]))
    assert (found.unit, found.in_plane) == ("voxels", True)
    np.testing.assert_allclose(found.shifts[:20], [[1.5, -0.5, 0]] * 20, atol=0.1)
    np.testing.assert_allclose(found.shifts[20:], 0, atol=0.1)


def test_series_are_registered_to_the_first_and_voxels_that_left_are_marked(slab):
    first, second = slab.scan(0.6, motion=0).series, slab.scan(0.9, motion=0, seed=1).series
    second = replace(second, data=shifted(second.data, (0.6, 0, 0.7)))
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


def test_a_still_slice_with_many_offsets_does_not_move_in_the_dip(small_scan):
    head, offsets = small_scan.head, np.linspace(-10, 10, 400)
    z = lorentzian_z(offsets - np.nan_to_num(head.b0_ppm)[..., None], {"water": (0.85, 1.3, 0), "mt": (0.12, 35, -2)})
    data = with_rician_noise(raw(z, head.m0[..., None]), 0.01 * head.m0[head.brain].mean())
    motion = ck.correct_motion(ck.Series(data, np.r_[-300, offsets]))
    assert motion.displacement.max() < 0.035
