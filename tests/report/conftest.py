import shutil
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.report.browsing import HOSTILE, Report


@pytest.fixture(scope="module")
def browser():
    """Chromium's headless shell is preferred, since it builds no window for each test."""
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page, or the report of some results, offline. Checks afterwards that nothing failed or was fetched."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 680})
    problems, page = [], context.new_page()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    local = ("file:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))

    def open_report(source):
        if not isinstance(source, Path):
            ck.save(source, tmp_path / "shown")
            source = tmp_path / "shown/report.html"
        page.goto(source.as_uri())
        return Report(page)

    yield open_report
    context.close()
    assert not problems


@pytest.fixture(scope="session")
def two_levels(tmp_path_factory):
    """Results of three slices at two B1 levels, their scans, and their report."""
    head = ck.make_head((40, 48, 3), (4.4, 4.4, 3))
    scans = [head.scan(b1_ut, motion=0, seed=n).series for n, b1_ut in enumerate((0.6, 0.9))]
    rois = np.zeros(head.brain.shape, int)
    rois[12:15, 30:33, :2] = 7
    results = ck.run(scans, b1_map=head.b1_rel, mask=head.brain, rois=rois, roi_names={7: HOSTILE}, motion=False)
    folder = tmp_path_factory.mktemp("two_levels")
    ck.save(results, folder)
    return results, scans, folder / "report.html"
