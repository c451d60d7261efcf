"""The images aligned, masked and denoised, with their field maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.corrections.motion import Motion
from cestkit.corrections.normalization import check_scale, require_m0
from cestkit.data.brief import Brief
from cestkit.data.series import OffsetImages, Series, ZSpectra
from cestkit.denoising.check import PlantedPeak
from cestkit.denoising.denoise import Denoised
from cestkit.pipeline.inputs import Given, Origin
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.slices import denoised_in, fullest_slice, scan_in
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.mask import Mask


@dataclass(frozen=True, eq=False, repr=False)
class Prepared(Brief):
    """The images, ready to become spectra.

    Attributes
    ----------
    measured : aligned, and not denoised by this run.
    motion, denoising : one for each scan, or none if the step did not run.
    """

    origin: Origin
    measured: Sequence[OffsetImages]
    mask: Mask
    fields: Fields = field(default_factory=Fields)
    motion: Sequence[Motion] = ()
    denoising: Sequence[Denoised] = ()
    check: Sequence[PlantedPeak] = ()

    def part(self, scans: slice) -> "Prepared":
        return replace(self, measured=self.measured[scans], denoising=self.denoising[scans])

    def in_shown_slice(self) -> "Prepared":
        """With only that slice of the aligned and the denoised images which the report shows."""
        z = fullest_slice(self.mask.voxels)
        motion = [replace(one, series=scan_in(slice(z, z + 1), one.series)) for one in self.motion]
        return replace(self, measured=(), motion=motion, denoising=[denoised_in(z, one) for one in self.denoising])


def require_normalizable(scans: Sequence[OffsetImages], given: Given, settings: Settings) -> None:
    """Refuse a scan that cannot be normalized, before the slow steps run."""
    for scan in scans:
        if isinstance(scan, ZSpectra):
            check_scale(scan, given.mask, by_user=True)
        elif isinstance(scan, Series) and not is_fingerprinting(settings):
            require_m0(scan)
