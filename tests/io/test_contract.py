"""The same scan through every reader gives the same array, geometry and offsets."""

import json

import hdf5storage
import nibabel as nib
import numpy as np
import pytest
from scipy.io import savemat

import cestkit as ck
from tests import scanner_files as files
from tests.builders import save_nifti

DATA = 12.0 * np.random.default_rng(0).integers(1, 200, (16, 12, 3, 11))
OFFSETS = np.r_[-300, np.linspace(-4.5, 4.5, 10)]


def nifti(folder):
    (folder / "a.json").write_text(json.dumps({"offsets_ppm": OFFSETS.tolist()}))
    return save_nifti(folder / "a.nii.gz", DATA, files.AFFINE), {}


def scaled_nifti(folder):
    image = nib.Nifti2Image((DATA / 4).astype(">i2"), np.diag([1e-3, 1e-3, 1e-3, 1]) @ files.AFFINE, dtype=">i2")
    image.header.set_slope_inter(4, 0)
    image.header.set_xyzt_units("meter")
    nib.save(image, folder / "a.nii")
    return folder / "a.nii", {"offsets": OFFSETS}


def split(folder):
    for frame in range(11):
        save_nifti(folder / f"scan2_{frame + 1}.nii", DATA[..., frame], files.AFFINE)
    return folder, {"offsets": OFFSETS}


def split_as_a_shell_lists_it(folder):
    return sorted(split(folder)[0].iterdir()), {"offsets": OFFSETS}


def matlab(save):
    def write(folder):
        save(str(folder / "a.mat"), {"stack": DATA, "P": {"SEQ": {"w": OFFSETS}}})
        return f"{folder}/a.mat::stack", {"offsets": f"{folder}/a.mat::P.SEQ.w"}

    return write


def numpy(folder):
    np.savez(folder / "a.npz", stack=DATA, hz=OFFSETS * 123.25)
    return f"{folder}/a.npz::stack", {"offsets": f"{folder}/a.npz::hz", "offset_unit": "Hz", "larmor_mhz": 123.25}


def dicom(write, **options):
    def with_protocol(folder):
        files.write_pulseq(write(folder / "d", DATA, **options) / "p.seq", offsets_ppm=OFFSETS / 2, FREQ=246.5)
        return folder / "d", {}

    return with_protocol


def bruker(**options):
    return lambda folder: (files.write_bruker(folder / "3", DATA, {"Cest_Offsets": OFFSETS * 123.25}, **options), {})


def pair(kind, suffix):
    def write(folder):
        nib.save(kind(DATA, files.AFFINE), folder / "a.img")
        return folder / suffix, {"offsets": OFFSETS}

    return write


def split_pairs(folder):
    for frame in range(11):
        nib.save(nib.Nifti1Pair(DATA[..., frame], files.AFFINE), folder / f"{frame + 1}.img")
    return folder, {"offsets": OFFSETS}


def parrec(name, given, counter="dynamic", types=(0,), **options):
    def write(folder):
        volumes = [
            {"stored": DATA[..., t] * (1 + t % 3) + kind, "scale": 1 + t % 3, counter: t + 1, "type": kind}
            for t in reversed(range(11))
            for kind in types
        ]
        files.write_parrec(folder / name, volumes, **options)
        return folder / given, {"offsets": OFFSETS}

    return write


def bruker_dicom(folder):
    scan = files.write_bruker(folder / "3", DATA + 1, {"Cest_Offsets": OFFSETS * 123.25})
    return files.write_classic(scan / "pdata/1/dicom", DATA, timed=False, Manufacturer="Bruker BioSpin MRI GmbH"), {}


def bruker_nifti(folder):
    export = files.write_bruker(folder / "3", DATA + 1, {"Cest_Offsets": OFFSETS * 123.25}) / "pdata/1/nifti"
    export.mkdir()
    return split(export)[0], {}


