"""The data of the click-a-voxel viewer, thinned by slices to keep the page small."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from cestkit.data.casorati import bounding_box
from cestkit.data.maps import Map
from cestkit.data.quantities import ANATOMY, B0, TISSUE
from cestkit.numerics.parallel import parallel_map
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Results
from cestkit.pipeline.undenoised import undenoised_maps
from cestkit.plot.images import fullest_slice
from cestkit.plot.style import OUTSIDE_COLOR, color_limits, view_of
from cestkit.report.packing import Columns, pack
from cestkit.report.viewer_levels import Z_STEP, ShownLevel

MapKey = tuple[str, str]
"""The name of a level, and that of a map."""
_SLAB_VOXELS, _SLAB_BYTES, _LARGE_BYTES = 200_000, 12.5e6, 24e6  # the script and the figures take 6 MB more
_MOST_SHARE_OF_MAPS = 0.6
_COLOR_STOPS = np.linspace(0, 1, 17).tolist()


def viewer_data(results: Results) -> dict[str, Any]:
    """All that viewer.js reads."""
    mask, shown = results.mask, _shown_maps(results)
    column_of = {key: column for column, key in enumerate(shown)}
    maps = Columns([one.values for one in shown.values()], mask)
    levels = [ShownLevel(level, mask, _b0_column(level, column_of)) for level in results.levels]

    def maps_of(z: int) -> dict[str, Any]:
        return {"mask": pack(mask[:, :, z].reshape(-1, 1), 1), "maps": maps.packed(z)}

    def spectra_of(z: int) -> list[dict[str, Any]]:
        return [level.packed(z) for level in levels]

    middle = fullest_slice(mask)
    map_bytes, spectrum_bytes = len(json.dumps(maps_of(middle))), len(json.dumps(spectra_of(middle)))
    with_maps, with_spectra = _kept_slices(mask, middle, map_bytes, map_bytes + spectrum_bytes)
    undenoised = {key: values for key, values in _undenoised(results, with_spectra).items() if key in shown}
    plain = Columns(list(undenoised.values()), mask)

    def one_slice(z: int) -> dict[str, Any]:
        if z not in with_spectra:
            return maps_of(z)
        return maps_of(z) | {"levels": spectra_of(z), "plain": plain.packed(z)}

    return {
        "grid": mask.shape,
        "box": [(part.start, min(part.stop, n)) for part, n in zip(bounding_box(mask, 2), mask.shape, strict=True)],
        "view": asdict(view_of(results.affine)),
        "outside": OUTSIDE_COLOR,
        "start": _start_voxel(mask, results.levels[0], middle),
        "maps": [_described(level, one) for (level, _), one in shown.items()],
        "steps": maps.steps.tolist(),
        "plain": {"maps": [column_of[key] for key in undenoised], "steps": plain.steps.tolist()},
        "colors": {one.quantity.colors: _color_scale(one.quantity.colors) for one in shown.values()},
        "zStep": Z_STEP,
        "denoised": bool(results.denoising),
        "levels": [level.description() for level in levels],
        "slices": dict(zip(with_maps, parallel_map(one_slice, with_maps), strict=True)),
        "thinned": _thinning_note(mask, with_maps, with_spectra),
    }


def _shown_maps(results: Results) -> dict[MapKey, Map]:
    """Level by level, but with the map that users look for most at the front."""
    entries = []
    for level, maps in results.maps_by_level().items():
        in_mask = [one for one in maps.values() if one.quantity.place != "mask"]
        entries += [(level, one) for one in sorted(in_mask, key=lambda one: one.order)]
    entries += [(level, outcome.residual) for level, outcome in results.outcomes() if outcome.residual]
    if results.tissue is not None:
        entries.append(("", Map(TISSUE, results.tissue.astype(np.float32))))
    entries.append(("", Map(ANATOMY, results.reference.astype(np.float32))))
    leading = min(entries, key=lambda entry: entry[1].order)
    return {(level, one.name): one for level, one in (leading, *entries)}


def _described(level: str, one: Map) -> dict[str, Any]:
    look = {"unit": one.quantity.unit, "colors": one.quantity.colors, "limits": color_limits(one)}
    return {"level": level, "name": one.name, "label": one.label} | look


def _color_scale(name: str) -> list[tuple[float, str]]:
    return [(stop, to_hex(colormaps[name](stop))) for stop in _COLOR_STOPS]


def _b0_column(level: Level, column_of: dict[MapKey, int]) -> int | None:
    return None if level.measured.b0_ppm is None else column_of[level.name, B0.name]


def _kept_slices(mask: np.ndarray, middle: int, map_bytes: int, whole_bytes: int) -> tuple[list[int], list[int]]:
    """Evenly spaced slices for the maps, and among them for the spectra, from the sizes of the middle one."""
    sizes = mask.sum((0, 1)) / mask[:, :, middle].sum()
    budget = _SLAB_BYTES if mask.sum() <= _SLAB_VOXELS else _LARGE_BYTES

    def spaced(slices: list[int], middle_bytes: int, room: float) -> list[int]:
        for stride in range(1, len(slices)):
            kept = slices[slices.index(middle) % stride :: stride]
            if sizes[kept].sum() * middle_bytes <= room:
                return kept
        return [middle]

    with_maps = spaced(np.flatnonzero(sizes).tolist(), map_bytes, _MOST_SHARE_OF_MAPS * budget)
    return with_maps, spaced(with_maps, whole_bytes, budget - sizes[with_maps].sum() * map_bytes)


def _undenoised(results: Results, slices: list[int]) -> dict[MapKey, np.ndarray]:
    if not results.denoising:
        return {}
    in_slices = np.isin(np.arange(results.mask.shape[2]), slices)
    by_level = undenoised_maps(results, results.mask & in_slices)
    return {(level, name): one.values for level, maps in by_level.items() for name, one in maps.items()}


def _start_voxel(mask: np.ndarray, level: Level, z: int) -> list[int]:
    """A voxel off the center, which in a brain is a ventricle."""
    candidates = mask[:, :, z] & np.isfinite(level.z.data[:, :, z, 0])
    if not candidates.any():
        candidates = mask[:, :, z]
    places = np.argwhere(candidates)
    aim = places.mean(0) + 0.8 * places.std(0)
    return [*places[np.square(places - aim).sum(1).argmin()].tolist(), z]


def _thinning_note(mask: np.ndarray, with_maps: list[int], with_spectra: list[int]) -> str | None:
    total = int(mask.any((0, 1)).sum())
    if len(with_spectra) == total:
        return None
    maps = "" if len(with_maps) == total else f", and maps to {len(with_maps)}"
    return (
        f"To keep this page small, spectra and maps without denoising were thinned to {len(with_spectra)} of "
        f"{total} slices{maps}. The NIfTI files hold everything."
    )
