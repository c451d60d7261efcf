import re
import shlex
from pathlib import Path

import pytest

from tests.builders import csv_rows


def test_the_tutorial_finds_the_effect_that_it_simulated(cli):
    text, names = (Path(__file__).parents[2] / "docs/study.md").read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        else:
            cli(*shlex.split(block)[1:])
    assert names["low"] > 0 and names["difference"] == pytest.approx(15, abs=6)
    assert float(csv_rows(Path("result/comparison.csv"))[1]["p"]) == pytest.approx(names["row"]["p"], rel=1e-6)
    overview = [row for row in csv_rows(Path("overview/comparison.csv")) if row["map"].startswith("mtr_ld")]
    assert {row["map"] for row in overview if float(row["p_corrected"]) < 0.05} == {"mtr_ld_amide"}
    assert Path("figure.png").stat().st_size > 10_000
