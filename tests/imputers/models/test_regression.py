"""One dataset must give the textbook fit, and several must give Rubin's rules applied to those fits."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import imputers
from imputers import Regression
from imputers.errors import InvalidParameterError
from imputers.models.pooling import PoolingError

REFERENCE_MODELS = {
    "gaussian": (smf.ols, "y"),
    "binomial": (smf.logit, "ill"),
    "poisson": (smf.poisson, "visits"),
}


@pytest.mark.filterwarnings("ignore::imputers.models.pooling.PoolingWarning")
@pytest.mark.parametrize("error_type", ["model-based", "robust", "cluster"])
@pytest.mark.parametrize("family", REFERENCE_MODELS)
def test_pooled_regression_matches_pooled_statsmodels_fits(result, family, error_type):
    create_model, outcome = REFERENCE_MODELS[family]
    formula = f"{outcome} ~ group + x + I(x ** 2) + x:group"
    cluster = "clinic" if error_type == "cluster" else None
    result = result.for_analysis(Regression(formula, family))
    reference_fits = []
    for dataset_index in range(result.m):
        frame = result.completed(dataset_index).assign(ill=lambda frame: (frame["ill"] == "yes") * 1)
        options = {} if family == "gaussian" else {"disp": 0}
        if error_type == "robust":
            options |= {"cov_type": "HC1"}
        elif cluster:
            options |= {"cov_type": "cluster", "cov_kwds": {"groups": frame[cluster]}}
        reference_fits.append(create_model(formula, frame).fit(**options))

    pooled = result.pool(formula, family, robust=error_type == "robust", cluster=cluster)

    assert set(pooled.index) == set(reference_fits[0].params.index)
    for term, row in pooled.iterrows():
        estimates, variances = np.array([(fit.params[term], fit.bse[term] ** 2) for fit in reference_fits]).T
        expected = imputers.pool_scalar(estimates, variances, 29 if cluster else 240 - 7)
        assert row[["estimate", "std_error", "df"]].tolist() == approx(
            [expected.estimate, expected.std_error, expected.df], rel=1e-3
        )
    if family != "gaussian":
        assert pooled["ratio_low"].tolist() == approx(np.exp(pooled["ci_low"]).tolist())


def test_reference_level_offset_and_joint_test_match_statsmodels(complete_frame, make_datasets):
    expected = smf.ols("I(y - years) ~ x + C(group, Treatment('b'))", complete_frame).fit()

    pooled = Regression("y ~ x + C(group, ref='b') + offset(years)").fit(make_datasets(complete_frame))

    assert pooled.table.loc[["group[T.a]", "group[T.c]"], "estimate"].tolist() == approx(
        expected.params[1:3].tolist()
    )
    assert pooled.tests["group"].p_value == approx(expected.f_test(np.eye(4)[1:3]).pvalue)
    assert pooled.labels["group[T.a]"] == "group: a vs b"
    assert pooled.description.startswith(
        "A linear regression of y on x and group, with the offset years, was"
    )


def test_p_values_are_invariant_to_units(complete_frame, make_datasets):
    def compute_slope_p_values(frame):
        return (
            Regression("ill ~ x + z", "logistic").fit(make_datasets(frame)).table["p_value"].iloc[1:].tolist()
        )

    rescaled_frame = complete_frame.assign(x=complete_frame["x"] * 1e-9, z=complete_frame["z"] * 1e6 + 1e11)

    assert compute_slope_p_values(rescaled_frame) == approx(compute_slope_p_values(complete_frame), rel=1e-5)


@pytest.mark.parametrize(
    ("analysis", "error_type", "cause"),
    [
        (Regression("group ~ x"), PoolingError, 'group == "c"'),
        (Regression("visits ~ x", "binomial"), PoolingError, r"visits == \d"),
        (Regression("y ~ x", "poisson"), PoolingError, "negative"),
        (Regression("y ~ x + I(2 * x)"), PoolingError, "collinear"),
        (Regression("y ~ log(x)"), PoolingError, "undefined"),
        (Regression("y ~ C(z)"), PoolingError, "240 rows"),
        (Regression("y ~ x", joint=("z",)), InvalidParameterError, "'z'"),
        (Regression("y ~ x", cluster="ward"), InvalidParameterError, "'ward'"),
    ],
)
def test_invalid_regression_error_names_the_cause(result, analysis, error_type, cause):
    with pytest.raises(error_type, match=cause):
        result.analyse(analysis)


def test_separation_is_reported_by_term(complete_frame, make_datasets):
    frame = complete_frame.assign(ill=complete_frame["ill"].mask(complete_frame["group"] == "c", "no"))

    pooled = Regression("ill ~ x + group", "binomial").fit(make_datasets(frame))

    assert pooled.separated_terms == ("group[T.c]",)
    assert "separation" in pooled.cautions[0]


def test_overdispersion_is_a_caution_only_with_model_based_errors(complete_frame, make_datasets):
    datasets = make_datasets(complete_frame.assign(visits=complete_frame["visits"] * 5))

    assert "overdispersion" in Regression("visits ~ x", "poisson", robust=False).fit(datasets).cautions[0]
    assert Regression("visits ~ x", "poisson", robust=True).fit(datasets).cautions == ()


def test_small_cluster_count_is_reported(complete_frame, make_datasets):
    assert "clusters" in Regression("y ~ x", cluster="group").fit(make_datasets(complete_frame)).cautions[0]


def test_not_applicable_rows_are_excluded_and_counted(incomplete_frame):
    not_applicable_mask = incomplete_frame["group"] == "a"
    frame = incomplete_frame.assign(z=incomplete_frame["z"].mask(not_applicable_mask))
    result = imputers.impute(frame, m=2, columns={"z": {"not_applicable": 'group = "a"'}})

    pooled = result.analyse(Regression("y ~ z"))

    assert pooled.row_count == 240 - not_applicable_mask.sum()
    assert f"{not_applicable_mask.sum()} rows of 240" in pooled.notes[0]
