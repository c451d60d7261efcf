import hashlib
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import cestkit as ck
from tests import scanner_files as files
from tests.builders import OFFSETS, POOLS, csv_rows, lorentzian_z, nifti, save_nifti, squared_error


@pytest.fixture
def saved(small_scan, tmp_path):
    ck.write_series(tmp_path / "cest.nii.gz", small_scan.series)
    return small_scan


def test_run_writes_the_documented_files_and_its_settings_repeat_it(cli, saved, tmp_path, monkeypatch):
    save_nifti("t1.nii", 1000 / saved.head.properties["r1_hz"], saved.head.affine)
    out = cli("run cest.nii.gz -o out --brain --t1-map t1.nii --asym-ppm 3 --threads 2")
    assert "T1 map was inferred from its values: ms" in out and "\x1b" not in out
    for name in (
        "mask",
        "tissue",
        "b0",
        "mtr_asym",
        "mtr_ld_amide",
        "mtr_rex_noe",
        "arex_amide",
        "fit/amide_width",
        "fit/amide_width_se",
        "fit/residual",
        "fit/status",
    ):
        image = nib.load(f"out/{name}.nii.gz")
        assert image.shape == (52, 64, 1)
        np.testing.assert_allclose(image.affine, saved.head.affine, atol=1e-5)
    assert isinstance(ck.load("out/z.nii.gz"), ck.ZSpectra)
    assert len(csv_rows(Path("out/motion.csv"))) == 55
    provenance = json.loads(Path("out/provenance.json").read_text())
    assert provenance["format_version"] == tomllib.loads(Path("out/settings.toml").read_text())["format_version"] == 1
    assert provenance["inputs"][0]["sha256"] == hashlib.sha256(Path("cest.nii.gz").read_bytes()).hexdigest()
    assert provenance["rank"] > 5 and provenance["noise_level"] == pytest.approx(7.5, rel=0.2)

    monkeypatch.chdir(tmp_path / "out")
    cli("run --config settings.toml -o ../again --threads 1 --no-report")
    for name in ("mtr_asym.nii.gz", "arex_amide.nii.gz", "z.nii.gz", "rois.csv"):
        assert Path(name).read_bytes() == Path("../again", name).read_bytes()
    assert Path("report.html").exists() and not Path("../again/report.html").exists()


def test_settings_as_typed_give_the_same_and_flags_win(cli, saved):
    Path("a.toml").write_bytes(b'\xef\xbb\xbfDenoiser = "PCA"\r\n\r\nRank = 4\r\nb1-ut = 0.7\r\nreport = false\r\n')
    cli("denoise cest.nii.gz --config a.toml --rank 6 -o out")
    assert json.loads(Path("out/provenance.json").read_text())["rank"] == 6
    assert ck.load("out/denoised.nii.gz").b1_ut == 0.7


def test_overwriting_leaves_no_stale_map_and_no_input_changes(cli, saved):
    before = Path("cest.nii.gz").read_bytes()
    cli("run cest.nii.gz -o . --brain --no-report")
    assert "--overwrite" in cli("run cest.nii.gz -o .", fails=True)
    assert "is an input" in cli("run cest.nii.gz --mask mask.nii.gz -o . --overwrite --no-report", fails=True)
    cli("run cest.nii.gz -o . --overwrite --no-report")
    assert not Path("tissue.nii.gz").exists() and Path("cest.nii.gz").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.nii -o out", "missing.nii does not exist"),
        ("run -o out", "No input"),
        ("run cest.nii.gz", "--output"),
        ("run cest.nii.gz -o out --bogus", "--bogus"),
        ("run cest.nii.gz -o out --offsets -5:0.25:5", "41 offsets but 55 frames"),
        ("run cest.nii.gz -o out --offsets -26:28", "--m0 or --m0-frames, or --normalized"),
        ("run cest.nii.gz -o out --b1-ut 0.6 --b1-ut 0.9", "1 inputs but 2 values"),
        ("run cest.nii.gz -o out --larmor-mhz fast", "larmor_mhz cannot be 'fast'"),
        ("run cest.nii.gz -o out --rank 3", "--denoiser pca"),
        ("run cest.nii.gz -o out --model 6pool", "5pool-7t"),
        ("run cest.nii.gz -o out --threads 0", "at least 1"),
        ("run cest.nii.gz -o out --mask empty.nii", "--mask is empty"),
        ("run cest.nii.gz -o out --mask far.nii", "does not overlap"),
        ("run cest.nii.gz -o out --wasabi cest.nii.gz", "--wasabi-tp-s"),
        ("run cest.nii.gz -o out --config cest.json", "TOML"),
        ("recon cest.nii.gz -o out", "complex"),
        ("simulate brain -o out --slices 0", "slices"),
    ],
)
def test_bad_input_gives_one_sentence_and_no_results(cli, saved, line, message):
    save_nifti("empty.nii", np.zeros((52, 64, 1)), saved.head.affine)
    save_nifti("far.nii", np.ones((4, 4, 1)), nib.affines.from_matvec(np.eye(3), [900, 0, 0]))
    assert message in cli(line, fails=True)
    assert not Path("out").exists()


def test_info_shows_what_was_understood(cli, saved):
    out = cli("info cest.nii.gz")
    assert all(
        text in out
        for text in ("52 x 64 x 1", "54 from -100 to 75 ppm", "150 ppm or more from water (0)", "298 MHz", "5pool-7t")
    )


