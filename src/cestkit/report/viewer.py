"""The data of the click-a-voxel viewer, thinned by slices to keep the page small."""

from dataclasses import asdict
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from cestkit.data.casorati import bounding_box
from cestkit.numerics.parallel import parallel_map
from cestkit.pipeline.results import Level, Results
from cestkit.pipeline.undenoised import undenoised_maps
from cestkit.plot.images import fullest_slice
from cestkit.plot.spectra import shown_range
from cestkit.plot.style import OUTSIDE_COLOR, POOL_COLORS, map_style, pool_label, view_of
from cestkit.report.packing import pack, step_for

_Z_STEP = 0.001
_SLAB_VOXELS, _SLAB_BYTES, _LARGE_BYTES = 200_000, 12.5e6, 24e6  # the script and the figures take 6 MB more
_LEADING = ("mtr_ld_amide", "mtr_ld", "cest_effect", "mtr_asym", "mtr", "arex", "cest_separated", "cest")


def viewer_data(results: Results) -> dict[str, Any]:
    mask, levels = np.asarray(results.mask), results.levels
    shown = _shown_maps(results)
    columns = list(shown.values())
    steps = np.array([step_for(values[mask]) for values in columns], np.float32)
    parameters = [_parameters(level) for level in levels]
    parameter_steps = [np.array([step_for(v[mask]) for v in values.values()], np.float32) for values in parameters]

    def rows(volumes: list[np.ndarray], z: int) -> np.ndarray:
        return np.stack([volume[:, :, z][mask[:, :, z]] for volume in volumes], 1)

    def maps(z: int) -> dict[str, str]:
        return {"mask": pack(mask[:, :, z].reshape(-1, 1), 1), "maps": pack(rows(columns, z), steps)}

    def spectra(z: int) -> list[dict[str, str]]:
        return [
            _spectra(level, z, mask[:, :, z])
            | ({"parameters": pack(rows(list(values.values()), z), step)} if values else {})
            for level, values, step in zip(levels, parameters, parameter_steps, strict=True)
        ]

    middle = fullest_slice(mask)
    map_bytes = sum(map(len, maps(middle).values()))
    spectrum_bytes = map_bytes + sum(len(text) for level in spectra(middle) for text in level.values())
    with_maps, with_spectra = _kept_slices(mask, middle, map_bytes, spectrum_bytes)
    plain = _undenoised(results, shown, with_spectra)
    plain_steps = np.array([step_for(values[mask]) for values in plain.values()], np.float32)

    def one_slice(z: int) -> dict[str, Any]:
        data: dict[str, Any] = maps(z)
        if z in with_spectra:
            data |= {"levels": spectra(z), "plain": pack(rows(list(plain.values()), z), plain_steps) if plain else None}
        return data

    styles = [
        asdict(map_style(name, values)) | {"level": level, "name": name} for (level, name), values in shown.items()
    ]
    return {
        "grid": mask.shape,
        "box": [(part.start, min(part.stop, n)) for part, n in zip(bounding_box(mask, 2), mask.shape, strict=True)],
        "view": asdict(view_of(results.affine)),
        "outside": OUTSIDE_COLOR,
        "start": _start_voxel(mask, levels[0], middle),
        "maps": styles,
        "steps": steps.tolist(),
        "plain": {"maps": [list(shown).index(key) for key in plain], "steps": plain_steps.tolist()},
        "colors": {
            name: [[x, to_hex(colormaps[name](x))] for x in np.linspace(0, 1, 17).tolist()]
            for name in {s["colors"] for s in styles}
        },
        "zStep": _Z_STEP,
        "denoised": bool(results.denoising),
        "levels": [_described(*parts, list(shown)) for parts in zip(levels, parameters, parameter_steps, strict=True)],
        "slices": dict(zip(with_maps, parallel_map(one_slice, with_maps), strict=True)),
        "thinned": _thinning_note(mask, with_maps, with_spectra),
    }


def leading_first(name: str) -> int:
    """A sort key that puts the contrasts that users look for first."""
    return next((rank for rank, start in enumerate(_LEADING) if name.startswith(start)), len(_LEADING))


