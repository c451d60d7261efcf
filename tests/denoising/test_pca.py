import numpy as np
import pytest

import cestkit as ck
from cestkit.denoising.rank import choose_rank

X = np.linspace(-5, 5, 40)


def rank_five(noise=0.01, grid=(40, 30, 1)):
    rng = np.random.default_rng(0)
    return 1 + 0.1 * rng.normal(size=(*grid, 5)) @ rng.normal(size=(5, 40)) + rng.normal(0, noise, (*grid, 40))


def test_breitlings_equations():
    data, mask = rank_five(), np.zeros((40, 30, 1), bool)
    mask[:30] = True
    found = ck.denoise(ck.ZSpectra(data, X), method="pca", mask=mask)
    centered = data[mask] - data[mask].mean(0)
    _, singular, basis = np.linalg.svd(centered, full_matrices=False)
    assert found.rank == 5 == min(range(1, 40), key=lambda i: (singular[i:] ** 2).sum() / (40 - i) ** 5)
    np.testing.assert_allclose(found.eigenvalues, singular**2 / 39, rtol=1e-4)
    np.testing.assert_allclose(
        found.series.data[mask], centered @ basis[:5].T @ basis[:5] + data[mask].mean(0), atol=1e-5
    )
    np.testing.assert_array_equal(found.series.data[~mask], data[~mask].astype(np.float32))
    assert np.median(found.noise[mask]) == pytest.approx(0.01, rel=0.15)


def test_doepferts_equations_with_the_voxel_by_voxel_covariance():
    data = rank_five(grid=(12, 10, 1))
    x = data.reshape(-1, 40)
    centered = x - x.mean(1, keepdims=True)
    values, vectors = np.linalg.eigh(centered @ centered.T / 39)
    p = vectors[:, -2:].T
    found = ck.denoise(ck.Series(data, X), method="pca", rank=2, center="voxel")
    np.testing.assert_allclose(
        found.series.data.reshape(-1, 40), p.T @ (p @ centered) + x.mean(1, keepdims=True), atol=1e-5
    )
    np.testing.assert_allclose(found.eigenvalues[:5] / found.eigenvalues[0], values[:-6:-1] / values[-1], rtol=1e-4)


def test_the_other_rank_rules():
    values = np.r_[1e4, 900, 50, np.linspace(1.2, 0.8, 30)]
    assert choose_rank(values, "median") == 3
    assert choose_rank(values, "nelson") == 4  # the first that lies on the line


@pytest.mark.parametrize("rule", ["malinowski", "median"])
@pytest.mark.parametrize(
    "change", ["scaled down", "scaled up", "offset", "integer", "constant", "duplicate", "interpolated"]
)
def test_the_rank_survives_awkward_data(rule, change):
    data = rank_five()
    if change == "constant":
        data[..., 7] = 1
    if change in ("duplicate", "interpolated"):
        data[..., 7] = data[..., 8]
    if change == "interpolated":
        data[..., :-1] = 0.8 * data[..., :-1] + 0.2 * data[..., 1:]
    data = {
        "scaled down": data * 1e-6,
        "scaled up": data * 1e6,
        "offset": data * 100 + 1e4,
        "integer": (data * 1000).astype(np.int16),
    }.get(change, data)
    assert ck.denoise(ck.Series(data, X), method="pca", rank=rule).rank in (
        (5, 6, 7, 8) if change in ("duplicate", "interpolated") else (5,)
    )


def test_noise_free_input_comes_back():
    data = rank_five(noise=0)
    np.testing.assert_allclose(ck.denoise(ck.ZSpectra(data, X), method="pca").series.data, data, atol=1e-5)


@pytest.mark.parametrize(
    ("part", "options"), [(np.s_[:3, :3], {}), (np.s_[..., :3], {}), (np.s_[..., :7], {}), (np.s_[...], {"rank": 40})]
)
def test_too_little_data_is_refused(part, options):
    data = rank_five()[part]
    with pytest.raises(ck.UnsupportedError):
        ck.denoise(ck.Series(data, X[: data.shape[3]]), method="pca", **options)
