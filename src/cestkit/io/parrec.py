"""Philips PAR/REC pairs, versions 4 to 4.2."""

import warnings
from pathlib import Path

import numpy as np
from nibabel.parrec import PARRECArrayProxy, PARRECHeader, parse_PAR_header

from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of
from cestkit.io.stored import Protocol, Role, Stored, StoredB0, check_complete, check_size
from cestkit.io.text import reading

_MAGNITUDE = 0
"""Philips' image type; 1 to 3 are real, imaginary and phase, and maps have those or higher numbers."""
_PHASE_INTERCEPTS = (-np.pi, -1000 * np.pi)
"""Where the scale of a true phase image starts, in rad or mrad. A B0 map has the same type, but is in Hz."""


def pair_of(path: Path) -> list[Path]:
    """The .PAR and the .REC file of either, in whichever case they are spelled."""
    pair = []
    for suffix in (".PAR", ".REC"):
        spellings = (path.with_suffix(spelling) for spelling in (suffix, suffix.lower(), suffix.title()))
        pair.append(next((file for file in spellings if file.is_file()), path.with_suffix(suffix)))
    return pair


def read_parrec(path: Path, role: Role) -> Stored:
    """A signal comes as Philips' floating-point values, which compare across frames; a map as the console shows it."""
    par, rec = pair_of(path)
    with reading(path, "PAR/REC"), warnings.catch_warnings(action="ignore"):  # of versions and repetition times
        for file in (par, rec):
            if not file.is_file():
                raise CestError(f"{path.name} needs {file.name} beside it.")
        with par.open(encoding="latin-1") as stream:  # the console writes names in it
            general, images = parse_PAR_header(stream)
        header = PARRECHeader(general, images[np.argsort(images["index in REC file"], kind="stable")], strict_sort=True)
        check_complete(rec.stat().st_size, check_size(header.get_rec_shape()) * header.get_data_dtype().itemsize)
        slices = header.get_data_shape()[2]
        volumes = header.image_defs[header.get_sorted_slice_indices()][::slices]
        chosen = _chosen(volumes["image_type_mr"], role)
        _check_one_axis(header, chosen)
        proxy = PARRECArrayProxy(str(rec), header, mmap=False, scaling="fp" if role == "signal" else "dv")
        data = np.asarray(proxy).reshape(*proxy.shape[:3], -1)[..., chosen].astype(np.float32)
        patient = patient_of(general.get("patient_name"))
        if role == "b0":
            is_phase = np.isclose(volumes["rescale intercept"][chosen][0], _PHASE_INTERCEPTS, rtol=1e-3).any()
            if is_phase:
                raise CestError("It holds the phase of one echo, which is not a B0 map.")
            is_magnitude = volumes["image_type_mr"][chosen][0] == _MAGNITUDE
            return StoredB0(data, header.get_affine(), Protocol(patient=patient), unit=None if is_magnitude else "hz")
        notes = () if chosen.all() else (f"Of its {len(chosen)} volumes, the {chosen.sum()} magnitudes were read.",)
        return Stored(data, header.get_affine(), Protocol(patient=patient, notes=notes))


def _chosen(types: np.ndarray, role: Role) -> np.ndarray:
    """For each volume, whether it is wanted."""
    magnitude = types == _MAGNITUDE
    if role == "signal":
        if not magnitude.any():
            raise CestError("It holds no magnitude images.")
        return magnitude
    if len(types) == 1:
        return np.ones(1, bool)
    if role == "b0" and (~magnitude).sum() == 1:
        return ~magnitude
    raise CestError(f"It holds {len(types)} volumes, and a map is one: export the map alone, or convert it to NIfTI.")


def _check_one_axis(header: PARRECHeader, chosen: np.ndarray) -> None:
    """Offsets are usually the dynamics, but some sequences count them as heart phases."""
    varying = [name for name, labels in header.get_volume_labels().items() if len(set(labels[chosen])) > 1]
    if "echo number" in varying:
        raise CestError("It has several echoes: export one of them.")
    if len(varying) > 1:
        raise CestError(f"Its volumes differ in {' and '.join(varying)}, so their order is unknown.")
