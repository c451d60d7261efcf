import numpy as np
import pytest

from cestkit.fitting.voxels import FAILED, OUTSIDE, Solved, VoxelFit, Voxels
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every

X, NOISE, GRID = np.linspace(1, 3, 12), 0.02, (50, 40, 1)


@kernel(MODEL)
def ramp(parameters, x, constants, known, out):
    """level + exp(log_slope) gain x, where each voxel knows its gain."""
    for i in range(len(x)):
        rise = np.exp(parameters[1]) * known[0] * x[i]
        out[0, i], out[1, i], out[2, i] = every(1), rise, parameters[0] + rise


@pytest.fixture(scope="module")
def gain():
    return np.random.default_rng(0).uniform(0.5, 2, GRID)


@pytest.fixture(scope="module")
def fit(gain):
    images = 1 + 3 * gain[..., None] * X + np.random.default_rng(1).normal(0, NOISE, (*GRID, len(X)))
    images[0, 1], images[0, 2] = np.nan, images[0, 2] + 1.2
    mask = np.ones(GRID, bool)
    mask[0, 0] = False
    voxels = Voxels.of(images, mask)
    problem = Problem(ramp, X, [-2, -5], [2, 5], known=voxels.rows(gain)[:, None])
    solution = problem.solve(voxels.rows(images), [0, 0])
    level, slope = solution.parameters[:, 0], np.exp(solution.parameters[:, 1])
    reported, slopes = np.c_[level, slope], np.c_[np.ones_like(level), slope]
    return VoxelFit(
        voxels, [Solved(("level", "slope"), problem, solution, reported, slopes)], noise=np.full(GRID, NOISE)
    )


def test_each_row_gets_its_own_known_values(fit, gain):
    np.testing.assert_allclose(fit.maps["slope"][1:], 3, atol=0.08)
    known = gain.reshape(-1, 1)[:37]
    np.testing.assert_allclose(evaluate(ramp, X, np.tile([1, 0], (37, 1)), known=known), 1 + known * X, rtol=1e-6)


def test_status_tells_outside_from_failed_from_on_a_bound(fit):
    assert fit.status[0, :2, 0].tolist() == [OUTSIDE, FAILED]
    assert np.argwhere(fit.on_bound("level")).tolist() == [[0, 2, 0]]
    assert np.isnan(fit.maps["level"][0, :2]).all() and np.isnan(fit.errors["level"][0, :2]).all()


def test_covariance_is_that_of_linear_regression(fit, gain):
    for voxel in np.argwhere(fit.residual < 0.8 * NOISE)[:20]:
        design = np.c_[gain[tuple(voxel)] * X, np.ones(len(X))]
        expected = NOISE**2 * np.linalg.inv(design.T @ design)
        np.testing.assert_allclose(fit.covariance("slope", "level")[tuple(voxel)], expected, rtol=0.01)


def test_the_error_of_a_derived_quantity_matches_its_scatter(fit, gain):
    middle = fit.maps["level"] + 2 * gain * fit.maps["slope"]
    error = fit.error_of({"level": 1, "slope": 2 * gain})
    assert np.std(((middle - (1 + 6 * gain)) / error)[1:]) == pytest.approx(0.95, abs=0.08)
