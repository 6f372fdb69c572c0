"""Permutation importance of each column for a target, before and after imputation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.analysis.holdout.masking import get_row_budget, select_rows
from imputers.analysis.prediction import gap_weights
from imputers.analysis.prediction_target import adapt_recipe, get_predictor_mask, mask_target
from imputers.analysis.predictive_models import Target, fit_boosted, limit_to_one_thread, select_features
from imputers.arrays import Index, Matrix, Vector
from imputers.encoding import Encoding
from imputers.engine.api import run
from imputers.errors import InvalidParameterError
from imputers.recipe import Recipe, Step
from imputers.result import Imputation
from imputers.schema import Schema

MAX_ROWS = 3000
MAX_COLUMNS = 40
MAX_PERMUTATIONS = 10
FOLD_COUNT = 3


@dataclass(frozen=True, eq=False)
class Importance:
    target: str
    table: pd.DataFrame
    """By column, most important first: missing, before, before_error, after, after_error, down_weighted."""
    notes: tuple[str, ...]


def importance(result: Imputation, target: str, seed: int = 0) -> Importance:
    """Compute each column's permutation importance (Breiman 2001), before and after imputation.

    The importance is the proportion of the target's variation that boosted trees no longer predict in unseen
    rows when the column is permuted. Before imputation, the trees handle the missing values themselves.
    The rows are imputed again without the target, which would otherwise leak into the imputed values.

    Parameters
    ----------
    result : Imputation
        From a method that keeps every row. Its recipe is used.
    target : str
        The column to predict.
    seed : int
        Seeds the row sample, the folds and the permutations.

    Returns
    -------
    Importance
        In its `table`, down_weighted is the importance after imputation times the observed fraction.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path), "mean")
    >>> sorted(importance(result, "Temp").table.index[:2])
    ['Month', 'Ozone']
    """
    table, schema = result.table, result.table.schema
    response = Target.from_table(table, target, get_row_budget(table.shape[1], MAX_ROWS), seed)
    recipe = adapt_recipe(table, _replace_analysis_methods(result.recipe), target)
    imputation = run(mask_target(table, target, response.rows), recipe)
    if imputation.source_rows is not None:
        raise InvalidParameterError(
            "`result` drops or repeats rows, so the importance before and after imputation would describe "
            "different rows. Choose a method that keeps every row."
        )
    values = table.values[response.rows]
    predictors = np.flatnonzero(get_predictor_mask(select_rows(table, response.rows), target))
    columns = select_features(values, response.outcomes, predictors, MAX_COLUMNS)

    missing_fractions = 1 - gap_weights(table).to_numpy()[columns]
    scores = pd.DataFrame({"missing": missing_fractions}, index=schema.get_names(columns))
    with limit_to_one_thread():
        scores["before"], scores["before_error"] = _compute_importance(
            values, schema, columns, response, seed
        )
        values[:, columns] = imputation.take_completed(np.arange(len(values)), columns)
        scores["after"], scores["after_error"] = _compute_importance(
            values, imputation.schema, columns, response, seed
        )
    scores["down_weighted"] = scores["after"] * (1 - scores["missing"])

    notes = [
        f"From {len(response.rows):,} rows that have '{target}', imputed once by {recipe.method} without it."
    ]
    if len(columns) < len(predictors):
        notes.append(f"These are the {len(columns)} of {len(predictors):,} columns most correlated with it.")
    return Importance(target, scores.sort_values("after", ascending=False, kind="stable"), tuple(notes))


def _replace_analysis_methods(recipe: Recipe) -> Recipe:
    """Use the default method wherever a step imputes for a formula, which may name the target."""
    main_step, *column_steps = (
        Step(Recipe().method) if step.params.get("formula") else step for step in recipe.steps
    )
    per_column = dict(zip(recipe.per_column, column_steps, strict=True))
    return recipe.replace(method=main_step.method, params=main_step.params, per_column=per_column)


def _compute_importance(
    values: Matrix, schema: Schema, columns: Index, response: Target, seed: int
) -> tuple[Vector, Vector]:
    """Return each column's importance and its standard error."""
    encoding = Encoding.fit(values, schema, columns, include_reference_level=True)
    x, y = encoding.encode(values), response.outcomes
    rng = np.random.default_rng([seed, 8])
    permutation_count = max(1, min(MAX_PERMUTATIONS, MAX_ROWS // len(x)))
    loss_increases = np.empty((len(x), len(columns)))
    for test_mask in response.assign_folds(FOLD_COUNT, seed) == np.arange(FOLD_COUNT)[:, None]:
        predict = fit_boosted(x[~test_mask], y[~test_mask])
        test_x = np.tile(x[test_mask], (permutation_count, 1))
        test_y = np.tile(y[test_mask], (permutation_count, 1))
        baseline_losses = ((predict(test_x) - test_y) ** 2).sum(axis=1)
        for position, column in enumerate(columns.tolist()):
            permuted_x, features = test_x.copy(), encoding.get_feature_slice(column)
            permuted_x[:, features] = rng.permutation(test_x[:, features])
            increases = ((predict(permuted_x) - test_y) ** 2).sum(axis=1) - baseline_losses
            loss_increases[test_mask, position] = increases.reshape(permutation_count, -1).mean(axis=0)
    # A permuted value has twice the squared error of the mean.
    loss_increases /= 2 * y.var(axis=0).sum()
    return loss_increases.mean(axis=0), loss_increases.std(axis=0) / np.sqrt(len(x))
