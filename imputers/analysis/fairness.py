"""Compares missingness and imputation error across the levels of a group column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.analysis.holdout.masking import create_holdout
from imputers.analysis.holdout.scoring import HoldoutPredictions
from imputers.arrays import Index, Vector
from imputers.catalog import follows_row_order
from imputers.data.table import Table
from imputers.diagnostics.study_design import expand_table
from imputers.errors import ImputationError, InvalidParameterError
from imputers.events import Progress
from imputers.formatting import format_percent
from imputers.numerics.sampling import sample_indices
from imputers.result import Imputation
from imputers.rules.application import apply_rules

MIN_GROUP_SIZE = 30
MIN_HOLDOUT_COUNT = 5
MAX_SUGGESTED_LEVELS = 30
MAX_SUGGESTED_NUMERIC_LEVELS = 12
MAX_LEVELS = 60
MAX_COLUMNS = 30
MAX_SAMPLED_ROWS = 2000
MIN_DISPARITY_RATIO = 1.5
MIN_DISPARITY_Z_SCORE = 3
MISSING_GROUP_LABEL = "(group missing)"


@dataclass(frozen=True, eq=False)
class Fairness:
    group: str
    table: pd.DataFrame
    """One row per column and level: column, level, rows, small, gaps (the missing count), missing (the
    fraction), hidden (the number of holdout cells), error, error_se, before, after, shift and measure.

    `error` is the RMSE, or for a category the misclassification rate. `before` and `after` are the mean, or
    the proportion of the column's mode, as `measure` says.
    """
    notes: tuple[str, ...]

    @property
    def disparities(self) -> list[str]:
        """A sentence for each significant difference between groups that are not small."""
        table = self.table[~self.table["small"] & (self.table["level"] != MISSING_GROUP_LABEL)]
        return [
            sentence
            for _, column_table in table.groupby("column", sort=False)
            for sentence in _describe_disparities(column_table, self.group)
        ]


def fairness(result: Imputation, group: str, progress: Progress | None = None) -> Fairness:
    """Compute the missing fraction, imputation error and change of the mean in each level of a column.

    Parameters
    ----------
    result : Imputation
        Its recipe is run again on a holdout, to measure the error.
    group : str
        A column with at most 60 distinct values. Rows in which it is missing form one more level.
    progress : callable, optional
        Called with the completed fraction and a status message.

    Returns
    -------
    Fairness
        With `table` (one row per incomplete column and level), `disparities` and `notes`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path), "mean")
    >>> fairness(result, "Month").table.query("column == 'Ozone'")["gaps"].tolist()
    [5, 21, 5, 5, 1]
    """
    table, schema, recipe = result.table, result.table.schema, result.recipe
    group_codes, group_labels = _encode_groups(table, group)
    expanded, source_rows = (table, None) if result.added_rows is None else expand_table(table)
    row_groups = group_codes if source_rows is None else group_codes[source_rows]
    columns = [
        column for column in expanded.get_incomplete_columns().tolist() if schema.names[column] != group
    ]
    if not columns:
        raise InvalidParameterError(
            f"No column other than '{group}' has values to impute, so there is nothing to compare by group."
        )
    notes = [f"A group of fewer than {MIN_GROUP_SIZE} rows is marked small: its figures are mostly noise."]
    predictions = None
    try:
        holdout = create_holdout(
            apply_rules(table, recipe.rules).table,
            recipe.seed,
            preserve_row_order=follows_row_order(recipe),
            strata=group_codes,
        )
        predictions = HoldoutPredictions.from_recipe(holdout, recipe, 1, progress)
        notes += holdout.notes
    except ImputationError as error:
        notes.append(f"The imputation error could not be measured. {error}")

    group_sizes, column_tables = np.bincount(row_groups), []
    for column in columns[:MAX_COLUMNS]:
        missing_counts = np.bincount(row_groups, expanded.missing[:, column]).astype(int)
        statistics = {
            "column": schema.names[column],
            "level": group_labels,
            "rows": group_sizes,
            "small": group_sizes < MIN_GROUP_SIZE,
            "gaps": missing_counts,
            "missing": missing_counts / group_sizes,
            **_compute_errors(predictions, column, group_codes),
            **_compute_mean_shifts(result, column, group_codes),
        }
        column_tables.append(pd.DataFrame(statistics))
    return Fairness(group, pd.concat(column_tables, ignore_index=True), tuple(notes))


def get_group_columns(table: Table) -> list[str]:
    """Return the columns with few enough distinct values to be groups: categories first, then numbers."""
    schema = table.schema
    sorted_values = np.sort(table.values[sample_indices(table.shape[0], MAX_SAMPLED_ROWS)], axis=0)
    distinct_counts = (np.diff(sorted_values, axis=0) > 0).sum(axis=0) + 1
    is_varying = distinct_counts > 1
    categorical = np.flatnonzero(
        schema.is_categorical & is_varying & (distinct_counts <= MAX_SUGGESTED_LEVELS)
    )
    numeric = np.flatnonzero(
        schema.is_numeric & is_varying & (distinct_counts <= MAX_SUGGESTED_NUMERIC_LEVELS)
    )
    return schema.get_names([*categorical, *numeric])


def _encode_groups(table: Table, group: str) -> tuple[Index, list[str]]:
    """Return each row's group code, and the label of each code."""
    column = table.schema.get_index(group)
    values, codes = np.unique(table.values[:, column], return_inverse=True)
    if len(values) > MAX_LEVELS:
        raise InvalidParameterError(
            f"`group` must have at most {MAX_LEVELS} distinct values; '{group}' has {len(values):,}."
        )
    labels = [
        MISSING_GROUP_LABEL if np.isnan(value) else table.schema.describe_value(column, value)
        for value in values.tolist()
    ]
    return codes, labels


