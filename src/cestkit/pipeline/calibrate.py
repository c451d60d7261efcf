"""A pH calibration from spectra of known pH."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack, cast

import numpy as np
from numpy.polynomial import Polynomial

from cestkit.contrasts.ph import PhCalibration, fit_two_peaks, load_ph_agent
from cestkit.corrections.repeats import average_repeats
from cestkit.data.errors import CestError
from cestkit.data.keywords import CalibratePhKeywords
from cestkit.data.options import with_keywords
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.fitting.water_line import fit_water_line
from cestkit.io.numbers import to_number
from cestkit.pipeline.calibrate_options import CalibrateOptions
from cestkit.pipeline.results import Row
from cestkit.pipeline.steps.levels import as_spectra, checked_normalization
from cestkit.pipeline.tables import alike_rows

_FEWEST_SAMPLES, _FEWEST_VALUES = 5, 3
_SAMPLES_PER_COEFFICIENT, _HIGHEST_DEGREE = 3, 2
_SHARE_SCATTER = 0.02
"""How far samples scatter about the curve for other reasons than noise, lest the cleanest one decide alone."""
_WORST_OVER_SPREAD = 0.7
"""A curve that misses left-out samples by this much of their standard deviation tells next to nothing."""
_MOST_AMBIGUOUS = 0.4
"""Samples with one ratio may lie so far apart in pH. That is twice the miss of a usual calibration."""
_TEMPERATURE = re.compile(r"temp(erature)?\b", re.IGNORECASE)
_MOST_TEMPERATURE_SPREAD_C = 2.0


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A `calibration`, and for each of its table's `rows` the peaks' share and the pH by the other samples' curve."""

    calibration: PhCalibration
    rows: list[Row]

    def __repr__(self) -> str:
        return f"<Calibrated: {self.calibration.conditions}, from {self.calibration.samples} samples>"


@with_keywords(CalibrateOptions)
def calibrate_ph(tables: SpectrumTable | Sequence[SpectrumTable], **options: Unpack[CalibratePhKeywords]) -> Calibrated:
    """Find the curve from the ratio of an agent's two peaks to pH, and check it on samples that are left out in turn.

    Parameters
    ----------
    tables : from `load_tables`, with a column of pH. All spectra must share their frequency and saturation.

    Returns
    -------
    The `calibration`, whose `write` makes the file for `ph_calibration`, and a row for each sample.

    Examples
    --------
    >>> calibrated = ck.calibrate_ph(ck.load_tables("tubes.csv", normalized=True, larmor_mhz=300))
    """
    given = CalibrateOptions.checked(**options)
    agent = load_ph_agent(given.agent)
    if isinstance(tables, SpectrumTable):
        tables = [tables]
    spectra = [_spectra(table, given.b1_ut) for table in tables]
    conditions = {(z.larmor_mhz, z.b1_ut, z.saturation_s) for z in spectra}
    if len(conditions) > 1:
        raise CestError("The tables differ in frequency or saturation, and a calibration holds for one: take one.")
    larmor_mhz, b1_ut, saturation_s = conditions.pop()
    if unknown := [name for name, value in (("larmor_mhz", larmor_mhz), ("b1_ut", b1_ut)) if value is None]:
        raise CestError(f"A calibration holds for one frequency and one power: give `{unknown[0]}`.")
    peaks = [fit_two_peaks(z.with_shift(fit_water_line(z)), agent, None) for z in spectra]
    share = np.concatenate([one.share.ravel() for one in peaks]).astype(float)
    error = np.concatenate([one.share_error.ravel() for one in peaks]).astype(float)
    ph = np.concatenate([_known_ph(table, given.ph_column) for table in tables])
    used = np.flatnonzero(np.isfinite(share + ph))
    if len(used) < _FEWEST_SAMPLES or len(np.unique(ph[used])) < _FEWEST_VALUES:
        raise CestError(
            f"A calibration needs {_FEWEST_SAMPLES} samples at {_FEWEST_VALUES} values of pH in which both peaks of "
            f"{agent.name} stand above their errors, and there are {len(used)} at {len(np.unique(ph[used]))}."
        )
    steady = used[_is_steady(share[used], ph[used])]
    if len(steady) < _FEWEST_SAMPLES or len(np.unique(ph[steady])) < _FEWEST_VALUES:
        raise CestError(
            "The ratio of the peaks hardly depends on pH: it levels off or turns back, so that one ratio stands for "
            "two values. Calibrate only over the range that your subjects can have."
        )
    used = steady

    def curve_of(samples: np.ndarray) -> Polynomial:
        return _curve(share[samples], error[samples], ph[samples])

    left_out = np.full(len(ph), np.nan)
    left_out[used] = [curve_of(used[used != sample])(share[sample]) for sample in used]
    rms = float(np.sqrt(np.mean(np.square(left_out - ph)[used])))
    if rms > _WORST_OVER_SPREAD * ph[used].std():
        raise CestError(f"The ratio of the peaks hardly depends on pH: the leave-one-out error is {rms:.2f}.")
    calibration = PhCalibration.checked(
        agent=agent,
        larmor_mhz=larmor_mhz,
        b1_ut=b1_ut,
        saturation_s=saturation_s,
        temperature_c=_temperature_c(tables),
        coefficients=curve_of(used).coef.tolist(),
        ph_range=(ph[used].min(), ph[used].max()),
        share_range=(share[used].min(), share[used].max()),
        samples=len(used),
        left_out_rms=rms,
    )
    labels = [
        dict(zip(one.labels, row, strict=True)) for one in tables for row in zip(*one.labels.values(), strict=True)
    ]
    found = np.column_stack([share, error, left_out]).tolist()
    names = ("share", "share_se", "ph_when_left_out")
    rows: list[Row] = [{**own, **dict(zip(names, row, strict=True))} for own, row in zip(labels, found, strict=True)]
    return Calibrated(calibration, rows)


