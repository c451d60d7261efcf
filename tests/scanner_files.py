"""Writers of synthetic DICOM, PAR/REC, ParaVision and Pulseq files."""

import struct

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    EnhancedMRImageStorage,
    ExplicitVRLittleEndian,
    MRImageStorage,
    generate_uid,
)

PERSONAL = {"PatientName": "Secret^Person", "PatientID": "ID-90417", "PatientBirthDate": "19610203"}
SIZE = (2.0, 3.0, 4.0)
ORIGIN_LPS = np.array([-10.0, -20.0, 6.0])
AFFINE = np.array([[-2.0, 0, 0, 10], [0, -3, 0, 20], [0, 0, 4, 6], [0, 0, 0, 1]])
"""Of the (column, row, slice) arrays that these writers take."""


def _dataset(pixels, sop_class, series=7, **tags):
    ds = Dataset()
    ds.file_meta = FileMetaDataset()
    ds.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    ds.SOPClassUID, ds.SOPInstanceUID = sop_class, generate_uid()
    ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SeriesNumber = "1.2.3", f"1.2.3.{series}", series
    ds.Modality, ds.Manufacturer, ds.ImageType = "MR", "SIEMENS", ["ORIGINAL", "PRIMARY", "M"]
    ds.StudyDate, ds.StudyTime, ds.ProtocolName, ds.ImagingFrequency = "20240101", "100000", "cest", 123.25
    ds.Rows, ds.Columns = pixels.shape[-2:]
    ds.SamplesPerPixel, ds.PhotometricInterpretation, ds.PixelRepresentation = 1, "MONOCHROME2", 0
    ds.BitsAllocated, ds.BitsStored, ds.HighBit = 16, 16, 15
    ds.PixelData = np.rint(pixels).astype("<u2").tobytes()
    ds.update(PERSONAL | tags)
    return ds


def _plane(z):
    position = (ORIGIN_LPS + np.array([0, 0, z * SIZE[2]])).tolist()
    return {
        "ImagePositionPatient": position,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [SIZE[1], SIZE[0]],
        "SliceThickness": SIZE[2],
    }


def _timing(t):
    return {"AcquisitionNumber": t + 1, "AcquisitionTime": f"10{t // 60:02}{t % 60:02}.000"}


def write_classic(folder, data, *, instance=None, slope=None, philips=None, timed=True, prefix="", **tags):
    """One file a slice, under names that are in no order. `slope` and `philips` are functions of slice and time."""
    folder.mkdir(exist_ok=True)
    slices, frames = data.shape[2:]
    names = np.random.default_rng(0).permutation(slices * frames).reshape(slices, frames)
    for z, t in np.ndindex(slices, frames):
        own = (
            _plane(z)
            | (_timing(t) if timed else {})
            | {"InstanceNumber": instance(z, t) if instance else t * slices + z + 1}
        )
        pixels = data[:, :, z, t].T
        if slope:
            pixels, own = pixels / slope(z, t), own | {"RescaleSlope": slope(z, t), "RescaleIntercept": 0}
        if philips:
            pixels, own = (
                pixels * philips(z, t),
                own | {"RescaleSlope": 1.5, "RescaleIntercept": 0, "Manufacturer": "Philips Medical Systems"},
            )
        ds = _dataset(pixels, MRImageStorage, **own | tags)
        if philips:
            ds.add_new((0x2005, 0x0010), "LO", "Philips MR Imaging DD 001")
            ds.add_new((0x2005, 0x100E), "FL", philips(z, t))
        ds.save_as(folder / f"{prefix}{names[z, t]}.dcm", enforce_file_format=True)
    return folder


def _csa(values):
    """A Siemens CSA2 header."""
    blob = b"SV10\4\3\2\1" + struct.pack("<2I", len(values), 77)
    for name, items in values.items():
        blob += struct.pack("<64si4s3i", name.encode(), len(items), b"DS", 3, len(items), 77)
        for text in (f"{item}\0".encode() for item in items):
            blob += struct.pack("<4i", len(text), len(text), 77, len(text)) + text + b"\0" * (-len(text) % 4)
    return blob


