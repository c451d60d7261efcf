"""Exports are read with pydicom alone, and each pixel is looked up in the map by its position in the patient."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from matplotlib import colormaps
from scipy.spatial.transform import Rotation

import cestkit as ck
from cestkit.io.dicom import read_dicom
from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.io.nifti import write_nifti
from cestkit.outputs.folder import replacing
from cestkit.outputs.provenance import hashes
from tests.scanner_files import PERSONAL, rewrite, write_classic, write_enhanced, write_mosaic

SIGNAL = np.random.default_rng(0).integers(100, 1000, (7, 6, 3, 2))
NO_VALUE_GRAY = 48


def write_turned(folder, data):
    """Nearly sagittal, with slices that are numbered against the normal."""
    turn = Rotation.from_euler("yxz", (80, 12, 100), degrees=True).as_matrix()

    def change(ds):
        ds.ImageOrientationPatient = turn[:, :2].T.ravel().round(8).tolist()
        ds.ImagePositionPatient = (turn @ (np.array(ds.ImagePositionPatient, float) * (1, 1, -1))).round(6).tolist()

    return rewrite(write_classic(folder, data), change)


def write_results(folder, source, maps=None, *, series=None, move=lambda image: image, sidecars=True, **provenance):
    """A results folder on the grid that a run gives. Its APTw is the source's first volume, scaled to ±4 %."""
    stored = read_dicom(source, series, "signal")
    aptw = (stored.data[..., 0] - 550) / 450 * 0.04
    aptw[1, 2, 0] = np.nan
    settings = {"inputs": [str(source)], "series": series}
    record = {"inputs": hashes([source]), "settings": settings} | provenance  # as release 0.2.0 wrote it
    with replacing(folder, record, overwrite=False) as stage:
        for name, (change, unit) in (maps or {"aptw": (np.copy, "fraction")}).items():
            image, path = move(nib.Nifti1Image(change(aptw), stored.affine)), stage / f"{name}.nii.gz"
            path.parent.mkdir(exist_ok=True)
            write_nifti(path, image.get_fdata(), image.affine)
            if sidecars:
                write_map_sidecar(path, f"Δ{name} µ", unit)
    return folder


def images(folder):
    return [pydicom.dcmread(path) for path in sorted(Path(folder).glob("*.dcm"))]


def values_of(ds):
    values = pydicom.pixels.apply_modality_lut(ds.pixel_array, ds)
    return np.where(ds.pixel_array == ds.PixelPaddingValue, np.nan, values)


def looked_up(ds, path):
    """The map's value under each pixel, whether the pixel lies in the map, and how far from its voxel's center."""
    rows, columns = np.indices((ds.Rows, ds.Columns))[..., None]
    along_row, down_column = np.array(ds.ImageOrientationPatient, float).reshape(2, 3)
    lps = ds.ImagePositionPatient + columns * ds.PixelSpacing[1] * along_row + rows * ds.PixelSpacing[0] * down_column
    image = nib.load(path)
    exact = nib.affines.apply_affine(np.linalg.inv(image.affine), lps * (-1, -1, 1))
    voxels = exact.round().astype(int)
    inside = ((voxels >= 0) & (voxels < image.shape)).all(-1)
    return image.get_fdata()[tuple(voxels[inside].T)], inside, exact[inside] - voxels[inside]


def assert_same_values(folder, path, factor):
    series = images(folder)
    assert sum(ds.Rows * ds.Columns for ds in series) == np.prod(nib.load(path).shape)
    for ds in series:
        expected, inside, apart = looked_up(ds, path)
        assert inside.all() and abs(apart).max() < 1e-3
        np.testing.assert_allclose(values_of(ds).ravel(), factor * expected, rtol=0, atol=0.501 * ds.RescaleSlope)
        mapping = ds.RealWorldValueMappingSequence[0]
        assert (mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept) == (ds.RescaleSlope, ds.RescaleIntercept)


def assert_valid(folder):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is in Debian's dicom3tools")
    for path in Path(folder).rglob("0001.dcm"):
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace", check=False).stderr
        assert re.search(r"^(MR|SC)Image$", said, re.MULTILINE) and "Error" not in said, said


