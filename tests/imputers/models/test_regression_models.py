"""Each kind of regression on one dataset, against R or statsmodels, and its failures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from imputers import Regression
from imputers.errors import GaplensError, InvalidParameterError
from imputers.models.fitting import likelihood
from imputers.models.fitting.cox import RiskSets
from imputers.models.pooling import PoolingError

COX = Regression("Surv(months, died) ~ x + group + strata(sex)")
MIXED_FORMULAS = {
    "slope": "y ~ x + group + (1 + x | clinic)",
    "uncorrelated": "y ~ x + (x || clinic)",
    "nested": "y ~ x + (1 | clinic/ward)",
    "nested_slope": "y ~ x + (1 + x | clinic) + (1 | clinic:ward)",
    "crossed": "y ~ x + (1 | clinic) + (1 | rater)",
}


def assert_terms_match(pooled, expected):
    for column in ("estimate", "std_error"):
        assert pooled.table[column].tolist() == approx(list(expected[column]), rel=1e-3, abs=1e-5)


def test_cox_regression_and_its_hazards_check_match_r(model_datasets, model_references):
    expected = model_references["cox"]

    pooled = COX.fit(model_datasets)

    assert_terms_match(pooled, expected)
    assert pooled.ratio_name == "hazard ratio"
    chi_squares = [test.statistic * test.df1 for test in pooled.assumption_tests.values()]
    assert chi_squares == approx(expected["chi_square"], rel=1e-4)


@pytest.mark.parametrize("event", ["status", "label == 'dead'"])
def test_event_coding_does_not_change_a_cox_fit(model_frame, make_datasets, model_references, event):
    died = model_frame["died"]
    frame = model_frame.assign(status=died + 1, label=np.where(died, "dead", "living"))

    pooled = Regression(COX.formula.replace("died", event)).fit(make_datasets(frame))

    assert_terms_match(pooled, model_references["cox"])


def test_cumulative_hazard_without_predictors_is_nelson_aalen():
    risk_sets = RiskSets.from_outcome(np.array([3.0, 1, 2, 2, 5]), np.array([1.0, 1, 0, 1, 0]))

    expected = [1 / 5 + 1 / 4 + 1 / 2, 1 / 5, 1 / 5 + 1 / 4, 1 / 5 + 1 / 4, 1 / 5 + 1 / 4 + 1 / 2]
    assert risk_sets.compute_cumulative_hazard(np.zeros(5)).tolist() == approx(expected)


def test_crossing_hazards_are_a_caution(make_datasets):
    rng, arm = np.random.default_rng(0), np.arange(300) % 2
    frame = pd.DataFrame({"time": rng.weibull(np.where(arm, 0.5, 2)), "event": 1, "arm": arm})

    pooled = Regression("Surv(time, event) ~ arm").fit(make_datasets(frame))

    assert pooled.assumption_tests["arm"].p_value < 1e-6
    assert len(pooled.cautions) == 1


@pytest.mark.parametrize("name", MIXED_FORMULAS)
def test_mixed_model_matches_lme4(model_datasets, model_references, name):
    expected = model_references[name]

    pooled = Regression(MIXED_FORMULAS[name]).fit(model_datasets)

    assert_terms_match(pooled, expected)
    components = sorted(value for key, value in pooled.parameters.items() if not key.startswith("ICC"))
    assert components == approx(expected["components"], rel=2e-3, abs=2e-4)


def test_balanced_mixed_model_has_the_exact_anova_df_and_icc(model_frame, make_datasets):
    frame = model_frame.assign(arm=model_frame["clinic"] % 2, visit=np.arange(len(model_frame)) % 8)
    mean_squares = sm.stats.anova_lm(smf.ols("y ~ C(clinic)", frame).fit())["mean_sq"]
    between, within = mean_squares
    datasets = make_datasets(frame)

    df = Regression("y ~ arm + visit + (1 | clinic)").fit(datasets).table["df"]
    icc = Regression("y ~ 1 + (1 | clinic)").fit(datasets).parameters["ICC"]

    assert df[["arm", "visit"]].tolist() == approx([24 - 2, 192 - 24 - 1], rel=1e-3)
    assert icc == approx((between - within) / (between + 7 * within), rel=1e-3)


def test_singular_mixed_model_equals_least_squares_and_is_a_caution(model_frame, make_datasets):
    frame = model_frame.assign(y=model_frame["y"] - model_frame.groupby("clinic")["y"].transform("mean"))
    expected = smf.ols("y ~ z", frame).fit()

    pooled = Regression("y ~ z + (1 | clinic)").fit(make_datasets(frame))

    assert_terms_match(pooled, {"estimate": expected.params, "std_error": expected.bse})
    assert "singular" in pooled.cautions[0]


@pytest.mark.parametrize(("outcome", "family"), [("ill", "Binomial"), ("visits", "Poisson")])
def test_gee_matches_statsmodels(model_frame, model_datasets, outcome, family):
    expected = smf.gee(
        f"{outcome} ~ x + z",
        "clinic",
        model_frame,
        family=getattr(sm.families, family)(),
        cov_struct=sm.cov_struct.Exchangeable(),
    ).fit()
    small_sample_factor = np.sqrt(24 / 23 * 191 / 189)

    pooled = Regression(f"{outcome} ~ x + z + (1 | clinic)", family).fit(model_datasets)

    assert_terms_match(pooled, {"estimate": expected.params, "std_error": expected.bse * small_sample_factor})
    assert pooled.parameters["Working correlation"] == approx(expected.cov_struct.dep_params, rel=1e-3)


def test_ordinal_regression_matches_polr(model_datasets, model_references):
    pooled = Regression("grade ~ x + group", "ordinal").fit(model_datasets)

    assert_terms_match(pooled, model_references["ordinal"])
    assert list(pooled.parameters.values()) == approx(model_references["ordinal"]["thresholds"], rel=1e-3)


def test_negative_binomial_regression_matches_glm_nb(model_datasets, model_references):
    expected = model_references["negative_binomial"]

    pooled = Regression("visits ~ x + group", "negative_binomial").fit(model_datasets)

    assert_terms_match(pooled, expected)
    assert list(pooled.parameters.values()) == approx([1 / expected["theta"]], rel=1e-3)


def test_negative_binomial_without_overdispersion_is_poisson(model_datasets):
    expected = Regression("ward ~ x", "poisson").fit(model_datasets).table

    assert_terms_match(Regression("ward ~ x", "negative binomial").fit(model_datasets), expected)


@pytest.mark.parametrize(
    "analysis",
    [
        Regression("group ~ x", "multinomial", reference="b"),
        Regression("C(group, ref='b') ~ x", "multinomial"),
    ],
)
@pytest.mark.parametrize("cluster", [None, "clinic"])
def test_multinomial_regression_matches_statsmodels(model_frame, make_datasets, analysis, cluster):
    frame = model_frame.assign(code=model_frame["group"].map({"b": 0, "a": 1, "c": 2}))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": frame[cluster]}} if cluster else {}
    expected = smf.mnlogit("code ~ x", frame).fit(disp=0, **options)

    pooled = analysis.fit(make_datasets(frame, **({cluster: "cluster"} if cluster else {})))

    assert pooled.table.index.tolist() == ["a:Intercept", "a:x", "c:Intercept", "c:x"]
    assert_terms_match(
        pooled,
        {"estimate": expected.params.T.to_numpy().ravel(), "std_error": expected.bse.T.to_numpy().ravel()},
    )
    assert pooled.tests["x"].df1 == 2


@pytest.mark.parametrize(
    ("analysis", "changes"),
    [
        (Regression("Surv(months, died) ~ x + group"), {"died": 0}),
        (Regression("grade ~ x + group", "ordinal"), {"grade": 4}),
        (Regression("visits ~ x + group", "negative_binomial"), {"visits": 0}),
        (Regression("ill ~ x + group + (1 | clinic)", "binomial"), {"ill": 0}),
    ],
)
def test_separation_in_one_dataset_is_reported_by_term(model_frame, make_datasets, analysis, changes):
    separated_frame = model_frame.copy()
    separated_frame.loc[model_frame["group"] == "c", list(changes)] = list(changes.values())

    pooled = analysis.fit(make_datasets(model_frame, separated_frame))

    assert pooled.separated_terms == ("group[T.c]",)
    assert "1 of 2" in pooled.cautions[0]


def test_no_events_names_the_dataset(model_frame, make_datasets):
    with pytest.raises(PoolingError, match=r"dataset 2 of 2.*no events"):
        COX.fit(make_datasets(model_frame, model_frame.assign(died=0)))


def test_unconverged_fits_are_counted_and_never_dropped(model_frame, make_datasets, monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_ITERATIONS", 1)

    with pytest.raises(PoolingError, match="did not converge in 2 of 2"):
        COX.fit(make_datasets(model_frame, model_frame))


@pytest.mark.parametrize(
    ("analysis", "error_type", "cause"),
    [
        (Regression("y ~ x", "cox"), InvalidParameterError, "Surv"),
        (Regression("Surv(months, died) ~ x", "poisson"), InvalidParameterError, "Surv"),
        (Regression("Surv(months) ~ x"), InvalidParameterError, "two arguments"),
        (Regression("Surv(z, months, died) ~ x"), InvalidParameterError, "two arguments"),
        (Regression("Surv(months, grade) ~ x"), InvalidParameterError, "grade =="),
        (Regression("Surv(y, died) ~ x"), PoolingError, "negative"),
        (Regression("Surv(months, died) ~ 1"), InvalidParameterError, "predictor"),
        (Regression("y ~ x + strata(sex)"), InvalidParameterError, "survival outcome"),
        (Regression("y ~ x + (1 | y:x)"), PoolingError, "more rows than effects"),
        (Regression("y ~ x + (1 | clinic)", robust=True), InvalidParameterError, "random effects"),
        (Regression("ill ~ x + (x | clinic)", "binomial"), InvalidParameterError, "one term"),
        (Regression("y ~ x", "ordinal"), PoolingError, "distinct values"),
        (Regression("y ~ x", reference="a"), InvalidParameterError, "`reference`"),
        (Regression("group ~ x", "multinomial", reference="d"), InvalidParameterError, "no level 'd'"),
    ],
)
def test_invalid_model_error_names_the_cause(model_datasets, analysis, error_type, cause):
    with pytest.raises(error_type, match=cause):
        analysis.fit(model_datasets)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.sampled_from(
        [
            COX,
            *map(Regression, MIXED_FORMULAS.values()),
            Regression("grade ~ x + group", "ordinal"),
            Regression("group ~ x + sex", "multinomial"),
            Regression("visits ~ x + group", "negative_binomial"),
            Regression("visits ~ x + group", "poisson"),
            Regression("ill ~ x + sex + (1 | clinic)", "binomial"),
        ]
    ),
    st.integers(0, 170),
    st.integers(1, 30),
)
def test_tiny_sample_gives_finite_estimates_or_a_gaplens_error(model_datasets, analysis, start, row_count):
    row_mask = np.isin(np.arange(model_datasets.row_count), range(start, start + row_count))
    try:
        pooled = analysis.fit(model_datasets.select_rows([row_mask]))
    except GaplensError:
        return
    assert np.isfinite(pooled.table.drop(list(pooled.separated_terms))[["estimate", "std_error"]]).all(
        axis=None
    )
    assert pooled.title in repr(pooled)
