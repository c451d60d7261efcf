"""What an analysis provides. Images, tables, region means and undenoised spectra all go through the same calls.

Every command loads all analyses for their options. So an analysis imports NumPy and the numerical code inside its
methods, which keeps `--help` quick, and a run from loading what it does not use.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cestkit.data.account import Account
from cestkit.data.maps import Map, Quantity, map_named
from cestkit.data.options import Options

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.chart import Chart
    from cestkit.data.curves import Curve, SampledCurve
    from cestkit.data.profile import Profile
    from cestkit.fitting.voxels import VoxelFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Account):
    """What an analysis found in one set of spectra, with its `Account`.

    Attributes
    ----------
    maps : the results proper. They are written, listed by region, shown, and corrected for B1 where they can be.
    parameters : a model's parameters, which go in the analysis' folder even where their pool is withheld.
    fit : the fit, whose residual and status go in that folder too.
    model : what was fitted, as values for JSON, to be stored beside the status.
    curves : what figures and the viewer draw over a voxel's spectrum.
    charts : what the report draws for a few voxels, where the fit is no curve over one spectrum.
    profiles : results with many values in each voxel, such as a spectrum or a time course.
    table : rows for the analysis' section of the report.
    """

    maps: Sequence[Map]
    parameters: Sequence[Map] = ()
    fit: VoxelFit | None = None
    model: Mapping[str, Any] = field(default_factory=dict)
    curves: Sequence[Curve | SampledCurve] = ()
    charts: Sequence[Chart] = ()
    profiles: Sequence[Profile] = ()
    table: Sequence[Mapping[str, object]] = ()

    def __repr__(self) -> str:
        return f"<Findings: {len(self.maps)} maps, {len(self.parameters)} parameters, {len(self.curves)} curves>"


def parameter_maps(fit: VoxelFit, names: Sequence[str], quantities: Sequence[Quantity]) -> list[Map]:
    """The named parameters of a fit with their errors, each as the one of the `quantities` that has such a name."""
    errors = fit.compute_errors()
    maps = (map_named(name, quantities, fit.maps[name], errors[name]) for name in names)
    return [one for one in maps if one is not None]


@dataclass(frozen=True)
class Claim:
    """That a map shows one pool. All maps of that pool are withheld unless the scan bears it out.

    Attributes
    ----------
    map : that map's name.
    offset_ppm : where it is read.
    center_ppm, leeway_ppm, width_ppm : where the pool's line is, give or take, and its typical full width.
    is_minor : whether so few scans support it that its loss is no cause to check a scan.
    shows_b0 : whether B0 is taken from this line, so that all maps of the analysis stand or fall with it.
    """

    map: str
    offset_ppm: float
    center_ppm: float
    width_ppm: float
    leeway_ppm: float = 0.1
    is_minor: bool = False
    shows_b0: bool = False


class Analysis(ABC):
    """An instance is a plan: the choices that `plan` made for one scan, which then hold for any of its spectra.

    Attributes
    ----------
    name : what the option `analysis` calls it.
    title : its name as a step of the run, and its heading in the report.
    options : its options, which become flags, settings and keywords of `run`.
    quantities : those of its maps.
    by_default : whether it runs unasked, wherever it `suits` the scan and the scan supports it.
    nuclei : the nuclei for which it does.
    across_levels : whether it takes all frames of the examination at once, as they were acquired and not averaged.
        Otherwise it runs once for each level.
    shows_levels : whether the maps that it `claims` are by how much their pool lowers Z. If not, they only follow that
        pool from region to region, and neither another nor the background.
    judges_voxels : whether it judges an image voxel by voxel, as the mean of different samples is no spectrum of any.
    least_error_share : the least share of its errors that denoising is taken to leave.
    folder, prefix : where its parameters are written, and what their names start with in tables. By default `name`.
    caption : what to look for in its section of the report.
    remedy : what to try where maps are withheld.
    b0_error_ppm : if it finds B0 itself, by how much that misses in a typical region of this scan.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    options: ClassVar[type[Options] | None] = None
    quantities: ClassVar[tuple[Quantity, ...]]
    by_default: ClassVar[bool] = False
    nuclei: ClassVar[tuple[str, ...]] = ("1H",)
    across_levels: ClassVar[bool] = False
    shows_levels: ClassVar[bool] = True
    judges_voxels: ClassVar[bool] = False
    least_error_share: ClassVar[float] = 0.0
    folder: ClassVar[str]
    prefix: ClassVar[str]
    caption: ClassVar[str] = ""
    remedy: ClassVar[str] = ""
    b0_error_ppm: float = 0.0

    def __init_subclass__(cls) -> None:
        cls.folder = vars(cls).get("folder", cls.name)
        cls.prefix = vars(cls).get("prefix", cls.name)

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        """Whether it is meant for this kind of scan. If not, a run that does not name it says nothing of it."""
        return True

    @classmethod
    @abstractmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        """Decide how to analyze this scan. Raises `UnsupportedError` with the reason if it cannot be done."""

    @abstractmethod
    def run(self, spectra: Spectra) -> Findings:
        """Analyze every spectrum in the mask."""

    @classmethod
    def check(cls, options: Any) -> None:
        """Raise `CestError` for a fault in the options, such as a bad file, before the slow steps run."""
        return

    @property
    def is_chosen(self) -> bool:
        """Whether its options show that the user wants it. If not, it is left out where none of its `claims` holds."""
        return False

    def claims(self) -> dict[str, Claim]:
        """What its maps say of single pools, by pool. `analyses.recovery` puts each claim to the test."""
        return {}

    def alternatives(self) -> Mapping[str, Analysis]:
        """Plans to suggest where they bear out a claim that this one does not, by the option that chooses them."""
        return {}

    def doubts(self, findings: Findings, index: int) -> dict[str, str]:
        """The pools or maps whose fit went wrong in a spectrum with next to no noise, by name, with the reasons.

        `index` is that spectrum's place in the flattened maps of `findings`. It is the mean spectrum of an image,
        whose maps are then withheld, or one row of a table.
        """
        return {}

    def named_like(self, first: Self) -> Self:
        """This plan for a later level, with the pools that it shares with the `first` level named as they are there."""
        return self
