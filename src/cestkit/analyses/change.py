"""The difference between a scan and an earlier one, as before and after the injection of an agent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Numbers, Options

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra

_signed = partial(Quantity, unit="fraction", place="analysis", colors="RdBu_r", scale="symmetric", least_span=0.1)
CHANGE = _signed("change_{pool}", "Fall of Z at {pool}", rank=3)
ASYMMETRY_CHANGE = _signed("asym_change_{pool}", "Rise of MTRasym at {pool}", rank=4)

_LEAST_READ_SHARE = 0.9
"""Of the voxels. B0 moves an outermost offset out of reach in more."""
_STRONGEST_SHARE = 0.02
"""An agent gathers in few voxels, so its peak is sought in this share of them."""


class ChangeOptions(Options):
    """Change from an earlier scan or a baseline"""

    change_ppm: Numbers = Field(
        (), description="The offsets in ppm at which the change is mapped. By default, where Z falls most."
    )


@dataclass(frozen=True)
class Change(Analysis):
    name = "change"
    title = "change from before"
    options = ChangeOptions
    quantities = (CHANGE, ASYMMETRY_CHANGE)
    by_default = True
    caption = (
        "An agent lowers Z around its own offsets, which shows in red. A change at all offsets comes from T1, MT "
        "or a filling organ such as the bladder, and MTRasym cancels most of it. Paired red and blue rims come "
        "from non-rigid motion."
    )

    offsets_ppm: tuple[float, ...]
    were_given: bool

    @classmethod
    def suits(cls, spectra: Spectra, options: ChangeOptions) -> bool:
        return spectra.before is not None

    @classmethod
    def is_asked_for(cls, options: ChangeOptions) -> bool:
        return True  # by the earlier scan, without which it does not suit

    @classmethod
    def plan(cls, spectra: Spectra, options: ChangeOptions) -> Self:
        if options.change_ppm:
            return cls(options.change_ppm, were_given=True)
        offsets, falls, _ = _difference(spectra)
        return cls((strongest_offset(offsets, falls),), were_given=False)

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.contrasts.readings import are_sampled, signed
        from cestkit.data.casorati import from_casorati
        from cestkit.data.profile import Axis, Profile

        offsets, rows, voxels = _difference(spectra)
        maps = []
        for offset in self.offsets_ppm:
            maps.append(_changed(CHANGE, offset, {offset: -1}, spectra, voxels))
            if are_sampled(offsets, [-offset]):
                maps.append(_changed(ASYMMETRY_CHANGE, offset, {-offset: 1, offset: -1}, spectra, voxels))
        profile = Profile(
            "change_spectrum", "Z before - Z after", "fraction", Axis.of_offsets(offsets), from_casorati(rows, voxels)
        )
        found = (
            f"Z falls most at {signed(self.offsets_ppm)}, so the change is mapped there. For other offsets, give "
            "`change_ppm`."
        )
        return Findings(
            maps=maps,
            profiles=[profile],
            notes=[] if self.were_given else [found],
            facts={"offsets_ppm": list(self.offsets_ppm)},
            methods=(
                "An earlier scan was processed with the later one, each with its own M0 and B0, and the difference "
                f"of their Z-spectra was mapped at {signed(self.offsets_ppm)}."
            ),
        )


def earlier_scan(spectra: Spectra) -> ZSpectra:
    if spectra.before is None:
        raise UnsupportedError("It needs an earlier scan: give `before`.")
    return spectra.before


def strongest_offset(offsets_ppm: np.ndarray, falls: np.ndarray) -> float:
    """The offset, to 0.01 ppm, at which the `falls` (voxel, offset) of Z peak in the voxels where they are largest."""
    import numpy as np

    from cestkit.data.coverage import DIP_PPM

    read = np.isfinite(falls).sum(0)
    candidates = read >= _LEAST_READ_SHARE * read.max()
    # In the dip, the two scans' errors of B0 outweigh any agent.
    candidates &= abs(offsets_ppm) >= min(DIP_PPM, abs(offsets_ppm[candidates]).max())
    falls = np.nan_to_num(falls[:, candidates])
    # The upper quantile at each offset would be decided by noise wherever that is largest. Noise goes both ways.
    upper, lower = np.quantile(falls, [1 - _STRONGEST_SHARE, _STRONGEST_SHARE], axis=0)
    return round(float(offsets_ppm[candidates][np.argmax(upper + lower)]), 2)


def _difference(spectra: Spectra) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets that both scans sample, Z before minus Z after as (voxel, offset), and those voxels (x, y, z)."""
    import numpy as np

    from cestkit.contrasts.sampling import spectra_at
    from cestkit.data.coverage import is_sampled

    before, after = earlier_scan(spectra), spectra.z
    offsets = np.unique(after.offsets_ppm)
    offsets = offsets[is_sampled(before.offsets_ppm, offsets)]
    if not len(offsets):
        raise UnsupportedError("The scan and `before` have no offset in common.")
    voxels = before.usable(after.usable(spectra.mask))
    return offsets, spectra_at(before, offsets, voxels) - spectra_at(after, offsets, voxels), voxels


def _changed(kind: Quantity, offset_ppm: float, weights: dict[float, int], spectra: Spectra, voxels: np.ndarray) -> Map:
    """The map for this offset: the sum of Z with `weights` by offset, after minus before."""
    import numpy as np

    from cestkit.contrasts.readings import Readings, offset_name

    before, after = (Readings.of(z, list(weights), voxels) for z in (earlier_scan(spectra), spectra.z))
    values = np.array(list(weights.values())) @ (after.values - before.values)
    of_before, of_after = before.error(*weights.values()), after.error(*weights.values())
    error = None if of_before is None or of_after is None else np.hypot(of_before, of_after)
    return Map(kind, after.image(values), offset_name(offset_ppm), error)
