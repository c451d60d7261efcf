"""Brings masks and regions onto the scan's grid: by registration to `anatomy` or `template`, or by the headers."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cestkit.data.account import Account, listed
from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.references import cite
from cestkit.data.series import OffsetImages
from cestkit.pipeline.inputs import Auxiliary, Given, Origin, resampled
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.segmentation.foreground import bright_image, object_in

if TYPE_CHECKING:
    from cestkit.registration.register import Registration

_LEAST_ON_OBJECT = 0.1
"""Of the regions' voxels. An atlas has regions that a scan leaves dark, but not nearly all."""
_SIMPLEITK = cite("Lowekamp BC, Chen DT, Ibáñez L, Blezek D. The design of SimpleITK. Front Neuroinform 2013;7:45.")


def place_regions(scan: OffsetImages, origin: Origin, settings: Settings, log: Log) -> Origin:
    """The origin with its registrations, and with the labels that came by them among what is `given`."""
    auxiliary = origin.auxiliary
    if not auxiliary.is_registered:
        if (account := _by_headers(scan, auxiliary, origin.given)) is not None:
            log.add("placing of regions", account)
        return origin
    from cestkit.registration.register import register  # slow to import

    with log.step("registration"):
        found = register(scan, anatomy=auxiliary.anatomy, template=auxiliary.template, species=settings.species)
        *_, last = found.values()
        labels = {} if last.has_failed else {name: _carried(name, auxiliary, last, scan) for name in auxiliary.labels}
        log.add("registration", _account(found, list(auxiliary.labels)))
    return replace(origin, given=replace(origin.given, **labels), registrations=found)


def _carried(option: str, auxiliary: Auxiliary, registration: "Registration", scan: OffsetImages) -> np.ndarray:
    try:
        labels = registration.labels_on_scan(auxiliary.labels[option])
    except CestError as error:
        raise CestError(f"`{option}`: {error}") from None
    if not (labels > 0).any():
        raise CestError(
            f"`{option}` is empty within the scan: check that it lies in the space of `{registration.name}`."
        )
    return resampled(Volume(labels), scan, option)


def _account(found: dict[str, "Registration"], options: list[str]) -> Account:
    *_, last = found.values()
    named, notes = listed(f"`{option}`" for option in options) if options else "", []
    if "anatomy" in found and not found["anatomy"].has_failed:
        distance = found["anatomy"].match.displacement
        notes.append(f"The scan lies {distance:.2g} mm on average from where the headers place it in `anatomy`.")
    if last.has_failed:
        notes.append(f"The registration to `{last.name}` failed, so no maps were written in its space.")
        notes += [f"The run went on without {named}."] if options else []
    elif options:
        notes.append(f"The labels of {named} were brought from the space of `{last.name}` onto the scan's grid.")
    facts = {
        name: {"agreement": round(one.match.agreement, 3), "displacement_mm": round(one.match.displacement, 3)}
        for name, one in found.items()
    }
    methods = "" if last.has_failed else _methods(found, bool(options))
    return Account(notes=notes, facts=facts, verdicts=[one.verdict for one in found.values()], methods=methods)


def _methods(found: dict[str, "Registration"], has_labels: bool) -> str:
    sentences, source = [], "The scan"
    if "anatomy" in found:
        sentences.append("The scan was rigidly registered to an anatomical image of the subject by local correlation.")
        source = "That image"
    if "template" in found:
        sentences.append(
            f"{source} was registered to a template affinely by local correlation, "
            f"and then by diffeomorphic demons in SimpleITK {_SIMPLEITK}."
        )
    if has_labels:
        sentences.append("Labels were brought onto the scan's grid by nearest neighbors; spectra were not resampled.")
    return " ".join(sentences)


def _by_headers(scan: OffsetImages, auxiliary: Auxiliary, given: Given) -> Account | None:
    """Of the labels that are on another grid than the scan, if any are."""
    options = [name for name, volume in auxiliary.labels.items() if not same_grid(volume, scan)]
    if not options:
        return None
    image = bright_image(scan)
    for option in options:
        labels = getattr(given, option)
        if object_in(scan, image, labels.astype(int))[labels > 0].mean() < _LEAST_ON_OBJECT:
            raise CestError(
                f"By the headers, `{option}` misses the object: give the image that it was drawn on as `anatomy`."
            )
    note = (
        f"The labels of {listed(f'`{option}`' for option in options)} are on another grid, and were placed by the "
        "headers alone. If the subject has moved since, give the image that they were drawn on as `anatomy`."
    )
    return Account(notes=[note])
