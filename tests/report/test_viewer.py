"""The viewer shows one data set, and what it shows is what the run found."""

from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import cestkit as ck
from cestkit.analyses.asymmetry import Asymmetry
from cestkit.analyses.base import Findings
from cestkit.data.chart import Chart
from cestkit.data.curves import Curve, SampledCurve
from cestkit.data.profile import Axis, Profile
from cestkit.report import viewer, viewer_size
from cestkit.report.formula import OPERATIONS
from tests.builders import OFFSETS, lorentzian_z, raw, uniform

VOXEL = (14, 18, 2)


def assert_shows_level(report, level, voxel):
    fit = level.outcomes["lorentzian"].findings.fit
    for name in ("b0", "mtr_asym", "mtr_ld_noe"):
        one = level.typed_maps[name]
        assert report.numbers(name) == [part[voxel] for part in (one.values, one.error) if part is not None], name
    assert report.numbers("amide_width")[0] == fit.maps["amide_width"][voxel]
    x, y = report.trace("fit")
    np.testing.assert_allclose(y, fit.at(np.ravel_multi_index(voxel, level.z.grid)).curve(x), atol=1e-3)
    measured = [level.z.offsets_ppm - level.maps["b0"][voxel], level.measured.data[voxel]]
    np.testing.assert_allclose(report.trace("measured"), measured, atol=1e-4)


def test_each_switch_changes_map_spectra_and_values_together(opened, two_levels):
    results, _, path = two_levels
    report = opened(path)
    assert report.text("#image-caption") == "MTR_LD amide, B1-corrected to 0.75 µT, denoised, slice 1"
    assert report.text("#usable").startswith("Usable") and not report.page.is_visible("#quality .facts")
    assert all(map(report.is_in_view, ("#usable", "#image", "#spectrum", "#regions", "#values", "#notice")))
    report.do("fill", "#slice", "2")
    report.click(*VOXEL[:2])
    np.testing.assert_allclose(report.picture().T, results.maps["mtr_ld_amide"][:, :, 2], atol=1e-4)
    np.testing.assert_allclose(report.trace("b1-0.9uT denoised")[1], results.levels[1].z.data[VOXEL], atol=1e-4)

    report.do("select_option", "#map", "mtr_ld_noe")
    for level in results.levels:
        report.do("select_option", "#level", level.name)
        np.testing.assert_allclose(report.picture().T, level.maps["mtr_ld_noe"][:, :, 2], atol=1e-4)
        assert_shows_level(report, level, VOXEL)
    assert report.entry("amide_width").startswith("amide width (ppm)")

    report.do("check", "#undenoised")
    report.do("press", "#pad", "PageDown")
    fit = ck.fit_lorentzian(level.measured, mask=results.mask)
    assert report.page.is_checked("#undenoised")
    assert all("b1-0.9uT, without denoising" in report.text(part) for part in ("#image-caption", "#plot-caption"))
    voxel = (*VOXEL[:2], 1)
    assert report.numbers("noe_amplitude")[0] == fit.maps["noe_amplitude"][voxel]
    x, y = report.trace("fit")
    np.testing.assert_allclose(y, fit.at(np.ravel_multi_index(voxel, level.z.grid)).curve(x), atol=1e-3)
    report.do("select_option", "#map", "noe_amplitude")
    np.testing.assert_allclose(report.picture().T, fit.maps["noe_amplitude"][:, :, 1], atol=1e-4)
    report.page.mouse.move(*report.pixel(*VOXEL[:2]))
    report.do("press", "#pad", "PageUp")
    place, value = report.text("#hover").split(": ")
    assert (place, float(value)) == (str(VOXEL), pytest.approx(fit.maps["noe_amplitude"][VOXEL], abs=1e-4))
    assert report.page.evaluate("spectrum.data.every((trace) => !trace.name.includes('denoised'))")


