"""The shortlists of columns that have too few observed values for all their predictors."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events.engine import PredictorsShortlisted


def make_wide_frame(row_count):
    """Twenty predictors, of which x3 determines y. Every fourth y is missing."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 20))).add_prefix("x")
    return frame.assign(y=(frame["x3"] + rng.normal(size=row_count) / 10).mask(frame.index % 4 == 0))


def get_named_shortlists(result):
    schema = result.schema
    return {schema.names[column]: set(schema.get_names(used)) for column, used in result.shortlists.items()}


def get_shortlist_events(result):
    return [event for event in result.events if isinstance(event, PredictorsShortlisted)]


@pytest.mark.parametrize("iterations", [None, 2], ids=["univariate", "chained"])
def test_shortlist_has_the_predictors_that_were_used(iterations):
    frame = make_wide_frame(24)

    result = imputers.impute(frame, "regression", iterations=iterations)

    [event] = get_shortlist_events(result)
    assert (event.observed_count, event.selected_count, event.candidate_count) == (18, 6, 20)
    assert get_named_shortlists(result) == {"y": set(event.predictor_names)}
    assert "x3" in event.predictor_names
    expected = imputers.impute(frame[[*event.predictor_names, "y"]], "regression").imputed_values
    np.testing.assert_allclose(result.imputed_values, expected)


def test_no_shortlist_when_every_predictor_is_used():
    assert imputers.impute(make_wide_frame(200), "regression").shortlists == {}


def test_shortlist_with_groups_has_the_predictors_that_every_group_used():
    frame = make_wide_frame(48).assign(group=np.repeat(["a", "b"], 24))

    result = imputers.impute(frame, "regression", by="group")

    first, second = (set(event.predictor_names) for event in get_shortlist_events(result))
    assert get_named_shortlists(result) == {"y": first & second}


def test_shortlist_of_new_rows_uses_their_column_order():
    frame = make_wide_frame(24)
    expected = get_named_shortlists(imputers.impute(frame, "regression"))

    result = imputers.fit(frame, imputers.Recipe(method="regression")).fill(frame.iloc[:, ::-1])

    assert get_named_shortlists(result) == expected


def test_table_with_more_columns_than_rows_is_imputed(cases):
    result = imputers.impute(imputers.read(cases / "wide_120_columns.csv"))
    assert result.imputed_count == 72
    assert len(get_shortlist_events(result)) == len(result.shortlists) >= 31


@pytest.mark.parametrize(("selection", "expected"), [("partial", True), ("marginal", False)])
def test_treatment_is_selected_beside_many_correlated_covariates(selection, expected):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(140, 55)) + rng.normal(size=(140, 1))).add_prefix("x")
    frame["arm"] = np.arange(140) % 2
    y = frame["arm"] + frame.iloc[:, :10].sum(axis=1) / 3 + rng.normal(size=140)

    result = imputers.run(
        frame.assign(y=y.mask(frame.index % 5 < 2)), imputers.Recipe(predictor_selection=selection)
    )

    assert ("arm" in get_named_shortlists(result)["y"]) == expected
