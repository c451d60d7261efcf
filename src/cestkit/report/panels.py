"""What the sections of the page are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from cestkit.data.casorati import bounding_box
from cestkit.data.curves import Voxel
from cestkit.data.maps import Map
from cestkit.data.quantities import ANATOMY
from cestkit.pipeline.results import Results
from cestkit.plot.images import draw_map, fullest_slice
from cestkit.report.figures import Panel

_MARGIN_VOXELS = 3
_TITLE_LETTERS = 24
_BRIGHTNESS_QUANTILES = (0.3, 0.6, 0.9)


@dataclass(frozen=True)
class Section:
    """A part of the page, with a caption that says what to look for. A `heading` says more than the `title`."""

    title: str
    caption: str
    figures: Sequence[str] = ()
    table: Sequence[Mapping[str, object]] = ()
    heading: str = ""


def map_panel(results: Results, one: Map, title: str = "", limits: tuple[float, float] | None = None) -> Panel:
    """The fullest slice of a map, cut to the mask unless it is anatomy. The title is by default its label."""

    def draw(ax: Axes) -> None:
        box = () if one.quantity is ANATOMY else bounding_box(results.mask, _MARGIN_VOXELS)[:2]
        cut = Map(one.quantity, one.values[box], one.pool)
        draw_map(ax, cut, fullest_slice(results.mask), results.affine, limits)
        ax.set_title(title or fill(one.label, _TITLE_LETTERS), y=1.0)

    return draw


def titled(title: str, panel: Panel) -> Panel:
    def draw(ax: Axes) -> None:
        panel(ax=ax)
        ax.set_title(title, y=1.0)

    return draw


def at_level(title: str, level: str) -> str:
    return f"{title}, {level}" if level else title


def example_voxels(results: Results, among: np.ndarray | None = None) -> dict[str, Voxel]:
    """Three voxels of the shown slice, by title: a typical one of each tissue class, or else of three brightnesses.

    They are those with a value in the map `among`, if any has one.
    """
    has_value = results.mask if among is None or np.isnan(among).all() else np.isfinite(among)
    z = fullest_slice(has_value)
    inside, brightness = has_value[:, :, z], results.reference[:, :, z]

    def pick(voxels: np.ndarray, quantile: float) -> Voxel:
        dimmest_first = np.argwhere(voxels)[np.argsort(brightness[voxels])]
        return (*dimmest_first[int(quantile * (len(dimmest_first) - 1))].tolist(), z)

    examples = {}
    for region in results.regions:
        if region.source == "tissue" and results.tissue is not None:
            voxels = inside & (results.tissue[:, :, z] == region.label)
            if voxels.any():
                voxel = pick(voxels, 0.5)
                examples[f"{region.name} {voxel}"] = voxel
    return examples or {f"voxel {voxel}": voxel for voxel in (pick(inside, q) for q in _BRIGHTNESS_QUANTILES)}
