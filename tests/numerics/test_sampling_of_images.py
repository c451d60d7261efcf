import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.stats import rice

import cestkit as ck
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.filters import blur
from cestkit.numerics.interpolate import sample_rows
from cestkit.numerics.regrid import regrid
from cestkit.numerics.rician import remove_rician_bias
from cestkit.numerics.rigid import rigid_matrices, rotation_vectors
from cestkit.numerics.splines import interpolating_spline, resample, sample_with_gradient

VOLUME = np.random.default_rng(0).random((16, 14, 12)).astype(np.float32)
MATRIX = rigid_matrices(np.array([[0.4, -0.3, 0.2]]), np.array([[0.02, -0.03, 0.05]]), np.array([8, 7, 6]))[0]


@pytest.mark.parametrize("turn", [[0, 0, 0], [1e-9, 0, 0], [0.02, -0.03, 0.05], [1.5, -2, 1]])
def test_rigid_matrices_match_scipy(turn):
    matrices = rigid_matrices(np.zeros((1, 3)), np.array([turn], float), np.zeros(3))
    np.testing.assert_allclose(matrices[0, :3, :3], Rotation.from_rotvec(turn).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(rotation_vectors(matrices)[0], turn, atol=1e-12)


def test_blur_and_resampling_match_scipy():
    np.testing.assert_allclose(
        blur(VOLUME, (1, 0, 2)), ndimage.gaussian_filter(VOLUME, (1, 0, 2), mode="constant"), atol=1e-6
    )
    out = np.empty_like(VOLUME)
    resample(interpolating_spline(VOLUME), MATRIX, out)
    inner = np.s_[2:-2, 2:-2, 2:-2]
    np.testing.assert_allclose(out[inner], ndimage.affine_transform(VOLUME, MATRIX, mode="nearest")[inner], atol=1e-5)


def test_a_single_slice_is_resampled_in_its_plane():
    turn = rigid_matrices(np.array([[0.4, -0.3, 0]]), np.array([[0, 0, 0.05]]), np.array([8, 7, 0]))[0]
    out = np.empty_like(VOLUME[..., :1])
    resample(interpolating_spline(VOLUME[..., :1]), turn, out)
    expected = ndimage.affine_transform(VOLUME[..., 0], turn[:2, [0, 1, 3]], mode="nearest")
    np.testing.assert_allclose(out[2:-2, 2:-2, 0], expected[2:-2, 2:-2], atol=1e-5)


@pytest.mark.parametrize("slices", [1, 12])
def test_spline_gradient_matches_differences(slices):
    def sampled(points):
        out = np.empty((1, 4, len(points)), np.float32)
        sample_with_gradient(interpolating_spline(VOLUME[..., :slices])[None], MATRIX[None], points, out)
        return out[0]

    points = np.random.default_rng(1).uniform(3, 8, (20, 3))
    for axis, step in enumerate(0.01 * np.eye(3)):
        np.testing.assert_allclose(
            sampled(points)[1 + axis], (sampled(points + step)[0] - sampled(points - step)[0]) / 0.02, atol=1e-3
        )


def test_interpolation_is_exact_for_parabolas_on_unsorted_uneven_points():
    x = np.array([3.0, -2, 0, 0.5, 1.7, -1, 0, 5])
    found = sample_rows(x, np.stack([x**2, 2 * x]), [0.2, -0.5], np.array([1.0, 0.25]))
    np.testing.assert_allclose(found, [[1.44, 0.25], [0.9, -0.5]], atol=1e-5)


def test_rician_bias_and_level_are_undone():
    signal = np.array([0.5, 1, 2, 3, 6, 20, 50, 4])
    means = np.array([[rice.mean(a) if a < 30 else a + 1 / (2 * a) for a in signal]]) * 7
    spread = 7 * np.sqrt(np.mean(2 + signal**2 - (means / 7) ** 2))
    level = remove_rician_bias(means, np.array([spread]))
    assert level[0] == pytest.approx(7, rel=0.01)
    np.testing.assert_allclose(means[0] / 7, signal, atol=0.05)


def test_groups_partition_the_rows_and_keep_unlike_ones_apart():
    features = np.random.default_rng(0).normal(size=(6000, 3)).astype(np.float32)
    features[:3000] += 50
    groups = like_groups(features, 50, np.random.default_rng(0))
    assert sorted(np.concatenate(groups)) == list(range(6000))
    assert 80 < len(groups) < 160
    assert all(len(set(group < 3000)) == 1 for group in groups)


def test_regridding_follows_the_affines():
    target = ck.Volume(np.zeros((8, 8, 2)), np.diag([1.0, 1, 1, 1]))
    flipped = np.array([[-2.0, 0, 0, 8], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    world_x = np.broadcast_to((8 - 2.0 * np.arange(5))[:, None, None], (5, 3, 2))
    found = regrid(ck.Volume(world_x, flipped), target)
    np.testing.assert_allclose(found[:, 2, 1], np.arange(8), atol=1e-6)
    assert np.isnan(found[:, 6:]).all()
    flipped[0, 3] = 500
    with pytest.raises(ck.CestError, match="overlap"):
        regrid(ck.Volume(world_x, flipped), target)
    with pytest.raises(ck.CestError, match="geometry"):
        regrid(ck.Volume(world_x), target)
