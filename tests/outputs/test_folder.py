import json
import subprocess
import sys

import pytest

import cestkit as ck
from cestkit.io.cells import write_rows
from cestkit.outputs.folder import finished, replacing


def write(folder, names, **options):
    with replacing(folder, {}, **{"overwrite": False} | options) as stage:
        for name in names:
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text("new")


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_results_are_replaced_only_on_request_and_nothing_stale_stays(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, ["a", "fit/b"])
    with pytest.raises(ck.CestError, match="--overwrite"):
        write(tmp_path, ["c"])
    write(tmp_path, ["c"], overwrite=True)
    assert listing(tmp_path) == ["c", "notes.txt", "provenance.json"]
    assert finished(tmp_path)["files"] == ["c"]


def test_inputs_and_strangers_files_are_safe(tmp_path):
    (tmp_path / "mask").write_text("mine")
    with pytest.raises(ck.CestError, match="exists"):
        write(tmp_path, ["a", "mask"])
    with pytest.raises(ck.CestError, match="is an input"):
        write(tmp_path, ["a", "mask"], overwrite=True, inputs=[tmp_path / "mask"])
    assert listing(tmp_path) == ["mask"] and (tmp_path / "mask").read_text() == "mine"
    (tmp_path / "out").mkdir()
    (tmp_path / "out/provenance.json").write_text(json.dumps({"files": ["../mask", str(tmp_path / "mask")]}))
    write(tmp_path / "out", ["a"], overwrite=True)
    assert (tmp_path / "mask").exists()
    with pytest.raises(ck.CestError, match="is a file"):
        write(tmp_path / "mask", ["a"])


@pytest.mark.parametrize(
    "death", ["os._exit(9)", "Path.replace = lambda *_: os._exit(9)"], ids=["while writing", "while moving in"]
)
def test_a_killed_run_leaves_the_old_results_or_none_that_look_finished(tmp_path, death):
    write(tmp_path, ["old", "report.html"])
    code = (
        "import os, sys; from pathlib import Path; from cestkit.outputs.folder import replacing\n"
        f"with replacing(Path(sys.argv[1]), {{}}, overwrite=True) as stage:\n (stage / 'report.html').touch(); {death}"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 9
    assert (finished(tmp_path) is not None) == (tmp_path / "report.html").exists() == (death == "os._exit(9)")
    write(tmp_path, ["new"], overwrite=True)
    assert listing(tmp_path) == ["new", "provenance.json"]


def test_text_never_becomes_a_formula(tmp_path):
    write_rows(tmp_path / "t.csv", [{"=name": "=SUM(1)", "value": -1.5, "text": "-2", "none": float("nan")}])
    assert (tmp_path / "t.csv").read_text().splitlines() == ["'=name,value,text,none", "'=SUM(1),-1.5,-2,"]
