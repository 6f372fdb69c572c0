"""Pooling makes compatible imputations when those of the result do not suit the analysis."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events.compatibility import ImputedForAnalysis, ImputedForOtherModel, TermsOmitted
from imputers.models.pooling import PoolingWarning
from imputers.workflows.analysis_run import AnalysisRequest, pool_analysis, run_analysis
from tests.paths import FAULTS

INTERACTION = imputers.Regression("y ~ x * w")


def simulate_interaction(row_count=1500):
    """The coefficient of x:w is 1, and 40% of x is missing."""
    rng = np.random.default_rng(0)
    x, w, noise = rng.normal(size=(3, row_count))
    return pd.DataFrame(
        {"y": x + w + x * w + noise, "x": np.where(rng.random(row_count) < 0.4, np.nan, x), "w": w}
    )


def get_event_types(result):
    return {type(event) for event in result.events}


@pytest.fixture(scope="module")
def linear_result():
    return imputers.impute(simulate_interaction(), m=3, find_terms=False, trees=False)


def test_pooling_an_interaction_imputes_again_and_reports_it(linear_result):
    pooled = linear_result.analyse(INTERACTION)

    [event] = [
        event
        for event in linear_result.for_analysis(INTERACTION).events
        if isinstance(event, ImputedForAnalysis)
    ]
    assert pooled.table.loc["x:w", "estimate"] == pytest.approx(1, abs=0.1)
    assert event.omitted_names == ("x:w",)
    assert event.message in pooled.notes


def test_compatible_imputations_are_cached_and_reproducible_from_their_recipe(linear_result):
    compatible = linear_result.for_analysis(INTERACTION)

    assert linear_result.for_analysis(INTERACTION) is compatible
    assert compatible.for_analysis(INTERACTION) is compatible
    np.testing.assert_array_equal(
        imputers.run(compatible.table, compatible.recipe).imputed_values, compatible.imputed_values
    )


@pytest.mark.parametrize("analysis", [imputers.Regression("y ~ x + w"), imputers.Descriptives(("x",))])
def test_linear_analysis_uses_the_existing_imputations(linear_result, analysis):
    assert linear_result.for_analysis(analysis) is linear_result


def test_workflow_gives_the_estimates_of_the_library(linear_result):
    request = AnalysisRequest(table=linear_result.table, recipe=linear_result.recipe, analysis=INTERACTION)

    comparison = run_analysis(request).pooled_comparison

    pd.testing.assert_frame_equal(comparison.pooled.table, linear_result.analyse(INTERACTION).table)
    assert not comparison.warnings


def test_named_method_is_kept_with_a_warning():
    result = imputers.impute(simulate_interaction(300), "pmm", m=3)

    with pytest.warns(PoolingWarning):
        result.pool(INTERACTION.formula)

    kept = result.for_analysis(INTERACTION)
    assert TermsOmitted in get_event_types(kept)
    np.testing.assert_array_equal(kept.imputed_values, result.imputed_values)


def test_imputations_for_a_larger_model_are_reused_with_a_note(linear_result):
    compatible = linear_result.for_analysis(INTERACTION)

    reused = compatible.for_analysis(imputers.Regression("y ~ x + w"))

    assert ImputedForOtherModel in get_event_types(reused)
    np.testing.assert_array_equal(reused.imputed_values, compatible.imputed_values)


@pytest.mark.parametrize("method_name", ["auto", "smcfcs"])
def test_imputations_for_one_outcome_level_are_not_reused_for_another(method_name):
    rng = np.random.default_rng(0)
    health = rng.integers(3, size=900)
    bmi = 25 + 3 * health + rng.normal(size=900)
    frame = pd.DataFrame({"health": np.array(["a", "b", "c"])[health], "bmi": bmi})
    frame.loc[::2, "bmi"] = np.nan
    result = imputers.impute(frame, method_name, m=2, formula='health == "c" ~ bmi', family="binomial")

    for analysis in (
        imputers.Descriptives(("bmi",), by="health"),
        imputers.Regression('health == "a" ~ bmi', "binomial"),
    ):
        means = result.for_analysis(analysis).completed().groupby("health", observed=True)["bmi"].mean()
        assert means["a"] == pytest.approx(25, abs=0.3)


def test_cox_model_gets_compatible_draws():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=2500), rng.integers(2, size=2500)
    times, censoring_times = rng.exponential(np.exp(-x - group)), rng.exponential(2, 2500)
    frame = pd.DataFrame(
        {
            "years": np.minimum(times, censoring_times),
            "died": (times < censoring_times) * 1,
            "group": group,
            "x": np.where(rng.random(2500) < 0.45, np.nan, x),
        }
    )
    result, analysis = (
        imputers.impute(frame, m=3),
        imputers.Regression("Surv(years, died) ~ x + strata(group)"),
    )

    assert result.for_analysis(analysis).methods == {"x": "smcfcs"}
    assert result.analyse(analysis).table.loc["x", "estimate"] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("family", ["negative_binomial", "ordinal", "multinomial"])
def test_other_families_keep_their_interaction(family):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=2500), rng.integers(2, size=2500)
    if family == "negative_binomial":
        y = rng.poisson(rng.gamma(3, np.exp(0.8 * x * w) / 3))
    else:
        y = np.digitize(1.5 * x * w + rng.logistic(size=2500), [-1, 1])
    frame, analysis = pd.DataFrame({"y": y, "x": x, "w": w}), imputers.Regression("y ~ x * w", family)
    expected = imputers.impute(frame, m=2).analyse(analysis).table["estimate"].iloc[-1]

    pooled = imputers.impute(frame.assign(x=frame["x"].mask(frame.index % 5 < 2)), m=3).analyse(analysis)

    assert pooled.table["estimate"].iloc[-1] == pytest.approx(expected, rel=0.15)


def test_interaction_with_a_derived_column_is_preserved():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 1500))
    arm, is_missing = rng.integers(2, size=1500), rng.random(1500) < 0.4
    frame = pd.DataFrame({"y": (a + b) * arm + noise / 2, "arm": arm, "a": a, "b": b, "total": a + b})
    frame.loc[is_missing, ["a", "total"]] = np.nan

    result = imputers.impute(
        frame, m=3, columns={"total": {"derived": "a + b"}}, find_terms=False, trees=False
    )

    assert result.pool("y ~ total * arm").loc["total:arm", "estimate"] == pytest.approx(1, abs=0.05)


def test_clustered_table_keeps_its_multilevel_imputation():
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(80), 15)
    x, w, noise = rng.normal(size=(3, 1200))
    frame = pd.DataFrame({"school": school, "x": x, "w": w, "y": x * w + rng.normal(size=80)[school] + noise})
    frame["y"] = frame["y"].mask(rng.random(1200) < 0.4)
    result = imputers.impute(frame, m=3, columns={"school": {"structure": "cluster"}}, find_terms=False)

    assert result.for_analysis(INTERACTION).methods == {"y": "multilevel"}
    pooled = result.analyse(INTERACTION)
    expected = pooled.complete_cases.table.loc["x:w", "estimate"]
    assert pooled.table.loc["x:w", "estimate"] == pytest.approx(expected, abs=0.08)


def test_clustered_predictor_keeps_its_interaction_and_its_variance_between_clusters():
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(80), 15)
    x, w, noise = rng.normal(size=(3, 1200))
    x += rng.normal(size=80)[school]
    frame = pd.DataFrame({"school": school, "x": x, "w": w, "y": x * w + rng.normal(size=80)[school] + noise})
    incomplete = frame.assign(x=frame["x"].mask(rng.random(1200) < 0.4))
    result = imputers.impute(incomplete, m=2, columns={"school": {"structure": "cluster"}}, find_terms=False)

    cluster_means = result.for_analysis(INTERACTION).completed().groupby("school")["x"].mean()

    assert cluster_means.var() == pytest.approx(frame.groupby("school")["x"].mean().var(), rel=0.12)
    assert result.analyse(INTERACTION).table.loc["x:w", "estimate"] == pytest.approx(1, abs=0.1)


def test_kaplan_meier_groups_are_imputed_with_the_cumulative_hazard():
    rng = np.random.default_rng(0)
    arm = np.where(np.arange(200) % 5, rng.integers(2, size=200), np.nan)
    frame = pd.DataFrame({"years": rng.exponential(size=200), "died": rng.integers(2, size=200), "arm": arm})

    compatible = imputers.impute(frame, m=2).for_analysis(imputers.KaplanMeier("years", "died", by="arm"))

    assert (compatible.table.structure.duration_column, compatible.table.structure.event_column) == (0, 1)


def test_columns_of_the_analysis_always_predict():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x")
    result = imputers.impute(
        frame.assign(y=frame["x0"].mask(frame.index % 3 == 0) + rng.normal(size=60)), m=2
    )
    omitted_column = min(set(range(40)) - set(result.shortlists[40].tolist()))

    compatible = result.for_analysis(imputers.Regression(f"y ~ x{omitted_column}"))

    assert f"x{omitted_column}" in compatible.recipe.columns["y"].predictors


def test_derived_column_that_the_frame_lacks_is_added():
    frame = simulate_interaction(60)

    completed = imputers.impute(frame, columns={"total": {"derived": "x + w"}}).completed()

    np.testing.assert_allclose(completed["total"], completed["x"] + completed["w"], atol=1e-9)


def test_predictor_with_a_random_slope_keeps_the_variance_of_its_slopes():
    rng = np.random.default_rng(0)
    school, x = np.arange(1600) // 20, rng.normal(size=1600)
    y = (
        (0.5 + 0.6 * rng.normal(size=80))[school] * x
        + rng.normal(size=80)[school]
        + rng.normal(size=1600) / 2
    )
    frame, analysis = (
        pd.DataFrame({"school": school, "x": x, "y": y}),
        imputers.Regression("y ~ x + (1 + x | school)"),
    )
    expected = imputers.impute(frame, m=2).analyse(analysis).parameters

    result = imputers.impute(frame.assign(x=frame["x"].mask(rng.random(1600) < 0.4)), m=3)

    assert result.for_analysis(analysis).methods == {"x": "smcfcs"}
    parameters = result.analyse(analysis).parameters
    for name in ("Variance of x (school)", "Residual variance"):
        assert parameters[name] == pytest.approx(expected[name], rel=0.15)


def test_random_slope_of_a_complete_predictor_needs_no_second_imputation():
    frame = simulate_interaction(300).assign(school=np.arange(300) // 10)
    result = imputers.impute(frame, m=2, find_terms=False, trees=False)

    assert result.for_analysis(imputers.Regression("y ~ x + w + (1 + w | school)")) is result


@pytest.mark.parametrize("where", ['arm = "drug"', 'arm in ("drug") and w > -9'])
def test_slope_within_a_subgroup_is_preserved(where):
    rng = np.random.default_rng(0)
    (x, w, noise), is_treated = rng.normal(size=(3, 1500)), rng.random(1500) < 0.5
    frame = pd.DataFrame(
        {"y": x * is_treated + noise, "dose (mg)": x, "w": w, "arm": np.where(is_treated, "drug", "none")}
    )
    frame.loc[::2, "dose (mg)"] = np.nan
    result = imputers.impute(frame, m=4, find_terms=False, trees=False)

    estimates = result.pool("y ~ `dose (mg)` + I(w^2)", where=where)["estimate"]

    assert estimates["dose (mg)"] == pytest.approx(1, abs=0.1)


def test_formula_of_a_statsmodels_fit_gets_compatible_imputations(linear_result):
    formula_api = pytest.importorskip("statsmodels.formula.api")

    pooled = linear_result.analyse(lambda frame: formula_api.ols("y ~ x * w", frame).fit())
    unknown = linear_result.analyse(
        lambda frame: formula_api.ols("y ~ x * v", frame.assign(v=frame["w"])).fit()
    )

    assert pooled.table.loc["x:w", "estimate"] == pytest.approx(1, abs=0.1)
    assert unknown.table.loc["x:v", "estimate"] < 0.9


def test_later_job_reuses_the_compatible_imputations(linear_result):
    earlier = pickle.loads(pickle.dumps(linear_result.for_analysis(INTERACTION)))

    comparison = pool_analysis(
        replace(INTERACTION, robust=True),
        {"auto": replace(linear_result)},
        "auto",
        compatible_results=[earlier],
    )

    assert comparison.compatible_result is earlier


def test_three_level_outcome_agrees_with_mice_after_another_level():
    table = imputers.read(FAULTS / "three_level_outcome.csv")
    result = imputers.impute(
        table, "smcfcs", m=5, formula='health == "Very good" ~ bmi + sex', family="binomial"
    )

    odds_ratio = np.exp(result.pool('health == "Poor" ~ bmi + sex', "binomial")["estimate"]["bmi"])

    assert odds_ratio == pytest.approx(1.313, abs=0.04)  # R mice's `norm`, with m = 20
    assert result.pool("bmi ~ health")["estimate"]["health[T.Poor]"] == pytest.approx(3.4, abs=0.3)