def _shown_maps(results: Results) -> dict[tuple[str, str], np.ndarray]:
    by_level = results.maps_by_level()
    shown = {(level, name): maps[name] for level, maps in by_level.items() for name in sorted(maps, key=leading_first)}
    shown |= {(level.name, "residual"): level.fit.residual for level in results.levels if level.fit}
    extra = {"tissue": results.tissue, "anatomy": results.reference}
    shown |= {("", name): values.astype(np.float32) for name, values in extra.items() if values is not None}
    shown.pop(("", "left_slab"), None)  # those voxels are not in the mask
    first = min(shown, key=lambda key: leading_first(key[1]))
    return {first: shown[first]} | shown


def _parameters(level: Level) -> dict[str, np.ndarray]:
    if level.fit:
        return dict(level.fit.maps)
    if level.agents and level.agents.lines is not None:
        names = ["baseline", *(f"{a.name}_{q}" for a in level.agents.agents for q in ("amplitude", "width", "center"))]
        return dict(zip(names, np.moveaxis(level.agents.lines, -1, 0), strict=True))
    return {}


def _spectra(level: Level, z: int, inside: np.ndarray) -> dict[str, str]:
    """The measured spectra are stored as their difference from the denoised ones, as those are stored."""
    clean = np.rint(level.z.data[:, :, z][inside].clip(-30, 30) / _Z_STEP) * np.float32(_Z_STEP)
    return {
        "z": pack(clean, _Z_STEP),
        "measured": pack(level.measured.data[:, :, z][inside] - np.nan_to_num(clean), _Z_STEP, smooth=False),
    }


def _kept_slices(mask: np.ndarray, middle: int, map_bytes: int, spectrum_bytes: int) -> tuple[list[int], list[int]]:
    """Evenly spaced slices for the maps, and among them for the spectra, from the sizes of the middle one."""
    weights = mask.sum((0, 1)) / mask[:, :, middle].sum()
    budget = _SLAB_BYTES if mask.sum() <= _SLAB_VOXELS else _LARGE_BYTES

    def spaced(slices: list[int], size: int, room: float) -> list[int]:
        choices = (slices[slices.index(middle) % stride :: stride] for stride in range(1, len(slices)))
        return next((kept for kept in choices if weights[kept].sum() * size <= room), [middle])

    with_maps = spaced(np.flatnonzero(weights).tolist(), map_bytes, budget * 0.6)
    return with_maps, spaced(with_maps, spectrum_bytes, budget - weights[with_maps].sum() * map_bytes)


def _undenoised(
    results: Results, shown: dict[tuple[str, str], np.ndarray], slices: list[int]
) -> dict[tuple[str, str], np.ndarray]:
    if not results.denoising:
        return {}
    mask = np.asarray(results.mask)
    by_level = undenoised_maps(results, mask & np.isin(np.arange(mask.shape[2]), slices))
    return {
        (level, name): values
        for level, maps in by_level.items()
        for name, values in maps.items()
        if (level, name) in shown
    }


def _described(
    level: Level, parameters: dict[str, np.ndarray], steps: np.ndarray, shown: list[tuple[str, str]]
) -> dict[str, Any]:
    names = [name.removesuffix("_center") for name in parameters if name.endswith("_center")]
    pools = [
        {"name": n, "label": pool_label(n), "color": c, "stage": 1, "flat": 0.0}
        for n, c in zip(names, cycle(POOL_COLORS))
    ]
    second = level.fit.model.second_stage if level.fit else None
    if level.fit:
        for entry, pool in zip(pools, (level.fit.model.pools[name] for name in names), strict=True):
            entry |= {"stage": pool.stage, "flat": level.fit.flat_ppm * pool.flat_top}
    return {
        "name": level.name,
        "offsets": level.z.offsets_ppm.tolist(),
        "range": shown_range(level.z),
        "b0": None if level.measured.b0_ppm is None else shown.index((level.name, "b0")),
        "parameters": list(parameters),
        "steps": steps.tolist(),
        "pools": pools,
        "windows": second.windows_ppm if second else [],
        "exponential": level.fit is None,
    }


def _start_voxel(mask: np.ndarray, level: Level, z: int) -> list[int]:
    """A voxel off the center, which in a brain is a ventricle."""
    places = np.argwhere(
        mask[:, :, z] & np.isfinite(level.z.data[:, :, z, 0])
        if np.isfinite(level.z.data[:, :, z, 0]).any()
        else mask[:, :, z]
    )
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
