"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.contrasts.asymmetry import mtr_asym
from cestkit.contrasts.hypercest import analyze_agents
from cestkit.corrections.normalization import check_scale, normalize
from cestkit.corrections.repeats import average_repeats
from cestkit.data.casorati import usable_voxels
from cestkit.data.series import Series, ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.fitting.lorentzian import fit_lorentzian
from cestkit.fitting.support import unsuited_pools
from cestkit.pipeline.analysis import chosen_model, corrected, offsets_in_doubt, pool_maps, shifted
from cestkit.pipeline.describe import describe
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Level, Row, TableResults
from cestkit.pipeline.settings import Settings


def fit_tables(tables: SpectrumTable | Sequence[SpectrumTable], **options: Any) -> TableResults:
    """Normalize, correct B0, fit and take contrasts for each spectrum. The keywords are those of `Settings`."""
    return run_tables([tables] if isinstance(tables, SpectrumTable) else tables, Settings.checked(**options), Log())


def run_tables(tables: Sequence[SpectrumTable], settings: Settings, log: Log) -> TableResults:
    results = TableResults(settings, log.steps, [describe(table.spectra) for table in tables], [], [], [])
    for table in tables:
        with log.step("normalization", required=True) as step:
            z = average_repeats(normalize(table.spectra) if isinstance(table.spectra, Series) else table.spectra)
            check_scale(z, None, by_user=isinstance(table.spectra, ZSpectra))
            step.note(*z.notes)
        mask = usable_voxels(z.data)
        z = shifted(z, mask, None, settings, log)
        level = Level("", z, corrected(z, mask), {} if z.b0_ppm is None else {"b0_ppm": z.b0_ppm})
        level, notes = (_protons if z.nucleus == "1H" else _xenon)(level, mask, settings, log)
        results.levels.append(level)
        for index in range(len(mask)):
            labels = {name: texts[index] for name, texts in table.labels.items()}
            row: Row = {name: float(values.flat[index]) for name, values in level.maps.items()}
            row["note"] = notes.get(index, "") if mask.flat[index] else "It has missing values, or no positive M0."
            results.rows.append({f"input_{name}" if name in row else name: text for name, text in labels.items()} | row)
            results.titles.append(
                ", ".join(text if name == "sheet" else f"{name} {text}" for name, text in list(labels.items())[:2])
            )
    return results


def _protons(level: Level, mask: np.ndarray, settings: Settings, log: Log) -> tuple[Level, dict[int, str]]:
    """Each spectrum is a region's mean and has its own conditions, so the model is judged for each."""
    z, notes = level.measured, {}
    if offsets_in_doubt(log):
        return level, {}
    with log.step("MTRasym"):
        level.maps["mtr_asym"] = mtr_asym(z, settings.asym_ppm, mask=mask)
    with log.step("Lorentzian fit") as step:
        fit = fit_lorentzian(z, model=chosen_model(z, settings, step), mask=mask)
        contrasts = pool_maps(fit, z, {}, None, settings)
        for index in np.flatnonzero(mask).tolist():
            if withheld := unsuited_pools(fit, index):
                notes[index] = " ".join(f"{pool} is withheld: {reason}." for pool, reason in withheld.items())
                step.note(
                    "Contrasts are withheld where the model does not suit a spectrum: "
                    "see the column note, and try another --model."
                )
            for name in (f"mtr_{kind}_{pool}" for pool in withheld for kind in ("ld", "rex")):
                contrasts[name].flat[index] = np.nan
        errors = {f"{name}_se": values for name, values in fit.errors.items()}
        level = replace(
            level, maps=level.maps | contrasts | dict(fit.maps) | errors | {"residual": fit.residual}, fit=fit
        )
    return level, notes


def _xenon(level: Level, mask: np.ndarray, settings: Settings, log: Log) -> tuple[Level, dict[int, str]]:
    z = level.z

    def alone(spectrum: np.ndarray) -> ZSpectra:
        return replace(z, data=spectrum.reshape(1, 1, 1, -1))

    with log.step("agents"):
        centers = settings.agents_ppm or [
            agent.center_ppm for agent in analyze_agents(alone(z.data[mask].mean(0))).agents
        ]
        for index in np.flatnonzero(mask):
            for name, value in analyze_agents(
                alone(z.data[index]), agents_ppm=centers, band_ppm=settings.band_ppm
            ).maps.items():
                level.maps.setdefault(name, np.full(mask.shape, np.nan))[index] = value[0]
    return level, {}
