import cProfile
import pstats
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from cestkit.data.casorati import valid_voxels
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import OFFSETS, POOLS, lorentzian_z, raw, uniform


def ideal_map(head, pool, b1_ut):
    return ck.mtr_ld(ck.fit_lorentzian(head.z(b1_ut, fields=False), mask=head.brain), pool)


def relative_error(found, true, where):
    return np.sqrt(np.mean((found - true)[where] ** 2)) / true[where].mean()


def core(head):
    return ndimage.minimum_filter(head.brain, 3, mode="nearest") & (head.fractions[..., 0] < 0.1)


@pytest.mark.parametrize("b1_on", ["maps", "z"])
def test_the_papers_experiment_gives_the_true_maps(slab, b1_on):
    scans = [slab.scan(b1_ut, seed=seed).series for seed, b1_ut in enumerate((0.9, 0.6))]
    results = ck.run(scans, b1_map=slab.b1_rel, t1_map=1 / slab.properties["r1_hz"], brain=True, b1_on=b1_on)
    where = core(slab) & results.mask
    assert where.sum() > 0.8 * core(slab).sum()
    assert relative_error(results.maps["mtr_ld_amide"], ideal_map(slab, "amide", 0.75), where) < 0.12
    assert (
        relative_error(results.maps["mtr_ld_noe"], ideal_map(slab, "noe", 0.75), where)
        < {"maps": 0.035, "z": 0.055}[b1_on]
    )
    assert np.sqrt(np.mean((results.maps["b0"] - slab.b0_ppm)[where] ** 2)) < 0.006
    np.testing.assert_allclose(
        results.maps["arex_noe"][where], (results.maps["mtr_rex_noe"] * slab.properties["r1_hz"])[where], rtol=1e-4
    )
    assert [level.name for level in results.levels if level.name] == ["b1-0.6uT", "b1-0.9uT"]
    assert all(verdict.grade == "good" for verdict in verdicts(results))
    assert np.isnan(results.maps["mtr_ld_amide"][~results.mask]).all()


def test_the_default_beats_the_papers_preset_which_beats_no_denoising(scan):
    truth, where = (
        ck.mtr_ld(ck.fit_lorentzian(ck.with_b0(scan.z, scan.head.b0_ppm), mask=scan.head.brain), "amide"),
        core(scan.head),
    )
    default, paper, plain = (
        ck.run(scan.series, **options) for options in ({}, {"preset": "breitling2019"}, {"denoiser": "none"})
    )
    errors = [relative_error(results.maps["mtr_ld_amide"], truth, where) for results in (default, paper, plain)]
    assert errors[0] < errors[1] < errors[2]
    order = list(paper.steps)
    assert order.index("normalization") < order.index("B0 correction") < order.index("denoising")
    assert paper.tissue is not None and default.tissue is None


def test_levels_without_a_b1_map_stay_apart_and_say_so(small_scan):
    results = ck.run([small_scan.series, small_scan.head.scan(0.9, motion=0, seed=1).series])
    assert "mtr_ld_amide" not in results.maps
    assert all("mtr_ld_amide" in level.maps for level in results.levels)
    assert "uncorrected" in results.steps["B1 correction"].notes[0]


def test_repeats_are_registered_and_averaged_or_kept_apart(head):
    repeats, truth = [head.scan(seed=seed, motion=seed).series for seed in range(3)], ideal_map(head, "noe", 0.6)
    flat = core(head) & (abs(head.b1_rel - 1) < 0.01)
    one, mean = (ck.run(scans, denoiser="none").maps["mtr_ld_noe"] for scans in (repeats[:1], repeats))
    assert relative_error(mean, truth, flat) < 0.75 * relative_error(one, truth, flat)
    assert [level.name for level in ck.run(repeats, repeats="apart", denoiser="none").levels] == [
        "repeat-1",
        "repeat-2",
        "repeat-3",
    ]


def test_different_powers_are_not_averaged_as_repeats(small_scan):
    scans = [replace(small_scan.head.scan(b1_ut, motion=0).series, b1_ut=None) for b1_ut in (0.6, 0.9)]
    with pytest.raises(ck.CestError, match="`b1_ut`"):
        ck.run(scans)


