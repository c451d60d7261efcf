"""What the analyses with a published protocol ask of a scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cestkit.analyses.base import Analysis
from cestkit.data.account import Verdict, listed
from cestkit.data.errors import UnsupportedError

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra

_UNITS = {"larmor_mhz": "MHz", "b1_ut": "µT", "saturation_s": "s"}


@dataclass(frozen=True)
class PublishedProtocol:
    """A contrast's offsets, and the ranges of frequency, power and time within which it means what its name says."""

    summary: str
    offsets_ppm: tuple[float, float]
    larmor_mhz: tuple[float, float]
    b1_ut: tuple[float, float]
    saturation_s: tuple[float, float]

    def suits(self, z: ZSpectra, settings: Any) -> bool:
        """Whether a scan has this protocol, with the contrast's offsets and a B0 to read them by."""
        from cestkit.contrasts.readings import are_sampled

        return self._is_met(z) and are_sampled(z.offsets_ppm, self.offsets_ppm) and has_b0(z, settings)

    def _is_met(self, z: ZSpectra) -> bool:
        """Whether the frequency and the power are known, and nothing that is known departs from the protocol."""
        return z.larmor_mhz is not None and z.b1_ut is not None and not self._departures(z)

    def verdicts(self, z: ZSpectra, topic: str) -> list[Verdict]:
        """A warning if the scan is known to depart from the protocol."""
        if not (departures := self._departures(z)):
            return []
        advice = f"The published protocol is {self.summary}, so these values cannot be compared with the literature."
        return [Verdict(topic, "check", 2.0, f"the scan has {listed(departures)}", advice)]

    def unknowns(self, z: ZSpectra) -> list[str]:
        """A note on what could not be checked."""
        if names := [f"`{name}`" for name in _UNITS if getattr(z, name) is None]:
            return [f"The published protocol is {self.summary}; give {listed(names)} to check the scan against it."]
        return []

    def _departures(self, z: ZSpectra) -> list[str]:
        departures = []
        for name, unit in _UNITS.items():
            value, (low, high) = getattr(z, name), getattr(self, name)
            if isinstance(value, float | int) and not low <= value <= high:
                departures.append(f"{value:.3g} {unit}")
        return departures


class ProtocolAnalysis(Analysis):
    """A contrast that is defined for one `protocol`, and runs unasked on scans that have it."""

    name = ""
    protocol: ClassVar[PublishedProtocol]

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        return cls.protocol.suits(spectra.z, options)

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        require_b0(spectra.z, options)
        return cls()


def has_b0(z: ZSpectra, settings: Any) -> bool:
    """Whether the offsets count from each voxel's water line, or the user vouches that they do."""
    from cestkit.data.coverage import water_dip_problem

    return z.b0_ppm is not None or not settings.b0_correction or not water_dip_problem(z.offsets_ppm)


def require_b0(z: ZSpectra, settings: Any) -> None:
    """Without B0, a contrast on the flank of the water line is mostly a map of B0."""
    if not has_b0(z, settings):
        raise UnsupportedError(
            "This needs B0, which cannot be found from these offsets because they do not cover the water dip: "
            "give `b0_map`, `wasabi` or `wassr`. If the spectra are already B0-corrected, give "
            "`b0_correction=False`."
        )
