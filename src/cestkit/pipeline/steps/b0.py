"""Each voxel's B0 shift, from a map or from the scan's own water line."""

from dataclasses import dataclass

import numpy as np

from cestkit.corrections.b0 import with_b0
from cestkit.data.account import Account, Verdict
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.support import water_dip_problem
from cestkit.fitting.water_line import JaggedDipsError, water_dip

WATER_LINE, B0_RANGE = "Water line", "B0 range"
WELL_SHIMMED_PPM = 0.6
_RANGE_LIMITS_PPM = (WELL_SHIMMED_PPM, 1.2)
_LINE_ERROR_LIMITS_PPM = (0.025, 0.1)
_BROAD_PPM = 4.0
"""A broader line makes flatter spectra, in which a shift matters that much less."""
_NOTABLE_JAGGED_SHARE, _MOST_PULL_PPM = 0.1, 0.035
GIVE_A_MAP = "Give `wasabi`, `wassr` or `b0_map`."
_JAGGED_ADVICE = f"Pulses in a fluid do this, or heavy noise. Such dips give no B0, and so no contrasts. {GIVE_A_MAP}"
_LOPSIDED_ADVICE = f"At high power, fast pools and MT do this. The error in B0 biases MTRasym. {GIVE_A_MAP}"
_METHODS = "Each voxel's offsets were shifted by ΔB0 from {}."


@dataclass(frozen=True, eq=False, repr=False)
class WaterLine(Brief):
    """What a scan's own water dip shows.

    Attributes
    ----------
    b0_ppm : (x, y, z) where the dip is, or else None, and `problem` says why.
    is_missing : whether the offsets sample a dip that the spectra lack. They are then most likely mislabeled.
    is_jagged : whether most dips are too jagged to place B0.
    jagged_share : where fewer are, the share of the dips that is lost for it.
    error_ppm, width_ppm : the typical standard error of `b0_ppm`, by how well the dips are fitted, and their width.
    pull_ppm : about how far a fast-exchanging pool pulls `b0_ppm`.
    """

    b0_ppm: np.ndarray | None = None
    problem: str = ""
    is_missing: bool = False
    is_jagged: bool = False
    jagged_share: float = 0.0
    error_ppm: float = 0.0
    width_ppm: float = 0.0
    pull_ppm: float = 0.0

    @property
    def is_sure(self) -> bool:
        return self.b0_ppm is not None and self.error_ppm <= _LINE_ERROR_LIMITS_PPM[0]

    @property
    def weighed_error_ppm(self) -> float:
        """The error for a line of ordinary width that would matter as much."""
        return self.error_ppm / max(1, self.width_ppm / _BROAD_PPM)


def water_line(z: ZSpectra, mask: np.ndarray) -> WaterLine:
    if z.nucleus != "1H":
        return WaterLine(problem=f"A {z.nucleus} scan has no water line to take B0 from.")
    if problem := water_dip_problem(z.offsets_ppm):
        return WaterLine(problem=problem)
    try:
        dip = water_dip(z, mask)
    except JaggedDipsError as error:
        return WaterLine(problem=str(error), is_jagged=True)
    except UnsupportedError as error:
        return WaterLine(problem=str(error), is_missing=True)
    own = WaterLine(**vars(dip))
    if own.weighed_error_ppm > _LINE_ERROR_LIMITS_PPM[1]:
        return WaterLine(problem=f"The water dips place B0 only to {dip.error_ppm:.2f} ppm.", is_jagged=True)
    return own


def judged_as_jagged() -> tuple[None, Account]:
    return None, Account(verdicts=[Verdict.fault(WATER_LINE, "poor", "most dips are jagged", _JAGGED_ADVICE)])


def from_water_line(z: ZSpectra, own: WaterLine, mask: np.ndarray) -> tuple[ZSpectra, Account]:
    """`z` with its shift pending."""
    if own.b0_ppm is None:
        raise UnsupportedError(own.problem)
    advice = f"The dip is too noisy or too broad, so B0 scatters, and the contrasts with it. {GIVE_A_MAP}"
    figure = f"it places B0 to {own.error_ppm:.3f} ppm"
    verdict = Verdict.of(WATER_LINE, own.weighed_error_ppm, _LINE_ERROR_LIMITS_PPM, figure, advice)
    if verdict.grade == "good" and own.pull_ppm > _MOST_PULL_PPM:
        figure = f"the dip is lopsided, which moves it by about {own.pull_ppm:.2f} ppm"
        verdict = Verdict.fault(WATER_LINE, "check", figure, _LOPSIDED_ADVICE)
    if own.jagged_share > _NOTABLE_JAGGED_SHARE:
        verdict = Verdict.fault(WATER_LINE, "check", f"{own.jagged_share:.0%} of the dips are jagged", _JAGGED_ADVICE)
    return with_b0(z, own.b0_ppm), Account(
        notes=["B0 is from the water line.", *_gaps(own.b0_ppm, mask)],
        facts={"source": "water line", "error_ppm": own.error_ppm, "pull_ppm": own.pull_ppm},
        verdicts=[*_range(own.b0_ppm), verdict],
        methods=_METHODS.format("a Lorentzian fit to its water line"),
    )


def from_map(z: ZSpectra, b0_ppm: np.ndarray, mask: np.ndarray) -> tuple[ZSpectra, Account]:
    """`z` with its shift pending. The water line fills the gaps that the (x, y, z) map has in the `mask`."""
    notes, gaps = ["B0 is from the given map or calibration scan."], mask & z.sound & np.isnan(b0_ppm)
    if gaps.any() and (own_ppm := water_line(z, gaps).b0_ppm) is not None:
        b0_ppm = np.where(gaps, own_ppm, b0_ppm)
        notes.append(
            f"In {np.isfinite(own_ppm).sum()} voxel(s) that the map does not cover, B0 is from the water line."
        )
    return with_b0(z, b0_ppm), Account(
        notes=[*notes, *_gaps(b0_ppm, mask)],
        facts={"source": "map"},
        verdicts=_range(b0_ppm),
        methods=_METHODS.format("a field map"),
    )


def _gaps(b0_ppm: np.ndarray, mask: np.ndarray) -> list[str]:
    count = np.isnan(b0_ppm[mask]).sum()
    if not count:
        return []
    return [f"{count} of the spectra have no clear water dip between the offsets, and so no B0 and no contrasts."]


def _range(b0_ppm: np.ndarray) -> list[Verdict]:
    known = b0_ppm[np.isfinite(b0_ppm)]
    if not len(known):
        return []
    low, high = np.percentile(known, [5, 95]).tolist()
    advice = "Large shifts move the peaks to coarsely sampled offsets. Shim again, and distrust those areas."
    figure = f"{low:+.2f} to {high:+.2f} ppm in 90% of voxels"
    return [Verdict.of(B0_RANGE, max(-low, high), _RANGE_LIMITS_PPM, figure, advice)]
