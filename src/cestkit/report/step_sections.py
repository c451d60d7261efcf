"""A section of the page for each step that works on the images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cestkit.data.curves import Voxel
from cestkit.data.maps import Map
from cestkit.data.quantities import ANATOMY, LEFT_SLAB, NOISE, REMOVED, TISSUE
from cestkit.denoising.denoise import Denoised
from cestkit.denoising.options import COLUMNS_EXPLAINED
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import denoised_in, fullest_slice
from cestkit.plot.evidence import convergence_plot, eigenvalue_plot, motion_plot, sampling_plot
from cestkit.plot.lines import Plot
from cestkit.plot.spectra import over_offsets, spectrum_plot
from cestkit.report.map_panels import map_panel
from cestkit.report.panels import Section, example_voxels
from cestkit.report.registration_section import registration_sections

_SHOWN_PROTON_PPM = (3.5, -3.5, 0.6)


def step_sections(results: Results) -> Iterator[Section]:
    if results.reconstructions:
        yield _reconstruction(results)
    if results.motion:
        yield _motion(results)
    if results.registrations:
        yield from registration_sections(results)
    yield _mask(results)
    if results.denoising:
        yield _denoising(results)
    if results.check:
        yield _check(results)


def _reconstruction(results: Results) -> Section:
    found = results.reconstructions[0]
    data, offsets = found.series.data, found.series.offsets_ppm
    brightest_first = np.argsort(-data.mean((0, 1, 2))).tolist()
    limits = (0.0, float(np.percentile(data[..., brightest_first[0]], 99.5)))
    frames = dict.fromkeys([brightest_first[0], brightest_first[len(offsets) // 2], *brightest_first[-2:]])
    images = [
        map_panel(results, Map(ANATOMY, data[..., frame]), f"{offsets[frame]:.4g} ppm", limits) for frame in frames
    ]
    plots = [replace(sampling_plot(found.sampled), title="Sampling pattern")]
    caption = "The images should be free of ghosts along the phase-encoding axis."
    if found.history:
        plots.append(replace(convergence_plot(found), title="Convergence"))
        caption += " The curve should fall. Spots of a few voxels lose part of their contrast."
    if len(results.reconstructions) > 1:
        caption += f" This is the first of {len(results.reconstructions)} series."
    return Section("Reconstruction", caption, [plots, images])


def _motion(results: Results) -> Section:
    panels = [motion_plot(results.motion, turns=turns) for turns in (False, True)]
    caption = (
        "Real motion drifts or jumps, and stays. A bump that comes and goes with the water dip is contrast, not motion."
    )
    if not results.motion[0].corrected:
        caption += " This is too little to tell from noise, so the images were left alone."
    if any(motion.corrupt.any() for motion in results.motion):
        caption += " Red bands are corrupt frames."
    if len(results.motion) > 1:
        caption += " Gray lines separate the series."
    return Section("Motion", caption, [panels])


def _mask(results: Results) -> Section:
    anatomy = results.reference
    limits = (0.0, float(np.percentile(anatomy[results.mask], 99)))
    panels = [
        map_panel(results, Map(ANATOMY, anatomy), limits=limits),
        map_panel(results, Map(ANATOMY, np.where(results.mask, anatomy, np.nan)), "Inside the mask", limits),
    ]
    title, caption = "Mask", "The mask should hold the whole object and no background; if not, give `mask`."
    if results.tissue is not None:
        panels.append(map_panel(results, Map(TISSUE, np.where(results.tissue, results.tissue, np.nan))))
        title += " and tissue classes"
        caption += " The classes should follow the anatomy. A lesion takes the class that it resembles."
    if left := results.typed_maps.get(LEFT_SLAB.name):
        anywhere = np.broadcast_to(np.fmax.reduce(left.values, 2, keepdims=True), anatomy.shape)
        panels.append(map_panel(results, Map(LEFT_SLAB, anywhere), f"{left.label} in any slice"))
    return Section(title, caption, [panels])


def _denoising(results: Results) -> Section:
    found = denoised_in(fullest_slice(results.mask), results.denoising[0])
    examples = list(example_voxels(results).items())[-2:]
    plots = [replace(_before_and_after(found, (x, y, 0)), title=title) for title, (x, y, _) in examples]
    plots.append(replace(eigenvalue_plot(found), title="Eigenvalues"))
    offsets, frames = found.series.offsets_ppm, np.flatnonzero(found.series.saturated)
    aims = _SHOWN_PROTON_PPM if found.series.nucleus == "1H" else np.percentile(offsets[frames], [25, 50, 75])
    images = [map_panel(results, Map(NOISE, found.noise))]
    for frame in dict.fromkeys(int(frames[abs(offsets[frames] - aim).argmin()]) for aim in aims):
        with np.errstate(all="ignore"):
            removed = (abs(found.original.data[..., frame]) - abs(found.series.data[..., frame])) / found.noise
        images.append(map_panel(results, Map(REMOVED, removed), f"Removed at {offsets[frame]:.3g} ppm"))
    caption = (
        "The line should run through the points, and the eigenvalues should level off where the kept ones end. "
        "What was removed should look like even noise: anatomy or a spot there is signal that was lost."
    )
    if any(step.facts.get("rician") for step in results.steps.values()):
        caption += " Near water it is a little positive, because the Rician floor is removed too."
    if len(results.denoising) > 1:
        caption += f" This is the first of {len(results.denoising)} series."
    return Section("Denoising", caption, [plots, images])


def _before_and_after(found: Denoised, voxel: Voxel) -> Plot:
    before = spectrum_plot(found.original, voxel, "before", color="#777777", stroke="none")
    after = spectrum_plot(found.series, voxel, "after", color="#D55E00", dots=False)
    return over_offsets(found.series, [*before.lines, *after.lines])


def _check(results: Results) -> Section:
    caption = f"Peaks were planted at {results.settings.check_ppm:g} ppm. {COLUMNS_EXPLAINED}"
    return Section("Would I lose my lesion?", caption, table=[peak.row for peak in results.check])
