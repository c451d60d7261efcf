"""The order of steps."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from cestkit.corrections.normalization import check_scale, normalize
from cestkit.data.errors import CestError
from cestkit.data.joint import check_one_examination
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series, ZSpectra
from cestkit.fitting.pools import load_model
from cestkit.numerics import parallel
from cestkit.pipeline import images
from cestkit.pipeline.analysis import analyzed, corrected, shifted
from cestkit.pipeline.b1_levels import correct_levels
from cestkit.pipeline.describe import describe
from cestkit.pipeline.extras import Extras
from cestkit.pipeline.fields import field_maps
from cestkit.pipeline.grouping import check_repeats, grouped, with_b1
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.regions import find_regions
from cestkit.pipeline.results import Results
from cestkit.pipeline.settings import Settings
from cestkit.segmentation.tissue import label_tissue

Scans = OffsetImages | KSpace | Iterable[OffsetImages | KSpace]


def run(scans: Scans, *, threads: int | None = None, progress: StepProgress | None = None, **options: Any) -> Results:
    """The whole pipeline, in memory, for one scan or for the B1 levels and repeats of one examination.

    The keywords are the fields of `Settings` and of `Extras` (masks, field maps and calibration scans).
    A step that the scan cannot carry is left out, and `Results.steps` says why.
    """
    names = [field.name for field in fields(Extras)]
    extras = Extras(**{name: options.pop(name) for name in names if name in options})
    with parallel.threads(threads):
        return run_chain(scans, extras, Settings.checked(**options), Log(progress))


def run_chain(scans: Scans, extras: Extras, settings: Settings, log: Log) -> Results:
    if settings.model:
        load_model(settings.model)  # a fault in it should not wait for the slow steps
    series, given, results = _begin(scans, extras, settings, log)
    for z in (scan for scan in series if isinstance(scan, ZSpectra)):
        check_scale(z, given.get("mask"), by_user=True)
    series = images.aligned([images.without_bad_m0(scan) for scan in series], results, log)
    series = images.without_corrupt_frames(series, results, log)
    mask = images.choose_mask(series, given.get("mask"), results, log)
    results.maps |= field_maps(series[0], extras, given, results, log)
    images.check_lesions(series[0], results, log)

    early = settings.denoise_on == "raw"
    clean = images.denoised(series, results, log) if early else series
    measured = _spectra(series, results, log)
    spectra = dict(measured) if clean is series else _spectra(clean, results, log)
    for name in measured:
        z = shifted(spectra.pop(name), mask, results.maps.get("b0"), settings, log)
        before = replace(measured[name], b0_ppm=z.b0_ppm)
        z = z if early else images.denoised([corrected(z, mask)], results, log)[0]
        results.levels.append(analyzed(name, before, z, mask, results.maps.get("t1"), settings, log))

    del z  # the levels hold their own corrected copies
    first = results.levels[0]
    results.maps |= {name: values for name, values in first.maps.items() if name == "b0" or not first.name}
    _label_tissue(given.get("tissue"), results, log)
    if len({level.z.b1_ut for level in results.levels}) > 1 or "b1" in results.maps or settings.b1_target_ut:
        correct_levels(results, log)
    results.regions = find_regions(mask, results.tissue, given.get("rois"), extras.roi_names)
    return results


def run_one_step(step: str, scans: Scans, extras: Extras, settings: Settings, log: Log) -> Results:
    """The step "recon", "motion" or "denoise" alone. The scans come back in `Results.series`."""
    series, given, results = _begin(scans, extras, settings, log)
    if step == "motion":
        series = images.aligned(series, results, log, required=True)
    images.choose_mask(series, given.get("mask"), results, log)
    if step == "denoise":
        images.check_lesions(series[0], results, log)
        series = images.denoised(series, results, log, required=True)
        results.maps["noise"] = results.denoising[0].noise
    results.series = series
    return results


def _begin(
    scans: Scans, extras: Extras, settings: Settings, log: Log
) -> tuple[list[OffsetImages], dict[str, np.ndarray], Results]:
    listed = list(scans) if isinstance(scans, Iterable) else [scans]
    if not all(isinstance(scan, OffsetImages | KSpace) for scan in listed):
        raise CestError("A run takes a Series, ZSpectra or KSpace, or a list of them: `load` reads files.")
    inputs = with_b1(listed, settings.b1_ut)
    results = Results(settings, log.steps, [describe(scan) for scan in inputs])
    with log.step("reading") as step:
        step.note(*(note for scan in inputs for note in scan.notes), *extras.notes)
    series = [replace(images.reconstructed(scan, results, log), notes=()) for scan in inputs]
    check_one_examination(series)
    results.affine = series[0].affine
    return series, extras.on_grid(series[0]), results


def _spectra(series: list[OffsetImages], results: Results, log: Log) -> dict[str, ZSpectra]:
    """Normalized, and grouped into levels. The measured series come first, and only theirs are the notes."""
    apart = results.settings.repeats == "apart"
    spectra = [scan for scan in series if isinstance(scan, ZSpectra)]
    if spectra:
        log.leave_out("normalization", "The input is normalized already.")
        spectra = [z if z.saturated.all() else z.frames(z.saturated) for z in spectra]
    else:
        with log.step("normalization", required=True) as step:
            spectra = [normalize(scan) for scan in series if isinstance(scan, Series)]
            if not step.notes:
                for z in spectra:
                    check_scale(z, results.mask, by_user=False)
                step.note(*(note for z in spectra for note in z.notes))
    groups = grouped(spectra, apart)
    frames, offsets = (sum(len(z.offsets_ppm) for z in some) for some in (spectra, groups.values()))
    if frames > offsets:
        with log.step("averaging", required=True) as step:
            if not apart:
                check_repeats(spectra, np.asarray(results.mask))
            step.note(f"{frames} frames were averaged to {offsets}.")
    return groups


def _label_tissue(given: np.ndarray | None, results: Results, log: Log) -> None:
    mask = np.asarray(results.mask)
    if given is not None:
        results.tissue = (given * mask).astype(np.uint8)
    elif "scalp removal" in log.steps and log.steps["scalp removal"].ran:
        with log.step("tissue classes"):
            # The highest power has the most magnetization transfer.
            results.tissue = label_tissue(results.levels[-1].z, mask, b1_rel=results.maps.get("b1"))
