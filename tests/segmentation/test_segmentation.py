from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import cestkit as ck
from cestkit.pipeline.quality.verdicts import verdicts
from cestkit.segmentation.morphology import opened, within
from tests.builders import OFFSETS, lorentzian_z, raw, uniform, with_rician_noise


def test_foreground_holds_the_head_and_no_background(scan):
    filled = scan.head.fractions.sum(-1)
    for data in (scan.series, ck.normalize(scan.series)):
        mask = ck.foreground(data)
        assert mask[filled > 0.9].all()
        assert mask[filled == 0].mean() < 0.002


def test_dim_tissue_is_not_taken_for_background():
    m0 = np.repeat([1000.0, 400.0], 10)[:, None, None, None]
    data = raw(uniform(lorentzian_z(OFFSETS), (20, 20, 1)), m0) + np.random.default_rng(0).normal(
        0, 5, (20, 20, 1, len(OFFSETS) + 1)
    )
    assert ck.foreground(ck.Series(data, np.r_[-300, OFFSETS])).all()


def test_scalp_removal_and_tissue_classes(slab):
    series = slab.scan(motion=0).series
    brain = ck.brain_mask(series)
    assert brain[slab.brain].mean() > 0.99
    assert not brain[slab.fractions[..., 3:].sum(-1) > 0.5].any()
    z = ck.normalize(ck.denoise(series, mask=brain).series)
    pure = brain & (slab.fractions[..., :3].max(-1) > 0.8)
    for b1_rel in (None, slab.b1_rel):
        labels = ck.label_tissue(z, brain, b1_rel=b1_rel)
        for label in (1, 2, 3):
            found, true = labels[pure] == label, slab.tissue[pure] == label
            assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93


def test_the_measured_brain_has_t1_values_that_suit_its_classes(measured):
    path = measured / "brain7t/Example_data.mat"
    series = ck.load(f"{path}::Mz_stack", offsets=f"{path}::P.SEQ.w", m0=f"{path}::M0_stack")
    brain = ck.brain_mask(series)
    labels, t1 = ck.label_tissue(ck.normalize(series), brain), ck.load_t1_map(f"{path}::T1map").data
    csf, gray, white = (np.nanmedian(t1[labels == label]) for label in (1, 2, 3))
    assert csf > 2.5 > gray > 1.6 > white > 1.1
    for given, least in ((None, 0.8), (t1, 0.95)):
        labels = ck.label_tissue(ck.normalize(series), brain, t1_s=given)
        for label, low, high in ((1, 3, 9), (2, 1.85, 2.3), (3, 0.9, 1.55)):
            assert np.mean(labels[brain & (t1 > low) & (t1 < high)] == label) > least
    assert ndimage.label(brain)[1] == 1
    assert not (
        brain
        & ~ndimage.binary_erosion(ndimage.binary_fill_holes(ck.foreground(series)[..., 0]), iterations=4)[..., None]
    ).any()


X, Y = np.indices((64, 64, 1))[:2]
CENTERS = 32 + 19 * np.column_stack([np.cos(np.arange(6) * np.pi / 3), np.sin(np.arange(6) * np.pi / 3)])
TUBES = sum(label * (np.hypot(X - x, Y - y) < 7) for label, (x, y) in enumerate(CENTERS, 1))


def scan_of(m0, sigma=2, affine=None):
    return ck.Series(
        with_rician_noise(m0[..., None] * np.r_[1, lorentzian_z(OFFSETS)], sigma), np.r_[-300, OFFSETS], affine
    )


def test_dim_tubes_stay_even_where_a_ghost_would_lie():
    np.testing.assert_array_equal(ck.foreground(scan_of(np.r_[0, 1000, 700, 400, 140, 100, 50][TUBES])), TUBES > 0)


@pytest.mark.parametrize("bath", [1000, 90])
def test_dim_tubes_stay_in_a_bright_bath_and_a_dim_bath_stays_around_bright_tubes(bath):
    inside = np.hypot(X - 32, Y - 32) < 30
    m0 = np.r_[bath, 1000, 700, 400, 140, 100, 60][TUBES] * inside
    mask = ck.foreground(scan_of(ndimage.gaussian_filter(m0, 0.6)))
    assert mask[TUBES > 0].all()
    # A dim bath loses a tenth: the pockets that the brightest tubes cut off from the rest of it.
    assert mask[inside].mean() > (0.95 if bath == 1000 else 0.89)


