import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.stats.multicomp import pairwise_tukeyhsd

from imputers import MarginalMeans, Regression
from imputers.errors import InvalidParameterError


@pytest.mark.parametrize(
    ("name", "analysis"),
    [
        ("linear_means", MarginalMeans("y ~ group * sex + group * x", "group")),
        ("logistic_means", MarginalMeans("ill ~ group + sex + x", "group", "binomial")),
    ],
)
def test_means_contrasts_and_anova_match_emmeans(model_datasets, model_references, name, analysis):
    expected = model_references[name]

    pooled = analysis.fit(model_datasets)

    for column in ("estimate", "std_error"):
        assert pooled.means[column].tolist() == approx(expected[column], rel=1e-4)
    assert pooled.contrasts["p_adjusted"].tolist() == approx(expected["p_adjusted"], rel=1e-3)
    assert [test.statistic for test in pooled.tests.values()] == approx(expected["f"], abs=2e-3)


def test_logistic_means_are_probabilities_and_contrasts_odds_ratios(model_datasets):
    regression = Regression("ill ~ sex + x", "binomial").fit(model_datasets)

    pooled = MarginalMeans("ill ~ sex + x", "sex", "binomial").fit(model_datasets)

    assert pooled.means["ratio"].tolist() == approx(expit(pooled.means["estimate"]).tolist())
    assert pooled.contrasts["ratio"].item() == approx(regression.table.loc["sex[T.m]", "ratio"])


def test_contrast_of_a_mixed_model_has_its_satterthwaite_df(model_datasets):
    formula, columns = "y ~ sex + x + (1 | clinic)", ["estimate", "std_error", "df"]
    expected = Regression(formula).fit(model_datasets).table.loc["sex[T.m]", columns]

    contrast = MarginalMeans(formula, "sex").fit(model_datasets).contrasts.iloc[0]

    assert contrast[columns].tolist() == approx(expected.tolist())


def test_first_column_is_compared_within_the_others(model_frame, model_datasets):
    expected = model_frame.groupby(["sex", "grade"])["y"].mean()

    pooled = MarginalMeans("y ~ grade * sex", ("grade", "sex"), adjustment="bonferroni").fit(model_datasets)

    assert pooled.means["estimate"].tolist() == approx(expected.tolist())
    contrast = pooled.contrasts.loc["grade = 4 vs 2 | sex = m"]
    assert contrast["estimate"] == approx(expected["m", 4] - expected["m", 2])
    assert contrast["p_adjusted"] == approx(np.minimum(6 * contrast["p_value"], 1))


def test_invalid_input_error_names_the_cause(model_datasets):
    with pytest.raises(InvalidParameterError, match="`by`"):
        MarginalMeans("y ~ x", "group").fit(model_datasets)
    with pytest.raises(InvalidParameterError, match="'cox'"):
        MarginalMeans("Surv(months, died) ~ group", "group")
    with pytest.raises(InvalidParameterError, match="`adjustment`"):
        MarginalMeans("y ~ group", "group", adjustment="scheffe")


def test_contrast_intervals_are_simultaneous(model_frame, model_datasets):
    expected = pairwise_tukeyhsd(model_frame["y"], model_frame["grade"]).confint

    tukey = MarginalMeans("y ~ grade", "grade", robust=False).fit(model_datasets).contrasts
    holm = MarginalMeans("y ~ grade", "grade", adjustment="holm").fit(model_datasets).contrasts

    assert tukey[["ci_low", "ci_high"]].to_numpy() == approx(expected, abs=1e-3)
    critical_values = (holm["ci_high"] - holm["estimate"]) / holm["std_error"]
    assert 2 * len(holm) * stats.t.sf(critical_values, holm["df"]) == approx(0.05)
