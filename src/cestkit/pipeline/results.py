"""What a run gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cestkit.analyses.registry import typed_map
from cestkit.corrections.b1 import B1Interpolation
from cestkit.corrections.motion import Motion
from cestkit.data.brief import Brief, Table
from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, checked_affine
from cestkit.data.maps import ERROR_SUFFIX, Map, MapsByName, arrays_by_name
from cestkit.data.quantities import LEFT_SLAB, RESIDUAL
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.check import PlantedPeak
from cestkit.denoising.denoise import Denoised
from cestkit.fitting.lorentzian.result import LorentzianFit
from cestkit.fitting.voxels import VoxelFit
from cestkit.pipeline.images import Prepared
from cestkit.pipeline.inputs import resampled
from cestkit.pipeline.level import Level
from cestkit.pipeline.log import Log, Step
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps.fields import Fields
from cestkit.reconstruction.result import Reconstruction

if TYPE_CHECKING:
    from cestkit.registration.register import Registration

Row = dict[str, object]
_ONLY_BY_LEVEL = "The levels could not be brought to one B1, so each has its own, as in results.levels[0].maps."


@dataclass(frozen=True, eq=False, repr=False)
class Region(Brief):
    """`source` is "mask", "tissue" or "rois"; `voxels` are indices into a flattened map."""

    source: str
    label: int
    name: str
    voxels: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Maps:
    """Maps on one grid, of a run or of any other origin. `Results` describes the attributes."""

    affine: np.ndarray | None
    mask: np.ndarray
    typed_maps: Mapping[str, Map]
    withheld: Mapping[str, str] = field(default_factory=dict)
    tissue: np.ndarray | None = None
    regions: Sequence[Region] = ()

    def __repr__(self) -> str:
        lines = [f"{title}: {', '.join(names)}" for title, names in self._lists().items() if names]
        heading = f"{type(self).__name__} for {self.mask.sum()} voxels of {' x '.join(map(str, self.mask.shape))}"
        return "\n".join([heading, *(fill(line, 100, initial_indent="  ", subsequent_indent="    ") for line in lines)])

    def _repr_html_(self) -> str:
        made = Table(
            {"map": name, "shows": one.label, "unit": one.quantity.unit}
            | {"median": _median(one.values), "median error": _median(one.error)}
            for name, one in self.typed_maps.items()
        )
        withheld = Table({"not made": name, "reason": reason} for name, reason in self.withheld.items())
        return f"<pre>{escape(repr(self))}</pre>" + "".join(table._repr_html_() for table in (made, withheld) if table)

    def _lists(self) -> dict[str, list[str]]:
        return {"maps": list(self.typed_maps), "withheld": list(self.withheld)}

    def _why_missing(self) -> dict[str, str]:
        return dict(self.withheld)

    @cached_property
    def maps(self) -> dict[str, np.ndarray]:
        """The (x, y, z) values of `typed_maps`, and their errors as NAME_se."""
        return MapsByName(arrays_by_name(self.typed_maps.values()), self._why_missing())

    def maps_by_level(self) -> dict[str, Mapping[str, Map]]:
        return {"": self.typed_maps}

    def outcomes(self) -> list[tuple[str, Outcome]]:
        return []


def joined_with_errors(maps: Mapping[str, Map]) -> dict[str, Map]:
    """Each map with the one named NAME_se as its error. Those that users look for come first."""
    errors = {name: maps[name + ERROR_SUFFIX].values for name in maps if name + ERROR_SUFFIX in maps}
    names = sorted(maps.keys() - {name + ERROR_SUFFIX for name in errors}, key=lambda name: (maps[name].order, name))
    return {name: replace(maps[name], error=errors.get(name, maps[name].error)) for name in names}


OwnMaps = VoxelFit | Mapping[str, Map | Volume | ArrayLike]


def as_maps(source: Maps | OwnMaps, affine: ArrayLike | None = None) -> Maps:
    """A fit, or a user's maps by name, on the grid of the first. `affine` is for what has no geometry of its own."""
    if isinstance(source, Maps):
        return source
    if isinstance(source, VoxelFit):
        is_declared = isinstance(source, LorentzianFit)  # other models use the same names for other units
        parameters = {
            name: replace(typed_map(name, values, None if is_declared else (name, "")), error=source.errors[name])
            for name, values in source.maps.items()
        }
        affine = checked_affine(affine if source.voxels.affine is None else source.voxels.affine)
        residual = {"residual": Map(RESIDUAL, source.residual)}
        return Maps(affine=affine, mask=source.voxels.wanted, typed_maps=parameters | residual)
    if not isinstance(source, Mapping) or not source:
        raise CestError('Give results, a fit, or maps by name, as in {"my_map": values}.')
    volumes = {
        name: one if isinstance(one, Volume) else Volume(np.asarray(one.values if isinstance(one, Map) else one))
        for name, one in source.items()
    }
    first = next(iter(volumes.values()))
    affines = [one.affine for one in volumes.values() if one.affine is not None and one.data.shape == first.data.shape]
    target, maps = Volume(first.data, next(iter(affines), checked_affine(affine))), {}
    for name, one in source.items():
        values = resampled(volumes[name], target, name)
        maps[name] = replace(one, values=values) if isinstance(one, Map) else typed_map(name, values)
    mask = np.any([np.isfinite(one.values) for one in maps.values()], axis=0)
    return Maps(affine=target.affine, mask=mask, typed_maps=joined_with_errors(maps))