@pytest.mark.parametrize(
    "order",
    [np.s_[::-1], np.argsort(-abs(OFFSETS), kind="stable"), np.tile(np.arange(len(OFFSETS)), 2)],
    ids=["descending", "alternating", "repeated"],
)
@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_the_order_of_offsets_and_the_scale_do_not_matter(order, scale):
    z = uniform(lorentzian_z(OFFSETS - 0.3))
    results = ck.run(ck.Series(raw(z[..., order], scale), np.r_[-300, OFFSETS[order]]))
    np.testing.assert_allclose(results.maps["mtr_ld_amide"], POOLS["amide"][0], atol=2e-4)
    np.testing.assert_allclose(results.maps["b0"], 0.3, atol=0.01)
    np.testing.assert_array_equal(results.levels[0].z.offsets_ppm, OFFSETS)
    assert not results.steps["denoising"].ran  # 30 voxels are too few, and the run goes on


@pytest.mark.parametrize(
    ("offsets", "maps"),
    [
        (np.arange(1.3, 5.1, 0.1), {"b0"}),
        ([-4, -3.5, -3, 3, 3.5, 4], {"mtr_asym"}),
        ([-3.5, 3.5], {"mtr_asym"}),
        (np.arange(-7, 7.1, 0.25), {"b0", "mtr_asym", "amide", "noe"}),
        (OFFSETS[OFFSETS > -1.1], {"b0"}),
        ([-20, -3.5, -1, -0.5, 0, 0.5, 1, 3.5, 20], {"b0", "mtr_asym"}),
    ],
    ids=["no dip", "apt-weighted", "one pair", "no wings", "one side", "few offsets"],
)
def test_a_protocol_gives_what_it_can_support_and_no_more(small_scan, offsets, maps):
    results = ck.run(small_scan.head.scan(offsets_ppm=offsets, motion=0).series)
    names = {name.removeprefix("mtr_ld_") for name in results.maps if name.startswith(("b0", "mtr_asym", "mtr_ld"))}
    assert {name.removesuffix("_se") for name in names} - {"amine"} == maps
    step = results.steps["Lorentzian fit"]
    assert step.ran == ("amide" in maps) != ("mtr_ld_amide" in results.withheld)
    assert np.isfinite(results.levels[0].z.data[small_scan.head.brain]).all()


@pytest.mark.parametrize(("larmor_mhz", "model"), [(123, "2stage-3t"), (298, "5pool-7t"), (None, "5pool-7t")])
def test_the_frequency_chooses_the_model(larmor_mhz, model):
    step = ck.run(ck.ZSpectra(uniform(lorentzian_z(OFFSETS)), OFFSETS, larmor_mhz=larmor_mhz)).steps["Lorentzian fit"]
    assert step.facts["model"] == model
    assert ("frequency is unknown" in step.notes[0]) == (larmor_mhz is None)


@pytest.mark.parametrize("motion", [0, 1.5])
def test_bad_voxels_are_counted_and_harm_no_other(head, motion):
    series = head.scan(motion=motion).series
    data = series.data.copy()
    data[40, 30, 0, 5], data[60, 30, 0, 20], data[40, 95, 0, 0], data[64, 95, 0, 0], data[70, 60, 0, 9] = (
        np.nan,
        np.inf,
        0,
        -5,
        1e20,
    )
    clean, broken = ck.run(series), ck.run(replace(series, data=data))
    assert broken.steps["mask"].facts["unusable_voxels"] == 5 == (clean.mask & ~broken.mask & head.brain).sum()
    change = abs(broken.maps["mtr_ld_noe"] - clean.maps["mtr_ld_noe"])[broken.mask & core(head)]
    assert np.median(change) < 0.001 and np.percentile(change, 99) < 0.006  # one voxel's noise


