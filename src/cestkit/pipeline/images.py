"""The steps that work on whole images, before there are spectra. Each adds its evidence to the results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cestkit.corrections.motion import correct_motion_jointly
from cestkit.corrections.normalization import require_m0
from cestkit.data.casorati import checked_mask, sound_voxels
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.kspace import KSpace
from cestkit.data.series import Images, OffsetImages, Series, as_real
from cestkit.denoising.check import check_denoising
from cestkit.denoising.denoise import denoise_jointly
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Results
from cestkit.reconstruction.reconstruct import reconstruct
from cestkit.segmentation.brain import brain_mask
from cestkit.segmentation.foreground import bright_image, filled, foreground


def reconstructed(scan: OffsetImages | KSpace, results: Results, log: Log) -> OffsetImages:
    if not isinstance(scan, KSpace):
        return scan
    with log.step("reconstruction", required=True) as step:
        found = reconstruct(scan, method=results.settings.recon_method, progress=log.progress)
        results.reconstructions.append(found)
        step.facts = {
            name: getattr(found, name) for name in ("method", "converged", "misfit", "expected_misfit", "rank")
        }
        ending = "converged" if found.converged else "did not converge"
        noise = f"; noise alone would leave {found.expected_misfit:.2%}" if found.expected_misfit else ""
        step.note(
            f"The method {found.method} {ending} in {len(found.history)} iterations."
            if found.history
            else "The images are the Fourier transform of the sampled lines.",
            f"The images leave {found.misfit:.2%} of the data unexplained{noise}.",
        )
    return found.series


def without_bad_m0(scan: Images) -> Images:
    """Voxels of the object whose M0 is not positive become NaN, so that no step mixes them into their neighbors."""
    if not isinstance(scan, Series):
        return scan
    frames = require_m0(scan).frames
    m0 = as_real(scan.data[..., frames] if scan.m0 is None else scan.m0)
    bad = np.asarray(~((m0 > 0) & (m0 < np.inf)).all(-1))
    if bad.all():
        raise CestError("M0 is nowhere positive: check --m0 and --m0-frames.")
    if bad.any() and (bad := bad & foreground(scan)).any():
        return replace(scan, data=np.where(bad[..., None], np.float32(np.nan), scan.data))
    return scan


def aligned(scans: list[OffsetImages], results: Results, log: Log, *, required: bool = False) -> list[OffsetImages]:
    with log.step("motion correction", required=required) as step:
        if not required and not results.settings.motion:
            raise UnsupportedError("It was switched off.")
        if not required and scans[0].nucleus != "1H":
            raise UnsupportedError("Xenon images are too noisy, and change too much with the offset, to register.")
        results.motion = found = correct_motion_jointly(cast(list[Series], scans), progress=log.progress)
        worst, first = max(float(m.displacement[~m.corrupt].max(initial=0)) for m in found), found[0]
        step.facts = {"corrected": first.corrected, "in_plane": first.in_plane, "worst": worst, "unit": first.unit}
        step.note(
            f"Motion of up to {worst:.2f} {first.unit} was corrected{' in-plane' * first.in_plane}."
            if first.corrected
            else f"No motion was detectable ({worst:.2f} {first.unit} at most), so the images are untouched."
        )
        if scans[0].affine is None:
            step.note("The voxel size is unknown, so motion is in voxels.")
        for number, motion in enumerate(found, 1):
            for frame in np.flatnonzero(motion.corrupt):
                step.note(f"Frame {frame} of series {number}, at {motion.series.offsets_ppm[frame]:g} ppm, is corrupt.")
        return [motion.series for motion in found]
    return scans


def without_corrupt_frames(scans: list[OffsetImages], results: Results, log: Log) -> list[OffsetImages]:
    """A corrupt frame would bend every fit. An M0 frame goes only if another remains."""
    kept: list[OffsetImages] = []
    for scan, motion in zip(scans, results.motion, strict=False):
        assert isinstance(scan, Series)
        m0_frames = np.isin(np.arange(len(scan.offsets_ppm)), scan.m0_choice.frames if scan.m0_choice else ())
        keep = ~motion.corrupt | (m0_frames & motion.corrupt[m0_frames].all())
        if keep.mean() < 0.75:  # more likely an unusual contrast than so many faults
            keep[:] = True
        if not keep.all():
            log.steps["motion correction"].note("Corrupt frames were left out of the spectra.")
            scan = scan.frames(keep)
        kept.append(scan)
    return kept or scans


def choose_mask(scans: Sequence[OffsetImages], given: np.ndarray | None, results: Results, log: Log) -> np.ndarray:
    """The given mask or the foreground, cut to the brain on request, without voxels whose data is unusable."""
    first = scans[0]
    with log.step("mask", required=True) as step:
        results.reference = bright_image(first)
        mask = foreground(first) if given is None else checked_mask(given, first.grid)
        step.note("The mask is the foreground, found automatically." if given is None else "The mask was given.")
    if results.settings.brain:
        with log.step("scalp removal"):
            mask = brain_mask(first, mask=given)
    sound = np.all([sound_voxels(scan.data) for scan in scans], axis=0)
    # The foreground has lost its broken voxels already. They are among its holes.
    meant = mask if given is not None or sound.all() else filled(mask) & first.data.any(-1)
    step.facts["unusable_voxels"] = count = int((meant & ~sound).sum())
    if count:
        step.note(f"{count} voxel(s) with NaN, infinite or absent values, or without a positive M0, left the mask.")
    mask = mask & sound
    if results.motion and (left := mask & results.motion[0].left_slab).any():
        results.maps["left_slab"] = np.where(mask, left, np.nan).astype(np.float32)
        step.note(f"{left.sum()} voxel(s) moved out of the imaged volume during the scan, and left the mask.")
        mask &= ~left
    if not mask.any():
        raise CestError("No voxel of the mask has usable data.")
    step.facts["voxels"] = int(mask.sum())
    results.mask = mask
    return mask


def denoised(scans: list[Images], results: Results, log: Log, *, required: bool = False) -> list[Images]:
    settings = results.settings
    with log.step("denoising", required=required) as step:
        if settings.denoiser == "none":
            raise UnsupportedError("It was switched off.")
        if not required and results.reconstructions and settings.recon_method == "subspace":
            raise UnsupportedError("The reconstruction has removed the noise already.")
        # Döpfert's PCA takes the whole image, background included.
        mask = None if settings.center == "voxel" and isinstance(scans[0], Series) else results.mask
        found = denoise_jointly(
            scans,
            method=settings.denoiser,
            rank=settings.rank,
            center=settings.center,
            mask=mask,
            progress=log.progress,
        )
        results.denoising += found
        noise = float(np.nanmedian(found[0].noise[results.mask]))
        if not step.facts:
            step.facts = {"method": settings.denoiser, "rank": found[0].rank, "noise_level": noise}
            step.facts["eigenvalues"] = [float(f"{value:.6g}") for value in found[0].eigenvalues]
        step.note(
            f"The method {settings.denoiser} kept {found[0].rank} spectral components; the noise level is {noise:.3g}."
        )
        return [one.series for one in found]
    return scans


def check_lesions(scan: OffsetImages, results: Results, log: Log) -> None:
    if results.settings.check:
        with log.step("lesion check"):
            results.check = check_denoising(
                scan, offset_ppm=results.settings.check_ppm, mask=results.mask, progress=log.progress
            )
