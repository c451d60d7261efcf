"""What the page says besides the viewer."""

import re
from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.lorentzian import MTR_LD
from cestkit.data.maps import Map
from cestkit.pipeline.regions import region_table
from cestkit.plot.style import color_limits, curve_colors
from cestkit.report import panels
from cestkit.report.methods import methods_paragraph
from cestkit.report.sections import sections
from tests.builders import OFFSETS, lorentzian_z, uniform


def test_the_methods_name_only_what_ran(small_scan):
    text, references = methods_paragraph(ck.run(small_scan.series, preset="breitling2019", motion=False))
    assert "principal component analysis [1]" in text and "Breitling" in references[0]
    assert not any(word in text for word in ("regist", "WASABI", "B1", "<"))


def test_references_have_their_numbers_in_the_text(two_levels):
    page = two_levels[2].read_text(encoding="utf-8")
    references = methods_paragraph(two_levels[0])[1]
    assert re.findall(r'class="reference">\[(\d+)\]', page) == [str(n + 1) for n in range(len(references))]


def test_separate_levels_and_many_regions_are_all_listed_or_said_to_be_cut(monkeypatch):
    monkeypatch.setattr(panels, "_MOST_PANELS", 1)
    scans = []
    for b1_ut in (1, 2):
        z = uniform(lorentzian_z(OFFSETS, {"water": (0.8, b1_ut, 0), "amide": (0.02 * b1_ut, 1, 3.5)}), (14, 4, 1))
        scans.append(ck.ZSpectra(z, OFFSETS, b1_ut=b1_ut))
    rois = np.repeat(np.arange(1, 15)[:, None], 4, 1)
    results = ck.run(scans, rois=rois, analysis="asymmetry", denoiser="none", b0_correction=False)
    results.levels[1].maps["mtr_asym"][13, 0] = np.nan
    found = {section.title: section for section in sections(results, region_table(results))}
    *_, low, high = found["Regions"].table
    assert len(found["Regions"].table) == 2 * 15 and (high["region"], high["level"]) == ("region 14", "b1-2uT")
    assert float(low["MTRasym (fraction)"].split()[0]) == pytest.approx(0.02, rel=0.02)
    assert high["MTRasym (fraction)"].endswith("(n = 3)") and high["voxels in the mask"] == 4
    assert "first 12 of 15 regions" in found["Regions"].caption and "first 1 of 2" in found["Contrast maps"].caption
    assert not any(word in section.caption for section in found.values() for word in ("denois", "B0", "B1"))


def test_a_pool_has_one_color_whatever_stands_beside_it():
    alone = {pool: curve_colors([pool])[0] for pool in ("noe", "amide", "creatine")}
    together = curve_colors(["", "creatine", "water", "amide", "noe", *"abcdefg"])
    assert together[3:5] == [alone["amide"], alone["noe"]] and len(set(together)) == len(together)
    assert curve_colors(["water", "creatine"])[1] == alone["creatine"]


def test_the_sections_plot_what_the_run_found_and_fit_on_paper(opened):
    scan = ck.simulate_xenon()
    results = ck.run(scan.kspace, recon_method="svt")
    page = opened(results).page
    page.wait_for_function("[...document.querySelectorAll('.plot')].every((plot) => plot.data)")

    def first_trace(title):
        plot = page.locator(f"figure:has(figcaption:text-is('{title}')) .plot")
        return plot.evaluate("(plot) => plot.data[0]")

    np.testing.assert_array_equal(first_trace("Sampling pattern")["z"], scan.kspace.sampled[:, 0])
    np.testing.assert_allclose(first_trace("Convergence")["y"], results.reconstructions[0].history)
    mean = np.nanmean(results.levels[0].z.data[results.mask], 0)
    np.testing.assert_allclose(first_trace("Mean spectra")["y"], mean, atol=1e-5)

    # As in print, where the page is laid out for A4 and no script runs after this event.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    cut = page.evaluate("""() => {
        document.querySelector("main").style.width = "190mm";
        const right = (part) => part.getBoundingClientRect().right;
        const parts = [...document.querySelectorAll(".nsewdrag, .colorbar, .legend, .maps .unit")];
        return [parts.length, parts.filter((part) => right(part) > right(part.closest("figure")) + 1).length];
    }""")
    assert cut[0] > 10 and cut[1] == 0


def test_the_methods_tell_what_earlier_commands_did(cli, small_scan):
    ck.write_series("cest.nii", small_scan.series)
    cli("denoise cest.nii --denoiser pca --no-report -o clean")
    clean = ck.load("clean/denoised.nii.gz")
    text, references = methods_paragraph(ck.run(clean, motion=False, analysis="asymmetry"))
    assert "denoised by principal component analysis [1]" in text and "Breitling" in references[0]
    by_others = replace(small_scan.series, denoised=True)
    assert "denoised beforehand" in methods_paragraph(ck.run(by_others, motion=False, analysis="asymmetry"))[0]


def test_color_limits_reach_a_small_lesion_but_no_wild_voxel():
    values = np.random.default_rng(0).uniform(0.03, 0.05, (60, 60, 3))
    values[10:14, 10:14, 1], values[30, 30, 1], values[40, 5:50, 0] = 0.07, 9, -9
    assert color_limits(Map(MTR_LD, values)) == pytest.approx((0.03, 0.07), abs=1e-3)
