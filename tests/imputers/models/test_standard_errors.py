import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal

import imputers
from imputers import Correlations, Descriptives, Regression
from imputers.models.pooling import ImputedDatasets, PoolingError
from tests.paths import FAULTS

SURVEY_ANALYSES = {
    "survey_linear": Regression("y ~ x + group"),
    "survey_subgroup": Regression("ill ~ x", "binomial", where="z > 0.5"),
    "survey_poisson": Regression("visits ~ x", "poisson"),
    "survey_cox": Regression("Surv(months, died) ~ x + group"),
    "survey_ordinal": Regression("grade ~ x + z", "ordinal"),
    "survey_shares": Descriptives("group"),
}


def compute_coverage(analysis, datasets, simulate_columns, term, truth, run_count=200):
    """Return how often the interval covers `truth`, with the columns of `datasets` simulated afresh."""
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(run_count):
        columns = simulate_columns(rng)
        simulated = ImputedDatasets(datasets.schema, 1, lambda index, _, columns=columns: columns[index])
        row = analysis.fit(simulated).table.loc[term]
        covered_count += row["ci_low"] <= truth <= row["ci_high"]
    return covered_count / run_count


@pytest.mark.parametrize("name", SURVEY_ANALYSES)
def test_survey_estimates_match_r(survey_datasets, model_references, name):
    table = SURVEY_ANALYSES[name].fit(survey_datasets).table

    for column in ("estimate", "std_error"):
        assert table[column].tolist() == approx(model_references[name][column], rel=1e-3)
    if name != "survey_subgroup":
        assert (table["df"] == 24 - 6).all()


def test_survey_group_means_match_r_and_the_regression(survey_datasets, model_references):
    regression = Regression("y ~ group").fit(survey_datasets)

    pooled = Descriptives("y", by="group").fit(survey_datasets)

    for column in ("estimate", "std_error"):
        assert pooled.table[column].iloc[1:4].tolist() == approx(
            model_references["survey_means"][column], rel=1e-5
        )
        assert pooled.table[column].iloc[4:].tolist() == approx(regression.table[column].iloc[1:].tolist())
    assert pooled.tests["y"].statistic == approx(regression.tests["group"].statistic * 17 / 18)


def test_weighted_correlation_matches_a_jackknife(model_frame, make_datasets):
    def compute_correlation(frame):
        covariance = np.cov(frame["x"], frame["y"], aweights=frame["w"])
        return covariance[0, 1] / np.sqrt(covariance.diagonal().prod())

    replicates = [compute_correlation(model_frame[model_frame["clinic"] != code]) for code in range(1, 25)]

    row = Correlations(("x", "y")).fit(make_datasets(model_frame, w="weight", clinic="cluster")).table.iloc[0]

    assert row["estimate"] == approx(compute_correlation(model_frame))
    assert row["std_error"] == approx(np.sqrt(23 * np.var(replicates)), rel=0.15)


def test_weights_can_be_turned_off(model_frame, model_datasets, make_datasets):
    analysis = Regression("y ~ x + (1 | clinic)", weighted=False)
    datasets = make_datasets(model_frame, w="weight")

    pd.testing.assert_frame_equal(analysis.fit(datasets).table, analysis.fit(model_datasets).table)
    with pytest.raises(PoolingError, match="weighted=False"):
        Regression(analysis.formula).fit(datasets)


def test_zero_weight_excludes_a_row_and_a_negative_one_is_an_error(model_frame, make_datasets):
    analysis, weights = Regression("y ~ x"), model_frame["w"]
    expected = Regression("y ~ x", where="z > 0").fit(make_datasets(model_frame, w="weight"))

    pooled = analysis.fit(make_datasets(model_frame.assign(w=weights * (model_frame["z"] > 0)), w="weight"))

    pd.testing.assert_frame_equal(pooled.table, expected.table)
    with pytest.raises(PoolingError, match="negative"):
        analysis.fit(make_datasets(model_frame.assign(w=weights - 1), w="weight"))


def test_stratum_with_one_psu_is_named(model_frame, make_datasets):
    analysis, structures = Regression("y ~ x"), {"clinic": "cluster", "stratum": "stratum"}
    frame = model_frame.assign(stratum=model_frame["stratum"].mask(model_frame["clinic"] == 1, 77))

    assert "'77'" in analysis.fit(make_datasets(frame, **structures)).cautions[0]
    with pytest.raises(PoolingError, match="one primary sampling unit"):
        analysis.fit(make_datasets(model_frame.assign(stratum=model_frame["clinic"]), **structures))


def test_declared_spss_weight_applies_by_default():
    result = imputers.impute(imputers.read(FAULTS / "weighted_cases.sav"), m=10)

    assert result.analyse(Descriptives("income")).table["estimate"].item() == approx(2248, abs=30)
    assert result.pool("income ~ 1", weighted=False)["estimate"].item() == approx(3045, abs=120)


@pytest.mark.parametrize(
    ("analysis", "equivalent"),
    [
        (Regression("y ~ x"), Regression("y ~ x", cluster="clinic")),
        (Regression("y ~ x", robust=False), Regression("y ~ x")),
        (Regression("y ~ x + C(clinic)"), Regression("y ~ x + C(clinic)")),
        (Regression("y ~ x", where="visit == 3"), Regression("y ~ x", where="visit == 3")),
        (Regression("y ~ x", where="clinic == 3"), Regression("y ~ x", where="clinic == 3")),
    ],
    ids=["default", "turned off", "fixed effects", "one row per cluster", "one cluster"],
)
def test_cluster_sets_the_default_errors(model_frame, make_datasets, analysis, equivalent):
    frame = model_frame.assign(visit=np.arange(len(model_frame)) % 8)
    expected = equivalent.fit(make_datasets(frame))

    pooled = analysis.fit(make_datasets(frame, clinic="cluster"))

    pd.testing.assert_frame_equal(pooled.table, expected.table)
    assert pooled.notes == expected.notes


@pytest.mark.parametrize("persistence", [0.5, 0.9])
def test_series_intervals_cover_under_autocorrelation(make_datasets, persistence):
    def simulate_columns(rng):
        x, errors = signal.lfilter([1], [1, -persistence], rng.normal(size=(2, 500)))
        order = rng.permutation(500)  # the time column gives the order, and the rows do not
        return np.array([np.arange(500.0), x, x + errors])[:, order]

    frame = pd.DataFrame(simulate_columns(np.random.default_rng(1)).T, columns=["day", "x", "y"])
    datasets = make_datasets(frame, day="time")

    assert compute_coverage(Regression("y ~ x"), datasets, simulate_columns, "x", 1) >= 0.91
    assert compute_coverage(Regression("y ~ x", robust=False), datasets, simulate_columns, "x", 1, 50) < 0.93


def test_poisson_intervals_cover_under_overdispersion(make_datasets):
    def simulate_columns(rng):
        x = rng.normal(size=200)
        return np.array([x, rng.poisson(np.exp(1 + 0.5 * x) * rng.exponential(size=200))])

    datasets = make_datasets(pd.DataFrame(simulate_columns(np.random.default_rng(1)).T, columns=["x", "y"]))

    assert compute_coverage(Regression("y ~ x", "poisson"), datasets, simulate_columns, "x", 0.5) >= 0.9
    assert (
        compute_coverage(Regression("y ~ x", "poisson", False), datasets, simulate_columns, "x", 0.5, 50)
        < 0.8
    )