def test_limits_zoom_and_back(opened, two_levels, tmp_path):
    report = opened(two_levels[2])
    report.do("fill", "#high", "0.08")
    report.do("press", "#high", "ArrowUp")
    assert 0.08 < report.limits()[1] < 0.082
    typed = report.limits()
    report.do("fill", "#low", "")
    report.do("type", "#low", "0.5")  # by way of 0, which is allowed
    assert "must be the lower" in report.text("#limits-problem") and report.limits() == typed
    report.do("select_option", "#level", "b1-0.6uT")
    assert report.limits() == typed

    report.click(*VOXEL[:2])
    assert report.page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    report.drag((10, 15), (25, 30))
    zoomed = report.pixel(20, 25)
    report.page.mouse.dblclick(*zoomed)
    report.wait()
    assert report.pixel(20, 25) != zoomed and "voxel (14, 18, 1)" in report.text("#plot-caption")

    report.page.click(".legend .traces:has-text('water') .legendtoggle")
    report.page.wait_for_function("spectrum.data.some((trace) => trace.visible === 'legendonly')")
    report.do("check", "#undenoised")  # which takes a curve away before that one
    assert report.hidden_curves() == ["water"]
    box = report.page.locator("#spectrum").bounding_box()
    whole = report.page.evaluate("spectrum.layout.xaxis.range")
    report.page.mouse.move(box["x"] + 120, box["y"] + 150)
    report.page.mouse.down()
    report.page.mouse.move(box["x"] + 220, box["y"] + 220, steps=2)
    report.page.mouse.up()
    report.page.wait_for_function("(whole) => spectrum.layout.xaxis.range[1] !== whole[1]", arg=whole)
    zoom = report.page.evaluate("spectrum.layout.xaxis.range")

    report.do("fill", "#slice", "2")
    report.do("check", "#region-rows [type=radio]")
    before = report.text("#image-caption"), report.text("#values")
    (tmp_path / "other.html").write_text("<link rel=icon href=data:,>elsewhere")
    report.page.goto((tmp_path / "other.html").as_uri())
    report.do("go_back")
    assert (report.text("#image-caption"), report.text("#values")) == before and report.limits() == typed
    assert np.isfinite(report.picture()).any() and report.page.input_value("#slice") == "2"
    assert report.page.is_checked("#region-rows [type=radio]")
    report.do("check", "#subject-voxel")
    assert report.hidden_curves() == ["water"] and report.page.evaluate("spectrum.layout.xaxis.range") == zoom

    report.page.set_viewport_size({"width": 375, "height": 700})
    report.page.wait_for_function("document.documentElement.scrollWidth <= 375")


def test_downloads_are_named_captioned_and_at_print_size(opened, two_levels, tmp_path):
    results, _, path = two_levels
    report, voxel, level = opened(path), (*VOXEL[:2], 1), results.levels[0]
    assert report.download("#save-spectra", tmp_path).name.count("corrected") == 0
    values = {row["map"]: (row["level"], row["denoising"]) for row in report.table("#save-values", tmp_path)}
    assert (values["mtr_asym"], values["b1"]) == (("B1-corrected to 0.75 µT", "denoised"), ("", ""))
    report.do("select_option", "#level", level.name)
    report.click(*voxel[:2])
    png = report.download("#save-map", tmp_path)
    assert png.name == "mtr-ld-amide_b1-0.6uT_slice-1_voxel-14-18-1.png"
    with Image.open(png) as image:
        assert image.info["dpi"][0] == pytest.approx(600, abs=0.1)
        assert image.width / 600 * 25.4 == pytest.approx(85, abs=0.3)
    report.do("select_option", "#format", "svg")
    svg = ElementTree.parse(report.download("#save-plot", tmp_path)).getroot()
    assert svg.get("width") == "85.0mm" and "voxel (14, 18, 1), b1-0.6uT" in "".join(svg.itertext())

    report.do("select_option", "#map", "ld_-3.5ppm")
    assert report.download("#save-map", tmp_path).name.startswith("ld-minus3.5ppm_")

    spectra = report.table("#save-spectra", tmp_path)
    marks = {row["series"]: row["denoising"] for row in spectra}
    assert (marks["measured"], marks["denoised"]) == ("without denoising", "denoised")
    denoised = [[float(row["offset_ppm"]), float(row["z"])] for row in spectra if row["series"] == "denoised"]
    np.testing.assert_allclose(denoised, np.c_[level.z.offsets_ppm, level.z.data[voxel]], atol=2e-4)
    values = {row["map"]: row for row in report.table("#save-values", tmp_path)}
    assert float(values["b0"]["value"]) == pytest.approx(level.maps["b0"][voxel], abs=1e-4)
    assert (values["b0"]["unit"], values["b0"]["level"]) == ("ppm", level.name)