def _spectra(table: SpectrumTable, b1_ut: float | None) -> ZSpectra:
    (z,) = as_spectra([table.spectra], "voxel")
    checked_normalization([table.spectra], [z], None, "voxel")
    (_, alike), *others = alike_rows(table, z, [b1_ut] if b1_ut else [])
    z = cast(ZSpectra, alike.spectra)
    if others or len(z.levels()) > 1:
        raise CestError("The table's spectra differ in their saturation, and a calibration holds for one: split it.")
    return average_repeats(z)


def _known_ph(table: SpectrumTable, column: str) -> np.ndarray:
    """(row,), NaN for a sample whose cell is empty."""
    name = next((name for name in table.labels if name.strip().lower() == column.strip().lower()), None)
    if name is None:
        raise CestError(f"The table has no column '{column}', only {', '.join(table.labels)}: give `ph_column`.")
    for text in table.labels[name]:
        if text and not 0 < (to_number(text) or 0) < 14:
            raise CestError(f"The column '{name}' holds '{text}', which is not a pH value.")
    return np.array([to_number(text) if text else np.nan for text in table.labels[name]], float)


def _temperature_c(tables: Sequence[SpectrumTable]) -> float | None:
    texts = [
        text for one in tables for name, column in one.labels.items() if _TEMPERATURE.match(name) for text in column
    ]
    values = [value for text in texts if (value := to_number(text)) is not None]
    if not values:
        return None
    if np.ptp(values) > _MOST_TEMPERATURE_SPREAD_C:
        raise CestError(f"The samples are at {min(values):g} to {max(values):g} °C, and a calibration holds for one.")
    return float(np.mean(values))


def _is_steady(share: np.ndarray, ph: np.ndarray) -> np.ndarray:
    """(sample,): all but those at either end of the range whose share no longer tells their pH.

    Where the share levels off or turns back, the samples that have the same share on the way there go too. So a
    spectrum from beyond the turn falls outside what is left, and is not misread.
    """
    values, which = np.unique(ph, return_inverse=True)
    means = np.array([np.median(share[which == index]) for index in range(len(values))])
    rising = means * np.sign(np.corrcoef(values, means)[0, 1])
    is_kept = np.ones(len(values), bool)
    for end in (1, -1):
        toward_end = end * rising
        beyond_top = end * values >= end * values[toward_end.argmax()]
        is_alike = toward_end >= toward_end[beyond_top].min() - _SHARE_SCATTER
        if np.ptp(values[is_alike]) > _MOST_AMBIGUOUS:
            is_kept &= end * values < (end * values[is_alike]).min()
    return is_kept[which]


def _curve(share: np.ndarray, error: np.ndarray, ph: np.ndarray) -> Polynomial:
    """The polynomial of the highest degree that the samples can carry and that does not turn among them."""
    weights = 1 / np.hypot(error, _SHARE_SCATTER)
    highest = min(_HIGHEST_DEGREE, len(ph) // _SAMPLES_PER_COEFFICIENT - 1)
    for degree in range(highest, 1, -1):
        curve = Polynomial.fit(share, ph, degree, w=weights).convert()
        slopes = curve.deriv()(share)
        if (slopes > 0).all() or (slopes < 0).all():
            return curve
    return Polynomial.fit(share, ph, 1, w=weights).convert()
