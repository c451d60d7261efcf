"""A whole run: its steps, in their order."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from cestkit.data.geometry import Volume
from cestkit.data.keywords import RunKeywords
from cestkit.data.options import with_keywords
from cestkit.data.quantities import B0, FAT_FRACTION
from cestkit.data.series import OffsetImages, RecoverySeries
from cestkit.numerics import parallel
from cestkit.numerics.heap import release_freed_memory
from cestkit.pipeline.advice import with_fitting_advice
from cestkit.pipeline.analysis import analyze_level, outcomes_of, withheld_at
from cestkit.pipeline.images import Prepared, require_normalizable
from cestkit.pipeline.inputs import Auxiliary, MapLike, Scans, followed_by, read
from cestkit.pipeline.level import Level
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.outcome import Outcome, analyses_by_reach, check_analyses
from cestkit.pipeline.regions import find_regions
from cestkit.pipeline.results import Results, results_of
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.spectra import Normalized, make_spectra
from cestkit.pipeline.steps.b1 import correct_b1
from cestkit.pipeline.steps.denoising import check_lesions, denoise_images
from cestkit.pipeline.steps.fields import Target, map_fields
from cestkit.pipeline.steps.mask import find_mask, without_bad_m0
from cestkit.pipeline.steps.motion import correct_motion, without_corrupt_frames
from cestkit.pipeline.steps.registration import place_regions
from cestkit.pipeline.steps.tissue import classify_tissue


@with_keywords(Settings)
def run(
    scans: Scans,
    *,
    mask: MapLike = None,
    rois: MapLike = None,
    roi_names: dict[int, str] | None = None,
    tissue: MapLike = None,
    anatomy: Volume | None = None,
    template: Volume | None = None,
    b0_map: MapLike = None,
    b0_map_after: MapLike = None,
    b1_map: MapLike = None,
    t1_map: MapLike = None,
    t2_map: MapLike = None,
    wasabi: OffsetImages | None = None,
    wassr: OffsetImages | None = None,
    t1_series: RecoverySeries | None = None,
    before: OffsetImages | None = None,
    threads: int | None = None,
    progress: StepProgress | None = None,
    **options: Unpack[RunKeywords],
) -> Results:
    """The whole pipeline, in memory, for one scan or for the B1 levels and repeats of one examination.

    A step that does not suit the scan is left out, and `Results.steps` says why. Each mask or map is an (x, y, z)
    array on the scan's grid, or a `Volume` on any grid.

    Parameters
    ----------
    scans : a `Series`, `ZSpectra` or `KSpace`, or a list of them.
    mask : the voxels to process. By default the foreground.
    rois, roi_names : a label image for the region tables, and the name of each label.
    tissue : your own classes: 1 CSF, 2 gray matter, 3 white matter.
    anatomy, template : images to `register` to. `mask`, `rois` and `tissue` then lie in the last one's space.
    b0_map, b1_map, t1_map, t2_map : ΔB0 in ppm, B1 over its nominal value, and T1 and T2 in seconds.
    b0_map_after : ΔB0 in ppm again at the end of the scan, to correct drift.
    wasabi, wassr, t1_series : calibration scans, for B0 and B1, for B0, and for T1.
    before : a scan with the same protocol from before an injection, for the analyses `change` and `ph`.
    threads : by default one a core.
    progress : called with a step's name and the share of it that is done.

    Returns
    -------
    `maps` by name, such as "mtr_ld_amide", each (x, y, z) and NaN outside `mask`; and all that `save` writes.

    Examples
    --------
    >>> asymmetry = ck.run(scan, mask=mask, analysis="asymmetry", asym_ppm=3).maps["mtr_asym"]
    """
    auxiliary = Auxiliary(
        mask=mask,
        rois=rois,
        roi_names=roi_names or {},
        tissue=tissue,
        anatomy=anatomy,
        template=template,
        b0_map=b0_map,
        b0_map_after=b0_map_after,
        b1_map=b1_map,
        t1_map=t1_map,
        t2_map=t2_map,
        wasabi=wasabi,
        wassr=wassr,
        t1_series=t1_series,
        before=before,
    )
    with parallel.threads(threads):
        return run_chain(scans, auxiliary, Settings.checked(**options), Log(progress))


def run_chain(scans: Scans, auxiliary: Auxiliary, settings: Settings, log: Log, *, keep_images: bool = True) -> Results:
    """Without `keep_images`, the results have the aligned and the denoised images only in the report's slice."""
    check_analyses(settings)
    if auxiliary.before is not None:
        scans = followed_by(scans, auxiliary.before)
        if settings.analysis:
            settings = settings.model_copy(update={"analysis": tuple(dict.fromkeys([*settings.analysis, "change"]))})
    spectra = make_spectra(_prepared(scans, auxiliary, settings, log), settings, log)
    if not keep_images:
        spectra = replace(spectra, prepared=spectra.prepared.in_shown_slice())
    release_freed_memory()
    return with_fitting_advice(_analyzed(spectra, settings, log))