def test_unmapped_pools_bounds_and_failed_fits_are_marked(opened):
    spectra = uniform(lorentzian_z(OFFSETS), (16, 15, 1))
    spectra[1, 1] = lorentzian_z(OFFSETS) - 0.1 / (1 + 4 * (OFFSETS - 4.6) ** 2)  # pulls amide to its bound
    spectra[2, 2] = np.resize([0.02, 4], len(OFFSETS))
    spectra[3, 3] = lorentzian_z(OFFSETS) - 0.3 / (1 + 4 * (OFFSETS - 3.5) ** 2)
    options = {"mask": np.ones((16, 15)), "denoiser": "none", "b0_correction": False}
    report = opened(ck.run(ck.ZSpectra(spectra, OFFSETS, larmor_mhz=298, b1_ut=0.6), **options))
    report.click(1, 1)
    assert "pool not mapped" in report.entry("amine_amplitude") and report.trace("amine (not mapped)").size
    assert "on a bound" in report.entry("amide_center") and "on a bound" not in report.entry("water_width")
    report.click(2, 2)
    assert "Lorentzian fit failed here" in report.text("#remarks") and report.entry("water_width").endswith("none")
    np.testing.assert_allclose(report.trace("measured")[1], spectra[2, 2, 0], atol=1e-4)
    assert "specificity below 1 were not made" in report.text("#methods")
    report.click(3, 3)
    assert "on a bound" in report.entry("mtr_ld_amide") and "on a bound" not in report.entry("mtr_ld_noe")


def test_xenon_without_geometry(opened):
    scan = ck.simulate_xenon().kspace
    results = ck.run(ck.KSpace(scan.data, scan.sampled, scan.offsets_ppm, nucleus="129Xe"), agents_ppm=[76.3, 79.5])
    report = opened(results)
    report.click(34, 31)
    for name in ("cest_effect_76.3ppm", "line_position_76.3ppm"):
        assert report.numbers(name)[0] == results.maps[name][34, 31, 0]
    assert abs(report.trace("denoised residual")[1]).max() < 0.1
    assert {"Reconstruction", "Hyper-CEST agents"} <= set(report.page.locator("h2").all_inner_texts())
    # Its reconstruction has denoised it, so nothing is called measured.
    np.testing.assert_allclose(report.trace("denoised")[1], results.levels[0].z.data[34, 31, 0], atol=1e-4)
    page = report.text("main")
    assert "holds denoised Z" in page and "voxels are not independent" in page
    assert "one Lorentzian line for each agent" in page
    assert results.inputs[0]["Offsets"].startswith(f"{len(results.levels[0].z.offsets_ppm)} from")  # without M0


def test_a_change_is_named_shown_with_its_earlier_scan_and_tabled(opened, cli, tmp_path):
    x, grid = np.arange(-6, 6.1, 0.25), (9, 8, 1)
    earlier = uniform(lorentzian_z(x - 0.1), grid)
    later = uniform(lorentzian_z(x) - 0.1 / (1 + 4 * (x - 4.25) ** 2), grid)
    earlier[2, :3] = 0.8  # as fat, without a water dip
    for name, z in (("pre.nii", earlier), ("post_0.5h.nii", later)):
        ck.write_series(name, ck.Series(raw(z), np.r_[-300, x], np.eye(4), larmor_mhz=300, b1_ut=1))
    cli("run post_0.5h.nii --before pre.nii --no-motion --denoiser none -o out")
    report = opened(tmp_path / "out/report.html")
    assert report.text("h1").endswith("post_0.5h.nii, compared with the earlier pre.nii")
    assert {"After: post_0.5h.nii", "Before: pre.nii"} <= set(report.page.locator("summary").all_inner_texts())
    assert report.text("#empty") == "3 of 72 voxels are empty: 3 have no B0 in the earlier scan."
    assert all(label in report.text("#section-1 table") for label in ("Fall of Z at 4.25 ppm", "MTRasym (fraction)"))
    report.click(5, 5)
    offsets, z = report.trace("earlier scan, measured")
    np.testing.assert_allclose(offsets, x - 0.1, atol=0.01)
    np.testing.assert_allclose(z, earlier[5, 5, 0], atol=1e-4)
    report.do("check", "#tool-brush")
    report.click(5, 5)
    np.testing.assert_allclose(report.trace("region 1, earlier scan")[1][1:-1], lorentzian_z(x)[1:-1], atol=0.01)
    assert report.download("#save-regions", tmp_path).name == "post-0.5h_regions.json"


