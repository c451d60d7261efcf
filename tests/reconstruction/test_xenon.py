from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from cestkit.simulation.coils import acquire


def random(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary


def centered_fft(images):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, (0, 1, 2)), axes=(0, 1, 2), norm="ortho"), (0, 1, 2))


def error(result, truth):
    return np.linalg.norm(result.series.data - truth) / np.linalg.norm(truth)


def test_fft_gives_orthonormal_magnitudes_combined_over_coils():
    images = random(9, 8, 3, 4, 2)
    found = ck.reconstruct(ck.KSpace(centered_fft(images), np.ones((8, 3, 4)), np.arange(4)), method="fft")
    np.testing.assert_allclose(found.series.data, np.linalg.norm(images, axis=4), atol=1e-5)


def test_svt_recovers_an_exactly_low_rank_matrix():
    images = (random(16 * 32, 2) @ random(2, 60, seed=1)).reshape(16, 32, 1, 60)
    found = ck.reconstruct(
        ck.KSpace(centered_fft(images), ck.sampling_pattern(32, 60, 18, 0), np.linspace(-5, 5, 60)), method="svt"
    )
    assert found.converged
    assert error(found, abs(images)) < 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 33, "lines": 12, "center_lines": 5},
        {"noise": 0.005},
        {"noise": 0.1},
        {"center_lines": 0},
        {"center_lines": 2},
        {"lines": 64},
    ],
    ids=str,
)
def test_the_default_has_under_a_third_of_svts_error(options):
    scan = ck.simulate_xenon(**options)
    found = ck.reconstruct(scan.kspace)
    assert error(found, scan.truth) < error(ck.reconstruct(scan.kspace, method="svt"), scan.truth) / 3
    assert found.converged
    assert found.misfit == pytest.approx(found.expected_misfit, rel=0.15)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_the_scale_does_not_matter(scale):
    kspace = ck.simulate_xenon(size=32, lines=12, center_lines=5).kspace
    scaled = ck.reconstruct(replace(kspace, data=kspace.data * scale)).series.data
    np.testing.assert_allclose(scaled / scale, ck.reconstruct(kspace).series.data, atol=1e-3)


def test_faint_anatomy_gains_from_the_prior_on_patches(monkeypatch):
    rough = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 48, 48, 1)), (0, 1.5, 1.5, 0), mode="wrap")
    level, rate = np.exp(rough / rough.std() * np.array([0.5, 0.2])[:, None, None, None])[..., None]
    series = ck.Series(6 * level * np.exp(-rate * np.arange(12) / 4), np.arange(12), nucleus="13C")
    kspace = acquire(series, ck.sampling_pattern(48, 12, 16, 8), coils=1, noise=1)
    slopes = ck.reconstruct(kspace)
    monkeypatch.setattr("cestkit.reconstruction.subspace.texture_share", lambda *_: 0)
    stairs = ck.reconstruct(kspace)
    assert slopes.used_texture and not stairs.used_texture
    assert error(slopes, series.data) ** 2 < 0.85 * error(stairs, series.data) ** 2


def test_a_spot_with_an_agent_of_its_own_keeps_its_effect():
    """The spot is too small to show in the components, and its line lies in a single frame."""
    clean = ck.simulate_xenon(lines=64, noise=0).kspace
    plain = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(clean.data, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1)) * 1.7
    spot = np.hypot(*(np.indices((64, 64)) - np.array([31, 43])[:, None, None])) < 2.5
    marked = plain.copy()
    marked[spot, :, 2] *= 0.15
    kept = []
    for seed in range(3):
        sampled, noise = ck.sampling_pattern(64, 17, 22, 9, seed=seed), 0.04 * random(64, 64, 1, 17, 1, seed=seed)
        a, b = (
            ck.reconstruct(replace(clean, data=centered_fft(images) + noise, sampled=sampled)).series.data
            for images in (plain, marked)
        )
        kept.append((a - b)[spot, :, 2].mean() / (abs(plain) - abs(marked))[spot, :, 2].mean())
    assert np.mean(kept) > 0.75


