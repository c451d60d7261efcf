"""The tests against SciPy and statsmodels, and their error rates in simulated studies."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cestkit as ck
from cestkit.comparison.cohort import Scan
from cestkit.comparison.design import design_of
from cestkit.comparison.options import CompareOptions
from tests.cohorts import AMIDE, WHITE, scans_of, write_cohort

RNG = np.random.default_rng(1)
VALUES, AGE = RNG.normal(0.03, 0.003, 18), RNG.integers(20, 70, 18)
GROUP, SITE = np.repeat(["young", "ill", "treated"], [5, 7, 6]), RNG.choice(["a", "b", "c"], 18)
SUBJECT, VISIT = np.tile([f"p{n}" for n in range(9)], 2), np.repeat(["pre", "post"], 9)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    scans = scans_of(VALUES, group=GROUP, age=AGE, site=SITE, person=SUBJECT, when=VISIT)
    return write_cohort(tmp_path_factory.mktemp("cohort"), scans)


def numbers(row):
    return [row[name] for name in ("difference", "ci_low", "ci_high", "p")]


def by_statsmodels(formula, term):
    pandas, api = pytest.importorskip("pandas"), pytest.importorskip("statsmodels.formula.api")
    table = pandas.DataFrame({"y": VALUES, "group": GROUP, "age": AGE, "site": SITE, "person": SUBJECT, "when": VISIT})
    fit = api.ols(formula, table).fit()
    (name,) = (name for name in fit.params.index if name.endswith(term))
    return [fit.params[name], *fit.conf_int().loc[name], fit.pvalues[name]], fit


def by_satterthwaite(fit, term):
    """The error of a coefficient and its degrees of freedom, if each group has its own variance."""
    (weights,) = (row for row, name in zip(fit.model.pinv_wexog, fit.params.index, strict=True) if name.endswith(term))
    variances, dfs = [], []
    for own in (np.equal(GROUP, group) for group in set(GROUP)):
        dfs.append(own.sum() - fit.get_influence().hat_matrix_diag[own].sum())
        variances.append(np.sum(weights[own] ** 2) * np.sum(fit.resid[own] ** 2) / dfs[-1])
    return [np.sqrt(sum(variances)), sum(variances) ** 2 / np.sum(np.square(variances) / dfs)]


def test_a_covariate_that_all_share_leaves_welchs_test(cohort):
    plain, adjusted = (ck.compare(cohort, "group", covariate=names).rows for names in ((), "snr"))
    for one, other in zip(plain, adjusted, strict=True):
        assert [*numbers(other), other["df"]] == pytest.approx([*numbers(one), one["df"]])


def test_groups_get_welchs_test_against_the_first_of_the_table(cohort):
    comparison, young = ck.compare(cohort, "group"), VALUES[GROUP == "young"]
    assert [(row["group"], row["reference"]) for row in comparison.rows] == [("ill", "young"), ("treated", "young")]
    for row in comparison.rows:
        own = VALUES[row["group"] == GROUP]
        test = stats.ttest_ind(own, young, equal_var=False)
        assert numbers(row) == pytest.approx([own.mean() - young.mean(), *test.confidence_interval(), test.pvalue])
        n = len(own) + len(young)
        cohens_d = stats.ttest_ind(own, young).statistic * np.sqrt(1 / len(own) + 1 / len(young))
        assert row["effect_size"] == pytest.approx(cohens_d * (1 - 3 / (4 * n - 9)), rel=0.002)
        assert (row["n"], row["n_reference"], row["sd"]) == (len(own), 5, pytest.approx(own.std(ddof=1)))
    turned = ck.compare(cohort, "group", reference="ILL", statistic="median").row(WHITE, AMIDE, "young")
    assert turned["difference"] == pytest.approx(-comparison.rows[0]["difference"] / 2)


def test_visits_get_the_paired_test(cohort):
    (row,) = ck.compare(cohort, "when", paired=True, subject="person").rows
    test, changes = stats.ttest_rel(VALUES[9:], VALUES[:9]), VALUES[9:] - VALUES[:9]
    assert numbers(row) == pytest.approx([changes.mean(), *test.confidence_interval(), test.pvalue])
    assert row["effect_size"] == pytest.approx(test.statistic / 3 * (1 - 3 / 31), rel=0.002)


def test_a_number_gets_a_regression(cohort):
    (row,), line = ck.compare(cohort, "age").rows, stats.linregress(AGE, VALUES)
    assert [row["difference"], row["p"], row["effect_size"]] == pytest.approx([line.slope, line.pvalue, line.rvalue])


def test_covariates_give_the_linear_model_of_statsmodels(cohort):
    for group in ("ill", "treated"):
        expected, fit = by_statsmodels("y ~ C(group, Treatment('young')) + age + site", f"{group}]")
        row = ck.compare(cohort, "group", covariate=["age", "site"]).row(WHITE, AMIDE, group)
        assert row["difference"] == pytest.approx(expected[0])
        assert [row["difference"] / row["t"], row["df"]] == pytest.approx(by_satterthwaite(fit, f"{group}]"))
        assert row["effect_size"] == pytest.approx(expected[0] / np.sqrt(fit.scale) * (1 - 3 / 47), rel=0.002)
    expected, fit = by_statsmodels("y ~ age + group", "age")
    (row,), t = ck.compare(cohort, "age", covariate="group").rows, fit.tvalues["age"]
    assert [*numbers(row), row["effect_size"]] == pytest.approx([*expected, t / np.sqrt(t**2 + fit.df_resid)])
    expected, _ = by_statsmodels("y ~ C(when, Treatment('pre')) + person + age + site", "post]")
    (row,) = ck.compare(cohort, "when", paired=True, subject="person", covariate=["age", "site"]).rows
    assert numbers(row) == pytest.approx(expected)


def test_p_is_corrected_over_the_rows_that_have_one(tmp_path):
    multitest, rng = pytest.importorskip("statsmodels.stats.multitest"), np.random.default_rng(0)
    places = [(region, name) for region in (WHITE, "gray matter") for name in (AMIDE, "mtr_asym", "mtr_ld_noe")]
    values = [{place: rng.normal(0.4 * k * (n > 4)) for k, place in enumerate(places)} for n in range(10)]
    values = [own | {(WHITE, "mtr_ld_mt"): 0.5} for own in values]
    rows = ck.compare(write_cohort(tmp_path, scans_of(values, group="aaaaabbbbb")), "group").rows
    (constant,), tested = [row for row in rows if row["note"]], [row for row in rows if not row["note"]]
    assert constant["map"] == "mtr_ld_mt" and np.isnan([constant["p"], constant["p_corrected"]]).all()
    expected = multitest.multipletests([row["p"] for row in tested], method="fdr_bh")[1]
    assert [row["p_corrected"] for row in tested] == pytest.approx(expected)


STUDIES = 400
DESIGNS = ("equal", "unequal", "older", "unequal and older", "three scans each", "paired", "regression")


def simulated(design, rng):
    """The labels of each scan, the options, each scan's share of the effect, and a function that draws the rest."""
    if design == "paired":
        labels = [{"subject": f"p{n % 8}", "x": "ab"[n // 8]} for n in range(16)]
        return (
            labels,
            {"paired": True},
            np.arange(16) // 8,
            lambda: np.tile(rng.normal(0, 3, 8), 2) + rng.normal(size=16),
        )
    if design == "three scans each":
        labels = [{"subject": f"p{n // 3}", "x": "ab"[n // 18]} for n in range(36)]
        return labels, {}, np.arange(36) // 18, lambda: rng.normal(0, 3, 12).repeat(3) + rng.normal(size=36)
    if design == "regression":
        x = rng.uniform(20, 70, 12).round(1)
        return [{"x": str(one)} for one in x], {}, x, lambda: rng.normal(size=12)
    second, spread = np.repeat([0, 1], 6), 1
    if design.startswith("unequal"):
        second, spread = np.repeat([0, 1], (12, 4)), np.repeat([1, 3], (12, 4))
    if design.endswith("older"):
        age = (rng.normal(40, 8, len(second)) + 10 * second).round(1)
        labels = [{"x": "ab"[n], "age": str(years)} for n, years in zip(second, age, strict=True)]
        return labels, {"covariate": "age"}, second, lambda: 0.2 * age + rng.normal(0, spread, len(second))
    return [{"x": "ab"[n]} for n in second], {}, second, lambda: rng.normal(0, spread, len(second))


def error_rates(design, studies):
    """The share of studies without an effect that have p under 0.05, and of those with one whose interval covers it."""
    labels, options, share, draw = simulated(design, np.random.default_rng(0))
    scans = [Scan(str(n), Path(), own) for n, own in enumerate(labels)]
    model, _ = design_of(scans, "x", CompareOptions(**options))
    values = np.array([draw() + effect * share for effect in (0, 2) for _ in range(studies)]).T
    found = [model.estimate(one, model.tested[0]) for one in model.averaged(lambda scan: values[int(scan.name)]).T]
    p = np.array([one.p for one in found[:studies]])
    return p, np.mean([one.ci_low < 2 < one.ci_high for one in found[studies:]])


@pytest.mark.parametrize("design", DESIGNS)
def test_studies_without_an_effect_and_the_intervals_of_those_with_one(design):
    """The limits are three standard errors of a share of 5 %."""
    p, covered = error_rates(design, STUDIES)
    reach = 3 * np.sqrt(0.05 * 0.95 / STUDIES)
    assert (np.mean(p < 0.05), covered) == (pytest.approx(0.05, abs=reach), pytest.approx(0.95, abs=reach))