def write_mosaic(folder, data):
    folder.mkdir()
    nx, ny, slices, frames = data.shape
    tiles = int(np.ceil(np.sqrt(slices)))
    for t in range(frames):
        pixels = np.zeros((tiles * ny, tiles * nx))
        for z in range(slices):
            pixels[z // tiles * ny :, z % tiles * nx :][:ny, :nx] = data[:, :, z, t].T
        corner = ORIGIN_LPS - np.array([nx * SIZE[0], ny * SIZE[1], 0]) * (tiles - 1) / 2
        tags = (
            _plane(0)
            | _timing(t)
            | {"ImagePositionPatient": corner.tolist(), "SpacingBetweenSlices": SIZE[2], "InstanceNumber": t + 1}
        )
        ds = _dataset(pixels, MRImageStorage, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"], **tags)
        ds.add_new((0x0029, 0x0010), "LO", "SIEMENS CSA HEADER")
        ds.add_new((0x0029, 0x1010), "OB", _csa({"NumberOfImagesInMosaic": [slices], "SliceNormalVector": [0, 0, 1]}))
        ds.save_as(folder / f"{frames - t}.ima", enforce_file_format=True)
    return folder


def write_uih_grid(folder, data):
    """UIH's mosaic: as many rows of tiles as it needs, and each tile's position in a private sequence."""
    folder.mkdir()
    nx, ny, slices, frames = data.shape
    across = int(np.ceil(np.sqrt(slices)))
    for t in range(frames):
        pixels = np.zeros((-(-slices // across) * ny, across * nx))
        for z in range(slices):
            pixels[z // across * ny :, z % across * nx :][:ny, :nx] = data[:, :, z, t].T
        tags = _plane(0) | _timing(t) | {"SpacingBetweenSlices": SIZE[2], "InstanceNumber": t + 1}
        tags |= {"Manufacturer": "UIH", "ImagingFrequency": 123_250_000}
        ds = _dataset(pixels, MRImageStorage, ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"], **tags)
        ds.add_new((0x0065, 0x0010), "LO", "Image Private Header")
        ds.add_new((0x0065, 0x1050), "DS", slices)
        tiles = [_item(ImagePositionPatient=_plane(z)["ImagePositionPatient"]) for z in range(slices)]
        ds.add_new((0x0065, 0x1051), "SQ", tiles)
        ds.save_as(folder / f"{frames - t}.dcm", enforce_file_format=True)
    return folder


def rewrite(folder, change, pattern="*"):
    """Apply `change` to the data set of each DICOM file."""
    for path in folder.glob(pattern):
        ds = pydicom.dcmread(path)
        change(ds)
        ds.save_as(path)
    return folder


def write_deflated(folder, data):
    def deflate(ds):
        ds.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian

    return rewrite(write_classic(folder, data), deflate)


def write_parrec(path, volumes, *, time_first=False):
    """Version 4. Each volume is a dict: `stored` (x, y, z), and what differs from a magnitude of the first dynamic."""
    usual = {"dynamic": 1, "echo": 1, "phase": 1, "type": 0, "intercept": 0, "slope": 1.5, "scale": 1}
    volumes = [usual | volume for volume in volumes]
    nx, ny, slices = volumes[0]["stored"].shape
    order = [(z, volume) for volume in volumes for z in range(slices)]
    order.sort(key=lambda image: image[0] * time_first)
    left, back, up = ORIGIN_LPS + (np.array([nx, ny, slices]) - 1) / 2 * SIZE
    general = {
        "Patient name": "Müller",
        "Max. number of echoes": max(volume["echo"] for volume in volumes),
        "Max. number of slices/locations": slices,
        "Max. number of dynamics": max(volume["dynamic"] for volume in volumes),
        "Repetition time [ms]": 4000,
        "Angulation midslice(ap,fh,rl)[degr]": "0 0 0",
        "Off Centre midslice(ap,fh,rl) [mm]": f"{back} {up} {left}",
        "Dynamic scan      <0=no 1=yes> ?": 1,
        "Diffusion         <0=no 1=yes> ?": 0,
    }
    lines = ["# Research image export tool     V4", *(f".    {key} :   {value}" for key, value in general.items()), "#"]
    for index, (z, v) in enumerate(order):
        lines.append(
            f"{z + 1} {v['echo']} {v['dynamic']} {v['phase']} {v['type']} 2 {index} 16 100 {nx} {ny} "
            f"{v['intercept']} {v['slope']} {v['scale']} 0 0 0 0 0 0 0 0 {SIZE[2]} 0 0 1 0 2 {SIZE[0]} {SIZE[1]} "
            "5 0 0 0 1 90 0 0 0 1 0"
        )
    path.write_bytes("\r\n".join([*lines, "# END"]).encode("latin-1"))
    images = np.stack([volume["stored"][:, :, z].T for z, volume in order])
    np.rint(images).astype("<u2").tofile(path.with_suffix(".REC" if path.suffix.isupper() else ".rec"))
    return path


def _item(**tags):
    item = Dataset()
    item.update(tags)
    return item


def write_enhanced(folder, data, *, order="slices first", slope=lambda z, t: 1, philips=False):
    """One multi-frame file with either axis fastest, or one for each volume."""
    folder.mkdir()
    slices, frames = data.shape[2:]
    by_volume = [[(z, t) for z in range(slices)] for t in range(frames)]
    files = {
        "slices first": [[index for volume in by_volume for index in volume]],
        "time first": [list(np.ndindex(slices, frames))],
        "file a volume": by_volume,
    }[order]
    for number, indices in enumerate(files):
        pixels = np.stack([data[:, :, z, t].T / slope(z, t) for z, t in indices])
        ds = _dataset(
            pixels,
            EnhancedMRImageStorage,
            NumberOfFrames=len(indices),
            InstanceNumber=number + 1,
            Manufacturer="Philips",
        )
        plane = _plane(0)
        ds.SharedFunctionalGroupsSequence = [_item()]
        ds.PerFrameFunctionalGroupsSequence = [
            _item(
                FrameContentSequence=[
                    _item(
                        StackID="1",
                        InStackPositionNumber=z + 1,
                        TemporalPositionIndex=t + 1,
                        DimensionIndexValues=[1, z + 1, t + 1],
                    )
                ],
                PlanePositionSequence=[_item(ImagePositionPatient=_plane(z)["ImagePositionPatient"])],
                PlaneOrientationSequence=[_item(ImageOrientationPatient=plane["ImageOrientationPatient"])],
                PixelMeasuresSequence=[_item(PixelSpacing=plane["PixelSpacing"], SliceThickness=SIZE[2])],
                PixelValueTransformationSequence=[_item(RescaleSlope=slope(z, t), RescaleIntercept=0)],
            )
            for z, t in indices
        ]
        for groups in ds.PerFrameFunctionalGroupsSequence if philips else ():
            private, rescale = Dataset(), groups.PixelValueTransformationSequence[0]
            private.add_new((0x2005, 0x100E), "FL", 1 / rescale.RescaleSlope)
            groups.add_new((0x2005, 0x140F), "SQ", [private])
            rescale.RescaleSlope = 1.5
        ds.save_as(folder / f"{len(files) - number}.dcm", enforce_file_format=True)
    return folder


def find_file(folder, z, t):
    position = _plane(z)["ImagePositionPatient"]
    return next(
        p
        for p in folder.iterdir()
        if (ds := pydicom.dcmread(p)).AcquisitionNumber == t + 1 and ds.ImagePositionPatient == position
    )


def _jcamp(path, values):
    def entry(value):
        if isinstance(value, str) or np.ndim(value) == 0:
            return value
        return f"( {', '.join(map(str, np.shape(value)))} )\n{' '.join(map(str, np.ravel(value)))}"

    lines = [
        "##TITLE=Parameter List, ParaVision 6.0.1",
        "##JCAMPDX=4.24",
        "##DATATYPE=Parameter Values",
        "##ORIGIN=Bruker BioSpin MRI GmbH",
        "##OWNER=test",
    ]
    path.write_text("\n".join([*lines, *(f"##${key}={entry(value)}" for key, value in values.items()), "##END=", ""]))


def write_bruker(folder, data, method, *, slices_first=True, slopes=None):
    """`slopes` is one for each frame as stored, or the text of that parameter with the number it stands for."""
    (folder / "pdata/1").mkdir(parents=True)
    nx, ny, slices, frames = data.shape
    stored = (data if slices_first else data.swapaxes(2, 3)).reshape(nx, ny, -1, order="F")
    text, values = (
        slopes if isinstance(slopes, tuple) else ([1.0] * (slices * frames) if slopes is None else slopes,) * 2
    )
    np.rint(stored / np.asarray(values)).astype("<i2").T.tofile(folder / "pdata/1/2dseq")
    groups = [f"({slices}, <FG_SLICE>, <>, 0, 2)", f"({frames}, <FG_MOVIE>, <>, 2, 0)"][:: 1 if slices_first else -1]
    visu = {
        "VisuVersion": 3,
        "VisuCreatorVersion": "( 65 )\n<6.0.1>",
        "VisuCoreFrameCount": slices * frames,
        "VisuCoreDim": 2,
        "VisuCoreSize": [nx, ny],
        "VisuCoreDimDesc": ["spatial", "spatial"],
        "VisuCoreExtent": [nx * SIZE[0], ny * SIZE[1]],
        "VisuCoreFrameThickness": [SIZE[2]],
        "VisuCoreOrientation": [[1, 0, 0, 0, 1, 0, 0, 0, 1]] * slices,
        "VisuCorePosition": [_plane(z)["ImagePositionPatient"] for z in range(slices)],
        "VisuCoreDataOffs": [0] * (slices * frames),
        "VisuCoreDataSlope": text,
        "VisuCoreFrameType": ["MAGNITUDE_IMAGE"],
        "VisuCoreWordType": "_16BIT_SGN_INT",
        "VisuCoreByteOrder": "littleEndian",
        "VisuFGOrderDescDim": 2,
        "VisuFGOrderDesc": "( 2 )\n" + " ".join(groups),
        "VisuGroupDepVals": "( 2 )\n(<VisuCoreOrientation>, 0) (<VisuCorePosition>, 0)",
        "VisuSubjectName": f"( 65 )\n<{PERSONAL['PatientName']}>",
    }
    _jcamp(folder / "pdata/1/visu_pars", visu)
    _jcamp(folder / "method", {"PVM_FrqWork": [123.25, 0, 0, 0]} | method)
    return folder


def write_pulseq(path, version=4, **definitions):
    lines = [f"{key} {' '.join(map(str, np.atleast_1d(value)))} " for key, value in definitions.items()]
    path.write_text(
        "\n".join(
            [
                "# Pulseq sequence file",
                "[VERSION]",
                "major 1",
                f"minor {version}",
                "",
                "[DEFINITIONS]",
                *lines,
                "",
                "[BLOCKS]",
                "1 0 0",
            ]
        )
    )
    return path
