"""The scan beside the image that it was registered to, with the same outlines on both."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import bounding_box
from cestkit.data.maps import Map
from cestkit.data.quantities import ANATOMY
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.style import view_of
from cestkit.report.map_panels import MapPanel, map_panel, png_url
from cestkit.report.panels import Section

_PIXELS = 380  # along the longer side, so that an outline is thinner than a voxel
_MARGIN_VOXELS = 4
_EDGE_BLUR = 1 / 70  # of the longer side
_EDGE_QUANTILE = 0.5
_EDGE_COLOR, _REGION_COLOR = (255, 200, 0), (0, 220, 255)


def registration_sections(results: Results) -> Iterator[Section]:
    box = bounding_box(results.mask, _MARGIN_VOXELS)[:2]
    filled = np.flatnonzero(results.mask.any((0, 1)))
    slices = np.unique(np.quantile(filled, [0.2, 0.5, 0.8], method="nearest")).tolist()
    for name, registration in results.registrations.items():
        images = {"Scan": results.reference[box], name.capitalize(): registration.image[box]}
        shown = [(z, _edges(registration.image[box][..., z]), _EDGE_COLOR) for z in slices]
        caption = f"Yellow lines are the edges of the {name}. They should follow the same structures in the scan."
        if results.rois is not None:
            z = fullest_slice(results.rois > 0)
            shown.append((z, _borders(_enlarged(results.rois[box][..., z], order=0)), _REGION_COLOR))
            caption += " Blue lines are the regions."
        if registration.has_failed:
            caption += " This registration failed, and nothing was carried by it."
        panels = [
            _outlined(results, image[..., z], outline, color, f"{title}, slice {z}" if len(filled) > 1 else title)
            for z, outline, color in shown
            for title, image in images.items()
        ]
        yield Section(f"Registration to the {name}", caption, [panels])


def _outlined(results: Results, plane: np.ndarray, outline: np.ndarray, color: tuple[int, ...], title: str) -> MapPanel:
    high, view = float(np.percentile(plane, 99)) or 1, view_of(results.affine)
    gray = (255 * view.upright(_enlarged(plane, order=0)) / high).clip(0, 255)
    pixels = np.where(view.upright(outline)[..., None], color, gray[..., None]).astype(np.uint8)
    return replace(map_panel(results, Map(ANATOMY, plane[..., None]), title, (0, high)), image=png_url(pixels))


def _enlarged(plane: np.ndarray, order: int) -> np.ndarray:
    factor = max(round(_PIXELS / max(plane.shape)), 1)
    return ndimage.zoom(plane, factor, order=order, mode="nearest", grid_mode=True)


def _edges(plane: np.ndarray) -> np.ndarray:
    """Where the image is steep and its curvature changes sign. Unlike a contour, this ignores shading."""
    fine = _enlarged(plane.astype(np.float32), order=1)
    sigma = _EDGE_BLUR * max(fine.shape)
    slope = ndimage.gaussian_gradient_magnitude(fine, sigma)
    steep = slope > np.quantile(slope[fine >= fine.mean()], _EDGE_QUANTILE)
    return np.asarray(_borders(ndimage.gaussian_laplace(fine, sigma) > 0) & steep)


def _borders(labels: np.ndarray) -> np.ndarray:
    """Two pixels wide, since the page shows about every second one."""
    return np.asarray(ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3))
