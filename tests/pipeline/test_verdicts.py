"""Each fault of a scan gets the verdict that names it, and no other is blamed."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.batch.worker import Outcome
from cestkit.pipeline.quality.faults import bottom_of_dip, noise_of
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import OFFSETS, POOLS, csv_rows, lorentzian_z, raw, uniform, with_rician_noise

GRID = (24, 24, 1)
TISSUE = POOLS | {"water": (0.82, 1.3, 0)}
QUICK = {"motion": False, "denoiser": "none", "analysis": "asymmetry"}
ALTERNATING = OFFSETS[np.argsort(-abs(OFFSETS), kind="stable")]
LOPSIDED = np.r_[-20, -10, -7, -5, -3.5, -2, np.arange(-1, 6.1, 0.25), 10, 20]


def scan_of(z, offsets=OFFSETS, noise=0.005, seed=0, **keywords):
    z = uniform(z, GRID) if np.ndim(z) == 1 else z
    return ck.Series(with_rician_noise(raw(z), 1000 * noise, seed), np.r_[-300, offsets], **keywords)


def tissue(offsets=OFFSETS):
    return lorentzian_z(offsets, TISSUE)


def doubts(scans, **options):
    return {one.topic: one for one in verdicts(ck.run(scans, **QUICK | options)) if one.grade != "good"}


def with_fat_in(rows, share):
    z = uniform(tissue(), GRID)
    z[:rows] = (1 - share) * z[:rows] + share * lorentzian_z(OFFSETS, {"fat": (0.9, 1.5, -3.4)})
    return z


@pytest.mark.parametrize("offsets", [OFFSETS, ALTERNATING, LOPSIDED, np.linspace(-8, 8, 400)])
def test_a_sound_scan_is_good_in_any_order(offsets):
    assert not doubts(scan_of(tissue(offsets), offsets, noise=0.015))


def test_a_solution_that_is_given_as_a_brain_is_told_so():
    head = ck.make_head((70, 86, 1), (2.5, 2.5, 3), seed=7).scan(noise=0.005, motion=0).series
    assert "Brain" not in doubts(head, brain=True)
    solution = np.r_[1, lorentzian_z(OFFSETS, {"water": (0.95, 0.8, 0)})] * head.data[..., :1]
    assert "Brain" in doubts(ck.Series(solution, np.r_[-300, OFFSETS], head.affine), brain=True, denoiser="none")


def test_strong_agents_and_a_shifted_center_are_no_wrong_order():
    offsets = np.arange(-8, 8.1, 0.5)
    agents = {"water": (0.95, 1, 0), "a": (0.5, 0.6, 4), "b": (0.5, 0.6, 5.5), "c": (0.5, 0.6, -6)}
    assert "Offsets" not in doubts(scan_of(lorentzian_z(offsets, agents), offsets))
    assert list(doubts(scan_of(tissue(OFFSETS - 1)))) == ["B0 range"]


@pytest.mark.parametrize("offsets", [OFFSETS, np.arange(2, 5, 0.25)], ids=["with the dip", "without"])
def test_a_scan_whose_saturation_never_played(offsets):
    found = doubts(scan_of(np.ones(len(offsets)), offsets, noise=0.01), analysis=())
    assert [(one.topic, one.grade) for one in found.values()] == [("Saturation", "poor")]


@pytest.mark.parametrize(
    ("played", "listed", "named"),
    [
        (ALTERNATING, OFFSETS, "alternating in sign, toward water"),
        (ALTERNATING[::-1], OFFSETS, "alternating in sign, from water outward"),
        (OFFSETS, ALTERNATING, "ascending or descending"),
        (LOPSIDED[::-1], LOPSIDED, "opposite order"),
        (np.random.default_rng(0).permutation(OFFSETS), OFFSETS, "another scan"),
    ],
)
def test_offsets_in_the_wrong_order_are_named_and_give_no_contrast(played, listed, named):
    results = ck.run(scan_of(tissue(played), listed), denoiser="none")
    (verdict,) = (one for one in verdicts(results) if one.grade != "good")
    assert (verdict.topic, verdict.grade) == ("Offsets", "poor")
    assert named in verdict.advice
    assert not results.maps


def test_a_brain_with_mirrored_offsets(small_scan):
    series = small_scan.series
    mirrored = ck.Series(series.data, -series.offsets_ppm, series.affine)
    assert "Offsets" not in doubts(series, brain=True)
    assert "opposite" in doubts(mirrored, brain=True)["Offsets"].advice


def test_a_faulty_input_is_named_and_does_not_spoil_its_repeat():
    results = ck.run([scan_of(tissue()), scan_of(np.ones(len(OFFSETS)), seed=1)], **QUICK)
    assert verdicts(results)[0].figure.endswith("in input 2")
    assert ["mtr_asym" in level.maps for level in results.levels] == [True, False]


@pytest.mark.parametrize(("rows", "share"), [(6, 0.6), (6, 1), (24, 0.2), (24, 0.8)])
def test_fat_is_not_blamed_on_the_shim(rows, share):
    found = doubts(scan_of(with_fat_in(rows, share)))
    assert found["Fat"].figure == f"in {rows / 24:.0%} of voxels"
    assert not any("shim" in one.advice for one in found.values())
    assert "Offsets" not in found


def test_advice_suits_the_subject_and_the_options():
    def advice(voxel_mm, **options):
        return doubts(scan_of(with_fat_in(6, 0.6), affine=np.diag([voxel_mm] * 3 + [1])), **options)["Fat"].advice

    assert "`brain" in advice(6)
    assert "`brain" not in advice(6, brain=True) + advice(0.5)


def test_signal_in_the_dip_is_put_down_to_the_noise_floor_or_the_saturation():
    assert "noise floor" in doubts(scan_of(lorentzian_z(OFFSETS, {"water": (1, 4, 0)}), noise=0.12))["Water dip"].advice
    assert "short or weak" in doubts(scan_of(lorentzian_z(OFFSETS, {"water": (0.7, 1.3, 0)})))["Water dip"].advice


def test_the_bottom_of_a_dip_is_found_between_the_offsets():
    offsets = np.r_[-3, -1.5, -0.5, 0, 0.75, 2]
    rows = np.array([lorentzian_z(offsets, {"water": (0.9, 0.6, center)}) for center in (-0.2, 0, 0.3)])
    np.testing.assert_allclose(bottom_of_dip(offsets, rows)[1], 0.1, atol=1e-6)


@pytest.mark.parametrize("count", [150, 2000])
def test_noise_is_measured_without_bias(count):
    rng = np.random.default_rng(0)
    rows = tissue(OFFSETS - rng.normal(0, 0.2, (count, 1))) + rng.normal(0, 0.02, (count, len(OFFSETS)))
    assert noise_of(rows) == pytest.approx(0.02, rel=0.08)


@pytest.mark.parametrize("denoiser", ["none", "grouped"])
def test_a_noisy_second_level_is_judged(denoiser):
    scans = [scan_of(tissue(), b1_ut=0.6), scan_of(tissue(), noise=0.1, seed=1, b1_ut=1.2)]
    verdict = doubts(scans, denoiser=denoiser)["SNR"]
    assert verdict.grade == "poor"
    assert verdict.figure.endswith("at b1-1.2uT")


@pytest.mark.parametrize("denoiser", ["none", "grouped"])
def test_four_repeats_double_the_snr(denoiser):
    results = ck.run([scan_of(tissue(), noise=0.03, seed=seed) for seed in range(4)], **QUICK | {"denoiser": denoiser})
    (verdict,) = (one for one in verdicts(results) if one.topic == "SNR")
    assert float(verdict.figure.split()[0]) == pytest.approx(2 / 0.03, rel=0.15)
    assert "4 repeats" in verdict.figure


def test_uncorrected_b1_is_judged_from_a_map_or_from_mt():
    b1 = np.broadcast_to(np.linspace(0.7, 1.3, 24)[:, None, None], GRID)
    z = lorentzian_z(OFFSETS, {"water": (0.8, 1.3, 0), "mt": (0.12 * b1[..., None] ** 2, 35, 0)})
    head, mouse = np.diag([6, 6, 6, 1]), np.diag([0.5, 0.5, 0.5, 1])
    mapped = doubts(scan_of(z), b1_map=b1)["B1"]
    assert mapped.figure.startswith("0.73 to 1.27")
    assert "b1_map" not in mapped.advice
    assert "b1_map" in doubts(scan_of(z, affine=head, larmor_mhz=298))["B1"].advice
    assert "B1" not in doubts(scan_of(z, affine=mouse, larmor_mhz=298))
    assert "B1" not in doubts(scan_of(tissue(), affine=head, larmor_mhz=298))


def test_no_contrast_is_never_good():
    offsets = np.arange(1.5, 3.3, 0.1)
    assert doubts(scan_of(tissue(offsets), offsets))["Contrasts"].grade == "poor"
    offsets = np.arange(-0.6, 2.5, 0.1)  # which give an MTRasym spectrum, and no map
    assert doubts(scan_of(tissue(offsets), offsets), analysis=())["Contrasts"].grade == "poor"
    assert "Contrasts" not in doubts(scan_of(tissue(offsets), offsets), analysis="asymmetry_spectrum")
    assert Outcome("unjudged", "unjudged", "unchanged").grade == "check"


def test_the_cohort_names_the_scan_without_saturation(cli, scheduler, tmp_path):
    (tmp_path / "scans").mkdir()
    for name, z in (("sound", tissue()), ("unsaturated", np.ones(len(OFFSETS)))):
        ck.write_series(tmp_path / f"scans/{name}.nii", scan_of(z))
    cli("batch scans -o out --no-report --no-motion --denoiser none --analysis asymmetry --scheduler", scheduler)
    sound, unsaturated = csv_rows(tmp_path / "out/status.csv")
    assert (sound["quality"], sound["doubts"], unsaturated["quality"]) == ("good", "", "poor")
    assert unsaturated["doubts"].startswith("Saturation (poor)")


def table_doubts(folder, columns, offsets=OFFSETS):
    header = ",".join(["ppm", *(f"tube{number}" for number in range(len(columns)))])
    np.savetxt(folder / "table.csv", np.column_stack([offsets, *columns]), delimiter=",", header=header, comments="")
    results = ck.fit_tables(ck.load_tables(folder / "table.csv", normalized=True), analysis="asymmetry")
    return results.rows, {one.topic: one for one in verdicts(results) if one.grade != "good"}


@pytest.mark.parametrize("noise", [0, 0.02])
def test_one_sound_spectrum_in_a_table_is_good(tmp_path, noise):
    offsets = np.linspace(-8, 8, 201)
    assert not table_doubts(tmp_path, [tissue(offsets) + np.random.default_rng(0).normal(0, noise, 201)], offsets)[1]


@pytest.mark.parametrize(
    ("spectrum", "topic", "has_contrast"),
    [
        (np.ones(len(OFFSETS)), "Saturation", False),
        (tissue(ALTERNATING), "Offsets", False),
        (lorentzian_z(OFFSETS, {"water": (0.6, 1.3, 0)}), "Water dip", True),
    ],
)
def test_a_table_gets_the_verdicts_on_spectra(tmp_path, spectrum, topic, has_contrast):
    rows, found = table_doubts(tmp_path, [spectrum, 0.99 * spectrum])
    assert [(one.topic, one.grade) for one in found.values()] == [(topic, "poor")]
    assert [("mtr_asym" in row, not row["note"]) for row in rows] == [(has_contrast, has_contrast)] * 2


def test_a_flat_row_among_sound_ones_is_named(cli, tmp_path):
    rows, found = table_doubts(tmp_path, [tissue(), np.ones(len(OFFSETS)), tissue()])
    assert [np.isnan(row["mtr_asym"]) for row in rows] == ["no clear water dip" in row["note"] for row in rows]
    assert found["Contrasts"].figure == "none for 1 of 3 spectra"
    assert "Contrasts (check)" in cli("fit table.csv --normalized --analysis asymmetry --no-report -o out")
    assert '"topic": "Contrasts"' in (tmp_path / "out/provenance.json").read_text()


XENON_PPM = np.linspace(84, 72, 25)
XENON = np.exp(-1.5 / (1 + 4 * (XENON_PPM - 78) ** 2 / 3**2))


@pytest.mark.parametrize(
    ("z", "noise", "topics"),
    [
        (XENON, 0.08, []),
        (np.ones(25), 0.08, ["Saturation", "Contrasts"]),
        (np.random.default_rng(0).permutation(XENON), 0.03, ["Offsets"]),
        (0.5 * XENON, 0.03, ["M0 scale"]),
        (XENON, 0.8, ["SNR", "Contrasts"]),
    ],
)
def test_xenon_gets_verdicts_on_its_spectra(z, noise, topics):
    scan = scan_of(z, XENON_PPM, noise, nucleus="129Xe", m0_frames=[0])
    assert list(doubts(scan, analysis=(), mask=np.ones(GRID))) == topics


def test_a_reconstruction_that_smooths_does_not_hide_the_noise():
    kspace = ck.simulate_xenon().kspace
    noise = np.random.default_rng(2).normal(size=(*kspace.data.shape, 2)) @ [1, 1j]
    pure_noise = ck.KSpace(noise, kspace.sampled, kspace.offsets_ppm, nucleus="129Xe")
    for scan, grade in ((kspace, "good"), (pure_noise, "poor")):
        found = verdicts(ck.run(scan, preset="doepfert2014", agents_ppm=[76.3, 79.5]))
        assert [one.grade for one in found if one.topic == "SNR"] == [grade]
