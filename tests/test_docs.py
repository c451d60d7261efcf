"""The commands and code in the manual run as they are written, and its links and options exist."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import csv_rows, nifti

ROOT = Path(__file__).parents[1]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
BLOCKS = {name: re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL) for name, text in TEXTS.items()}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_documented_commands_and_code(page, cli):
    names = {}
    for language, text in BLOCKS[page]:
        if language == "python":
            exec(text, names)
        else:
            for command in re.findall(r"^cestkit ([^#\n]*)", text.replace("\\\n", " "), re.MULTILINE):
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


@pytest.mark.parametrize(("page", "maker"), [("commands", "reference"), ("thresholds", "thresholds")])
def test_the_reference_is_current(page, maker):
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))[maker]()
    assert made == TEXTS[f"docs/reference/{page}.md"], "run python docs/make_reference.py"


def test_the_manual_names_only_options_that_exist():
    def flags_in(text):
        return {re.sub("^no-", "", flag) for flag in re.findall(r"(?<![\w-])--([a-z][\w-]+)", text)}

    declared = flags_in(TEXTS["docs/reference/commands.md"] + TEXTS["docs/reference/export.md"]) | {"help", "help-all"}
    manual = {name: text for name, text in TEXTS.items() if re.match(r"README|docs/(\w+/|glossary)", name)}
    named = {name: flags_in(re.sub(r"python benchmarks/.*", "", text)) for name, text in manual.items()}
    assert "offsets" in named["docs/guide/your-files.md"]
    assert {name: flags - declared for name, flags in named.items() if flags - declared} == {}


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((.+?)\)", TEXTS["README.md"].split("\n## Manual")[1])
    assert set(PAGES) - set(listed) == {"README.md"}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_exist(name):
    links = [link.partition("#")[::2] for link in re.findall(r"\]\(([^)]+)\)", TEXTS[name])]
    targets = [(PAGES[name].parent / file if file else PAGES[name], anchor) for file, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors_of(path)] == []


def test_named_tests_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    named = re.findall(r"`(test_\w+)`", "".join(TEXTS.values()))
    assert named and [name for name in named if f"def {name}(" not in tests] == []
