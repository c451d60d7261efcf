"""The examples, and the commands and code in the manual, run as they are written."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import cestkit as ck

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    page.name: re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_documented_commands_and_code(page, cli, request, tmp_path):
    has_dicom, names = bool(os.environ.get("CESTKIT_TEST_DATA")), {}
    for path in request.getfixturevalue("siemens").iterdir() if has_dicom else ():
        (tmp_path / path.name).symlink_to(path)
    for language, text in BLOCKS[page]:
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path("model.toml").write_text(text)
            assert len(ck.load_model("model.toml").pools) == 2
        for command in re.findall(r"^cestkit ([^#\n]*)", text, re.MULTILINE) if language == "sh" else ():
            if has_dicom or "aptw" not in command:
                assert cli(command)


@pytest.mark.parametrize("paper", ["breitling2019", "doepfert2014"])
def test_the_examples_draw_their_figures(paper, tmp_path):
    subprocess.run([sys.executable, ROOT / f"examples/{paper}.py", tmp_path], check=True)
    assert all((tmp_path / f"figure{number}.png").stat().st_size > 20_000 for number in (2, 3))


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert made == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text, tests = (
        page.read_text(encoding="utf-8"),
        "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py")),
    )
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
