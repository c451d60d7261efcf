"""One step alone. Its series carry what the next command needs, so that a chain of them gives what a run gives."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cestkit.data.account import methods_of
from cestkit.data.errors import CestError
from cestkit.data.maps import Map
from cestkit.data.quantities import NOISE
from cestkit.data.series import OffsetImages
from cestkit.pipeline.images import Prepared
from cestkit.pipeline.inputs import Origin
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Results, results_of
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps import denoising, motion
from cestkit.pipeline.steps.mask import find_mask, without_bad_m0


def _recon(scans: Sequence[OffsetImages], origin: Origin, settings: Settings, log: Log) -> Results:
    prepared = Prepared(origin, scans, find_mask(scans, origin.given, settings, log))
    return replace(results_of(prepared, (), settings, log), series=_with_methods(scans, log))


def _motion(scans: Sequence[OffsetImages], origin: Origin, settings: Settings, log: Log) -> Results:
    with log.step(motion.MOTION):
        found = log.keep(motion.registered([without_bad_m0(scan) for scan in scans], log.progress))
    scans = [motion.marked(one) for one in found]
    prepared = Prepared(origin, scans, find_mask(scans, origin.given, settings, log), motion=found)
    return replace(results_of(prepared, (), settings, log), series=_with_methods(scans, log))


def _denoise(scans: Sequence[OffsetImages], origin: Origin, settings: Settings, log: Log) -> Results:
    if settings.denoiser == "none":
        raise CestError("Denoising cannot run with `denoiser='none'`.")
    scans = motion.without_corrupt_frames([without_bad_m0(scan) for scan in scans], log)
    mask = find_mask(scans, origin.given, settings, log)
    check = denoising.check_lesions(scans[0], mask.voxels, settings, log)
    with log.step(denoising.DENOISING):
        found = log.keep(denoising.denoised(scans, mask.voxels, settings, log.progress))
    outline = mask.voxels | mask.left_slab
    series = [replace(one.series, processing=replace(one.series.processing, mask=outline)) for one in found]
    prepared = Prepared(origin, scans, mask, denoising=found, check=check)
    return replace(results_of(prepared, [Map(NOISE, found[0].noise)], settings, log), series=_with_methods(series, log))


def _with_methods(scans: Sequence[OffsetImages], log: Log) -> list[OffsetImages]:
    methods = methods_of(log.record().values())
    return [replace(scan, processing=replace(scan.processing, methods=methods)) for scan in scans]


SINGLE_STEPS: dict[str, Callable[[Sequence[OffsetImages], Origin, Settings, Log], Results]] = {
    "recon": _recon,
    "motion": _motion,
    "denoise": _denoise,
}
"""By the name of their command. The scans come back in `Results.series`."""
