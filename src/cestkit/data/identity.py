"""Whose a scan is and which series it is, as checksums, so that no result holds a name."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from cestkit.data.errors import CestError

Patient = frozenset[tuple[str, str]]
"""Pairs of a detail, such as "ID", and its value, or the checksum of a personal one. A union says what both say."""


@dataclass(frozen=True)
class Identity:
    """`series` is the `series_checksum` of the images as they were first read.

    The `patient` is never written to a file, since a short ID can be found by trying all.
    """

    patient: Patient = frozenset()
    series: str | None = None


def patient_of(name: object = None, patient_id: object = None, birth_date: object = None) -> Patient:
    """What a header says, in a form that is the same for `DOE^John^^` and `John Doe`, and for either way of a date."""
    plain = {
        "name": " ".join(sorted(_words(name))),
        "ID": " ".join(_words(patient_id)),
        "birth date": "".join(_words(birth_date)).lstrip("0"),
    }
    return frozenset((detail, _checksum(text.encode())) for detail, text in plain.items() if text)


def check_one_patient(patients: Mapping[str, Patient]) -> None:
    """Refuse inputs, given by what a message calls them, that contradict each other in any detail."""
    seen: dict[str, tuple[str, str]] = {}
    for where, patient in patients.items():
        for detail, value in sorted(patient):
            first_where, first_value = seen.setdefault(detail, (where, value))
            if value != first_value:
                inputs = f"the files of {where}" if where == first_where else f"{first_where} and {where}"
                raise CestError(
                    f"The patient's {detail} differs between {inputs}: "
                    "give scans of one patient, or `same_patient=True` if they belong together."
                )


def series_checksum(images: np.ndarray, header: str = "") -> str:
    """That of the first volume of (..., frame) images, and of any text that names the series.

    The values are sorted, so that a conversion that only turns the axes keeps it.
    """
    values = np.asarray(images[..., 0].real, np.float32)
    return _checksum(np.sort(values[np.isfinite(values) & (values != 0)]).astype("<f4").tobytes() + header.encode())


def _words(value: object) -> list[str]:
    return re.findall(r"[^\W_]+", normalize("NFKC", str(value or "")).casefold())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
