"""Proton scans as scanners take them. Errors are in units of the noise of one fully sampled frame."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.progress import silent
from cestkit.data.references import numbered
from cestkit.pipeline.steps.reconstruction import reconstructed
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.prepared import prepare
from cestkit.reconstruction.regional import restore_regional_means
from cestkit.simulation.coils import acquire, ring_sensitivities

SIZE, OFFSETS, COILS = 48, np.r_[-300, np.linspace(-5, 5, 19)], 6
LINE = np.arange(SIZE)
CALIBRATION = abs(LINE - 23.5) < 6
RANDOM = ck.sampling_pattern(SIZE, len(OFFSETS), 16, 8)
X, Y = (np.indices((SIZE, SIZE))[..., None, None] - SIZE // 2) / (SIZE / 2)


def head_series(slices=1):
    head = ck.make_head((SIZE, SIZE, slices), (4.4, 4.4, 5.0))
    series = head.scan(offsets_ppm=OFFSETS[1:], noise=0, motion=0).series
    return replace(series, data=series.data * np.exp(1j * (2 * X + 2 * Y**2))), head.brain


SERIES, BRAIN = head_series()
NOISE = 0.01 * abs(SERIES.data[BRAIN][:, 0]).mean()


def scan(lines, series=SERIES, coils=COILS, noise=NOISE):
    sampled = np.broadcast_to(lines.reshape(SIZE, 1, -1), (SIZE, 1, len(series.offsets_ppm)))
    return acquire(series, sampled, coils=coils, noise=noise)


def error(found, series=SERIES, brain=BRAIN):
    return np.sqrt(np.mean(np.square(found.series.data - abs(series.data))[brain])) / NOISE


@pytest.mark.parametrize(
    ("lines", "most"),
    [
        pytest.param(LINE >= 0, 0.75, id="full"),
        pytest.param(RANDOM, 1.3, id="random"),
        pytest.param(CALIBRATION | (LINE % 3 == 0), 1.2, id="regular with calibration lines"),
        pytest.param((LINE[:, None] + np.arange(20)) % 2 == 0, 1.2, id="interleaved"),
        pytest.param((LINE[:, None] % 2 == 1) | np.outer(CALIBRATION, OFFSETS < -99), 1.2, id="calibrated once"),
        pytest.param((LINE >= 12) & (CALIBRATION | (LINE % 2 == 0)), 1.2, id="regular and partial Fourier"),
    ],
)
def test_the_patterns_of_scanners(lines, most):
    found = ck.reconstruct(scan(lines))
    assert error(found) < most
    assert found.converged
    assert found.denoised
    assert found.misfit == pytest.approx(found.expected_misfit, rel=0.1)
    assert np.median(found.series.noise[BRAIN]) == pytest.approx(NOISE / np.sqrt(lines.mean()), rel=0.2)


@pytest.mark.parametrize("axis", [0, 1])
def test_partial_fourier_with_one_coil(axis):
    kspace = scan(12 * axis <= LINE, coils=1)
    kspace = replace(kspace, data=kspace.data * (12 * (1 - axis) <= LINE)[:, None, None, None, None])
    found, filled = ck.reconstruct(kspace), ck.reconstruct(kspace, method="fft")
    assert error(found) < error(filled) / 2.5
    assert "partial Fourier" in " ".join(found.notes)
    assert filled.zero_filled


def test_a_reference_scan_of_another_contrast_unfolds_a_regular_pattern():
    kspace = scan(LINE % 2 == 0)
    with pytest.raises(ck.CestError, match="central lines"):
        ck.reconstruct(kspace)
    other = replace(SERIES, data=20 * np.sqrt(abs(SERIES.data)))
    assert error(ck.reconstruct(replace(kspace, coil_reference=scan(CALIBRATION, other).data[:, :, :, 0]))) < 1.8


@pytest.mark.parametrize(("coils", "method"), [(1, "subspace"), (2, "subspace"), (6, "svt")])
def test_a_pattern_that_stays_folded_is_refused(coils, method):
    with pytest.raises(ck.CestError, match="folds the images 3 times"):
        ck.reconstruct(scan(CALIBRATION | (LINE % 3 == 0), coils=coils), method=method)


@pytest.mark.parametrize(("central", "grade", "errors"), [(0, "poor", (1.8, np.inf)), (3, "good", (0, 1.3))])
def test_a_pattern_without_enough_central_lines_gets_a_poor_verdict(central, grade, errors):
    found, account = reconstructed(scan(ck.sampling_pattern(SIZE, len(OFFSETS), 14, central)), "subspace", silent)
    assert errors[0] < error(found) < errors[1]
    assert {verdict.topic: verdict.grade for verdict in account.verdicts}["Sampling pattern"] == grade


def test_fewer_coils_at_each_position_see_the_same_object():
    part = prepare(scan(RANDOM, coils=12), slice(None))
    fewer = part.with_fewer_coils()
    assert fewer.lines.shape[3] < part.lines.shape[3]
    images, same = (abs(one.encoding.adjoint(one.lines)) for one in (part, fewer))
    assert np.sqrt(np.mean(np.square(same - images)[np.moveaxis(BRAIN, 0, -1)[:, :, None].repeat(20, 2)])) < 0.1


def test_a_phase_that_changes_from_frame_to_frame():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, len(OFFSETS)))
    wavering = replace(SERIES, data=SERIES.data * np.exp(1j * (a + 0.5 * (b * X + c * Y) + 0.2 * d * X * Y)))
    found = ck.reconstruct(scan(RANDOM, wavering))
    assert error(found) < 1.6
    assert "from frame to frame" in " ".join(found.notes)


@pytest.mark.parametrize("noise_scans", [True, False])
def test_unequal_and_correlated_noise_is_whitened(noise_scans):
    real, imaginary = np.random.default_rng(1).normal(size=(2, COILS, COILS))
    mixing = np.diag(np.geomspace(0.3, 8, COILS)) + 0.3 * (real + 1j * imaginary)
    white = scan(RANDOM)
    covariance = mixing @ mixing.conj().T if noise_scans else None
    found = ck.reconstruct(replace(white, data=white.data @ mixing.T, noise_covariance=covariance))
    shading = np.linalg.norm(ring_sensitivities(SERIES.grid, COILS) @ mixing.T, axis=-1, keepdims=True)
    assert error(replace(found, series=replace(found.series, data=found.series.data / shading))) < 1.4


def test_the_sensitivities_are_the_true_ones():
    kspace = scan(CALIBRATION | (LINE % 2 == 0), coils=12)
    ready = prepare(kspace, slice(None))
    # With the true ones, the combined image has all of the coils' signal.
    clean = scan(LINE >= 0, coils=12, noise=0).data[:, :, :, 0]
    mixing = np.linalg.lstsq(
        kspace.data[:, 24, 0].reshape(-1, 12), ready.lines[24, 0].transpose(2, 0, 1).reshape(960, -1)
    )
    images = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(clean @ mixing[0], (0, 1)), axes=(0, 1)), (0, 1))[BRAIN]
    overlap = abs((np.moveaxis(ready.encoding.sensitivities, -1, 0)[BRAIN].conj() * images).sum(-1))
    assert (overlap / np.linalg.norm(images, axis=-1)).min() > 0.999


def test_dead_and_duplicated_coils_do_no_harm():
    kspace = scan(RANDOM)
    padded = np.concatenate([kspace.data, 0 * kspace.data[..., :1], kspace.data], -1) / np.sqrt(2)
    assert error(ck.reconstruct(replace(kspace, data=padded))) < 1.4


@pytest.mark.parametrize(
    "sampled", [ck.sampling_pattern((SIZE, 6), 20, 110, 40), np.repeat(RANDOM, 3, 1)], ids=["random", "all of kz"]
)
def test_a_volume(sampled):
    series, brain = head_series(sampled.shape[1])
    kspace = acquire(series, sampled, coils=4, noise=NOISE)
    assert error(ck.reconstruct(kspace), series, brain) < 1.3


@pytest.mark.parametrize("lines", [16, SIZE])
def test_slices_each_have_their_own_pattern_and_phase(lines):
    series, brain = head_series(2)
    slices = [
        scan(ck.sampling_pattern(SIZE, 20, lines, 8, seed=z), replace(series, data=series.data[:, :, [z]] * 1j**z))
        for z in range(2)
    ]
    data, sampled = np.concatenate([k.data for k in slices], 2), np.concatenate([k.sampled for k in slices], 1)
    kspace = ck.KSpace(data, sampled, series.offsets_ppm, series.affine, separate_slices=True)
    assert error(ck.reconstruct(kspace), series, brain) < 1.3
    plain = [ck.reconstruct(k, method="fft").series.data for k in (kspace, *slices)]
    np.testing.assert_allclose(plain[0], np.concatenate(plain[1:], 2), rtol=1e-4)


@pytest.mark.parametrize("frames", [[0], [0, 3, 16]])
@pytest.mark.parametrize("step", [1, 2])
def test_too_few_frames_for_the_denoiser(frames, step):
    few = SERIES.frames(frames)
    assert error(ck.reconstruct(scan(CALIBRATION | (LINE % step == 0), few)), few) < 1.3 * step


def test_a_full_scan_is_no_worse_than_its_denoised_transform():
    kspace = scan(LINE >= 0, coils=1)
    plain = ck.denoise(ck.reconstruct(kspace, method="fft").series)
    assert error(ck.reconstruct(kspace)) <= 1.01 * error(plain)


@pytest.mark.parametrize(("lines", "coils"), [(24, 1), (16, COILS)])
def test_a_lesion_keeps_a_peak_that_no_other_tissue_has(lines, coils):
    """A dip of twice the noise in one frame, over 80 voxels."""
    lesion = np.hypot(X - 0.15, Y + 0.2)[..., 0] < 0.21
    sick = SERIES.data.copy()
    sick[lesion, 16] *= 1 - 2 * NOISE / abs(sick[lesion, 16])
    sampled = ck.sampling_pattern(SIZE, 20, lines, 8)
    well, found = (ck.reconstruct(scan(sampled, s, coils)).series.data for s in (SERIES, replace(SERIES, data=sick)))
    assert (well - found)[lesion, 16].mean() / (2 * NOISE) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("lines", [LINE >= 0, CALIBRATION | (LINE % 2 == 0)], ids=["full", "regular"])
def test_an_object_that_folds_over_the_field_of_view_gets_a_bad_verdict(lines):
    kspace = scan(lines)
    # Half a field of view away, and seen by other coils.
    ghost = np.roll(kspace.data, 3, axis=4) * (-1.0) ** LINE[:, None, None, None]
    grades = [
        reconstructed(k, "subspace", silent)[1].verdicts[0].grade
        for k in (kspace, replace(kspace, data=kspace.data + 0.4 * ghost))
    ]
    assert grades == ["good", "poor"]


def test_a_small_lesion_is_restored_and_a_small_artifact_is_not():
    """A patch whose signal wavers from frame to frame, beside one with a line in one frame. Each has 9 voxels."""
    kspace = scan(LINE >= 0, replace(SERIES, data=abs(SERIES.data)), coils=1)
    sampled, clean = kspace.sampled, np.moveaxis(abs(SERIES.data) / NOISE, 0, -1).astype(np.complex64)
    encoding = Encoding(sampled, kspace.readout, np.ones((SIZE, 1, 1, SIZE), np.complex64))
    rng, seen = np.random.default_rng(0), clean.copy()
    artifact, lesion = np.s_[10:13, :, :, 22:25], np.s_[34:37, :, 5, 22:25]
    seen[artifact] += 4 * rng.normal(size=(20, 1))
    seen[lesion] -= 8
    lines = encoding.forward(seen + rng.normal(size=(*seen.shape, 2)) @ [1, 1j]).astype(np.complex64)
    added = (restore_regional_means(encoding, encoding.adjoint(lines), clean, np.arange(20), strong=True) - clean).real
    assert np.linalg.norm(added[artifact]) < 0.4 * np.linalg.norm((seen - clean)[artifact])
    assert added[lesion].mean() == pytest.approx(-8, rel=0.2)


def test_the_result_does_not_depend_on_the_threads():
    found = []
    for count in (1, 2):
        with ck.threads(count):
            found.append(ck.reconstruct(scan(RANDOM)).series.data)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"noise_covariance": np.eye(3)}, "6 coil"),
        ({"noise_covariance": -np.eye(6)}, "positive"),
        ({"noise_covariance": np.full((6, 6), np.nan)}, "finite"),
        ({"coil_reference": np.ones((8, 8, 1, 6))}, "shape"),
        ({"coil_reference": np.zeros((48, 48, 1, 6))}, "empty"),
    ],
)
def test_unfit_coil_data_is_refused(extra, message):
    with pytest.raises(ck.CestError, match=message):
        replace(scan(RANDOM), **extra)


def test_the_methods_cite_espirit_and_name_the_denoiser_only_if_it_ran():
    for noise, has_denoiser in ((NOISE, True), (20 * NOISE, False)):
        text, references = numbered(reconstructed(scan(RANDOM, noise=noise), "subspace", silent)[1].methods)
        assert "ESPIRiT [1]" in text and references[0].startswith("Uecker")
        assert ("denoised" in text) == has_denoiser


def test_the_provenance_records_the_settings():
    assert reconstructed(scan(RANDOM), "subspace", silent)[1].facts["settings"]["most_components"] == 16
