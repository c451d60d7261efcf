import numpy as np
import pytest
from scipy import signal

import cestkit as ck
from cestkit.numerics.fourier import interpolation_matrix
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import blurred, inverted, noise_passed
from cestkit.reconstruction.patterns import central_block, folding, is_complete
from cestkit.reconstruction.priors import learned_edges, learned_texture, texture_share


def random(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary).astype(np.complex64)


@pytest.fixture(params=["plain", "coils", "coils, all of kz", "coils, all lines", "coils, partial echo and phase"])
def encoding(request):
    """7 x 3 lines of 6 samples, in 4 frames."""
    maps = random(7, 3, 1 if request.param == "plain" else 3, 6, seed=2)
    everything = "phase" in request.param
    phase = np.exp(1j * random(7, 3, 4, 6, seed=3).real) if everything else None
    sampled = ck.sampling_pattern((7, 3), 4, 21 if "all lines" in request.param else 9, 2)
    if "kz" in request.param:
        sampled = np.repeat(sampled[:, :1], 3, axis=1)
    return Encoding(sampled, np.arange(6) >= 2 * everything, maps, phase)


def test_the_encoding_is_the_sum_that_defines_it(encoding):
    x = random(7, 3, 4, 6)
    fy, fz, fx = (np.exp(-2j * np.pi * np.outer(*[np.arange(n) - n // 2] * 2) / n) / np.sqrt(n) for n in (7, 3, 6))
    phase = 1 if encoding.frame_phase is None else encoding.frame_phase
    full = np.einsum("ay,bz,dx,yzcx,yztx->abtcd", fy, fz, fx, encoding.sensitivities, x * phase)
    expected = full * encoding.sampled[..., None, None] * encoding.readout
    np.testing.assert_allclose(encoding.forward(x), expected, atol=1e-4)


def test_the_encoding_has_its_adjoint(encoding):
    x, k = random(7, 3, 4, 6), random(7, 3, 4, encoding.sensitivities.shape[2], 6, seed=1)
    assert np.vdot(encoding.forward(x), k) == pytest.approx(np.vdot(x, encoding.adjoint(k)), rel=1e-4)


def test_the_quick_paths_equal_forward_and_adjoint(encoding):
    basis, u = random(4, 2, seed=4), random(7, 3, 2, 6)
    expected = encoding.adjoint(encoding.forward(basis @ u))
    np.testing.assert_allclose(encoding.normal(basis @ u), expected, atol=1e-3)
    np.testing.assert_allclose(encoding.normal_in(basis)(u), basis.conj().T @ expected, atol=1e-3)


def test_the_noise_that_a_blur_passes():
    sampled, readout = ck.sampling_pattern(96, 200, 30, 8), np.arange(96) > 20
    encoding = Encoding(sampled, readout, np.ones((96, 1, 1, 96), np.complex64))
    found = blurred(encoding.adjoint(random(96, 1, 200, 1, 96)).real, 2)
    assert np.mean(found.var((0, 1, 3)) / noise_passed(sampled, readout, 2)[0]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("partitions", [1, 4])
def test_the_priors_gradient_is_that_of_its_cost(partitions):
    images, direction = (random(5, partitions, 3, 6, seed=seed).real.copy() for seed in (0, 1))
    prior = learned_edges(random(5, partitions, 3, 6, seed=2).real.copy(), np.array([1, 0.1, 0.01]))

    def cost(u):
        differences = np.stack([np.roll(u, -step, (0, 1, 3)) - u for step in prior.steps])
        return np.einsum("dyzax,yzabx,dyzbx", prior.weights * differences, prior.precision, differences) / 2

    gradient = np.zeros_like(images)
    prior.add_gradient(images, gradient)
    slope = (cost(images + direction) - cost(images - direction)) / 2  # exact for a quadratic
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize("learned", [learned_texture, lambda images: learned_edges(images, np.array([1, 0.1, 0.01]))])
def test_a_priors_curvature_is_its_response_within_a_voxel(learned):
    prior = learned(random(10, 2, 3, 7).real.copy())
    impulse, response = np.zeros((2, 10, 2, 3, 7), np.float32)
    impulse[9, 1, 2, 4] = 1
    prior.add_gradient(impulse, response)
    np.testing.assert_allclose(prior.curvature()[9, 1, :, 2, 4], response[9, 1, :, 4], rtol=1e-3)


def test_steps_are_told_from_slopes():
    radius = np.hypot(*np.indices((32, 32), np.float32) - 16)[:, None, None]
    assert texture_share(10.0 * (radius < 9), 1) == 0
    assert texture_share(10 * np.exp(-((radius / 6) ** 2)), 1) == 1


def test_the_inverse_is_lapacks():
    factors = random(2, 3, 5, 4, 9).real
    matrices = factors @ factors.swapaxes(3, 4)
    found = inverted(np.moveaxis(matrices, 2, -1).copy())
    np.testing.assert_allclose(np.moveaxis(found, -1, 2), np.linalg.inv(matrices), atol=1e-4)


@pytest.mark.parametrize(("length", "finer"), [(8, 12), (7, 10), (8, 8)])
def test_the_interpolation_is_scipys(length, finer):
    np.testing.assert_allclose(interpolation_matrix(length, finer), signal.resample(np.eye(length), finer), atol=1e-6)


KY, KZ = np.indices((48, 12))
CENTER = (abs(KY - 24) < 6) & (abs(KZ - 6) < 3)


@pytest.mark.parametrize(
    ("lines", "times", "complete"),
    [
        (KY >= 0, 1, True),
        (np.hypot((KY - 24) / 24, (KZ - 6) / 6) < 1, 1, True),
        (KY >= 12, 1, False),
        ((KY % 3 == 0) | CENTER, 3, False),
        ((KY % 2 == 0) & (KZ % 2 == 0) | CENTER, 4, False),
        (((KY + KZ) % 2 == 0) & (KZ >= 0), 2, False),
        (((KY % 4 == 1) | (abs(KY - 24) < 6))[:, :1], 4, False),
        (ck.sampling_pattern((48, 12), 1, 200, 30)[..., 0], 1, False),
    ],
)
def test_patterns_are_recognized(lines, times, complete):
    sampled = np.repeat(lines[..., None], 3, axis=2)
    assert (folding(sampled), is_complete(sampled, np.ones(8, bool))) == (times, complete)


def test_the_central_block():
    assert central_block(CENTER) == (slice(19, 30), slice(4, 9))
    assert central_block(KY >= 0, 8) == (slice(20, 28), slice(2, 10))
    assert CENTER[central_block(~CENTER)].size == 0