def _compute_group_means(
    codes: Index, values: Vector, group_count: int, weights: Vector | None = None
) -> Vector:
    """Return the mean of the observed values in each group; NaN for a group with none."""
    weights = ~np.isnan(values) * (1.0 if weights is None else weights)
    total_weights = np.bincount(codes, weights, group_count)
    weighted_sums = np.bincount(codes, weights * np.nan_to_num(values), group_count)
    return weighted_sums / np.where(total_weights > 0, total_weights, np.nan)


def _compute_errors(
    predictions: HoldoutPredictions | None, column: int, group_codes: Index
) -> dict[str, Vector | Index | float]:
    if predictions is None:
        return {"hidden": 0, "error": np.nan, "error_se": np.nan}
    holdout, group_count = predictions.holdout, int(group_codes.max()) + 1
    cell_mask = holdout.columns == column
    rows = holdout.source_rows[holdout.rows[cell_mask]]
    losses, cell_codes = predictions.compute_squared_errors()[cell_mask], group_codes[rows]
    holdout_counts = np.bincount(group_codes[np.unique(rows)], minlength=group_count)
    errors = _compute_group_means(cell_codes, losses, group_count)
    errors[holdout_counts < MIN_HOLDOUT_COUNT] = np.nan
    loss_variances = _compute_group_means(cell_codes, (losses - errors[cell_codes]) ** 2, group_count)
    std_errors = np.sqrt(loss_variances / np.maximum(holdout_counts - 1, 1))
    if not holdout.table.schema.is_categorical[column]:
        # From MSE to RMSE, with the delta method for the standard error.
        errors = np.sqrt(errors)
        std_errors /= np.maximum(2 * errors, 1e-300)
    return {"hidden": holdout_counts, "error": errors, "error_se": std_errors}


def _compute_mean_shifts(result: Imputation, column: int, group_codes: Index) -> dict[str, Vector | str]:
    schema, group_count, measure = result.table.schema, int(group_codes.max()) + 1, "mean"
    original_values = result.table.values[:, column]
    imputed_values = result.imputed_values[:, result.missing_index.get_slice(column)]
    if schema.is_categorical[column]:
        mode = int(np.bincount(original_values[~np.isnan(original_values)].astype(np.intp)).argmax())
        original_values, imputed_values = (
            np.where(np.isnan(values), np.nan, values == mode) for values in (original_values, imputed_values)
        )
        measure = f"share of '{schema.describe_value(column, mode)}'"
    rows = np.arange(len(group_codes)) if result.source_rows is None else result.source_rows
    completed_values = original_values[rows]
    completed_values[result.missing_index.get_rows(column)] = imputed_values.mean(axis=0)
    if column in result.dropped_columns:
        completed_values[:] = np.nan
    row_weights = result.get_row_weights(np.arange(len(rows)))
    means_before = _compute_group_means(group_codes, original_values, group_count)
    means_after = _compute_group_means(group_codes[rows], completed_values, group_count, row_weights)
    return {
        "before": means_before,
        "after": means_after,
        "shift": means_after - means_before,
        "measure": measure,
    }


def _describe_disparities(column_table: pd.DataFrame, group: str) -> list[str]:
    """Compare the two extreme groups of one column, on the missing fraction and on the error."""
    missing_fractions = column_table["missing"]
    column_table = column_table.assign(
        missing_se=np.sqrt(missing_fractions * (1 - missing_fractions) / column_table["rows"])
    )
    sentences = []
    for metric, predicate, format_metric in (
        ("missing", "is missing more often", format_percent),
        ("error", "is imputed with more error", "{:.3g}".format),
    ):
        ranked = column_table.dropna(subset=metric).sort_values(metric)
        if len(ranked) < 2:
            continue
        lowest, highest = ranked.iloc[0], ranked.iloc[-1]
        std_error = np.hypot(lowest[f"{metric}_se"], highest[f"{metric}_se"])
        is_significant = highest[metric] - lowest[metric] > MIN_DISPARITY_Z_SCORE * std_error
        if is_significant and highest[metric] > MIN_DISPARITY_RATIO * lowest[metric]:
            sentences.append(
                f"'{highest['column']}' {predicate} where {group} is {highest['level']} "
                f"({format_metric(highest[metric])}) than where it is {lowest['level']} "
                f"({format_metric(lowest[metric])})."
            )
    return sentences
