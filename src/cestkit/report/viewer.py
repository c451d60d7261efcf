"""All that the viewer reads: the data sets, their blocks slice by slice, and how to show them."""

import json
import math
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from cestkit.data.account import listed
from cestkit.data.casorati import bounding_box
from cestkit.data.maps import ERROR_COLORS, Map
from cestkit.data.options import FORMAT_VERSION
from cestkit.data.quantities import ANATOMY, B0, TISSUE
from cestkit.io.drawn import KIND
from cestkit.numerics.parallel import parallel_map
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import fullest_slice
from cestkit.pipeline.undenoised import without_denoising
from cestkit.plot.style import OUTSIDE_COLOR, color_limits, view_of
from cestkit.report.data_sets import data_sets, empty_voxels
from cestkit.report.packing import Values, pack, pack_bits
from cestkit.report.page import REGION_COLORS
from cestkit.report.viewer_sets import Store, look_of
from cestkit.report.viewer_size import fitting_the_page

_MOST_REPEATED_SPECTRA, _THINNED_SPECTRA = 150_000, 60_000
"""Analyzing them again without denoising is most of a report's time, so a larger scan gets it in a few slices."""
_ANATOMY_LEVELS = 25
_COLOR_STOPS = np.linspace(0, 1, 17).tolist()


def viewer_data(results: Results) -> tuple[dict[str, Any], list[str]]:
    """What holds for all slices, as values for JSON; and each slice's blocks as JSON, which has no markup in it."""
    mask = results.mask
    middle, anatomy = fullest_slice(mask), Map(ANATOMY, results.reference)
    repeat_stride = _repeat_stride(results)
    thinned = slice(middle % repeat_stride, None, repeat_stride)
    undenoised = without_denoising(results, thinned) if results.denoising else None
    by_slice = _by_slice(mask)
    repeated = dict(zip(range(mask.shape[2])[thinned], _by_slice(mask[:, :, thinned]), strict=True))
    voxels, repeated_voxels = np.concatenate(by_slice), np.concatenate(list(repeated.values()))
    store, content, stride = fitting_the_page(results, undenoised, voxels, repeated_voxels)
    _look_at_all_voxels(content, results)
    whole_image = Values([anatomy.values], store.sample, _ANATOMY_LEVELS)
    anatomies = [whole_image.packed(np.arange(z, mask.size, mask.shape[2])) for z in range(mask.shape[2])]

    def one_slice(z: int) -> str:
        kept = set(range(len(store.blocks)))
        if (z - middle) % stride:
            kept = store.essential
        if z not in repeated:
            kept = kept - store.undenoised
        rows = {index: repeated[z] if index in store.undenoised else by_slice[z] for index in kept}
        blocks = {index: store.blocks[index].packed(own) for index, own in sorted(rows.items()) if len(own)}
        inside = pack_bits(mask[:, :, z])
        return json.dumps({"isRepeated": z in repeated, "mask": inside, "anatomy": anatomies[z], "blocks": blocks})

    slices = parallel_map(one_slice, range(mask.shape[2]))
    given = _given_regions(results)
    common = content | {
        "grid": mask.shape,
        "affine": None if results.affine is None else results.affine.tolist(),
        "identity": zlib.crc32(json.dumps([anatomies, given]).encode()),
        "box": [(part.start, min(part.stop, n)) for part, n in zip(bounding_box(mask, 2), mask.shape, strict=True)],
        "view": asdict(view_of(results.affine)),
        "midline": _midline(results),
        "start": _start_voxel(mask, results.levels[0], middle),
        "outside": OUTSIDE_COLOR,
        "regionColors": REGION_COLORS,
        "errorColors": ERROR_COLORS,
        "colors": _color_scales(results),
        "anatomy": look_of(anatomy, store.sample) | {"group": "Fields", "block": whole_image.description()},
        "blocks": [block.description() for block in store.blocks],
        "given": given,
        "regionFile": {"format_version": FORMAT_VERSION, "kind": KIND},
        "scans": results.steps["reading"].facts["series_checksums"],
        "note": _note(results, store, content, stride, repeat_stride if len(repeated) < len(by_slice) else 1),
    }
    return common, slices


def _look_at_all_voxels(content: dict[str, Any], results: Results) -> None:
    """What a sample of the voxels cannot tell of each contrast: color limits that hold its lesions, and its gaps."""
    for data_set, entry in zip(data_sets(results), content["sets"], strict=True):
        for one, found in zip(data_set.maps, entry["results"]["maps"], strict=True):
            found |= {"limits": color_limits(one), "empty": empty_voxels(results, data_set, one)}


