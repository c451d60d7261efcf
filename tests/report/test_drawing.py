"""Regions from the mouse to rois.csv."""

import json
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, lorentzian_z, nifti, uniform
from tests.report.browsing import HOSTILE, Report

NAME = 'tumor, "left" é'


def box(x0, x1, y0, y1):
    """A stroke around these voxels, the last ones included."""
    return (x0 - 0.4, y0 - 0.4), (x1 + 0.4, y0 - 0.4), (x1 + 0.4, y1 + 0.4), (x0 - 0.4, y1 + 0.4)


def test_drawn_regions_reach_rois_csv_on_exactly_their_voxels(opened, two_levels, cli, tmp_path):
    results, scans, path = two_levels
    report, expected = opened(path), np.zeros(results.mask.shape, int)
    expected[12:15, 30:33, :2] = 7
    assert report.page.get_by_role("columnheader", name=HOSTILE).count() >= 1
    report.do("select_option", "#level", "b1-0.6uT")
    report.do("check", "#tool-outline")
    report.drag(*box(10, 14, 16, 19))
    expected[10:15, 16:20, 1] = 8
    report.do("click", "#copy-up")
    expected[10:15, 16:20, 2] = 8
    report.do("check", "#tool-erase")
    report.do("select_option", "#brush", "1")
    report.drag((10, 16), (12, 16))
    expected[10:13, 16, 2] = 0
    report.do("fill", "#region-rows tr:last-child input[type=text]", NAME)
    report.do("press", "#region-rows tr:last-child input[type=text]", "Enter")

    level, inside = results.levels[0], expected == 8
    values = level.maps["mtr_ld_amide"][inside]
    assert report.numbers("mtr_ld_amide") == [values.mean(), values.std(ddof=1)]
    beside = level.maps["mtr_ld_amide"][expected == 7].mean()
    assert float(report.text('#values [data-name="mtr_ld_amide"] td >> nth=0').split()[0]) == pytest.approx(
        beside, abs=1e-3
    )
    np.testing.assert_allclose(report.trace(NAME)[1], level.z.data[inside].mean(0), atol=1e-4)
    measured = ck.correct_b0(level.measured, mask=results.mask).data[inside].mean(0)
    np.testing.assert_allclose(report.trace(f"{NAME} measured")[1], measured, atol=2e-4)

    assert report.page.input_value("#midline") == "19.5"
    report.do("click", "#mirror")
    expected[inside[::-1]] = 9
    report.do("click", "#new-region")
    report.do("check", "#tool-ellipse")
    report.drag((16.5, 7.5), (23.5, 12.5))
    x, y = np.ogrid[:40, :48]
    expected[np.hypot((x - 20) / 3.5, (y - 10) / 2.5) <= 1, 2] = 10
    report.do("click", "#region-rows tr:last-child button")
    report.do("click", "#undo")
    saved = report.download("#save-regions", tmp_path)
    np.testing.assert_array_equal(ck.load_map(saved).data, expected)

    ck.write_series("cest.nii", scans[0])
    cli("run cest.nii --no-motion --no-report --denoiser none -o out --rois", saved, "--mask", saved)
    np.testing.assert_array_equal(nifti("out/mask.nii.gz") > 0, expected > 0)
    rows = {row["region"]: row for row in csv_rows(Path("out/rois.csv")) if row["map"] == "b0"}
    assert int(rows[NAME]["count"]) == int(rows[f"{NAME} mirrored"]["count"]) == inside.sum()
    assert float(rows[NAME]["mean"]) == pytest.approx(nifti("out/b0.nii.gz")[inside].mean(), abs=1e-6)


def test_no_drawing_is_lost_without_a_question(opened, tmp_path):
    """Without a geometry the image is shown transposed, and mirrors along y."""
    report = opened(ck.run(ck.ZSpectra(uniform(lorentzian_z(OFFSETS), (8, 11, 1)), OFFSETS), denoiser="none"))
    page, asked, both = report.page, [], ["region 1", "left"]
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))

    def reload_asks():
        asked.clear()
        report.do("reload")
        return asked == ["beforeunload"]

    report.do("press", "#pad", "Space")
    assert report.regions() == []
    report.do("check", "#tool-outline")
    report.drag(*box(1, 2, 0, 2))
    report.do("press", "#pad", "Shift+ArrowDown")
    report.do("click", "#mirror")
    name = "#region-rows tr:last-child [type=text]"
    for refused in ("region 1", " "):
        page.fill(name, refused)
        report.do("press", name, "Enter")
        assert report.regions() == ["region 1", "region 1 mirrored"]
    report.download("#save-regions", tmp_path)
    page.fill(name, "left")
    saved = report.download("#save-regions", tmp_path, delay=100)  # whose press ends the typing
    expected = np.zeros((8, 11, 1))
    expected[2:4, :3], expected[2:4, 8:] = 1, 2
    np.testing.assert_array_equal(ck.load_map(saved).data, expected)
    assert not reload_asks() and report.regions() == both and "last visit" in report.text("#notice")

    report.do("dblclick", "#region-rows tr:first-child button", delay=100)
    assert report.regions() == ["left"]
    page.keyboard.press("Control+z")
    report.wait()
    assert report.regions() == both
    for _ in both:
        report.do("click", "#region-rows tr:last-child button")
    assert reload_asks() and report.regions() == []
    report.do("click", "#undo")
    assert report.regions() == ["region 1"]

    text = saved.read_text()
    of_0_2_0 = {key: value for key, value in json.loads(text).items() if key != "scan"}
    for content, answer in [
        ("offsets", "not a file of regions"),
        (json.dumps(json.loads(text) | {"grid": [8, 11, 2]}), "drawn on 8 x 11 x 2"),
        (text.replace("[2,8,10,0]", "[2,8,11,0]"), "not within the grid"),
        (json.dumps(json.loads(text) | {"scan": "0a"}), "Loaded 2 regions. They were drawn on another scan"),
        (json.dumps(of_0_2_0), "Loaded 2 regions. The file does not say which scan"),
        (text, "Loaded 2 regions. Undo brings back the unsaved"),
    ]:
        saved.write_text(content, encoding="utf-8-sig")
        page.set_input_files("#region-file", saved)
        page.wait_for_selector(f"#notice:has-text('{answer}')")
    assert reload_asks() and report.regions() == both
    for _ in range(3):
        report.do("click", "#undo")
    assert report.regions() == ["region 1"]

    tab = page.context.new_page()
    tab.goto(page.url)
    second = Report(tab)
    second.do("click", "#redo")
    page.wait_for_selector("#notice:has-text('another tab')")
    report.do("click", "#new-region")
    tab.wait_for_selector("#region-rows tr:nth-child(3)")
    assert report.regions() == second.regions() == [*both, "region 3"]