def _median(values: np.ndarray | None) -> float | None:
    return None if values is None or np.isnan(values).all() else float(np.nanmedian(values))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results(Maps):
    """Everything that a run found. What did not apply is None or empty.

    Attributes
    ----------
    maps : the (x, y, z) arrays by name, and their errors as NAME_se.
    fits : the fit of each analysis that has one, by its name, such as "lorentzian".
    steps : by name, what each did, or why it was left out.
    inputs : for each scan, how it was understood.
    auxiliary_names : which masks, maps and further scans were given, such as "b0_map".
    reference, mask, tissue : (x, y, z) an anatomical image, the voxels that were processed, and their classes.
    rois : (x, y, z) the labels of `rois` as they were used, on the scan's grid.
    registrations : as `register` gives them, under "anatomy" and "template".
    typed_maps : the maps of the whole run by name: field maps, and the contrasts, B1-corrected if they could be.
    withheld : the maps that were not made, with the reasons.
    levels : the spectra and maps of each level. A single step has its scans in `series` instead.
    across_levels : the analyses that took all levels at once, by name.
    b1_interpolation : how the levels' contrasts were brought to one B1, if they were.

    Examples
    --------
    >>> amide, error = results.maps["mtr_ld_amide"], results.maps["mtr_ld_amide_se"]
    >>> width = results.fits["lorentzian"].maps["amide_width"]
    """

    settings: Settings
    steps: Mapping[str, Step]
    inputs: Sequence[dict[str, str]]
    reference: np.ndarray
    fields: Fields
    reconstructions: Sequence[Reconstruction]
    motion: Sequence[Motion]
    denoising: Sequence[Denoised]
    check: Sequence[PlantedPeak]
    auxiliary_names: frozenset[str] = frozenset()
    rois: np.ndarray | None = None
    registrations: Mapping[str, "Registration"] = field(default_factory=dict)
    series: Sequence[OffsetImages] = ()
    levels: Sequence[Level] = ()
    across_levels: Mapping[str, Outcome] = field(default_factory=dict)
    b1_interpolation: B1Interpolation | None = None

    def _lists(self) -> dict[str, list[str]]:
        return super()._lists() | {
            "fits": list(self.fits),
            "levels": [level.name for level in self.levels if level.name],
            "left out": [step.name for step in self.steps.values() if not step.ran],
        }

    def _why_missing(self) -> dict[str, str]:
        return {name: _ONLY_BY_LEVEL for level in self.levels for name in level.typed_maps} | dict(self.withheld)

    @property
    def fits(self) -> dict[str, VoxelFit]:
        """Each fit by its analysis, such as "lorentzian". That of a named level is under "b1-0.6uT/lorentzian"."""
        return {
            f"{level}/{outcome.analysis.name}".lstrip("/"): outcome.findings.fit
            for level, outcome in self.outcomes()
            if outcome.findings.fit is not None
        }

    @property
    def z(self) -> ZSpectra:
        """The denoised and B0-corrected spectra of the first level."""
        return self.levels[0].z

    def maps_by_level(self) -> dict[str, Mapping[str, Map]]:
        """The run's own maps under "", then those of each named level."""
        return super().maps_by_level() | {level.name: level.typed_maps for level in self.levels if level.name}

    def outcomes(self) -> list[tuple[str, Outcome]]:
        """Each analysis that ran, with the name of its level."""
        by_level = [(level.name, outcome) for level in self.levels for outcome in level.outcomes.values()]
        return [*by_level, *(("", outcome) for outcome in self.across_levels.values())]


@dataclass(frozen=True, eq=False, repr=False)
class TableResults:
    """The results for spectrum tables.

    Attributes
    ----------
    steps, inputs : as in `Results`.
    rows : one for each spectrum, in the order of the tables, as in fit.csv.
    levels : one for each set of spectra that were saturated alike, and so analyzed together.
    titles : one for each spectrum, in the order of the `levels`.
    """

    settings: Settings
    steps: Mapping[str, Step]
    inputs: Sequence[dict[str, str]]
    rows: list[Row]
    titles: Sequence[str]
    levels: Sequence[Level]

    def __repr__(self) -> str:
        return f"<TableResults: {len(self.rows)} rows from {len(self.inputs)} table(s)>"

    def _repr_html_(self) -> str:
        return Table(self.rows)._repr_html_()


def results_of(prepared: Prepared, maps: Iterable[Map], settings: Settings, log: Log) -> Results:
    """The results as far as the images go, with further `maps`, which win over those of the same name."""
    mask, own = prepared.mask, prepared.fields.maps
    if mask.left_slab.any():
        left_slab = np.where(mask.voxels | mask.left_slab, mask.left_slab, np.nan).astype(np.float32)
        own.insert(0, Map(LEFT_SLAB, left_slab))
    return Results(
        settings=settings,
        steps=log.record(),
        inputs=prepared.origin.inputs,
        affine=prepared.origin.affine,
        reference=mask.outline.anatomy,
        mask=mask.voxels,
        typed_maps={one.name: one for one in (*own, *maps)},
        fields=prepared.fields,
        reconstructions=prepared.origin.reconstructions,
        motion=prepared.motion,
        denoising=prepared.denoising,
        check=prepared.check,
        auxiliary_names=prepared.origin.auxiliary.names,
        rois=prepared.origin.given.rois,
        registrations=prepared.origin.registrations,
    )
