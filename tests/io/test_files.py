"""Sidecars, maps, MATLAB variables, and files that are damaged or too large."""

import gzip
import subprocess
import sys

import h5py
import nibabel as nib
import numpy as np
import pytest
from scipy.io import savemat

import cestkit as ck
from cestkit.io.region_names import load_region_names
from tests.builders import save_nifti

DATA = np.random.default_rng(0).uniform(1, 2, (8, 6, 2, 5))
OFFSETS = [-80, -1.5, 0, 1.5, 3]


@pytest.mark.parametrize(
    "text",
    [
        '{"offsets_ppm": [-80, -1.5, 0, 1.5, 3], "larmor_mhz": 298, "m0_frames": [0], "format_version": 1}',
        '\ufeff{\r\n"Offsets_PPM": "-80;-1,5;0;1,5;3", "Larmor-MHz": "298", "M0_frames": 0, "nucleus": "1h"\r\n}',
        '{"offsets_ppm": "-80 -1.5:1.5:3", "ImagingFrequency": 298, "m0_frames": "0", "EchoTime": 0.002}',
    ],
)
def test_sidecars_as_typed(tmp_path, text):
    (tmp_path / "a.b.json").write_bytes(text.encode())
    scan = ck.load(save_nifti(tmp_path / "a.b.nii.gz", DATA))
    assert (scan.offsets_ppm.tolist(), scan.larmor_mhz, scan.m0_frames) == (OFFSETS, 298, (0,))
    assert ck.load(tmp_path / "a.b.nii.gz", larmor_mhz=300).larmor_mhz == 300


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"offset_ppm": [1]}', "did you mean 'offsets_ppm'"),
        ('{"normalised": true}', "normalized"),
        ('{"format_version": 2}', "upgrade"),
        ("[1, 2]", "one object"),
        ('{"b1_ut": 0,6}', "JSON"),
    ],
)
def test_faulty_sidecars_are_named(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ck.CestError, match=rf"a\.json.*{message}"):
        ck.load(save_nifti(tmp_path / "a.nii", DATA))


@pytest.mark.parametrize("affine", [None, np.diag([2.0, -2, 3, 1])])
def test_written_series_load_with_no_options(tmp_path, affine):
    for scan in (
        ck.Series(DATA, OFFSETS, affine, m0=DATA[..., 0], b1_ut=0.6),
        ck.ZSpectra(DATA, OFFSETS, affine, nucleus="129Xe"),
    ):
        ck.write_series(tmp_path / "a.nii.gz", scan)
        again = ck.load(tmp_path / "a.nii.gz")
        assert type(again) is type(scan) and again.acquisition == scan.acquisition | {"identity": again.identity}
        for name in ("data", "offsets_ppm", "affine", "m0"):
            np.testing.assert_array_equal(getattr(again, name, None), getattr(scan, name, None))


def test_counts_repeats_and_hz(tmp_path):
    path = save_nifti(tmp_path / "a.nii", np.tile(DATA, 2))
    for options, message in (
        ({"offsets": OFFSETS[:3]}, "3 offsets but 10 frames"),
        ({"offsets": OFFSETS}, "`offset_repeats`"),
        ({"offsets": "-1500:300:1200"}, "`offset_unit=.hz.`"),
        ({"offsets": "-1500:300:1200", "offset_unit": "hz"}, "`larmor_mhz`"),
    ):
        with pytest.raises(ck.CestError, match=rf"a\.nii.*{message}"):
            ck.load(path, **options)
    assert ck.load(path, offsets=OFFSETS, offset_repeats=2).m0_choice.frames == (0, 5)


def test_matlab_variables_are_listed(tmp_path):
    savemat(tmp_path / "a.mat", {"stack": DATA, "P": {"w": OFFSETS}})
    for name, message in (
        ("", r"stack \(8, 6, 2, 5\), P"),
        ("::P", "fields w"),
        ("::P.x", "no field 'x'"),
        ("::Stack", "no variable"),
    ):
        with pytest.raises(ck.CestError, match=message):
            ck.load(f"{tmp_path}/a.mat{name}", offsets=OFFSETS)


def test_split_files_whose_names_give_no_order_are_refused(tmp_path):
    paths = [save_nifti(tmp_path / f"at{offset}ppm.nii", DATA[..., i]) for i, offset in enumerate(OFFSETS)]
    with pytest.raises(ck.CestError, match="list the files in order"):
        ck.load(tmp_path, offsets=OFFSETS)
    np.testing.assert_allclose(ck.load(paths, offsets=OFFSETS).data, DATA, rtol=1e-6)


FIELD = np.linspace(-0.3, 0.3, 48).reshape(8, 6, 1)