@pytest.mark.parametrize("spelling", ["SVT", " svt"])
def test_a_method_is_run_however_it_is_spelled(spelling):
    kspace = ck.simulate_xenon(size=32, lines=12, center_lines=5).kspace
    found = ck.reconstruct(kspace, method=spelling)
    assert found.method == "svt"
    np.testing.assert_array_equal(found.series.data, ck.reconstruct(kspace, method="svt").series.data)


def test_zero_filling_says_so():
    sparse, full = ck.simulate_xenon().kspace, ck.simulate_xenon(lines=64).kspace
    rim = replace(full, sampled=full.sampled & (abs(np.arange(64) - 32) < 24)[:, None, None])
    fixed = replace(full, sampled=np.repeat(ck.sampling_pattern(64, 1, 40, 16), 17, axis=2))
    assert [ck.reconstruct(k, method="fft").zero_filled for k in (sparse, full, rim)] == [True, False, False]
    assert [ck.reconstruct(k, method="svt").zero_filled for k in (sparse, fixed)] == [False, True]
    assert repr(ck.reconstruct(sparse, method="fft")) == "Reconstruction(fft, 34% of the lines, zero-filled)"


def test_the_papers_snr_gains():
    def snrs(method, size, lines):
        scans = [ck.simulate_xenon(size=size, lines=lines, seed=seed) for seed in range(3)]
        plain = [ck.reconstruct(scan.kspace, method=method).series for scan in scans]
        filtered = [ck.denoise(series, method="pca", rank=2, center="voxel").series for series in plain]
        return [
            ck.snr(series, scans[0].inner | scans[0].outer, scans[0].background).mean for series in (plain, filtered)
        ]

    small, full, sparse = snrs("fft", 32, 32), snrs("fft", 64, 64), snrs("svt", 64, 22)
    assert (small[1] / small[0], sparse[0] / full[0], sparse[1] / full[0]) == pytest.approx((2.2, 2.5, 4.9), rel=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda k, s: (0 * k, s), "empty"),
        (lambda k, s: (k.real, s), "complex"),
        (lambda k, s: (k, s[1:]), "shape"),
        (lambda k, s: (k * s, np.ones_like(s)), "marked as sampled"),
        (lambda k, s: (k * np.nan, s), "NaN"),
        (lambda k, s: (k, s & (np.arange(4) != 2)), "Frame 2"),
        (lambda k, s: (k[..., :3], s), "4 offsets but 3 frames"),
    ],
)
def test_inconsistent_kspace_is_refused(change, message):
    with pytest.raises(ck.CestError, match=message):
        ck.KSpace(*change(random(8, 8, 1, 4), ck.sampling_pattern(8, 4, 4, 2)), np.arange(4))


def test_variable_flip_angles_give_every_line_the_same_signal():
    angles = np.radians(ck.flip_angles_deg(22))
    remaining = np.r_[1, np.cumprod(np.cos(angles))[:-1]]
    np.testing.assert_allclose(remaining * np.sin(angles), 1 / np.sqrt(22))
    assert ck.signal_per_line(22) == pytest.approx(1 / np.sqrt(22))


def test_the_pattern_and_its_table():
    sampled = ck.sampling_pattern(64, 17, 22, 9)
    assert (sampled.sum((0, 1)) == 22).all()
    assert np.flatnonzero(sampled.all(-1)).tolist() == list(range(28, 37))
    rows = [row for row in ck.acquisition_table(sampled) if row["frame"] == 3]
    assert [row["ky"] + 32 for row in rows] == np.flatnonzero(sampled[:, 0, 3]).tolist()
    assert rows[-1]["flip_angle_deg"] == 90
    with pytest.raises(ck.CestError, match="central lines"):
        ck.sampling_pattern(64, 17, 8, 9)


def test_regular_undersampling_is_not_passed_off_as_reconstructed():
    kspace = ck.simulate_xenon(lines=64).kspace
    with pytest.raises(ck.CestError, match="parallel imaging"):
        ck.reconstruct(replace(kspace, sampled=kspace.sampled & (np.arange(64) % 2 == 0)[:, None, None]))
