"""The examples, and the commands and code in the manual, run as they are written."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import cestkit as ck
from tests.builders import csv_rows, nifti

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    page.name: re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
    if page.name not in ("recipes.md", "export.md", "study.md")  # other tests run those
}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_documented_commands_and_code(page, cli, request, tmp_path):
    has_dicom, names = bool(os.environ.get("CESTKIT_TEST_DATA")), {}
    for path in request.getfixturevalue("siemens").iterdir() if has_dicom else ():
        (tmp_path / path.name).symlink_to(path)
    for language, text in BLOCKS[page]:
        if language == "python":
            exec(text, names)
        for command in re.findall(r"^cestkit ([^#\n]*)", text, re.MULTILINE) if language == "sh" else ():
            if has_dicom or "aptw" not in command:
                assert cli(command)


def test_the_documented_analysis_and_correction_are_one_file_and_one_line_each(small_scan, tmp_path):
    package = shutil.copytree(Path(ck.__file__).parent, tmp_path / "cestkit")
    sources = re.findall(r"```py\n(.*?)```", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.DOTALL)
    places = {
        "analyses/ratio.py": ("analyses/registry.py", "ratio:Ratio"),
        "pipeline/steps/m0_scale.py": ("pipeline/corrections.py", "m0_scale:correct_m0_scale"),
    }
    for source, (file, (registry, line)) in zip(sources, places.items(), strict=True):
        (package / file).write_text(source, encoding="utf-8")
        listed = (package / registry).read_text(encoding="utf-8").replace("_IN_ORDER = (", f'_IN_ORDER = ("{line}",')
        (package / registry).write_text(listed, encoding="utf-8")
    series = small_scan.series
    ck.write_series(tmp_path / "cest.nii", replace(series, data=series.data * np.where(series.saturated, 1, 1.1)))
    command = "cestkit run cest.nii --analysis ratio --mtr-ppm 30 --no-motion -o out"
    subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)

    brain, z = small_scan.head.brain, small_scan.z
    true = 1 - z.data[..., abs(z.offsets_ppm - 30).argmin()] / np.median(z.data[brain][:, abs(z.offsets_ppm) >= 75])
    assert np.median(abs(nifti(tmp_path / "out/mtr.nii.gz") - true)[brain]) < 0.01
    assert np.isfinite(nifti(tmp_path / "out/mtr_se.nii.gz")[brain]).all()
    assert "mtr" in {row["map"] for row in csv_rows(tmp_path / "out/rois.csv")}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    viewer = json.loads(re.search(r'id="viewer-data"[^>]*>(.*?)</script>', page)[1])
    assert [viewer["sets"][0][kind]["maps"][0]["label"] for kind in ("results", "undenoised")] == ["MTR", "MTR"]
    assert "<h2>Contrast maps</h2>" in page and "MTR was taken at 30 ppm." in page and "Z was scaled to be 1" in page


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs an example, and returns the figures that it saved, by name."""
    figures, savefig = {}, Figure.savefig

    def keep(figure, path, **options):
        savefig(figure, path, dpi=20)
        figures[path.stem] = figure

    def run(paper):
        monkeypatch.setattr(Figure, "savefig", keep)
        runpy.run_path(str(ROOT / f"examples/{paper}.py"))["main"](tmp_path)
        return figures

    return run


def images_by_title(figure):
    return {ax.get_title(): np.ma.filled(ax.images[0].get_array(), np.nan) for ax in figure.axes if ax.images}


def test_breitlings_figures_show_that_pca_is_worth_several_averages(example):
    figures = example("breitling2019")
    spectra = {ax.get_title(): np.array([line.get_ydata() for line in ax.lines]) for ax in figures["figure2"].axes}
    from_average = {title: np.std(z - spectra["six averages"]) for title, z in spectra.items()}
    assert spectra["one scan"].shape == (3, 54) and spectra["one scan"].min(1).max() < 0.2  # each has its water dip
    assert from_average["one scan, default"] < from_average["one scan"] > from_average["one scan, PCA"]
    maps = images_by_title(figures["figure3"])
    head = ck.make_head((52, 64, 1), (3.4, 3.4, 3))
    noise_free = ck.fit_lorentzian(head.z(0.75, fields=False), mask=head.brain)
    for pool in ("amide", "NOE"):
        level = np.nanmedian(ck.mtr_ld(noise_free, pool.lower()))
        own = {title.split(", ", 1)[1]: image for title, image in maps.items() if pool in title}
        speckle = {title: np.nanmedian(abs(np.diff(image))) for title, image in own.items()}
        assert [np.nanmedian(image) for image in own.values()] == pytest.approx([level] * 4, rel=0.1)
        assert max(speckle["six averages"], speckle["one scan, PCA"]) < 0.9 * speckle["one scan"]
        assert speckle["one scan, default"] < speckle["one scan, PCA"]


def test_doepferts_figures_show_less_noise_and_the_same_tubes(example):
    figures = example("doepfert2014")
    for name, size, before, after in (
        ("figure2", 32, "measured", "two components"),
        ("figure3", 64, "full", "SVT + PCA"),
    ):
        images, scan = images_by_title(figures[name]), ck.simulate_xenon(size=size, lines=size)
        noisy, clean = (images[f"{title}\n1964.4 ppm"] for title in (before, after))
        tubes, outer, background = (mask[..., 0] for mask in (scan.inner | scan.outer, scan.outer, scan.background))
        snr_before, snr_after = (image[tubes].mean() / image[background].std() for image in (noisy, clean))
        assert snr_after > 1.7 * snr_before
        on_outer_agent = next(image for title, image in images.items() if title.startswith(f"{after}\n79."))
        assert on_outer_agent[outer].mean() < 0.55 * clean[outer].mean()


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert made == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run python docs/make_reference.py"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_guide_to_scans_names_only_options_that_exist():
    guide, reference = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("scans.md", "reference.md"))
    named, declared = (set(re.findall(r"--[a-z][\w-]+", text)) for text in (guide, reference))
    assert "--offsets" in named and named <= declared


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text, tests = (
        page.read_text(encoding="utf-8"),
        "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py")),
    )
    links = [link.partition("#")[::2] for link in re.findall(r"\]\(([^)]+)\)", text)]
    targets = [(page.parent / (file or page.name), anchor) for file, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors_of(path)] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