@pytest.fixture
def source(tmp_path):
    return write_classic(tmp_path / "scan", SIGNAL, FrameOfReferenceUID="1.2.3.99")


@pytest.mark.parametrize("write", [write_classic, write_turned, write_mosaic, write_enhanced])
def test_values_and_colors_lie_where_the_map_has_them(write, tmp_path):
    results = write_results(tmp_path / "maps", write(tmp_path / "scan", SIGNAL))
    ck.export_dicom(results, tmp_path / "scan", tmp_path / "out")
    assert_same_values(tmp_path / "out/aptw/values", results / "aptw.nii.gz", 100)
    for ds in images(tmp_path / "out/aptw/color"):
        expected, inside, apart = looked_up(ds, results / "aptw.nii.gz")
        assert abs(apart.mean(0)).max() < 1e-3
        rainbow = colormaps["rainbow"]((expected + 0.05) / 0.1, bytes=True)[:, :3].astype(int)
        rainbow[np.isnan(expected)] = NO_VALUE_GRAY
        assert abs(ds.pixel_array[inside] - rainbow).max() <= 4  # one step of the scale
        column = ds.pixel_array[:, -100].astype(int)
        bar = column[np.ptp(column, axis=1) > 40]  # its colored pixels, from the top
        assert np.median(abs(bar - colormaps["rainbow"](np.linspace(1, 0, len(bar)), bytes=True)[:, :3])) <= 2
    assert_valid(tmp_path / "out")


@pytest.mark.parametrize("slices", [1, 3])
def test_a_reoriented_map_gets_the_rows_and_columns_of_its_source(slices, tmp_path):
    source = write_turned(tmp_path / "scan", SIGNAL[:, :, :slices])
    write_results(tmp_path / "maps", source, move=nib.as_closest_canonical)
    ck.export_dicom(tmp_path / "maps", source, tmp_path / "out")
    originals = {ds.SOPInstanceUID: ds for ds in images(source)}
    series = images(tmp_path / "out/aptw/values")
    assert len(series) == slices
    for ds in series:
        original, values = originals[ds.SourceImageSequence[0].ReferencedSOPInstanceUID], values_of(ds)
        assert np.nanmax(abs(values - (original.pixel_array - 550.0) / 450 * 4)) < 1e-3
        for name in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
            assert list(ds.get(name)) == pytest.approx(list(original.get(name)), abs=1e-5)


