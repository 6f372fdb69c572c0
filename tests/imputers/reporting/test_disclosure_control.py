import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import imputers
from imputers.analysis.fairness import fairness
from imputers.analysis.pooled_comparison import compare_pooled_results
from imputers.models.descriptives import Descriptives
from imputers.models.kaplan_meier import KaplanMeier
from imputers.reporting.disclosure_control import (
    select_suppressed_cells,
    suppress_pooled_result,
    suppress_small_groups,
    suppress_trial,
)
from imputers.reporting.manuscript import build_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.report_data import build_report_data
from imputers.reporting.result_tables import ReportedAnalysis
from viz.manuscript import render_manuscript
from viz.report import report


def test_suppressed_count_cannot_be_derived_from_the_total():
    x = np.random.default_rng(0).normal(size=150)
    x[[0, 1, *range(50, 58), *range(100, 120)]] = np.nan  # 2, 8 and 20 by group
    result = imputers.impute(pd.DataFrame({"group": np.repeat(list("abc"), 50), "x": x}), "mean")

    table = suppress_small_groups(fairness(result, "group")).table

    assert table["gaps"].isna().tolist() == [True, True, False]


@pytest.fixture(scope="module")
def clinic_result():
    """One person has sex X, and one has the diagnosis `kuru`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": ["X", *["F"] * 120, *["M"] * 79],
            "diagnosis": [*rng.choice(["flu", "cold", "gout"], 199), "kuru"],
            "is_smoker": [0, 1, 1, *[0] * 118, *[1] * 30, *[0] * 49],
            "site": ["north", "south"] * 100,
            "age": rng.normal(50, 9, 200),
            "mass": rng.normal(70, 9, 200),
            "died": rng.integers(2, size=200),
        }
    )
    frame.loc[::10, "age"] = np.nan
    return imputers.impute(frame, "bayes", m=2)


def test_total_does_not_give_the_size_of_a_one_person_group(clinic_result):
    table = suppress_small_groups(fairness(clinic_result, "sex")).table

    assert table["level"].tolist() == ["F"]


def test_blank_cells_do_not_show_which_values_a_small_group_lacks():
    x = np.random.default_rng(0).normal(size=151)
    x[1::5] = np.nan
    frame = pd.DataFrame({"group": ["z", *np.repeat(list("abc"), 50)], "x": x, "y": [np.nan, *x[1:] ** 2]})

    table = suppress_small_groups(fairness(imputers.impute(frame, "mean"), "group")).table

    assert table["gaps"].tolist() == [10] * 4


def test_one_person_level_and_group_are_absent_from_every_table(clinic_result):
    pooled = suppress_pooled_result(clinic_result.analyse(Descriptives(("age", "diagnosis"), "sex")))

    assert set(pooled.table["group"]) == {"All", "sex = F"}
    assert pooled.table["row"].nunique() == 3  # age, and two of the four diagnoses
    assert not any(text in repr(pooled) for text in ("kuru", "= X", "= M"))
    assert (pooled.tests, pooled.complete_cases) == ({}, None)


def test_small_count_behind_the_mean_of_a_binary_column_is_suppressed(clinic_result):
    analysis = Descriptives(("is_smoker", "mass"), "sex", where="sex != 'X'")

    table = suppress_pooled_result(clinic_result.analyse(analysis)).table

    assert table["estimate"].isna().groupby(table["variable"]).mean().to_dict() == {
        "is_smoker": 0.75,
        "mass": 0,
    }


def test_result_without_small_counts_is_unchanged(clinic_result):
    pooled = clinic_result.analyse(Descriptives(("age", "died"), "site"))

    assert suppress_pooled_result(pooled) is pooled


def test_survival_curve_of_a_small_group_is_omitted(clinic_result):
    pooled = suppress_pooled_result(clinic_result.analyse(KaplanMeier("mass", "died", "sex")))

    assert (
        set(pooled.curves["group"]) == set(pooled.table["group"]) == set(pooled.at_risk.index) == {"sex = F"}
    )


@seed(0)
@settings(max_examples=150, deadline=None)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=5), elements=st.integers(1, 40)))
def test_margins_determine_no_suppressed_cell(counts):
    is_suppressed = select_suppressed_cells(counts, *(np.zeros(size, bool) for size in counts.shape))

    assert is_suppressed[counts < 5].all()
    levels, groups = np.nonzero(is_suppressed)
    margins = np.vstack([levels == np.arange(5)[:, None], groups == np.arange(5)[:, None]]).astype(float)
    # A cell is determined if its unit vector is in the row space of the margin equations.
    assert ((np.linalg.pinv(margins) @ margins).diagonal() < 0.99).all()


def test_survival_curves_end_before_few_rows_are_at_risk(clinic_result):
    pooled = clinic_result.analyse(KaplanMeier("mass", "died", "site", times=[70, 88]))

    suppressed = suppress_pooled_result(pooled)

    assert pooled.curves["at_risk"].min() < 5 <= suppressed.curves["at_risk"].min()
    assert (
        suppressed.at_risk[88].isna().tolist() == pooled.at_risk[88].between(1, 4).tolist() != [False, False]
    )


def get_published_terms(result, analysis):
    return suppress_pooled_result(result.analyse(analysis)).table.index.tolist()


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("mass ~ age + sex", "gaussian", ["Intercept", "age"]),
        ("mass ~ age + C(sex, ref='X')", "gaussian", ["age"]),
        ("mass ~ 0 + sex", "gaussian", ["sex[F]"]),
        ("mass ~ age + I(sex == 'X')", "gaussian", ["age"]),
        ("mass ~ age + site", "gaussian", ["Intercept", "age", "site[T.south]"]),
        ("Surv(mass, died) ~ age + sex", "cox", ["age"]),
        ("sex == 'X' ~ age", "binomial", []),
        ("is_smoker ~ I(sex == 'M')", "binomial", []),
        ("is_smoker ~ mass + I(sex == 'M')", "binomial", ["Intercept", "mass", "I(sex == 'M')"]),
    ],
)
def test_coefficients_of_small_cells_are_omitted(clinic_result, formula, family, expected):
    assert get_published_terms(clinic_result, imputers.Regression(formula, family)) == expected


@pytest.mark.parametrize(
    "analysis",
    [
        imputers.Regression("y ~ a * b"),
        imputers.Regression("y ~ C(a, ref='r') * b"),
        imputers.Regression("y ~ 0 + a:b"),
        imputers.MarginalMeans("y ~ a * b", ("a", "b")),
    ],
)
def test_no_published_estimate_depends_on_the_outcome_of_a_one_row_cell(analysis):
    cells = [(a, b) for a in "pqr" for b in "uvw" if (a, b) != ("r", "v")]
    frame = pd.DataFrame([*cells * 8, ("r", "v"), ("p", "u")], columns=["a", "b"])
    frame["y"] = np.random.default_rng(0).normal(size=len(frame))
    changed_frame = frame.assign(y=frame["y"] + 50 * (frame.index == 64))

    estimates, changed_estimates = (
        suppress_pooled_result(imputers.impute(data, "mean", m=2).analyse(analysis)).table["estimate"]
        for data in (frame, changed_frame)
    )

    assert len(estimates) >= 2
    pd.testing.assert_series_equal(estimates, changed_estimates)


def test_equation_of_a_rare_outcome_level_is_omitted(clinic_result):
    terms = get_published_terms(clinic_result, imputers.Regression("sex ~ mass", "multinomial"))

    assert terms == []
    assert (
        len(get_published_terms(clinic_result, imputers.Regression("diagnosis ~ mass", "multinomial"))) == 2
    )


def test_marginal_means_lose_the_small_group_with_its_contrasts_and_test(clinic_result):
    pooled = suppress_pooled_result(clinic_result.analyse(imputers.MarginalMeans("mass ~ sex + site", "sex")))

    assert (pooled.means.index.tolist(), len(pooled.contrasts)) == (["sex = F"], 0)
    assert list(pooled.tests) == ["site"]
    assert "The table omits 5 estimates, for small groups of 'sex'." in pooled.notes


def test_correlations_with_a_rare_value_are_omitted():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    frame = frame.assign(x=frame["x"].mask(frame.index % 6 == 0), is_ill=(frame.index == 7).astype(int))
    result = imputers.impute(frame, "bayes", m=2)

    assert get_published_terms(result, imputers.Correlations(("x", "y", "is_ill"))) == ["x with y"]
    assert build_report_data(result).correlations.pairs == (("x", "y"),)


@pytest.mark.parametrize(
    "analysis",
    [
        imputers.Regression("mass ~ I(sex == 'X')"),
        imputers.MarginalMeans("mass ~ is_smoker", "is_smoker", where="sex == 'F'"),
        imputers.Correlations(("age", "is_smoker"), where="sex == 'F'"),
        KaplanMeier("mass", "is_smoker", where="sex == 'F'"),
    ],
)
def test_documents_render_an_analysis_that_is_wholly_suppressed(clinic_result, analysis):
    comparison = compare_pooled_results(analysis, {"bayes": clinic_result}, "bayes")

    manuscript = build_manuscript(MethodsParagraph(clinic_result), [ReportedAnalysis(comparison)])

    assert manuscript.analyses[0].pooled_comparison.pooled.table.empty
    assert "are suppressed" in render_manuscript(manuscript)
    assert comparison.pooled.title.split()[0] in report(clinic_result, pooled_comparison=comparison)


def test_counts_beside_median_survival_give_no_small_count():
    events = [*[1] * 2, *[0] * 28, *[1] * 15, *[0] * 16, *[1] * 38, *[0] * 2, *[1] * 25, *[0] * 25]
    frame = pd.DataFrame({"group": np.repeat(list("abcd"), [30, 31, 40, 50]), "died": events})
    frame["years"] = np.random.default_rng(0).exponential(size=len(frame))
    pooled = imputers.impute(frame, "mean", m=2).analyse(
        KaplanMeier("years", "died", "group", times=[0.2, 3])
    )

    suppressed = suppress_pooled_result(pooled)

    assert suppressed.medians["events"].isna().to_dict() == {"group = c": True, "group = d": True}
    assert suppressed.table["estimate"].isna().tolist() == [False, True, False, True]


def test_trial_loses_its_small_arms_and_the_effects_of_few_completers():
    arms = np.repeat(["placebo", "low", "mid", "high"], [20, 2, 10, 12])
    frame = pd.DataFrame({"subject": np.repeat(range(44), 3), "visit": [1, 2, 3] * 44, "arm": arms.repeat(3)})
    frame["score"] = np.random.default_rng(0).normal(size=len(frame))
    frame.loc[(frame["subject"] > 34) & (frame["visit"] == 3), "score"] = np.nan
    table = imputers.read(
        frame.to_csv(index=False).encode(),
        columns={"subject": {"structure": "cluster"}, "visit": {"structure": "time"}},
    )

    trial = suppress_trial(imputers.analyse_trial(table, "score", "arm", "placebo", m=2))

    assert set(trial.trajectories["arm"]) == {"placebo", "high"}
    assert set(trial.effects.index.get_level_values("term")) == {"arm: high vs placebo"}
    assert set(trial.effects.index.get_level_values("assumption")) == set(trial.trajectories["assumption"])