def test_a_corrupt_frame_stays_out_of_the_fit(scan):
    data = scan.series.data.copy()
    frame = int(np.flatnonzero(scan.series.offsets_ppm == 3.5)[0])
    data[..., frame] = np.roll(data[..., frame], 20, 0)
    results = ck.run(replace(scan.series, data=data))
    assert 3.5 not in results.levels[0].z.offsets_ppm
    assert np.nanmedian(results.maps["mtr_ld_amide"]) == pytest.approx(
        np.nanmedian(ck.run(scan.series).maps["mtr_ld_amide"]), rel=0.1
    )


def test_masked_normalized_input_with_negative_values(scan):
    mask = scan.head.brain
    data = (scan.z.data + np.random.default_rng(0).normal(0, 0.01, scan.z.data.shape)) * mask[..., None]
    results = ck.run(replace(scan.z, data=data))
    np.testing.assert_array_equal(results.mask, mask)
    assert (
        relative_error(
            results.maps["mtr_ld_noe"], ck.run(scan.z, mask=mask, denoiser="none").maps["mtr_ld_noe"], core(scan.head)
        )
        < 0.03
    )


def test_calibration_scans_on_their_own_grid_and_a_moved_t1_series(head, scan):
    coarse = head.affine @ np.diag([2.0, 2, 1, 1])
    b0, b1, m0 = (values[::2, ::2, :, None] for values in (head.b0_ppm, head.b1_rel, head.m0))
    x, f = np.linspace(-1.5, 1.5, 31), 42.5764 * 3.7 * b1
    effective = np.hypot(f, (x - b0) * 298)
    wasabi = ck.Series(
        m0 * abs(1 - 2 * (f / effective * np.sin(np.pi * 0.005 * effective)) ** 2), x, coarse, b1_ut=3.7, pulse_s=0.005
    )
    wassr = ck.Series(m0 * lorentzian_z(x - b0 - 0.1, {"water": (0.8, 0.3, 0)}), x, coarse)
    delays = np.geomspace(0.1, 10, 12)
    recovery = ndimage.shift(
        head.m0[..., None] * (1 - np.exp(-delays * head.properties["r1_hz"][..., None])), (2, 0, 0, 0), order=0
    )
    results = ck.run(
        scan.series, wasabi=wasabi, t1_series=ck.RecoverySeries(recovery, delays, head.affine), denoiser="none"
    )
    where = core(head)
    np.testing.assert_allclose(results.maps["b0"][where], head.b0_ppm[where], atol=0.003)
    np.testing.assert_allclose(results.maps["b1"][where], head.b1_rel[where], atol=0.01)
    assert np.percentile(abs(results.maps["t1"] * head.properties["r1_hz"] - 1)[where], 95) < 0.03
    results = ck.run(scan.series, wasabi=wasabi, wassr=wassr, denoiser="none")
    np.testing.assert_allclose(results.maps["b0"][where], head.b0_ppm[where], atol=0.003)
    assert results.steps["B0 correction"].facts["step_ppm"] == pytest.approx(-0.1, abs=0.01)


def test_region_statistics_match_numpy(small_scan):
    head = small_scan.head
    results = ck.run(small_scan.series, rois=head.lesions, roi_names={1: "core"}, tissue=head.tissue)
    rows = {(row["region"], row["map"]): row for row in ck.region_table(results)}
    for name, voxels in (("core", head.lesions == 1), ("white matter", head.tissue == 3)):
        values = results.maps["mtr_ld_amide"][voxels].astype(float)
        expected = [len(values), values.mean(), values.std(ddof=1), *np.percentile(values, [50, 25, 75])]
        assert [
            rows[name, "mtr_ld_amide"][key] for key in ("count", "mean", "sd", "median", "q1", "q3")
        ] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "lines"), [({}, 22), ({"preset": "doepfert2014"}, 22), ({"recon_method": "fft"}, 64)]
)
def test_xenon_has_no_proton_steps_and_no_effect_in_the_background(options, lines):
    scan = ck.simulate_xenon(lines=lines, seed=1)
    results = ck.run(scan.kspace, **options)
    inner, outer = results.levels[0].outcomes["agents"].analysis.resonances
    assert (inner.center_ppm, outer.center_ppm) == pytest.approx((76.3, 79.5), abs=0.15)
    assert np.nanmean(results.maps[f"cest_effect_{outer.name}"][scan.outer]) == pytest.approx(
        1 - np.exp(-1.5), abs=0.09
    )
    assert np.nanmean(results.maps[f"cest_separated_{inner.name}"][scan.outer]) == pytest.approx(0, abs=0.07)
    assert all(np.isnan(values[scan.background]).all() for values in results.maps.values())
    assert "b0" not in results.maps and list(results.levels[0].outcomes) == ["agents"]