@pytest.mark.parametrize(
    "tags",
    [
        {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg", "BodyPartExamined": "BRAIN"},
        {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "山田^太郎", "BodyPartExamined": "KNEE"},
        {"BodyPartExamined": "KNEE", "Laterality": "L"},
        {"PatientSpeciesDescription": "RODENT", "AnatomicalOrientationType": "QUADRUPED"},
        {"PatientSpeciesDescription": "RODENT", "ResponsiblePerson": "A^B", "ResponsiblePersonRole": "OWNER"},
    ],
)
def test_the_series_are_new_derived_ones_of_the_same_patient_and_study(tags, cli, tmp_path):
    source = write_classic(tmp_path / "scan", SIGNAL, FrameOfReferenceUID="1.2.3.99", **tags)
    write_results(tmp_path / "maps", source)
    assert "identity" in cli("export maps --dicom scan -o out")
    exported = images("out/aptw/values") + images("out/aptw/color")
    for ds in exported:
        same = PERSONAL | tags | {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.3.99"}
        assert ds.ImageLaterality == same.pop("Laterality", "")
        assert {name: ds.get(name) for name in same} == same
        assert ds.ImageType[0] == "DERIVED" and "research" in ds.SeriesDescription and "research" in ds.ImageComments
    assert len({ds.SOPInstanceUID for ds in exported}) == 6
    assert len({ds.SeriesInstanceUID for ds in exported + images(source)}) == 3
    assert {ds.SeriesNumber for ds in exported} == {1701, 1702}
    assert (exported[0].RescaleType, exported[0].WindowCenter, exported[0].WindowWidth) == ("%", 0, 10)
    assert PERSONAL["PatientID"] not in Path("out/provenance.json").read_text()
    assert_valid("out")


def test_every_kind_of_map_keeps_its_values_and_unit(source, tmp_path):
    maps = {
        "b0": (lambda aptw: aptw * 5, "ppm"),
        "tissue": (lambda aptw: np.digitize(aptw, [-0.02, 0, 0.02]).astype(float), "1 CSF, 2 gray, 3 white"),
        "t1": (lambda aptw: aptw * np.nan, "s"),
        "b1": (lambda aptw: aptw * 0 + 0.9, "relative"),
        "fit/" + "long_{name}_$" * 8: (lambda aptw: aptw * 1e-5, "of water's spins"),
    }
    write_results(tmp_path / "maps", source, maps)
    ck.export_dicom(tmp_path / "maps", source, tmp_path / "out", maps=list(maps))
    for name, (_, unit) in maps.items():
        assert_same_values(tmp_path / "out" / name / "values", tmp_path / f"maps/{name}.nii.gz", 1)
        ds = images(tmp_path / "out" / name / "values")[0]
        assert ds.RescaleType == ds.RealWorldValueMappingSequence[0].MeasurementUnitsCodeSequence[0].CodeMeaning == unit
    assert set(values_of(images(tmp_path / "out/tissue/values")[0]).ravel()) == {0, 1, 2, 3}
    assert_valid(tmp_path / "out")


def test_a_wild_voxel_costs_the_others_no_precision(source, tmp_path):
    write_results(tmp_path / "maps", source, {"aptw": (lambda aptw: np.where(np.isnan(aptw), 1e4, aptw), "fraction")})
    (note,) = ck.export_dicom(tmp_path / "maps", source, tmp_path / "out").notes
    series = images(tmp_path / "out/aptw/values")
    assert "1 extreme" in note and series[0].RescaleSlope < 0.01
    assert np.isnan([values_of(ds) for ds in series]).sum() == 1


def test_results_without_sidecars_export_their_contrasts_and_fields(source, tmp_path):
    names = ("arex_amide", "mtr_asym", "mtr_asym_se", "b0", "mask", "fit/amide_width", "b1-1uT/mtr_asym")
    write_results(tmp_path / "maps", source, dict.fromkeys(names, (np.copy, "")), sidecars=False)
    assert list(ck.export_dicom(tmp_path / "maps", source, tmp_path / "a").series.values())[::2] == [
        "MTRasym [%] (research)",
        "AREX amide [1/s] (research)",
        "delta B0 [ppm] (research)",
    ]
    assert list(ck.export_dicom(tmp_path / "maps", source, tmp_path / "b", maps=names[5]).series.values()) == [
        "amide width, fit [ppm] (research)",
        "amide width, fit color (research)",
    ]


def test_a_poor_verdict_goes_with_the_images(source, tmp_path):
    write_results(tmp_path / "maps", source, quality=[{"topic": "Motion", "grade": "poor"}])
    assert ck.export_dicom(tmp_path / "maps", source, tmp_path / "out").notes == ["Quality was judged poor: Motion."]
    assert "poor: Motion" in images(tmp_path / "out/aptw/color")[0].ImageComments


def test_the_series_is_the_one_that_the_run_took(source, cli, tmp_path):
    write_classic(source, SIGNAL[:5], prefix="other", series=8)
    write_results(tmp_path / "maps", source, series=8)
    assert "5 x 6 x 3 voxels" in cli("export maps --dicom scan --series 7 -o out", fails=True)
    cli("export maps --dicom scan -o out")
    assert images("out/aptw/values")[0].SeriesNumber == 1801


def test_another_scan_is_refused(source, cli, tmp_path):
    def shift(ds):
        ds.ImagePositionPatient[0] += 1

    write_results(tmp_path / "maps", source)
    write_classic(tmp_path / "other", SIGNAL, PatientID="other")
    assert "another patient's" in cli("export maps --dicom other -o out", fails=True)
    rewrite(write_classic(tmp_path / "moved", SIGNAL), shift)
    assert "1.0 mm" in cli("export maps --dicom moved --trust-source -o out", fails=True)
    assert not Path("out").exists()
    assert "make sure" in cli("export maps --dicom other --trust-source -o out")
    write_results(tmp_path / "converted", source, inputs=[{"name": "cest.nii.gz", "sha256": "0"}])
    assert "--trust-source" in cli("export converted --dicom scan -o out2", fails=True)


def test_earlier_results_go_to_no_other_input_or_series(source, cli, tmp_path):
    before = write_classic(tmp_path / "before", SIGNAL, PatientID="other")
    write_classic(source, SIGNAL, prefix="other", series=8, PatientID="other")
    write_results(tmp_path / "maps", source, series=7, inputs=hashes([source, before]))
    for other in ("before", "scan --series 8"):
        assert "another patient's" in cli(f"export maps --dicom {other} -o out", fails=True)


def write_cest(folder, seed, **tags):
    signal = np.pad(np.ones((12, 12, 1)), ((4, 4), (4, 4), (0, 0)))[..., None] * [2000, 1600, 1500]
    return write_classic(folder, signal + np.random.default_rng(seed).uniform(0, 20, signal.shape), **tags)


CEST = "--offsets=-300,-3.5,3.5"
QUICK = "--analysis asymmetry --no-motion --no-report"


def test_results_are_tied_to_their_series_and_not_to_its_folder(cli, tmp_path):
    write_cest(tmp_path / "both", 0)
    write_cest(tmp_path / "both", 1, prefix="b", series=8, PatientID="B")
    write_cest(tmp_path / "b", 1, PatientID="B")
    cli(f"run both --series 7 {CEST} {QUICK} -o maps")
    assert "another patient's" in cli("export maps --dicom both --series 8 -o out", fails=True)
    for number, path in enumerate(sorted(Path("both").iterdir())):
        path.rename(f"both/renamed{number}")
    assert "make sure" not in cli("export maps --dicom both -o out")
    assert images("out/mtr_asym/values")[0].PatientID == PERSONAL["PatientID"]
    rewrite(Path("both"), lambda ds: setattr(ds, "PatientID", "C"))
    assert "another patient's" in cli("export maps --dicom both -o out2", fails=True)

    write_cest(tmp_path / "a", 0)
    cli(f"run a --before b --same-patient {CEST} {QUICK} -o change")
    assert "another patient's" in cli("export change --dicom b -o out2", fails=True)
    cli("export change --dicom a -o out2")


def test_the_tie_outlasts_a_conversion_and_a_stored_series_but_not_a_copied_sidecar(cli, tmp_path):
    scans = {
        name: ck.load(write_cest(tmp_path / name, seed), offsets=[-300, -3.5, 3.5]) for seed, name in enumerate("ab")
    }
    nib.as_closest_canonical(nib.Nifti1Image(scans["a"].data, scans["a"].affine)).to_filename("converted.nii")
    ck.write_series("changed.nii", replace(scans["a"], data=scans["a"].data * 2))
    for name in ("converted", "changed"):
        cli(f"run {name}.nii {CEST} {QUICK} -o {name}")
        assert "another patient's" in cli(f"export {name} --dicom b -o out", fails=True)
        assert "make sure" not in cli(f"export {name} --dicom a -o {name}-out")
    nib.Nifti1Image(scans["b"].data, scans["b"].affine).to_filename("changed.nii")
    ck.save(ck.run(ck.load("changed.nii"), analysis="asymmetry", motion=False), "of-b", report=False)
    assert "another patient's" in cli("export of-b --dicom a -o out", fails=True)
    cli("export of-b --dicom b -o out")


@pytest.mark.parametrize("number", [30_000_001, 2**31 - 1, -20])
def test_any_series_number_gives_valid_ones(number, tmp_path):
    source = write_classic(tmp_path / "scan", SIGNAL, SeriesNumber=number)
    ck.export_dicom(write_results(tmp_path / "maps", source), source, tmp_path / "out")
    assert 0 < images(tmp_path / "out/aptw/color")[0].SeriesNumber < 2**31


@pytest.mark.parametrize(("width", "value"), [(1, 0.31), (3, 5000.5)])
def test_a_lesion_on_a_flat_background_keeps_its_value(width, value, tmp_path):
    def lesion(aptw):
        values = np.random.default_rng(0).normal(0, 1e-6, aptw.shape)
        values[5 : 5 + width, 5 : 5 + width, 0] = value
        return values

    source = write_classic(tmp_path / "scan", np.full((60, 60, 2, 2), 500))
    write_results(tmp_path / "maps", source, {"rate": (lesion, "1/s")})
    assert not ck.export_dicom(tmp_path / "maps", source, tmp_path / "out", maps="rate").notes
    assert_same_values(tmp_path / "out/rate/values", tmp_path / "maps/rate.nii.gz", 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export scan --dicom scan -o out", "no finished results"),
        ("export maps --dicom maps -o out", "no DICOM images"),
        ("export maps --dicom nowhere -o out", "does not exist"),
        ("export maps --dicom scan --map ph -o out", "main maps are: aptw."),
        ("export maps --dicom scan -o maps --overwrite", "would replace them"),
        ("export maps --dicom scan -o scan/new", "source's folder"),
    ],
)
def test_bad_input_is_refused(command, message, source, cli, tmp_path):
    write_results(tmp_path / "maps", source)
    assert message in cli(command, fails=True)


@pytest.mark.parametrize("name", ["StudyInstanceUID", "SOPInstanceUID", "ImageOrientationPatient"])
def test_a_source_that_was_stripped_of_what_links_it_is_refused(name, source, cli, tmp_path):
    write_results(tmp_path / "maps", source)
    rewrite(source, lambda ds: delattr(ds, name))
    assert "so maps cannot be" in cli("export maps --dicom scan --trust-source -o out", fails=True)


def test_only_an_unchanged_export_is_replaced(source, cli, tmp_path):
    write_results(tmp_path / "maps", source, {"aptw": (np.copy, "fraction"), "b0": (np.copy, "ppm")})
    own = Path("out/b0/values/0001.dcm")
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    assert "cestkit did not write it" in cli("export maps --dicom scan --map b0 -o out --overwrite", fails=True)
    cli("export maps --dicom scan --map aptw.nii.gz -o out")
    assert "--overwrite" in cli("export maps --dicom scan --map aptw -o out", fails=True)
    cli("export maps --dicom scan --map aptw -o out --overwrite")
    rewrite(Path("out/aptw/color"), lambda ds: setattr(ds, "PatientName", "Anonymous"))
    assert "was changed" in cli("export maps --dicom scan --map aptw -o out --overwrite", fails=True)
    assert own.read_text() == "mine"


def test_the_manuals_recipe_gives_an_aptw_series_of_the_siemens_phantom(siemens, cli, tmp_path):
    for path in siemens.iterdir():
        (tmp_path / path.name).symlink_to(path)
    page = (Path(__file__).parents[2] / "docs/guide/aptw.md").read_text(encoding="utf-8")
    run, export = re.findall(r"^cestkit ((?:run|export) .*)", page, re.MULTILINE)
    cli(run)
    cli(export)
    assert_same_values("archive/aptw/values", "aptw-maps/aptw.nii.gz", 100)
    originals = {ds.SOPInstanceUID: ds for ds in map(pydicom.dcmread, Path("aptw").iterdir())}
    for ds in images("archive/aptw/values"):
        original, has_value = originals[ds.SourceImageSequence[0].ReferencedSOPInstanceUID], np.isfinite(values_of(ds))
        assert (ds.StudyInstanceUID, ds.PatientID) == (original.StudyInstanceUID, original.PatientID)
        assert list(ds.ImagePositionPatient) == pytest.approx(list(original.ImagePositionPatient), abs=1e-5)
        assert has_value[original.pixel_array > 0.3 * original.pixel_array.max()].mean() > 0.99
        assert ds.RescaleSlope < 0.001
    assert json.loads(Path("aptw-maps/aptw.json").read_text(encoding="utf-8"))["Units"] == "fraction"
    assert_valid("archive")
