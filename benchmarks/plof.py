"""Times PLOF beside the same model in SciPy, and prints a Markdown table.

    python benchmarks/plof.py

SciPy gets the same data, starts, bounds and free parameters, and an analytic Jacobian. Times are CPU seconds on one
thread; cestkit's include finding the shared line shapes, and the maps with their errors.
"""

import time

import numpy as np
from scipy.optimize import least_squares
from tables import show

import cestkit as ck
from cestkit.fitting.plof.model import PlofModel, load_plof_model

GRID, PEER_VOXELS, NOISE = (100, 100, 1), 100, 0.002
SCANS = {  # offsets, protocol, and the true background and pools
    "brain": (
        np.r_[np.arange(8, 4, -0.2), np.arange(4, 0.99, -0.06)],
        {"larmor_mhz": 400, "b1_ut": 1.6, "saturation_s": 2},
        [1.4, -0.02, 1.4, 0.9, 0.12, 1.5, 3.5, 0.07, 1.2, 2.7, 0.14, 0.8, 2.0],
    ),
    "muscle": (
        np.linspace(1.3, 3.5, 50),
        {"larmor_mhz": 128, "b1_ut": 0.6, "saturation_s": 0.8},
        [0.95, 0, 1.5, 0.4, 0.04, 0.5, 2.5, 0.04, 0.9, 1.95],
    ),
}


def z_and_jacobian(p: np.ndarray, x: np.ndarray, tilted_r1: np.ndarray, t: float) -> tuple[np.ndarray, np.ndarray]:
    wing = 1 / (x * x + p[3] ** 2 / 4)
    amplitude, width, center = p[4::3, None], p[5::3, None], p[6::3, None]
    u = 2 * (x - center) / width
    shape = 1 / (1 + u * u)
    rate = p[0] + p[1] * x + p[2] * wing + (amplitude * shape).sum(0)
    steady, left = tilted_r1 / rate, np.exp(-rate * t)
    slopes = np.empty((len(p), len(x)))
    slopes[0], slopes[1], slopes[2], slopes[3] = 1, x, wing, -p[2] * p[3] / 2 * wing * wing
    by_center = 4 * amplitude * shape * shape * u / width
    slopes[4::3], slopes[5::3], slopes[6::3] = shape, by_center * u / 2, by_center
    return steady + (1 - steady) * left, slopes.T * (-(1 - left) * steady / rate - (1 - steady) * left * t)[:, None]


def scipy_residual(row: np.ndarray, model: PlofModel, x: np.ndarray, tilted_r1: np.ndarray, t: float) -> float:
    values, lower, upper = np.array(list(model.parameters.values())[1:]).T
    free = lower < upper

    def evaluated(fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values[free] = fitted
        return z_and_jacobian(values, x, tilted_r1, t)

    found = least_squares(
        lambda p: evaluated(p)[0] - row, values[free], lambda p: evaluated(p)[1][:, free], (lower[free], upper[free])
    )
    return float(np.sqrt(np.mean(found.fun**2)))


def compare(name: str) -> tuple[object, ...]:
    x, protocol, true = SCANS[name]
    model, random = load_plof_model(name), np.random.default_rng(0)
    b1_ppm, t = 42.5764 * protocol["b1_ut"] / protocol["larmor_mhz"], protocol["saturation_s"]
    tilted_r1 = x * x / (x * x + b1_ppm**2) / model.t1_s
    scales = np.ones((np.prod(GRID), len(true)))
    varied = [0, 2, *range(4, len(true), 3)]
    scales[:, varied] = random.uniform(0.7, 1.3, (len(scales), len(varied)))
    rows = np.array([z_and_jacobian(scale * true, x, tilted_r1, t)[0] for scale in scales])
    rows += random.normal(0, NOISE, rows.shape)
    z = ck.ZSpectra(rows.reshape(*GRID, -1), x, b0_ppm=np.zeros(GRID), **protocol)

    for _ in range(2):  # the first pass loads the kernels
        start = time.process_time()
        fit = ck.fit_plof(z, model=model)
        for pool in model.pools:
            fit.effect(pool), fit.effect_error(pool)
        ours = (time.process_time() - start) / len(rows)
    start = time.process_time()
    residuals = [scipy_residual(row, fit.model, x, tilted_r1, t) for row in rows[:PEER_VOXELS]]
    theirs = (time.process_time() - start) / PEER_VOXELS
    worst = np.max(fit.residual.ravel()[:PEER_VOXELS] / residuals)
    return name, len(x), ours * 1e6, round(theirs * 1e6), round(theirs / ours), f"{worst:.4f}"


if __name__ == "__main__":
    with ck.threads(1):
        show(
            "Model | Offsets | cestkit (µs a voxel) | SciPy (µs a voxel) | Times as fast | Worst ratio of residuals",
            map(compare, SCANS),
        )