def test_a_page_that_must_be_small_keeps_its_bounds_and_says_what_it_lacks(opened, two_levels, monkeypatch):
    monkeypatch.setattr(viewer_size, "_SLAB_BYTES", 4e5)
    monkeypatch.setattr(viewer, "_MOST_REPEATED_SPECTRA", 3000)
    monkeypatch.setattr(viewer, "_THINNED_SPECTRA", 3000)
    results = two_levels[0]
    report, level = opened(results), results.levels[1]
    note = report.text("#viewer > .muted")
    assert "Only one slice in" in note and "no fitted curves" in note
    report.do("select_option", "#level", level.name)
    report.click(*VOXEL[:2])
    rounding = float(note.partition("measured Z to ±")[2].partition(",")[0])
    np.testing.assert_allclose(report.trace("measured")[1], level.measured.data[*VOXEL[:2], 1], atol=rounding + 1e-6)
    report.do("fill", "#slice", "2")
    assert "no spectra in this slice" in report.text("#remarks")
    assert report.numbers("mtr_ld_noe")[0] == level.maps["mtr_ld_noe"][VOXEL]
    report.do("check", "#undenoised")
    assert "slice 1 was" in report.text("#remarks") and np.isnan(report.picture()).all()
    report.do("fill", "#slice", "1")
    plain = ck.mtr_ld(ck.fit_lorentzian(level.measured, mask=results.mask), "amide")[:, :, 1]
    assert np.isfinite(report.picture()).sum() == results.mask[:, :, 1].sum()
    assert np.nanpercentile(abs(report.picture().T - plain), 90) < 1e-3


def test_the_viewer_draws_any_formula_sampled_curve_chart_and_profile(opened, monkeypatch):
    """Each operation is one curve, so that the page's arithmetic is checked against NumPy's."""

    def applied(name, x, parameters):
        function, operands = getattr(np, name), (abs(x) + 0.5, parameters["a"])
        if name.startswith(("bitwise", "logical")):
            operands = x > 0, x < parameters["a"]
        return 1.0 * function(*operands[: function.nin])

    def run(self, spectra):
        z, parameters = spectra.z, {"a": np.full(spectra.z.grid, 1.5)}
        curves = [Curve(name, partial(applied, name), parameters, name) for name in OPERATIONS]
        return Findings(
            maps=[],
            curves=[*curves, SampledCurve("half", z.offsets_ppm, z.data / 2)],
            charts=[Chart("x", "large", z.offsets_ppm, 900 * z.data, 800 * z.data, {"all": np.arange(len(OFFSETS))})],
            profiles=[Profile("small", "small", "1/s", Axis.of_offsets(z.offsets_ppm), z.data / 100)],
        )

    monkeypatch.setattr(Asymmetry, "run", run)
    z = lorentzian_z(OFFSETS)
    report = opened(ck.run(ck.ZSpectra(uniform(z), OFFSETS), analysis="asymmetry", denoiser="none"))
    for name in OPERATIONS:
        x, y = report.trace(name)
        np.testing.assert_allclose(y, applied(name, x, {"a": 1.5}), rtol=1e-9, atol=1e-12, err_msg=name)
    np.testing.assert_allclose(report.trace("half"), [OFFSETS, z / 2], atol=1e-4)
    report.do("select_option", "#plot", label="MTRasym: large")
    np.testing.assert_allclose(report.trace("all fit")[1], 800 * z, atol=0.1)
    report.do("select_option", "#plot", "asymmetry profile 0")
    report.do("check", "#tool-brush")
    report.click(2, 2)
    np.testing.assert_allclose(report.trace("region 1")[1], z / 100, atol=2e-5)