def test_a_tube_that_is_too_noisy_to_keep_is_mentioned():
    scan = scan_of(np.r_[0, 1000, 1000, 1000, 1000, 1000, 100][TUBES], sigma=15)
    results = ck.run(scan, motion=False, denoiser="none", analysis="asymmetry")
    assert not results.mask[TUBES == 6].any()
    assert "faint voxels were left out" in results.steps["mask"].notes[1]


def test_ghosts_and_smears_are_no_dim_tubes():
    disc = np.hypot(X - 20, Y - 22) < 10
    smear = 80 * np.exp(-(((X - 48) / 5) ** 2) - ((Y - 30) / 12) ** 2)
    np.testing.assert_array_equal(ck.foreground(scan_of(1000 * disc + 50 * np.roll(disc, 32, 1) + smear)), disc)


def test_named_regions_stay_if_they_have_signal_and_are_reported_if_not():
    scan = scan_of(np.r_[0, 1000, 1000, 1000, 1000, 12, 0][TUBES])
    assert not ck.foreground(scan)[TUBES == 5].any()
    results = ck.run(scan, rois=TUBES, motion=False, denoiser="none", analysis="asymmetry")
    assert results.mask[TUBES == 5].all()
    (verdict,) = (one for one in verdicts(results) if one.topic == "Regions")
    assert verdict.grade == "poor"
    assert verdict.figure.endswith("100% of region 6")


def test_a_region_that_overhangs_the_mask_changes_no_map():
    scan = scan_of(ndimage.gaussian_filter(1000.0 * (TUBES == 1), (1, 1, 0)))
    inside = ck.foreground(scan)
    overhanging = ndimage.binary_dilation(inside, iterations=3) & ~ndimage.binary_erosion(inside)  # mostly outside
    plain, with_region = (ck.run(scan, rois=rois, motion=False, analysis="asymmetry") for rois in (None, overhanging))
    np.testing.assert_array_equal(with_region.mask, plain.mask)
    np.testing.assert_array_equal(with_region.maps["mtr_asym"], plain.maps["mtr_asym"])


def test_a_given_mask_is_final_and_still_gets_tissue_classes(small_scan):
    with_scalp = ck.foreground(small_scan.series)
    results = ck.run(
        small_scan.series, mask=with_scalp, brain=True, motion=False, denoiser="none", analysis="asymmetry"
    )
    np.testing.assert_array_equal(results.mask, with_scalp)
    assert set(np.unique(results.tissue[small_scan.head.brain])) == {1, 2, 3}


@pytest.mark.parametrize("has_geometry", [True, False])
def test_a_strong_coil_bias_costs_no_brain(head, has_geometry):
    clean = head.scan(motion=0, noise=0).series
    data = with_rician_noise(clean.data * np.geomspace(1, 0.04, 128)[:, None, None], 0.001 * clean.data.max())
    brain = ck.brain_mask(replace(clean, data=data, affine=clean.affine if has_geometry else None))
    assert brain[head.brain].mean() > 0.98
    assert not brain[head.fractions[..., 3:].sum(-1) > 0.5].any()


def test_a_human_head_without_a_geometry_is_no_rodents(scan):
    assert ck.brain_mask(replace(scan.series, affine=None))[scan.head.brain].mean() > 0.99


def test_a_t1_map_gives_the_classes_and_the_spectra_fill_its_gaps(scan):
    head, z = scan.head, ck.normalize(ck.denoise(scan.series).series)
    t1_s = 1 / (head.fractions[..., :3] @ [1 / 4.0, 1 / 1.3, 1 / 0.85]).clip(0.01)  # at 3 T
    pure = head.brain & (head.fractions[..., :3].max(-1) > 0.8)
    without_wings = z.frames(abs(z.offsets_ppm) < 5)
    assert np.mean(ck.label_tissue(without_wings, head.brain, t1_s=t1_s)[pure] == head.tissue[pure]) > 0.99
    t1_s[:40] = np.nan
    assert not ck.label_tissue(without_wings, head.brain, t1_s=t1_s)[:40].any()
    assert np.mean((ck.label_tissue(z, head.brain, t1_s=t1_s) == head.tissue)[:40][pure[:40]]) > 0.85


