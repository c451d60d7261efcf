"""What every exported image says: whose it is, where it lies, and what it was derived from."""

from collections.abc import Iterable
from copy import deepcopy
from datetime import datetime
from unicodedata import normalize

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

from cestkit import __version__
from cestkit.export.source import Slice, Source

RESEARCH_ONLY = "For research only, not for diagnosis"
LONG_STRING = 64
"""The most characters that DICOM allows in a description."""
_IN_DESCRIPTION = " (research)"
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("PatientPosition", "PositionReferenceIndicator"),
)
"""Copied from the source, and empty if it has none."""
_OPTIONAL = (
    *("SpecificCharacterSet", "IssuerOfPatientID", "IssuerOfAccessionNumberSequence", "StudyDescription"),
    *("PatientAge", "PatientSize", "PatientWeight", "BodyPartExamined", "AnatomicalOrientationType"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_SPECIES = ("PatientSpeciesDescription", "PatientSpeciesCodeSequence")
_REQUIRED_OF_AN_ANIMAL = (
    *("PatientBreedDescription", "PatientBreedCodeSequence", "BreedRegistrationSequence", "PatientSexNeutered"),
    *("ResponsiblePerson", "ResponsibleOrganization"),
)
_SPELLED_OUT = str.maketrans({"Δ": "delta ", "μ": "u", "\\": "/"})


def series_header(source: Source, sop_class: UID, number: int, title: str, derivation: str) -> Dataset:
    """What the images of one new series in the source's study share."""
    original, header = source.slices[0].frame.header, Dataset()
    is_animal = any(original.get(name) for name in _SPECIES)
    required = (*_REQUIRED, *_REQUIRED_OF_AN_ANIMAL) if is_animal else _REQUIRED
    for name in required:
        setattr(header, name, None)
    for name in (*required, *_OPTIONAL, *_SPECIES):
        if name in original:
            header.add(deepcopy(original[name]))
    if header.get("ResponsiblePerson"):
        header.ResponsiblePersonRole = original.get("ResponsiblePersonRole") or "INVESTIGATOR"
    header.ImageLaterality = source.value("ImageLaterality", "FrameLaterality", "Laterality")
    header.FrameOfReferenceUID = source.value("FrameOfReferenceUID") or _new_uid()

    header.SOPClassUID, header.Modality = sop_class, "MR"
    header.SeriesInstanceUID, header.SeriesNumber = _new_uid(), number
    header.SeriesDescription = plain_text(title)[: LONG_STRING - len(_IN_DESCRIPTION)] + _IN_DESCRIPTION
    header.ProtocolName = header.SeriesDescription
    now = datetime.now()
    header.SeriesDate = header.ContentDate = f"{now:%Y%m%d}"
    header.SeriesTime = header.ContentTime = f"{now:%H%M%S}"
    header.Manufacturer = header.ManufacturerModelName = "cestkit"
    header.SoftwareVersions = __version__
    header.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    header.DerivationDescription = plain_text(derivation)
    header.ImageComments = plain_text(f"{RESEARCH_ONLY}. {derivation}")
    header.BurnedInAnnotation = "NO"  # which means none that identifies the patient

    header.ImageOrientationPatient = decimals(source.directions.ravel())
    header.SliceThickness, header.SpacingBetweenSlices = decimals(
        [source.value("SliceThickness") or source.voxel_mm[2], source.voxel_mm[2]]
    )
    return header


def image_of(series: Dataset, number: int, where: Slice, pixels: np.ndarray) -> Dataset:
    """One image of a series. `pixels` are (row, column) of 16 bits, or (row, column, 3) of 8."""
    image = deepcopy(series)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.SOPInstanceUID, image.InstanceNumber = _new_uid(), number
    image.ImagePositionPatient = decimals(where.position)
    reference, original = Dataset(), where.frame.header
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = original.SOPClassUID, original.SOPInstanceUID
    if "PerFrameFunctionalGroupsSequence" in original:
        reference.ReferencedFrameNumber = where.frame.index + 1
    image.SourceImageSequence = [reference]
    colors = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
    image.set_pixel_data(pixels, colors, 8 * pixels.itemsize, generate_instance_uid=False)
    return image


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers within the 16 characters that DICOM allows each."""
    return [f"{float(value):.9g}" for value in values]


def plain_text(text: str) -> str:
    """Our own text in ASCII, so that the file can keep the source's character set for the patient's name."""
    return normalize("NFKD", text).translate(_SPELLED_OUT).encode("ascii", "ignore").decode()


def _new_uid() -> UID:
    """From a random UUID, which needs no registered root."""
    return generate_uid(prefix=None)