def test_single_steps_chain_through_their_files(cli):
    cli("simulate brain --slices 1 --motion 2 -o sim")
    cli("motion sim/cest.nii.gz -o moved")
    out = cli("denoise moved/corrected.nii.gz -o clean --check")
    cli("fit clean/denoised.nii.gz -o maps --no-report")
    brain, truth = nifti("sim/truth/tissue.nii.gz") > 1, nifti("sim/truth/z.nii.gz")
    before, after = (
        squared_error(ck.normalize(ck.load(name)).data, truth, brain)
        for name in ("sim/cest.nii.gz", "clean/denoised.nii.gz")
    )
    assert after < before / 8
    assert "kept_by_pca" in out and len(csv_rows(Path("clean/check.csv"))) == 9
    np.testing.assert_allclose(
        nifti("clean/residual.nii.gz"), nifti("moved/corrected.nii.gz") - nifti("clean/denoised.nii.gz"), atol=1e-3
    )
    assert np.median(abs(nifti("maps/b0.nii.gz") - nifti("sim/truth/b0.nii.gz"))[brain]) < 0.005


def test_a_series_split_over_the_arguments(cli, saved):
    names = [save_nifti(f"v{frame}.nii", image.T, saved.head.affine) for frame, image in enumerate(saved.series.data.T)]
    np.savetxt("offsets.txt", saved.series.offsets_ppm)
    cli("denoise --offsets offsets.txt --method pca --no-report -o out", *sorted(names))
    np.testing.assert_array_equal(nifti("out/denoised.nii.gz")[0, 0], saved.series.data[0, 0])


def test_xenon_from_design_to_maps(cli):
    assert "1.71 times" in cli("design -o design")
    assert len(csv_rows(Path("design/shots.csv"))) == 17 * 22
    cli("simulate xenon -o sim")
    assert "converged" in cli("recon sim/kspace.cfl -o images")
    cli("run images/series.nii.gz -o maps --agents-ppm 76.3,79.5")
    effect, regions = nifti("maps/cest_effect_79.5ppm.nii.gz"), nifti("sim/truth/regions.nii.gz")
    assert effect[regions == 2].mean() == pytest.approx(1 - np.exp(-1.5), abs=0.06)
    assert "<h2>Reconstruction" in Path("images/report.html").read_text()


def test_a_spectrum_table_gives_a_table_and_a_plot(cli):
    spectra = [lorentzian_z(OFFSETS - 0.1, POOLS | {"amide": (a, 1, 3.5)}) for a in (0.03, 0.06, np.nan)]
    rows = [
        ["name", -300, *OFFSETS],
        *([name, 500, *(500 * z)] for name, z in zip(("=SUM(1)", "$x^$", "lost"), spectra, strict=True)),
    ]
    Path("t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    cli("fit t.csv -o out")
    first, second, third = csv_rows(Path("out/fit.csv"))
    assert [float(row["mtr_ld_amide"]) for row in (first, second)] == pytest.approx([0.03, 0.06], abs=2e-4)
    assert (first["name"], third["mtr_ld_amide"], float(first["b0_ppm"])) == (
        "'=SUM(1)",
        "",
        pytest.approx(0.1, abs=0.01),
    )
    assert Path("out/fit.png").read_bytes().startswith(b"\x89PNG")
    assert ck.fit_tables(ck.load_tables("t.csv")).rows[1]["amide_amplitude"] == pytest.approx(0.06, abs=2e-4)
    assert "needs images" in cli("denoise t.csv -o other", fails=True)


def test_a_xenon_table(cli):
    x = np.linspace(83, 73, 21)
    columns = [
        np.r_[1900, x],
        *(np.r_[1, np.exp(-lorentzian_z(x, {"cage": (-depth, 1.5, 77)}, 0))] for depth in (0.5, 1)),
    ]
    np.savetxt("t.csv", np.transpose(columns), delimiter=",", header="ppm,weak,strong", comments="")
    cli("fit t.csv --nucleus 129Xe -o out")
    assert [float(row["cest_effect_77.0ppm"]) for row in csv_rows(Path("out/fit.csv"))] == pytest.approx(
        1 - np.exp([-0.5, -1]), abs=0.002
    )


def test_no_personal_detail_or_folder_reaches_the_results(cli, saved, tmp_path):
    files.write_classic(tmp_path / "dicom", saved.series.data)
    np.savetxt("dicom/LIST.txt", saved.series.offsets_ppm)
    text = cli("info dicom") + cli("run -o out", tmp_path / "dicom")
    content = (
        b"".join(
            nib.load(p).header.binaryblock if p.suffix == ".gz" else p.read_bytes() for p in Path("out").rglob("*.*")
        )
        + text.encode()
    )
    assert not any(detail.encode() in content for detail in ("Secret", *files.PERSONAL.values()))
    assert str(tmp_path) not in Path("out/report.html").read_text()


def test_help_loads_nothing_heavy():
    code = "import sys, cestkit.cli.main as m; m.main(['run', '--help'])"
    code += "; assert not {'numpy', 'numba', 'matplotlib'} & set(sys.modules)"
    assert (
        "--b1-target-ut"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )


def test_help_explains_the_most_used_options_and_names_the_rest(cli):
    short, whole = cli("run --help"), cli("run --help-all")
    assert short.index("--offsets") < short.index("--denoiser") < short.index("--wassr-offsets")
    assert "Larmor" in short and "WASSR" not in short and "WASSR" in whole
    assert set(re.findall(r"--(?!no-)[\w-]+", whole)) <= set(re.findall(r"--[\w-]+", short.replace("--no-", "--")))


def test_a_terminal_gets_progress_bars(cli, saved, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "100%" in cli("motion cest.nii.gz -o out --no-report")
