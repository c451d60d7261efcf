"""The tests. Each takes one value for each subject."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from cestkit.data.errors import UnsupportedError

CONFIDENCE = 0.95
_ROUNDING = 1e-9
"""A smaller share of a number is taken for an error of rounding."""


@dataclass(frozen=True)
class Estimate:
    """A difference or slope with its interval, its two-sided t-test, and an effect size that has no unit."""

    difference: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p: float = math.nan
    effect_size: float = math.nan
    t: float = math.nan
    df: float = math.nan


def unpaired(values: np.ndarray, reference: np.ndarray) -> Estimate:
    """Welch's t-test, which lets two groups differ in their spread. The effect size is Hedges' g."""
    if min(len(values), len(reference)) < 2:
        raise UnsupportedError("A group has fewer than two subjects with a value.")
    _check_varies(np.r_[values, reference])
    df = len(values) + len(reference) - 2
    pooled_sd = np.sqrt((len(values) * values.var() + len(reference) * reference.var()) / df)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a group whose values are all equal
        test = stats.ttest_ind(values, reference, equal_var=False)
        return _of_scipy(test, values.mean() - reference.mean(), pooled_sd, df)


def paired(changes: np.ndarray) -> Estimate:
    """The paired t-test. The effect size is Hedges' g_z, the mean change over the changes' spread."""
    if len(changes) < 2:
        raise UnsupportedError("Fewer than two subjects have a value at both visits.")
    _check_varies(changes)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _of_scipy(stats.ttest_1samp(changes, 0), changes.mean(), changes.std(ddof=1), len(changes) - 1)


def adjusted(
    values: np.ndarray,
    term: np.ndarray,
    others: Sequence[np.ndarray],
    *,
    groups: Sequence[np.ndarray] = (),
    slope: bool = False,
) -> Estimate:
    """The coefficient of one `term` of a linear model, by least squares.

    What the `others` explain is taken from both the values and the term, which leaves a regression on one number.
    So the others may depend on each other, as the sites of a study do.

    Each of the `groups`, a mask of the subjects, has its own variance, and the degrees of freedom are Satterthwaite's.
    Without covariates that is Welch's test, and without groups the ordinary one. The effect size is Hedges' g on the
    spread of the residuals, or for a `slope` the partial correlation.
    """
    _check_varies(values)
    scaled = [column / length for column in others if (length := np.linalg.norm(column))]
    basis = linalg.orth(np.column_stack(scaled), rcond=_ROUNDING) if scaled else np.empty((len(values), 0))
    y, x = (column - basis @ (basis.T @ column) for column in (values, term))
    residual_df = len(values) - basis.shape[1] - 1
    if residual_df < 1:
        raise UnsupportedError(f"{len(values)} subjects are too few for a model with {basis.shape[1] + 1} terms.")
    if np.linalg.norm(x) <= _ROUNDING * np.linalg.norm(term):
        raise UnsupportedError("The effect cannot be told from that of the covariates, or all subjects share it.")
    weights = x / (x @ x)
    coefficient = weights @ y
    squares, leverage = (y - coefficient * x) ** 2, (basis**2).sum(1) + weights * x

    members = np.array(groups or [np.ones(len(values), bool)])
    members = members[members @ weights**2 > _ROUNDING * (weights @ weights)]  # those that bear on the coefficient
    group_df = members @ (1 - leverage)
    if group_df.min() < _ROUNDING:
        raise UnsupportedError("The covariates explain a group entirely, so its spread is unknown.")
    variances = (members @ weights**2) * (members @ squares) / group_df
    with np.errstate(divide="ignore", invalid="ignore"):  # of values that the model fits exactly
        error, df = np.sqrt(variances.sum()), variances.sum() ** 2 / (variances**2 / group_df).sum()
        t, size = coefficient / error, _hedges(coefficient, np.sqrt(squares.sum() / residual_df), residual_df)
        if slope:
            size = x @ y / (np.linalg.norm(x) * np.linalg.norm(y))
    reach = error * stats.t.ppf((1 + CONFIDENCE) / 2, df)
    numbers = coefficient, coefficient - reach, coefficient + reach, 2 * stats.t.sf(abs(t), df), size, t, df
    return Estimate(*map(float, numbers))


def corrected(p: Sequence[float]) -> list[float]:
    """By Benjamini and Hochberg's false discovery rate, over the tests that have a p."""
    values = np.array(p, float)
    tested = np.isfinite(values)
    if tested.any():
        values[tested] = stats.false_discovery_control(values[tested])
    return values.tolist()


def _check_varies(values: np.ndarray) -> None:
    if len(values) and np.ptp(values) == 0:
        raise UnsupportedError("All subjects have the same value.")


def _of_scipy(test: Any, difference: float, sd: float, df_of_sd: int) -> Estimate:
    interval, size = test.confidence_interval(CONFIDENCE), _hedges(difference, sd, df_of_sd)
    return Estimate(*map(float, (difference, *interval, test.pvalue, size, test.statistic, test.df)))


def _hedges(difference: float, sd: float, df: int) -> float:
    """Cohen's d without the bias that it has in small samples (Hedges 1981, doi:10.3102/10769986006002107)."""
    if df < 2:  # it has no mean then
        return math.nan
    return difference / sd * np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
