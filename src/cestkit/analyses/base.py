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
    from cestkit.data.series import ZSpectra
    from cestkit.fitting.voxels import VoxelFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Account):
    """What an analysis found in one set of spectra, with its `Account`.

    Attributes
    ----------
    maps : the results proper. They are written, listed by region, shown, and corrected for B1 where they can be.
    parameters : a model's parameters, which all go in the analysis' folder.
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
class Line:
    """Where the maps of a pool are read. A broad line, such as that of MT, lies under all the others."""

    offset_ppm: float
    is_broad: bool = False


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
    named_by : the option that asks for it too, such as a model.
    is_fallback : whether it runs unasked only if no analysis before it maps the first of its `lines`.
    folder, prefix : where its parameters are written, and what their names start with in tables. By default `name`.
    caption : what to look for in its section of the report.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    options: ClassVar[type[Options] | None] = None
    quantities: ClassVar[tuple[Quantity, ...]]
    by_default: ClassVar[bool] = False
    nuclei: ClassVar[tuple[str, ...]] = ("1H",)
    across_levels: ClassVar[bool] = False
    named_by: ClassVar[str] = ""
    is_fallback: ClassVar[bool] = False
    folder: ClassVar[str]
    prefix: ClassVar[str]
    caption: ClassVar[str] = ""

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

    @classmethod
    def is_asked_for(cls, options: Any) -> bool:
        """Whether the user named it, or gave the option that it is `named_by`. All its maps are then written."""
        return cls.name in options.analysis or bool(cls.named_by and getattr(options, cls.named_by))

    @classmethod
    def offsets_allow(cls, z: ZSpectra, options: Any) -> bool:
        """Whether it could run on these offsets if it were asked for. If not, no advice names it."""
        return True

    @classmethod
    def lines(cls, z: ZSpectra, options: Any) -> dict[str, Line]:
        """The pools that its maps are named for. By default, only maps that are specific to their pool are made."""
        return {}

    @classmethod
    def require_suited(cls, reference: Spectra, options: Any) -> None:
        """Raise `UnsupportedError` if it is not to run unasked. `reference` is simulated with the protocol."""
        return

    @classmethod
    def map_names(cls, spectra: Spectra, options: Any) -> dict[str, str]:
        """The contrasts that it would make, each with its pool, so that a run can say which it did not make."""
        pools = cls.lines(spectra.z, options)
        contrasts = [one for one in cls.quantities if one.b1_scaling != "none"]
        return {one.name_for(pool): pool for one in contrasts for pool in (pools if "{" in one.name else [""])}

    def named_like(self, first: Self) -> Self:
        """This plan for a later level, with the pools that it shares with the `first` level named as they are there."""
        return self
