"""Weighted total variation, joint over channels, by the primal-dual method of Chambolle and Pock.

Images are complex64 (channel, z, y, x) with periodic edges.
"""

from collections.abc import Callable

import numpy as np

from cestkit.numerics.jit import kernel


def gradient_size(images: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """(z, y, x): the norm of the forward differences, each times its axis' scale, over all channels."""
    differences = (s * (np.roll(images, -1, axis) - images) for axis, s in zip((1, 2, 3), scales, strict=True) if s)
    return np.sqrt(sum(np.square(abs(d)).sum(0) for d in differences))


def minimize_tv(
    proximal: Callable[[np.ndarray], np.ndarray],
    images: np.ndarray,
    weight: np.ndarray,
    scales: np.ndarray,
    step: float,
    tolerance: float,
    most: int,
) -> tuple[np.ndarray, list[float]]:
    """Minimize f(u) + Σ weight |∇u| from `images`, given the proximal map of `step` times f.

    Stops when a step changes the images by less than `tolerance` of their norm. Returns those changes too.
    """
    scales = scales.astype(np.float32)
    dual = np.zeros((2 + bool(scales[0]), *_floats(images).shape), np.float32)
    dual_step = np.float32(1 / (4 * step * np.square(scales).sum()))
    ahead, changes = images.copy(), []
    for _ in range(most):
        _ascend(_floats(ahead), dual, weight, scales * dual_step)
        _descend(_floats(images), dual, scales * np.float32(step), _floats(ahead))
        before, images = images, np.ascontiguousarray(proximal(ahead))
        changes.append(_extrapolate(_floats(images).ravel(), _floats(before).ravel(), _floats(ahead).ravel()))
        if changes[-1] < tolerance and len(changes) > 5:
            break
    return images, changes


def _floats(images: np.ndarray) -> np.ndarray:
    """Real and imaginary parts interleaved along x, so that a neighbor in x is two elements away."""
    return images.view(np.float32)


@kernel(fastmath=True)
def _ascend(u: np.ndarray, dual: np.ndarray, weight: np.ndarray, steps: np.ndarray) -> None:
    """Add the gradient to `dual` (x, y[, z] parts), and project it on the ball of radius `weight`."""
    channels, nz, ny, nx = u.shape
    norm = np.empty(nx, np.float32)
    for z in range(nz):
        for y in range(ny):
            for i in range(nx):
                norm[i] = 0
            for c in range(channels):
                for i in range(nx - 2):
                    dual[0, c, z, y, i] += steps[2] * (u[c, z, y, i + 2] - u[c, z, y, i])
                for i in range(nx - 2, nx):
                    dual[0, c, z, y, i] += steps[2] * (u[c, z, y, i + 2 - nx] - u[c, z, y, i])
                for part in range(1, len(dual)):
                    beside = u[c, z, (y + 1) % ny] if part == 1 else u[c, (z + 1) % nz, y]
                    size = steps[2 - part]
                    for i in range(nx):
                        dual[part, c, z, y, i] += size * (beside[i] - u[c, z, y, i])
                for part in range(len(dual)):
                    for i in range(nx):
                        norm[i] += dual[part, c, z, y, i] * dual[part, c, z, y, i]
            for x in range(nx // 2):
                radius = weight[z, y, x]
                norm[2 * x] = norm[2 * x + 1] = radius / max(np.sqrt(norm[2 * x] + norm[2 * x + 1]), radius)
            for part in range(len(dual)):
                for c in range(channels):
                    for i in range(nx):
                        dual[part, c, z, y, i] *= norm[i]


@kernel(fastmath=True)
def _descend(u: np.ndarray, dual: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    """`u` plus the divergence of `dual`."""
    channels, nz, ny, nx = u.shape
    for c in range(channels):
        for z in range(nz):
            for y in range(ny):
                for i in range(2):
                    out[c, z, y, i] = u[c, z, y, i] + steps[2] * (dual[0, c, z, y, i] - dual[0, c, z, y, i + nx - 2])
                for i in range(nx - 2):
                    out[c, z, y, i + 2] = u[c, z, y, i + 2] + steps[2] * (dual[0, c, z, y, i + 2] - dual[0, c, z, y, i])
                for part in range(1, len(dual)):
                    beside = dual[1, c, z, y - 1] if part == 1 else dual[2, c, z - 1, y]
                    size = steps[2 - part]
                    for i in range(nx):
                        out[c, z, y, i] += size * (dual[part, c, z, y, i] - beside[i])


@kernel(fastmath=True)
def _extrapolate(new: np.ndarray, old: np.ndarray, out: np.ndarray) -> float:
    """out = 2 new - old. Returns |new - old| / |new|."""
    change = size = np.float32(0)
    for i in range(len(new)):
        out[i] = new[i] + new[i] - old[i]
        change += (new[i] - old[i]) * (new[i] - old[i])
        size += new[i] * new[i]
    return np.sqrt(change / (size + 1e-30))
