"""Three-point contrasts: a peak's depth below the straight line between two flanking offsets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator

from cestkit.analyses.base import Analysis, Findings, Line
from cestkit.analyses.protocols import require_b0
from cestkit.data.account import listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity, pool_label
from cestkit.data.options import Numbers, Options

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra

THREE_POINT = Quantity(
    "three_point_{pool}", "Three-point {pool}", "fraction", place="analysis", rank=25, least_span=0.01
)

Points = tuple[float, ...]
"""A flank, the peak, and the other flank, in ppm."""
_PUBLISHED: dict[str, Points] = {"amide": (3.0, 3.6, 4.2), "noe": (-5.0, -3.5, -2.0)}
_SLACK_PPM, _WIDEST_GAP = 0.05, 1.05
"""Offsets are rounded: by so much one may miss a flank, and by this factor a gap may exceed that from flank to peak."""
_LEAST_MHZ = 280


class ThreePointOptions(Options):
    """Three-point contrasts"""

    three_point_ppm: Numbers = Field(
        (),
        description="Three offsets in ppm: one flank of a peak, its center, and the other flank. By default, the "
        "published ones for amide and NOE.",
    )

    @field_validator("three_point_ppm")
    @classmethod
    def _three_on_one_side(cls, offsets: Points) -> Points:
        if offsets and (len(offsets) != 3 or len(set(offsets)) != 3 or min(offsets) * max(offsets) <= 0):
            raise ValueError("it must be three different offsets on one side of water")
        return tuple(sorted(offsets))


@dataclass(frozen=True)
class ThreePoint(Analysis):
    name = "three_point"
    title = "three-point contrast"
    options = ThreePointOptions
    quantities = (THREE_POINT,)
    by_default = True
    named_by = "three_point_ppm"
    caption = (
        "This contrast needs no model, but measures only the tip of a peak, minus the curvature of the "
        "background. Compare regions with each other, and do not compare its values with those of a fit. A weak "
        "peak can come out below 0."
    )

    points: dict[str, Points]

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        return bool(options.three_point_ppm) or cls.offsets_allow(spectra.z, options)

    @classmethod
    def offsets_allow(cls, z: ZSpectra, options: Any) -> bool:
        return bool(_resolved(z))

    @classmethod
    def lines(cls, z: ZSpectra, options: Any) -> dict[str, Line]:
        """A map at the user's own offsets is named by its offset, and for no pool."""
        return {} if options.three_point_ppm else {pool: Line(peak) for pool, (_, peak, _) in _resolved(z).items()}

    @classmethod
    def require_suited(cls, reference: Spectra, options: Any) -> None:
        """Refuse low fields. The simulation would not, since published tissue models have one narrow amide line."""
        if (reference.z.larmor_mhz or 0) < _LEAST_MHZ:
            raise UnsupportedError(
                "Below 7 T, the peaks of tissue are much wider than the published three offsets assume. To make "
                "the maps anyway, give `analysis='three_point'`."
            )

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        from cestkit.contrasts.readings import offset_name

        require_b0(spectra.z, options)
        if options.three_point_ppm:
            return cls({offset_name(options.three_point_ppm[1]): options.three_point_ppm})
        points = _resolved(spectra.z)
        if not points:
            raise UnsupportedError(
                "The offsets are too sparse both from 3 to 4.2 ppm and from -5 to -2 ppm: give `three_point_ppm`."
            )
        return cls(points)

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.contrasts.readings import Readings

        maps, notes = [], []
        for pool, (first, peak, last) in self.points.items():
            readings = Readings.of(spectra.z, (first, peak, last), spectra.mask)
            notes += readings.notes
            at_first, at_peak, at_last = readings.values
            share = (peak - first) / (last - first)
            straight = (1 - share) * at_first + share * at_last
            maps.append(
                Map(THREE_POINT, readings.image(straight - at_peak), pool, readings.error(1 - share, -1, share))
            )
        peaks = listed(
            f"{pool_label(pool)} ({peak:g} ppm, between {first:g} and {last:g})"
            for pool, (first, peak, last) in self.points.items()
        )
        return Findings(
            maps=maps,
            notes=notes,
            methods=f"The three-point contrast was the depth of Z below the line between two flanks: {peaks}.",
        )


def _resolved(z: ZSpectra) -> dict[str, Points]:
    """The published points that the offsets resolve: no gap there is wider than that from a flank to the peak."""
    import numpy as np

    from cestkit.contrasts.readings import are_sampled

    offsets = np.unique(z.offsets_ppm)
    resolved: dict[str, Points] = {}
    for pool, (first, peak, last) in _PUBLISHED.items():
        gaps = np.diff(offsets)[(offsets[1:] > first + _SLACK_PPM) & (offsets[:-1] < last - _SLACK_PPM)]
        if are_sampled(offsets, (first, peak, last)) and gaps.max(initial=0) <= _WIDEST_GAP * (peak - first):
            resolved[pool] = (first, peak, last)
    return resolved
