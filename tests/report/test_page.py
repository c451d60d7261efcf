import shutil
from functools import partial

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.asymmetry import Asymmetry
from cestkit.analyses.base import Findings
from cestkit.data.curves import Curve, SampledCurve
from cestkit.report import viewer
from cestkit.report.formula import OPERATIONS
from cestkit.report.methods import methods_paragraph
from tests.builders import OFFSETS, lorentzian_z, uniform

HOSTILE = "<script>console.error(1)</script> $x^$"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the report of some results offline, and checks afterwards that nothing went wrong or was fetched."""
    problems, page = [], browser.new_context(offline=True, viewport={"width": 1280, "height": 1400}).new_page()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url)
    )

    def open_report(results):
        ck.save(results, tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#viewer[data-ready]")
        return page

    yield open_report
    assert not problems


def click(page, across, up, voxel):
    page.locator("#image").scroll_into_view_if_needed()
    pixel = """([i, j]) => { const { xaxis: x, yaxis: y } = image._fullLayout, box = image.getBoundingClientRect();
        return [box.left + x._offset + x.l2p(i), box.top + y._offset + y.l2p(j)]; }"""
    page.mouse.click(*page.evaluate(pixel, [across, up]), delay=30)
    page.wait_for_selector(f"#message:has-text('Voxel {voxel}')")


def shown(page, name):
    return float(page.locator(f'#values [data-name="{name}"] span').last.inner_text())


def trace(page, name):
    return np.array(
        page.evaluate("(name) => { const t = spectrum.data.find((t) => t.name === name); return [t.x, t.y]; }", name),
        float,
    )


@pytest.mark.parametrize("larmor_mhz", [298, 128])
def test_a_click_finds_that_voxels_values_and_spectra(opened, larmor_mhz):
    head = ck.make_head((52, 64, 3), (3.4, 3.4, 3), larmor_mhz=larmor_mhz)
    series = head.scan(motion=0).series
    results, plain = ck.run(series, rois=head.lesions, roi_names={1: HOSTILE}), ck.run(series, denoiser="none")
    level, voxel, page = results.levels[0], (18, 20, 2), opened(results)
    page.locator("#slice").fill("2")
    page.wait_for_selector("#slice-name:has-text('2')")
    click(page, 18, 20, voxel)
    for name in ("mtr_ld_amide", "b0", "mtr_asym"):
        assert shown(page, name) == pytest.approx(results.maps[name][voxel], abs=3e-4)
    np.testing.assert_allclose(
        trace(page, "measured"),
        [level.z.offsets_ppm - results.maps["b0"][voxel], level.measured.data[voxel]],
        atol=6e-4,
    )
    np.testing.assert_allclose(trace(page, "denoised")[1], level.z.data[voxel], atol=6e-4)
    curves = level.outcomes["lorentzian"].findings.fit.at(np.ravel_multi_index(voxel, level.z.grid))
    x, y = trace(page, "fit")
    np.testing.assert_allclose(y, curves.curve(x), atol=3e-3)
    np.testing.assert_allclose(trace(page, "NOE")[1], curves.pool("noe", x), atol=5e-4)

    page.check("#plain")
    page.fill("#high", "0.5")
    page.wait_for_function("image.data[0].zmax === 0.5")
    assert shown(page, "mtr_asym") == pytest.approx(plain.maps["mtr_asym"][voxel], abs=2e-3)
    assert shown(page, "mtr_asym") != pytest.approx(results.maps["mtr_asym"][voxel], abs=3e-4)
    assert page.get_by_role("cell", name=HOSTILE).count() == 1


def test_xenon_without_geometry(opened):
    scan = ck.simulate_xenon()
    results = ck.run(
        ck.KSpace(scan.kspace.data, scan.kspace.sampled, scan.kspace.offsets_ppm, nucleus="129Xe"),
        agents_ppm=[76.3, 79.5],
    )
    page = opened(results)
    click(page, 31, 34, (34, 31, 0))
    assert shown(page, "cest_effect_76.3ppm") == pytest.approx(results.maps["cest_effect_76.3ppm"][34, 31, 0], abs=1e-3)
    assert abs(trace(page, "residual")[1]).max() < 0.1
    assert {"Reconstruction", "Hyper-CEST agents"} <= set(page.locator("h2").all_inner_texts())


def test_a_thinned_page_of_two_levels_says_so(opened, monkeypatch):
    monkeypatch.setattr(viewer, "_SLAB_BYTES", 1.5e6)
    head = ck.make_head((52, 64, 4), (3.4, 3.4, 3))
    results = ck.run(
        [head.scan(b1_ut, motion=0, seed=n).series for n, b1_ut in enumerate((0.6, 0.9))], b1_map=head.b1_rel
    )
    page = opened(results)
    assert "thinned to" in page.locator("#viewer").inner_text()
    page.select_option("#map", label="MTR_LD NOE, b1-0.9uT")
    page.wait_for_selector('#values [data-name="b1-0.9uT/mtr_ld_noe"]')
    click(page, 18, 20, (18, 20, 2))
    assert shown(page, "b1-0.9uT/mtr_ld_noe") == pytest.approx(
        results.levels[1].maps["mtr_ld_noe"][18, 20, 2], abs=3e-4
    )


def test_the_viewer_draws_any_formula_and_sampled_curves(opened, monkeypatch):
    """Each operation is one curve, so that the page's arithmetic is checked against NumPy's."""

    def applied(name, x, parameters):
        function, operands = getattr(np, name), (abs(x) + 0.5, parameters["a"])
        if name.startswith(("bitwise", "logical")):
            operands = x > 0, x < parameters["a"]
        return 1.0 * function(*operands[: function.nin])

    def run(self, spectra):
        z, parameters = spectra.z, {"a": np.full(spectra.z.grid, 1.5)}
        curves = [Curve(name, partial(applied, name), parameters, name) for name in OPERATIONS]
        return Findings(maps=[], curves=[*curves, SampledCurve("half", z.offsets_ppm, z.data / 2)])

    monkeypatch.setattr(Asymmetry, "run", run)
    page = opened(ck.run(ck.ZSpectra(uniform(lorentzian_z(OFFSETS)), OFFSETS), analysis="asymmetry"))
    for name in OPERATIONS:
        x, y = trace(page, name)
        np.testing.assert_allclose(y, applied(name, x, {"a": 1.5}), rtol=1e-9, atol=1e-12, err_msg=name)
    np.testing.assert_allclose(trace(page, "half"), [OFFSETS, lorentzian_z(OFFSETS) / 2], atol=6e-4)


def test_the_methods_name_only_what_ran(small_scan):
    text, references = methods_paragraph(ck.run(small_scan.series, preset="breitling2019", motion=False))
    assert "principal component analysis [1]" in text and "Breitling" in references[0]
    assert not any(word in text for word in ("regist", "WASABI", "B1", "<"))