READERS = {
    "nifti pair by its header": pair(nib.Nifti1Pair, "a.hdr"),
    "nifti pair by its image": pair(nib.Nifti2Pair, "a.img"),
    "nifti pair by its folder": pair(nib.Nifti1Pair, ""),
    "split nifti pairs": split_pairs,
    "array analyze": pair(nib.AnalyzeImage, "a.hdr"),
    "parrec": parrec("a.PAR", "a.PAR"),
    "parrec in lower case, time first": parrec("a.par", "a.rec", time_first=True),
    "parrec with phases, by its folder": parrec("a.PAR", "", types=(3, 0)),
    "parrec, offsets as heart phases": parrec("a.PAR", "a.REC", counter="phase"),
    "dicom, uih grid": dicom(files.write_uih_grid),
    "dicom, deflated": dicom(files.write_deflated),
    "bruker's dicom export": bruker_dicom,
    "bruker's nifti export": bruker_nifti,
    "nifti": nifti,
    "scaled nifti 2": scaled_nifti,
    "split nifti": split,
    "split nifti, listed": split_as_a_shell_lists_it,
    "array matlab 5": matlab(savemat),
    "array matlab 7.3": matlab(lambda name, content: hdf5storage.savemat(name, content, store_python_metadata=False)),
    "array numpy": numpy,
    "dicom": dicom(files.write_classic),
    "dicom, numbered slice by slice": dicom(files.write_classic, instance=lambda z, t: 11 * z + t + 1),
    "dicom, numbering restarts": dicom(files.write_classic, instance=lambda z, t: z + 1),
    "dicom, numbers shuffled": dicom(files.write_classic, instance=lambda z, t: (7 * (3 * t + z)) % 33 + 1),
    "dicom, numbers only": dicom(files.write_classic, timed=False, instance=lambda z, t: 11 * z + t + 1),
    "dicom, slope by frame": dicom(files.write_classic, slope=lambda z, t: 1 + (z + t) % 4),
    "dicom, philips scale slope": dicom(files.write_classic, philips=lambda z, t: 0.5 * (1 + t % 3)),
    "dicom, philips scale slope by slice": dicom(files.write_classic, philips=lambda z, t: 0.5 * (1 + (z + t) % 3)),
    "dicom mosaic": dicom(files.write_mosaic),
    "dicom enhanced": dicom(files.write_enhanced),
    "dicom enhanced, time first": dicom(files.write_enhanced, order="time first", slope=lambda z, t: 1 + (z + t) % 4),
    "dicom enhanced, philips": dicom(files.write_enhanced, slope=lambda z, t: 1 + (z + t) % 4, philips=True),
    "dicom enhanced, a file a volume": dicom(files.write_enhanced, order="file a volume"),
    "bruker": bruker(),
    "bruker, offsets first": bruker(slices_first=False, slopes=[1.0 + i % 4 for i in range(33)]),
    "bruker, one slope": bruker(slopes=("( 1 )\n4", 4)),
    "bruker, run-length slope": bruker(slopes=("( 33 )\n@33*(3)", 3)),
}


@pytest.mark.parametrize("reader", READERS)
def test_the_same_scan(tmp_path, reader):
    source, options = READERS[reader](tmp_path)
    scan = ck.load(source, **options)
    np.testing.assert_allclose(scan.offsets_ppm, OFFSETS, atol=1e-9)
    assert scan.m0_choice.frames == (0,)
    if reader.startswith("array"):
        assert scan.affine is None
        np.testing.assert_array_equal(scan.data, DATA)
        return
    # A reader may store an axis the other way round, as long as its affine says so.
    found, true = (
        nib.as_closest_canonical(nib.Nifti1Image(*pair)) for pair in ((scan.data, scan.affine), (DATA, files.AFFINE))
    )
    np.testing.assert_allclose(found.get_fdata(), true.get_fdata(), rtol=1e-6)
    np.testing.assert_allclose(found.affine, true.affine, atol=1e-4)
    assert scan.larmor_mhz == (123.25 if reader.startswith(("dicom", "bruker")) else None)
