"""A whole run."""

from typing import Any

from cestkit.data.options import with_keywords
from cestkit.data.series import OffsetImages, RecoverySeries
from cestkit.numerics import parallel
from cestkit.numerics.heap import release_freed_memory
from cestkit.pipeline.before import followed_by, spectra_with_before
from cestkit.pipeline.extras import Extras, MapLike
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.outcome import check_analyses
from cestkit.pipeline.results import Results
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.analyzed import analyze_spectra
from cestkit.pipeline.stages.images import prepare
from cestkit.pipeline.stages.read import Scans, read
from cestkit.pipeline.stages.spectra import make_spectra
from cestkit.pipeline.trials import Trials


@with_keywords(Settings)
def run(
    scans: Scans,
    *,
    mask: MapLike = None,
    rois: MapLike = None,
    roi_names: dict[int, str] | None = None,
    tissue: MapLike = None,
    b0_map: MapLike = None,
    b0_map_after: MapLike = None,
    b1_map: MapLike = None,
    t1_map: MapLike = None,
    wasabi: OffsetImages | None = None,
    wassr: OffsetImages | None = None,
    t1_series: RecoverySeries | None = None,
    before: OffsetImages | None = None,
    threads: int | None = None,
    progress: StepProgress | None = None,
    **options: Any,
) -> Results:
    """The whole pipeline, in memory, for one scan or for the B1 levels and repeats of one examination.

    A step that the scan cannot carry is left out, and `Results.steps` says why. Each mask or map is an (x, y, z)
    array on the scan's grid, or a `Volume` on any grid.

    Parameters
    ----------
    scans : a `Series`, `ZSpectra` or `KSpace`, or a list of them.
    mask : the voxels to process. By default the foreground.
    rois, roi_names : a label image for the region tables, and the name of each label.
    tissue : your own classes: 1 CSF, 2 gray matter, 3 white matter.
    b0_map, b1_map, t1_map : ΔB0 in ppm, B1 over its nominal value, and T1 in seconds.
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
    extras = Extras(
        mask=mask,
        rois=rois,
        roi_names=roi_names or {},
        tissue=tissue,
        b0_map=b0_map,
        b0_map_after=b0_map_after,
        b1_map=b1_map,
        t1_map=t1_map,
        wasabi=wasabi,
        wassr=wassr,
        t1_series=t1_series,
        before=before,
    )
    with parallel.threads(threads):
        return run_chain(scans, extras, Settings.checked(**options), Log(progress))


def run_chain(scans: Scans, extras: Extras, settings: Settings, log: Log, *, keep_images: bool = True) -> Results:
    """Without `keep_images`, the results have the aligned and the denoised images only in the report's slice."""
    check_analyses(settings)
    if extras.before is not None:
        scans = followed_by(scans, extras.before)
        if settings.analysis:
            settings = settings.model_copy(update={"analysis": tuple(dict.fromkeys([*settings.analysis, "change"]))})
    to_spectra = make_spectra if extras.before is None else spectra_with_before
    images = prepare(read(scans, extras, settings, log), settings, log)  # motion, mask, field maps, denoising
    release_freed_memory()
    spectra = to_spectra(images, settings, log)  # normalization, averaging, B0
    trials = Trials.of(spectra, settings)  # a few noisy copies, for the errors
    if not keep_images:
        del images
        spectra = spectra.without_images()
    release_freed_memory()
    return analyze_spectra(spectra, trials, settings, log)  # analyses, tissue classes, B1 correction