def _prepared(inputs: Scans, auxiliary: Auxiliary, settings: Settings, log: Log) -> Prepared:
    """The steps on images. Each replaces `scans`, so that the raw images are freed once they are aligned."""
    scans, origin = read(inputs, auxiliary, settings, log)
    require_normalizable(scans, origin.given, settings)
    scans = [without_bad_m0(scan) for scan in scans]
    scans, motion = correct_motion(scans, settings, log, has_before=auxiliary.before is not None)
    scans = without_corrupt_frames(scans, log)
    origin = place_regions(scans[0], origin, settings, log)
    mask = find_mask(scans, origin.given, settings, log)
    fields = map_fields(origin.given, auxiliary, Target(scans[0], mask.voxels, register=bool(motion)), log)
    check = check_lesions(scans[0], mask.voxels, settings, log)
    denoising = denoise_images(scans, mask.voxels, settings, log) if settings.denoise_on == "raw" else []
    release_freed_memory()
    return Prepared(origin, scans, mask, fields, motion, denoising, check)


def _analyzed(spectra: Normalized, settings: Settings, log: Log) -> Results:
    """The analyses of each level, and then what spans the levels: exchange, tissue classes, B1 and regions."""
    prepared = spectra.prepared
    origin, fields, mask = prepared.origin, prepared.fields, prepared.mask.voxels
    by_level, spanning = analyses_by_reach(settings, spectra.levels[0].z.nucleus)
    levels: list[Level] = []
    for level in spectra.levels:
        first = levels[0] if levels else None
        levels.append(analyze_level(level, by_level, mask, fields, settings, log, first=first, acquired=origin.frames))
    maps = [one for one in levels[0].typed_maps.values() if one.quantity in (B0, FAT_FRACTION) or not levels[0].name]

    across: dict[str, Outcome] = {}
    withheld: dict[str, str] = {}
    if (frames := spectra.all_frames) is not None:
        given = replace(frames.spectra(mask, fields), progress=log.progress)
        across, withheld = outcomes_of(frames, spanning, given, fields, levels[0].fat, settings, log)
        maps += [one for outcome in across.values() for one in outcome.maps]

    valid = [level for level, own in zip(levels, spectra.levels, strict=True) if not own.refusal]
    tissue = classify_tissue(valid, spectra.levels[0].refusal, origin.given.tissue, prepared.mask, fields, log)

    at_target = correct_b1(levels, spectra.levels, fields.b1_rel, prepared.mask, settings, log)
    if at_target is not None and at_target.spectra is not None:
        reached = mask & np.isfinite(at_target.spectra.z.data[..., 0])
        even = replace(fields, b1_rel=None)  # these spectra have the target B1 in every voxel
        levels.insert(0, analyze_level(at_target.spectra, by_level, reached, even, settings, log))
        maps += [at_target.extrapolation, *levels[0].typed_maps.values()]
    elif at_target is not None:
        maps += [*at_target.maps, at_target.extrapolation]

    made = {one.name for one in maps}
    return replace(
        results_of(prepared, maps, settings, log),
        withheld={name: why for name, why in (withheld_at(levels) | withheld).items() if name not in made},
        levels=levels,
        across_levels=across,
        b1_interpolation=at_target.interpolation if at_target and at_target.maps else None,
        tissue=tissue,
        regions=find_regions(mask, tissue, origin.given.rois, origin.auxiliary.roi_names),
    )
