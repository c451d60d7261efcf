"""What the sections of the page are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cestkit.data.curves import Voxel
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.lines import Plot
from cestkit.report.map_panels import MapPanel

Panels = Sequence[Plot] | Sequence[MapPanel]
"""Shown side by side."""
_MOST_PANELS = 24
_BRIGHTNESS_QUANTILES = (0.3, 0.6, 0.9)


@dataclass(frozen=True)
class Section:
    """A part of the page, with a caption that says what to look for. A `heading` says more than the `title`.

    `folded` is a summary, and the paragraphs that a click on it shows. With `side_by_side`, the table's rows stand as
    columns.
    """

    title: str
    caption: str
    figures: Sequence[Panels] = ()
    table: Sequence[Mapping[str, object]] = ()
    heading: str = ""
    folded: tuple[str, Sequence[str]] = ("", ())
    side_by_side: bool = False


def limited(panels: Panels) -> tuple[Panels, str]:
    """As many as one row takes, and a sentence for the caption if some had to be left out."""
    cut = ""
    if len(panels) > _MOST_PANELS:
        cut = f" These are the first {_MOST_PANELS} of {len(panels)} panels; the viewer has the rest."
    return panels[:_MOST_PANELS], cut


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