def test_a_rodents_brain_is_followed_through_the_slices():
    x, y, z = np.indices((64, 64, 9))
    from_brain = np.sqrt(((x - 22) / 12) ** 2 + ((y - 32) / 18) ** 2 + ((z - 4) / 5) ** 2)
    m0 = np.select([from_brain < 1, from_brain < 1.08, np.hypot(x - 32, y - 32) < 27], [1000, 400, 700]) * np.exp(
        -x / 40
    )
    scan = scan_of(m0, affine=np.diag([0.3, 0.3, 1, 1]))
    brain = ck.brain_mask(scan)
    assert 2 * (brain & (from_brain < 1)).sum() / (brain.sum() + (from_brain < 1).sum()) > 0.95
    with pytest.raises(ck.CestError, match="shows no rodent's brain"):
        ck.brain_mask(scan_of(1000 * (np.hypot(X - 32, Y - 32) < 27), affine=scan.affine))


@pytest.mark.parametrize(
    ("file", "images", "offsets", "drawn"),
    [("mouse_brain/MouseBrain.mat", "zImg", "offs", "brainMask"), ("stroke9t/stroke.mat", "imgs", "fullppm", "ROI")],
)
def test_measured_mouse_brains_match_their_authors_masks(measured, file, images, offsets, drawn):
    stored = loadmat(measured / file)
    for turns in (0, 1):
        brain = ck.brain_mask(ck.Series(np.rot90(stored[images], turns), stored[offsets].ravel()))[..., 0]
        truth = np.rot90(stored[drawn], turns) > 0
        assert 2 * (brain & truth).sum() / (brain.sum() + truth.sum()) > 0.9


def test_the_smear_of_an_echo_train_is_left_out_and_tissue_at_the_border_is_not():
    disc = np.hypot(X - 32, Y - 32) < 26
    shaded = 1000 * np.exp(-X / 40)
    smeared = shaded * disc + 0.3 * (shaded * disc).mean(1, keepdims=True)
    np.testing.assert_array_equal(ck.foreground(scan_of(smeared)), disc)
    slab = abs(X - 32) < 26
    assert ck.foreground(scan_of(1000 * np.exp(-X / 80) * slab * (1 - 0.6 * ((Y - 32) / 32) ** 2)))[slab].all()


def test_the_measured_mouse_loses_its_smear_and_a_calf_has_no_brain(measured):
    stored = loadmat(measured / "stroke9t/stroke.mat")
    mask = ck.foreground(ck.Series(stored["imgs"], stored["fullppm"].ravel()))[..., 0]
    assert not mask[14:21, :6].any() and mask[stored["ROI"] > 0].all() and mask[42:50, 10:55].all()
    stored = loadmat(measured / "calf3t/Data.mat")
    with pytest.raises(ck.CestError, match="symmetry of a brain"):
        ck.brain_mask(ck.Series(stored["image"], stored["Freq"].ravel()))


@pytest.mark.parametrize("shape", [(20, 17, 3), (4, 1, 1)])
@pytest.mark.parametrize("width", [3, 5])
def test_opening_matches_scipy(shape, width):
    mask = np.random.default_rng(0).random(shape) > 0.05
    assert np.array_equal(opened(mask, width), ndimage.binary_opening(mask, np.ones((width, width, 1))))


@pytest.mark.parametrize("distance", [0.5, 3.0, 7.3, 100])
def test_growing_matches_a_distance_transform(distance):
    mask, size = np.random.default_rng(0).random((20, 17, 3)) > 0.99, np.array([1.5, 1.0, 3.0])
    assert np.array_equal(within(distance, mask, size), ndimage.distance_transform_edt(~mask, size) <= distance)


@pytest.mark.parametrize("name", ["b1_rel", "t1_s"])
def test_tissue_classes_take_a_map_of_one_slice_and_refuse_another_grid(scan, name):
    z, head = ck.normalize(scan.series), scan.head
    values = {"b1_rel": head.b1_rel, "t1_s": 1 / head.properties["r1_hz"]}[name]
    labels = ck.label_tissue(z, head.brain, **{name: values})
    np.testing.assert_array_equal(ck.label_tissue(z, head.brain, **{name: values[..., 0]}), labels)
    with pytest.raises(ck.CestError, match="map has the shape"):
        ck.label_tissue(z, head.brain, **{name: values[1:]})