@pytest.mark.parametrize(
    ("load", "stored", "options", "expected"),
    [
        ("load_b0_map", FIELD, {}, FIELD),
        ("load_b0_map", 300 * FIELD, {"larmor_mhz": 300}, FIELD),
        ("load_b0_map", 3 * FIELD, {"larmor_mhz": 300, "unit": "hz"}, FIELD / 100),
        ("load_b0_map", 2048 + 4096 * 300 * FIELD * 0.002, {"larmor_mhz": 300, "unit": "raw", "delta_te_ms": 2}, FIELD),
        ("load_b1_map", 100 + 100 * FIELD, {}, 1 + FIELD),
        ("load_b1_map", 1 + FIELD, {}, 1 + FIELD),
        ("load_t1_map", 1500 + 1000 * FIELD, {}, 1.5 + FIELD),
    ],
)
def test_map_units(tmp_path, load, stored, options, expected):
    found = getattr(ck, load)(save_nifti(tmp_path / "m.nii", stored), **options)
    np.testing.assert_allclose(found.data, expected, atol=1e-6)
    assert bool(found.notes) == ("unit" not in options)


@pytest.mark.parametrize(
    ("load", "stored", "options", "message"),
    [
        ("load_b0_map", 2048 + 1000 * FIELD, {}, "`b0_unit`"),
        ("load_b0_map", 13 * FIELD, {}, "`b0_unit`"),
        ("load_b0_map", 300 * FIELD, {}, "`larmor_mhz`"),
        ("load_b0_map", 300 * FIELD, {"unit": "ppm"}, "cannot be in ppm"),
        ("load_b1_map", 800 + FIELD, {}, "`b1_unit`"),
        ("load_t1_map", 25 + FIELD, {}, "`t1_unit`"),
        ("load_t1_map", 1500 + FIELD, {"unit": "s"}, "`t1_unit`"),
    ],
)
def test_ambiguous_map_units_are_refused(tmp_path, load, stored, options, message):
    with pytest.raises(ck.CestError, match=message):
        getattr(ck, load)(save_nifti(tmp_path / "m.nii", stored), **options)


@pytest.mark.parametrize(
    "text",
    [
        "1,left lobe\n2,core",
        "\ufeffRegions\r\nLabel;Name\r\n1;left lobe\r\n;\r\n2;core",
        "1 left lobe\n2 core",
        "name,id\nleft lobe,1\ncore,2",
    ],
)
def test_region_names(tmp_path, text):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert load_region_names(tmp_path / "names.txt") == {1: "left lobe", 2: "core"}


def test_a_regions_accents_have_one_spelling(tmp_path):
    (tmp_path / "names.txt").write_text("1,La\u0308sion", encoding="utf-8")
    assert load_region_names(tmp_path / "names.txt") == {1: "L\u00e4sion"}


def damaged_files(folder):
    for name, shape in (("huge", (10_000, 10_000, 100, 100)), ("short", (256, 256, 200, 200))):
        header = nib.Nifti1Header()
        header.set_data_shape(shape)
        header.set_data_offset(352)
        content = header.binaryblock + bytes(5000)
        (folder / f"{name}.nii").write_bytes(content)
        (folder / f"{name}.nii.gz").write_bytes(gzip.compress(content))
        with (folder / f"{name}.npy").open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
        (folder / f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, shape))}\n")
        (folder / f"{name}.cfl").write_bytes(bytes(80))
    with h5py.File(folder / "huge.mat", "w", userblock_size=512) as file:
        file.create_dataset("a", (100, 100, 10_000, 10_000), "f8", chunks=True).attrs["MATLAB_class"] = np.bytes_(
            "double"
        )
    with (folder / "huge.mat").open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    savemat(folder / "cut.mat", {"a": DATA})
    np.savez(folder / "cut.npz", DATA)
    for path in (save_nifti(folder / "cut.nii.gz", DATA), folder / "cut.mat", folder / "cut.npz"):
        path.write_bytes(path.read_bytes()[:-300])
    for suffix in (".nii", ".mat", ".npy", ".h5", ".xlsx", ".bin"):
        (folder / f"noise{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
        (folder / f"empty{suffix}").touch()
    return sorted(path for path in folder.iterdir() if path.suffix != ".hdr")


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_damaged_and_oversized_files_are_refused_within_2_gb(tmp_path):
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        "from cestkit.cli.main import main;"
        "assert all(main(['info', path, '--offsets', '1:5']) == 2 for path in sys.argv[1:])"
    )
    paths = damaged_files(tmp_path)
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for path, line in zip(paths, done.stderr.splitlines(), strict=True):
        assert path.name in line
        assert {"huge": "the limit is", "short": "truncated"}.get(path.name.split(".")[0], "") in line


def test_writers_take_a_tilde_for_home_as_readers_do(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    scan = ck.Series(np.arange(1.0, 13).reshape(2, 2, 1, 3), [-300, 0, 3.5])
    ck.write_series("~/scan.nii", scan)
    assert (tmp_path / "scan.nii").is_file()
    np.testing.assert_array_equal(ck.load("~/scan.nii").data, scan.data)
