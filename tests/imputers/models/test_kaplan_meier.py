import numpy as np
import pytest
from pytest import approx

import imputers
from imputers import KaplanMeier
from imputers.errors import InvalidParameterError
from imputers.models.pooling import PoolingError
from viz.pooling import plot_survival_curves

ANALYSIS = KaplanMeier("months", "died", by="group", times=(3, 10))


def test_single_dataset_matches_survfit_and_survdiff(model_datasets, model_references):
    expected = model_references["curves"]

    pooled = ANALYSIS.fit(model_datasets)

    for column, name in {
        "estimate": "surv",
        "std_error": "std.err",
        "ci_low": "lower",
        "ci_high": "upper",
    }.items():
        assert pooled.table[column].iloc[:6].tolist() == approx(expected[name], rel=1e-5)
    assert pooled.at_risk[[3, 10]].to_numpy().ravel().tolist() == expected["n.risk"]
    assert pooled.medians[["median", "ci_low", "ci_high"]].to_numpy().tolist() == expected["medians"]
    assert 2 * pooled.tests["Log-rank"].statistic == approx(expected["chi_square"], rel=1e-5)


def test_weighted_curves_match_survfit(model_frame, make_datasets, model_references):
    expected = model_references["weighted_curves"]

    table = ANALYSIS.fit(make_datasets(model_frame, w="weight", clinic="cluster")).table.iloc[:6]

    assert table["estimate"].tolist() == approx(expected["surv"], rel=1e-5)
    assert (table["std_error"] * np.sqrt(23 / 24)).tolist() == approx(expected["std.err"], rel=1e-4)


def test_robust_log_rank_test_is_close_to_the_exact_one(model_datasets):
    robust_test = KaplanMeier("months", "died", by="ill", robust=True).fit(model_datasets).tests["Log-rank"]

    expected = KaplanMeier("months", "died", by="ill").fit(model_datasets).tests["Log-rank"]
    assert robust_test.statistic == approx(expected.statistic, rel=0.2)


def test_curves_are_pooled_by_rubins_rules(model_frame, make_datasets):
    frames = [model_frame, model_frame.assign(group=np.roll(model_frame["group"], 1))]
    fits = [ANALYSIS.fit(make_datasets(frame)).table.iloc[0] for frame in frames]
    expected = imputers.pool_scalar(
        [fit["estimate"] for fit in fits], [fit["std_error"] ** 2 for fit in fits]
    )

    pooled = ANALYSIS.fit(make_datasets(*frames))

    row = pooled.table.iloc[0]
    assert [row["estimate"], row["std_error"]] == approx([expected.estimate, expected.std_error])
    point = pooled.curves.set_index(["group", "time"]).loc["group = a", 3]
    assert point[["survival", "ci_low"]].tolist() == approx(row[["estimate", "ci_low"]].tolist())
    assert [trace.name for trace in plot_survival_curves(pooled).data if trace.name] == list(
        pooled.medians.index
    )


def test_survival_after_the_last_follow_up_is_unknown(model_frame, make_datasets):
    months = model_frame["months"]
    frame = model_frame.assign(months=months.clip(upper=3), died=model_frame["died"] * (months < 3))

    pooled = KaplanMeier("months", "died", times=4).fit(make_datasets(frame))

    assert np.isnan([pooled.table["estimate"].item(), pooled.medians["median"].item()]).all()
    assert "not reached" in repr(pooled)


def test_invalid_input_error_names_the_cause(model_datasets):
    with pytest.raises(PoolingError, match="no events"):
        KaplanMeier("months", "died", where="died == 0").fit(model_datasets)
    with pytest.raises(InvalidParameterError, match="Did you mean 'died'"):
        KaplanMeier("months", "dead").fit(model_datasets)
    with pytest.raises(InvalidParameterError, match="`times`"):
        KaplanMeier("months", "died", times="soon")