def _repeat_stride(results: Results) -> int:
    """One slice in so many is analyzed again without denoising."""
    spectra = results.mask.sum() * len(results.levels)
    if spectra <= _MOST_REPEATED_SPECTRA:
        return 1
    return math.ceil(spectra / _THINNED_SPECTRA)


def _by_slice(mask: np.ndarray) -> list[np.ndarray]:
    """The mask's voxels in each slice, as indices into a flattened map."""
    return [np.flatnonzero(mask[:, :, z]) * mask.shape[2] + z for z in range(mask.shape[2])]


def _color_scales(results: Results) -> dict[str, list[tuple[float, str]]]:
    maps = [one for maps in results.maps_by_level().values() for one in maps.values()]
    for _, outcome in results.outcomes():
        maps += [*outcome.findings.parameters, *filter(None, [outcome.residual])]
    names = {one.quantity.colors for one in maps} | {ANATOMY.colors, TISSUE.colors, B0.colors, ERROR_COLORS}
    return {name: list(zip(_COLOR_STOPS, map(to_hex, colormaps[name](_COLOR_STOPS)), strict=True)) for name in names}


def _given_regions(results: Results) -> dict[str, Any] | None:
    """The run's own `rois`, to go on drawing with."""
    regions = [region for region in results.regions if region.source == "rois"]
    if not regions:
        return None
    places = np.zeros(results.mask.shape, np.float32)
    for place, region in enumerate(regions, 1):
        places.flat[region.voxels] = place
    return {
        "regions": [{"label": region.label, "name": region.name} for region in regions],
        "places": pack(places.reshape(-1, results.mask.shape[2]).T, smooth=False),
    }


def _midline(results: Results) -> dict[str, float]:
    """The voxel axis that runs from left to right, and the mask's center on it, to half a voxel."""
    axis = view_of(None).across if results.affine is None else int(abs(results.affine[0, :3]).argmax())
    if results.mask.shape[axis] == 1:  # a lone sagittal slice
        axis = view_of(results.affine).across
    counts = results.mask.sum(tuple(other for other in range(3) if other != axis))
    return {"axis": axis, "at": round(2 * np.average(np.arange(counts.size), weights=counts)) / 2}


def _start_voxel(mask: np.ndarray, level: Level, z: int) -> list[int]:
    """A voxel off the center, which in a brain is a ventricle."""
    candidates = mask[:, :, z] & np.isfinite(level.z.data[:, :, z, 0])
    if not candidates.any():
        candidates = mask[:, :, z]
    places = np.argwhere(candidates)
    aim = places.mean(0) + 0.8 * places.std(0)
    return [*places[np.square(places - aim).sum(1).argmin()].tolist(), z]


def _note(results: Results, store: Store, content: dict[str, Any], stride: int, repeat_stride: int) -> str:
    """What the page lacks of the files."""
    spectra = [one["spectra"] for one in content["sets"] if one["spectra"]]

    def rounding(kind: str) -> str:
        blocks = [store.blocks[one[kind]] for one in spectra]
        return f"±{max(block.description()['step'] for block in blocks) / 2:.5f}".rstrip("0")

    note = f"This page holds {spectra[0]['name']} Z to {rounding('measured')}"
    if content["denoised"]:
        note += f", denoised Z to {rounding('final')}"
    sentences = [f"{note}, and values to their last digit."]
    if not store.detail.parameter_digits:
        sentences.append("To stay small, it leaves out the errors of fitted parameters.")
    elif content["denoised"] and store.detail.undenoised == "fits":
        sentences.append("To stay small, it has the errors of fitted parameters only with denoising.")
    if content["denoised"] and repeat_stride > 1:
        sentences.append(f"Maps without denoising were made for one slice in {repeat_stride}.")
    if content["denoised"] and store.detail.undenoised == "maps":
        sentences.append("Without denoising it has maps and spectra, but no fitted curves or parameters.")
    profiles = dict.fromkeys(one.label for _, outcome in results.outcomes() for one in outcome.findings.profiles)
    if profiles and not store.detail.profiles:
        sentences.append(f"It has no room for each voxel's curve of {listed(profiles)}.")
    if stride > 1:
        sentences.append(f"Only one slice in {stride} has spectra, parameters and errors.")
    return " ".join([*sentences, "The NIfTI files and rois.csv are exact."])
