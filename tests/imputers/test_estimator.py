"""The scikit-learn transformer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_set_output_transform_pandas,
    check_transformer_get_feature_names_out,
    check_transformer_get_feature_names_out_pandas,
)

import imputers
from imputers.errors import InvalidParameterError
from imputers.samples import SAMPLES
from tests.paths import FAULTS


@pytest.fixture
def pima():
    """The predictors, with zeros as missing values, and the outcome."""
    frame = pd.read_csv(SAMPLES["pima"].path)
    return frame[["glucose", "insulin", "mass"]].replace(0, np.nan), frame["diabetes"]


@pytest.mark.parametrize("method", ["knn", "mean", "regression", "indicator"])
def test_imputer_passes_the_estimator_checks(method):
    imputer = imputers.Imputer(method)
    check_estimator(imputer)
    check_set_output_transform_pandas("Imputer", imputer)
    check_transformer_get_feature_names_out("Imputer", imputer)
    check_transformer_get_feature_names_out_pandas("Imputer", imputer)


def test_imputer_works_in_a_grid_search(pima):
    pipeline = make_pipeline(imputers.Imputer(), LogisticRegression(max_iter=500)).set_output(
        transform="pandas"
    )
    grid = [
        {"imputer__method": ["indicator"]},
        {"imputer__params": [{"neighbours": 3}, {"plausible": False}]},
    ]

    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(*pima)

    assert search.cv_results_["mean_test_score"].min() > 0.72


def test_indicator_columns_of_an_array_are_named(pima):
    values = pima[0].to_numpy()
    imputer = imputers.Imputer("indicator").set_output(transform="pandas").fit(values)
    assert imputer.transform(values).columns[[0, -1]].tolist() == ["x0", "x2_was_missing"]


def test_transform_uses_training_statistics_and_matches_columns_by_name(mixed):
    imputer = imputers.Imputer("mean").fit(mixed[:40])

    imputed = imputer.transform(mixed[40:].iloc[:, ::-1])

    assert imputed.columns.equals(mixed.columns)
    np.testing.assert_allclose(imputed["weight"][mixed["weight"][40:].isna()], mixed["weight"][:40].mean())


def test_method_that_drops_rows_is_rejected(mixed):
    with pytest.raises(InvalidParameterError, match="listwise"):
        imputers.Imputer("listwise").fit(mixed)


@pytest.mark.parametrize("text_dtype", ["str", "category"])
def test_not_applicable_cells_get_a_constant_that_estimators_accept(text_dtype):
    frame = pd.read_csv(FAULTS / "no_garage.csv").astype({"garage_type": text_dtype})
    lacks_garage = frame["garage_area"] == 0
    imputer = imputers.Imputer().fit(frame)

    imputed, single_row = imputer.transform(frame), imputer.transform(frame[:1].assign(garage_type=np.nan))

    assert imputed.notna().all(axis=None)
    assert (imputed["garage_year"] == 0).equals(lacks_garage)
    assert (imputed["garage_type"] == "not applicable").equals(lacks_garage)
    assert single_row.iloc[0].tolist() == imputed.iloc[0].tolist()
    kept = imputer.set_params(keep_not_applicable=True).transform(frame)
    assert kept["garage_year"].isna().equals(lacks_garage)


def test_array_with_a_skip_pattern_and_a_checkbox_is_completed():
    rng = np.random.default_rng(0)
    has_car, is_checked = rng.random((2, 200)) < 0.5
    values = np.column_stack(
        [has_car, np.where(has_car, rng.normal(9, 1, 200), np.nan), np.where(is_checked, 1, np.nan)]
    )

    imputed = imputers.Imputer().fit_transform(values)

    np.testing.assert_array_equal(imputed, np.nan_to_num(values))
