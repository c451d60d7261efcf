import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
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
    with pytest.raises(ck.CestError, match="`overwrite=True`"):
        write(tmp_path, ["c"])
    write(tmp_path, ["c"], overwrite=True)
    assert listing(tmp_path) == ["c", "notes.txt", "provenance.json"]
    assert finished(tmp_path)["files"] == ["c"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("own", ["mask", "fit", "provenance.json"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, own, overwrite):
    (tmp_path / own).write_text("mine")
    with pytest.raises(ck.CestError, match=f"{own} exists, and cestkit did not write it"):
        write(tmp_path, ["a", "mask", "fit/b"], overwrite=overwrite)
    assert listing(tmp_path) == [own] and (tmp_path / own).read_text() == "mine"


def test_links_inputs_and_files_under_the_folders_name_are_safe(tmp_path):
    write(tmp_path, ["mask"])
    with pytest.raises(ck.CestError, match="is an input"):
        write(tmp_path, ["a"], overwrite=True, inputs=[tmp_path / "mask"])
    (tmp_path / "link").symlink_to("an unmounted disk")
    with pytest.raises(ck.CestError, match="link exists"):
        write(tmp_path, ["link"], overwrite=True)
    with pytest.raises(ck.CestError, match="is a file"):
        write(tmp_path / "mask", ["a"])
    (tmp_path / ".unfinished-thesis").mkdir()
    write(tmp_path, ["a"], overwrite=True)
    assert listing(tmp_path) == [".unfinished-thesis", "a", "link", "provenance.json"]


def test_a_result_that_the_user_edited_is_the_users(tmp_path):
    write(tmp_path, ["a", "Mask"])
    (tmp_path / "Mask").write_text("nEw")
    with pytest.raises(ck.CestError, match="Mask was changed"):
        write(tmp_path, ["a"], overwrite=True)
    (tmp_path / "Mask").rename(tmp_path / "my mask")
    write(tmp_path, ["a"], overwrite=True)
    assert (tmp_path / "my mask").read_text() == "nEw"


def test_only_cestkits_own_list_of_files_counts(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for path in (tmp_path / "outside", out / "old"):
        path.touch()
    listed = {"files": ["old", "../outside", str(tmp_path / "outside")]}
    (out / "provenance.json").write_text(json.dumps({"tool": "other"} | listed))
    with pytest.raises(ck.CestError, match=r"provenance\.json exists"):
        write(out, ["a"], overwrite=True)
    assert listing(out) == ["old", "provenance.json"]
    (out / "provenance.json").write_text(json.dumps({"format_version": 1, "cestkit": "0.1.0"} | listed))
    write(out, ["a"], overwrite=True)
    assert listing(tmp_path) == ["out", "out/a", "out/provenance.json", "outside"]


def test_a_second_run_cannot_write_while_the_first_does(tmp_path):
    second = (
        "import sys; from cestkit.cli.main import main; sys.exit(main(['design', '--overwrite', '-o', sys.argv[1]]))"
    )
    with replacing(tmp_path, {}, overwrite=False) as stage:
        (stage / "first").touch()
        done = subprocess.run([sys.executable, "-c", second, tmp_path], capture_output=True, text=True, check=False)
        with pytest.raises(ck.CestError, match="Another run is writing"):
            write(tmp_path, ["third"], overwrite=True)
    assert done.returncode == 2 and "Another run is writing" in done.stderr
    assert listing(tmp_path) == ["first", "provenance.json"]


def test_the_config_file_is_replaced_only_if_it_is_still_cestkits(cli, tmp_path):
    (tmp_path / "t.csv").write_text("ppm,z\n-3.5,0.8\n-1,0.5\n0,0.1\n1,0.5\n3.5,0.7")
    cli("fit t.csv --normalized --no-report -o out")
    again, config = "fit --config out/settings.toml -o out --overwrite", tmp_path / "out/settings.toml"
    cli(again)
    config.write_text(config.read_text() + "# mine")
    assert "was changed" in cli(again, fails=True)
    provenance = json.loads((tmp_path / "out/provenance.json").read_text())
    del provenance["crc32"]  # as release 0.1.0 wrote it
    (tmp_path / "out/provenance.json").write_text(json.dumps(provenance))
    assert "is an input" in cli(again, fails=True)
    assert config.read_text().endswith("# mine")


def test_a_written_series_replaces_no_file_that_was_not_named(tmp_path):
    scan = ck.Series(np.ones((4, 4, 1, 2)), [-3.5, 3.5], m0=np.ones((4, 4, 1)))
    for own in ("a.json", "b_m0.nii"):
        (tmp_path / own).write_text('{"EchoTime": 0.003}')
        with pytest.raises(ck.CestError, match=f"{own}.*: choose another name"):
            ck.write_series(tmp_path / f"{own[0]}.nii", scan)
    for _ in range(2):
        ck.write_series(tmp_path / "c.nii", scan)
    assert listing(tmp_path) == ["a.json", "b_m0.nii", "c.json", "c.nii", "c_m0.nii"]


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


def test_a_table_with_other_letters_is_marked_as_utf8(tmp_path):
    write_rows(tmp_path / "t.csv", [{"unit": "µT"}])
    assert (tmp_path / "t.csv").read_bytes() == b"\xef\xbb\xbfunit\r\n\xc2\xb5T\r\n"


def test_a_folder_that_cannot_be_entered_gives_one_sentence(cli, monkeypatch):
    def denied(path, **options):
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as patch:  # a real one would not stop root
        patch.setattr(Path, "exists", denied)
        error = cli("info shut/a.nii", fails=True)
    assert "a.nii cannot be accessed: Permission denied." in error


def test_a_closed_pipe_does_not_stop_the_work(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cestkit", "design", "-o", tmp_path]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"") and finished(tmp_path)