def test_the_thread_count_changes_nothing(head):
    series = head.scan(motion=1.5).series
    one, three = (ck.run(series, threads=count, brain=True) for count in (1, 3))
    for name, values in one.maps.items():
        np.testing.assert_array_equal(values, three.maps[name])


@pytest.mark.parametrize("jitter", [lambda x: x * 1.0005, lambda x: x + 0.004, lambda x: x + 0.03])
def test_repeats_whose_offsets_differ_slightly_are_no_noisier(jitter):
    rng = np.random.default_rng(0)
    repeats = [
        ck.ZSpectra(uniform(lorentzian_z(x - 0.1)) + rng.normal(0, 0.002, (6, 5, 1, len(x))), x)
        for x in (OFFSETS, jitter(OFFSETS))
    ]
    np.testing.assert_allclose(ck.run(repeats).maps["mtr_asym"], lorentzian_z(-3.5) - lorentzian_z(3.5), atol=0.008)


def test_a_wrong_scale_is_refused_or_flagged():
    z = uniform(lorentzian_z(OFFSETS))
    with pytest.raises(ck.CestError, match="percent"):
        ck.run(ck.ZSpectra(100 * z, OFFSETS))
    with pytest.raises(ck.CestError, match="`m0`"):
        ck.run(ck.Series(z, OFFSETS, m0=np.full((6, 5), 0.5)))
    found = verdicts(ck.run(ck.Series(z, OFFSETS, m0=np.full((6, 5), 2.0))))
    assert next(verdict for verdict in found if verdict.topic == "M0 scale").grade == "poor"


@pytest.mark.parametrize("b0_map", [None, np.zeros((6, 5))], ids=["water line", "map"])
def test_mislabeled_offsets_give_no_contrast(b0_map):
    x = np.arange(-4, 4.1, 0.25)
    results = ck.run(ck.ZSpectra(uniform(lorentzian_z(x[np.argsort(-abs(x))])), x), b0_map=b0_map)
    assert set(results.maps) <= {"b0"} and "anyway" in results.steps["MTRasym"].notes[0]


def test_a_pending_shift_counts_as_a_given_map():
    x = np.array([-4, -3.5, -3, 3, 3.5, 4])
    results = ck.run(ck.ZSpectra(uniform(1 - 0.01 * (x - 0.2)), x, b0_ppm=np.full((6, 5), 0.2)))
    np.testing.assert_allclose(results.maps["b0"], 0.2)


def test_zero_filling_is_never_good():
    results = ck.run(ck.simulate_xenon(size=32, lines=12, center_lines=5).kspace, recon_method="FFT")
    (verdict,) = (one for one in verdicts(results) if one.topic == "Reconstruction")
    assert verdict.grade == "poor" and "zero filling" in verdict.figure
    assert "converged" not in " ".join(results.steps["reconstruction"].notes)


def test_each_piece_of_work_on_the_mask_is_done_once(small_scan, monkeypatch):
    searched = []
    monkeypatch.setattr("cestkit.data.series.valid_voxels", lambda data: searched.append(data) or valid_voxels(data))
    with cProfile.Profile() as profile:
        ck.run(replace(small_scan.series), brain=True, denoiser="none", threads=1)
    calls = pstats.Stats(profile).get_stats_profile().func_profiles
    assert (calls["bright_image"].ncalls, calls["object_in"].ncalls) == ("1", "1")
    assert 0 < len(searched) == len({id(data) for data in searched})
