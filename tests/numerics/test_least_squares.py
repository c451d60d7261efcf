import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import curve_fit

import cestkit as ck
from cestkit.fitting.hyperpolarized import depolarization
from cestkit.fitting.lorentzian.kernel import lorentzians
from cestkit.fitting.t1 import recovery
from cestkit.fitting.wasabi import wasabi
from cestkit.numerics.least_squares import Problem, evaluate

X = np.linspace(0.05, 3, 31)


def wasabi_formula(x, c, d, b1, b0):
    f, delta = 0.9 * b1, x - b0
    return abs(c - d * f**2 / (f**2 + delta**2) * np.sin(2.0 * np.hypot(f, delta)) ** 2)


MODELS = {
    "line": (lorentzians, [0], [1, 0.6, 0.8, 1.4], lambda x, b, a, w, c: b - a / (1 + 4 * (x - c) ** 2 / w**2)),
    "flat top": (
        lorentzians,
        [0.2],
        [1, 0.6, 0.8, 1.4],
        lambda x, b, a, w, c: b - a / (1 + 4 * np.maximum(abs(x - c) - 0.2, 0) ** 2 / w**2),
    ),
    "xenon": (
        depolarization,
        [0],
        [0.1, 1.5, 0.8, 1.4],
        lambda x, b, a, w, c: np.exp(b - a / (1 + 4 * (x - c) ** 2 / w**2)),
    ),
    "wasabi": (wasabi, [0.9, 2.0], [0.9, 1.5, 1.1, 1.3], wasabi_formula),
    "recovery": (recovery, [], [1, 1.8, 0.9], lambda x, a, b, t1: abs(a - b * np.exp(-x / t1))),
}


@pytest.mark.parametrize("name", MODELS)
def test_curve_minimum_and_errors_match_scipy(name):
    """SciPy differentiates numerically, so equal errors also prove each kernel's derivatives."""
    model, constants, truth, formula = MODELS[name]
    np.testing.assert_allclose(evaluate(model, X, [truth], constants)[0], formula(X, *truth), atol=2e-6)
    data = formula(X, *truth) + np.random.default_rng(0).normal(0, 0.005, (20, len(X)))
    problem = Problem(model, X, np.full(len(truth), -100), np.full(len(truth), 100), constants)
    found = problem.solve(data, 1.03 * np.array(truth))
    errors = problem.standard_errors(found.parameters, np.full(20, 0.005))
    covariances = problem.covariance(found.parameters, np.full(20, 0.005))
    assert found.converged.all()
    for row, parameters, error, ours in zip(data, found.parameters, errors, covariances, strict=True):
        expected, covariance = curve_fit(formula, X, row, truth, np.full(len(X), 0.005), absolute_sigma=True)
        np.testing.assert_allclose(parameters, expected, atol=5e-4)
        np.testing.assert_allclose(error, np.sqrt(np.diag(covariance)), rtol=0.02)
        np.testing.assert_allclose(ours / np.outer(error, error), covariance / np.outer(error, error), atol=0.04)


def test_bounds_shifts_and_weights_match_scipy():
    _, _, truth, formula = MODELS["line"]
    data, weights = formula(X - 0.3, *truth), np.linspace(0.2, 1, len(X))
    lower, upper = [0, 0, 0.1, 0], [2, 0.5, 3, 3]
    problem = Problem(lorentzians, X, lower, upper, [0], np.array([0.3]), weights[None])
    expected = curve_fit(formula, X - 0.3, data, [1, 0.3, 1, 1], 1 / weights, bounds=(lower, upper))[0]
    found = problem.solve(data[None], [1, 0.3, 1, 1]).parameters[0]
    assert found[1] == 0.5
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_row_does_not_depend_on_its_company_or_the_thread_count():
    data = MODELS["line"][3](X, 1, 0.6, 0.8, 1.4) + np.random.default_rng(0).normal(0, 0.02, (3000, len(X)))
    problem = Problem(lorentzians, X, [0, 0, 0.1, 0], [2, 1, 3, 3], [0])
    with ck.threads(1):
        alone = problem.solve(data[1::2], [1, 0.3, 1, 1]).parameters
    data[::4], data[2::4] = np.nan, 1e30
    with ck.threads(3):
        together = problem.solve(data, [1, 0.3, 1, 1])
    np.testing.assert_array_equal(together.parameters[1::2], alone)
    assert not np.isfinite(together.cost[::2]).any()


def test_a_second_process_compiles_nothing_and_an_import_loads_nothing():
    evaluate(lorentzians, [0], [[1, 1, 1, 0]], [0])
    code = (
        "from cestkit.numerics.levenberg import values; from cestkit.fitting.lorentzian.kernel import lorentzians;"
        "from cestkit.numerics.least_squares import evaluate; assert not values.signatures + lorentzians.signatures;"
        "evaluate(lorentzians, [0], [[1, 1, 1, 0]], [0]);"
        "assert all(k.stats.cache_hits and not k.stats.cache_misses for k in (values, lorentzians))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_kernels_cache_in_the_users_folder_where_the_install_is_read_only(tmp_path):
    (tmp_path / "module.py").write_text(
        "from cestkit.numerics.jit import kernel\n@kernel()\ndef f(x):\n    return x + 1\n"
    )
    (tmp_path / "__pycache__").touch()  # a file in its place stops even root from writing there
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path / "home"),
    }
    subprocess.run(
        [sys.executable, "-c", "import module; assert module.f(1) == 2"], cwd=tmp_path, env=environment, check=True
    )
    assert list(tmp_path.rglob("*.nbi"))
