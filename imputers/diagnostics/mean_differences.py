"""How rows in which a column is missing differ, in the other columns, from rows in which it is observed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri, stdtr, stdtrit

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.diagnostics.dependent_rows import Dependence
from imputers.diagnostics.group_missingness import format_group_label
from imputers.diagnostics.little import SIGNIFICANCE_LEVEL
from imputers.diagnostics.study_design import add_absent_rows
from imputers.formatting import format_names
from imputers.numerics.chunking import make_cache_chunks
from imputers.numerics.column_statistics import compute_mean_and_sd
from imputers.numerics.sampling import sample_indices
from imputers.numerics.threads import limit_blas_threads
from imputers.schema import Kind

MAX_TARGETS = 120
MAX_PAIRS = 200_000
MAX_CATEGORICAL_COLUMNS = 300
MAX_CLUSTERED_LEVELS = 30
MIN_GROUP_ROWS = 3
MAX_MARGIN_POINTS = 1500
MAX_MARGIN_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Differences:
    """The result of `differences`."""

    targets: list[str]
    """The incomplete columns that were examined."""
    pairs: pd.DataFrame
    """One row for each incomplete column `gap_in` and other `column` with enough rows, by ascending p-value.

    `effect` is the mean where `gap_in` is missing minus the mean where it is observed, in standard
    deviations; for a categorical column, it is that of the `level` whose proportion differs most. `low`,
    `high` and `p_value` are Bonferroni-corrected, so the intervals have 95% simultaneous coverage.
    """
    units: str | None = None
    """The independent units by which the standard errors are clustered; None if those are the rows."""

    @cached_property
    def clear(self) -> pd.DataFrame:
        """The rows of `pairs` that are statistically significant."""
        return self.pairs[self.pairs.p_value < SIGNIFICANCE_LEVEL]

    def get_pairs(self, name: str) -> pd.DataFrame:
        """Return the rows of `pairs` for the incomplete column `name`."""
        return self.pairs[self.pairs.gap_in == name]

    def reading(self, name: str) -> str:
        """Interpret the differences for the incomplete column `name`."""
        if self.get_pairs(name).empty:
            return f"Too few rows with and without a missing value in '{name}' have other values to compare."
        if related_columns := self.clear.column[self.clear.gap_in == name].tolist():
            return (
                f"Rows with a missing value in '{name}' differ clearly in "
                f"{format_names(related_columns, 5)}, which is evidence against MCAR. Keep such "
                "columns as predictors when you impute it."
            )
        return (
            f"No column differs clearly between rows with and without a missing value in '{name}'. "
            "Missingness may still depend on the missing values themselves, or on a variable that is not "
            "in the table."
        )


class _PairTests(NamedTuple):
    """Uncorrected two-sample tests. Every array has shape (targets, other columns)."""

    effect: Matrix
    std_error: Matrix
    df: Matrix
    p_value: Matrix
    """NaN if the pair has too few rows."""
    missing_row_count: Matrix
    level: np.ndarray
    tested_level_count: np.ndarray


def differences(data: TableLike, columns: Iterable[str] | None = None) -> Differences:
    """Compare the other columns between the rows in which a column is missing and those where it is observed.

    Numeric, date and ordinal columns get Welch's test, and nominal columns a chi-square test. In a table
    with clusters or time, both get a cluster-robust score test, within visits if there are any.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.
    columns : iterable of str, optional
        The incomplete columns to examine. The default is those with the most missing values, up to 120.

    Returns
    -------
    Differences
        With every comparison in `pairs`, and the significant ones in `clear`.

    Examples
    --------
    >>> import pandas as pd
    >>> import imputers
    >>> frame = pd.DataFrame({"age": [25, 40, 35, 70, 31, 44, 28, 66] * 5})
    >>> frame["income"] = [3.5, 4.5, 4.0, None] * 10
    >>> imputers.differences(frame).clear[["gap_in", "column", "rows_with_gap"]]
       gap_in column  rows_with_gap
    0  income    age             10
    """
    table = add_absent_rows(as_table(data))
    schema, dependence = table.schema, Dependence.from_table(table)
    max_targets = int(np.clip(MAX_PAIRS // len(schema), 1, MAX_TARGETS))
    targets = table.get_incomplete_columns()[:max_targets] if columns is None else schema.get_indices(columns)
    missing_mask, observed_mask = table.missing[:, targets], ~np.isnan(table.values[:, targets])
    ordered_columns = np.flatnonzero(np.isin(schema.kinds, [Kind.NUMBER, Kind.DATE, Kind.ORDERED]))
    nominal_columns = np.flatnonzero(schema.kinds == Kind.CATEGORY)[:MAX_CATEGORICAL_COLUMNS]
    # The products are small, and BLAS threads would spin while another job has the other cores.
    with limit_blas_threads(), np.errstate(divide="ignore", invalid="ignore"):
        if dependence:
            ordered_columns = np.setdiff1d(ordered_columns, dependence.design_columns)
            nominal_columns = np.setdiff1d(nominal_columns, dependence.design_columns)
            blocks = [
                _compare_clustered(dependence, table.values[:, ordered_columns], missing_mask, observed_mask)
            ]
            blocks += [
                _compare_clustered_levels(dependence, table, column, missing_mask, observed_mask)
                for column in nominal_columns.tolist()
            ]
        else:
            blocks = [_compare_means(table, ordered_columns, missing_mask, observed_mask)]
            blocks += _compare_nominal_columns(table, nominal_columns, missing_mask, observed_mask)
    all_tests = _PairTests(*(np.concatenate(arrays, axis=1) for arrays in zip(*blocks, strict=True)))
    target_indices, other_indices = np.nonzero(np.isfinite(all_tests.p_value))
    tests = _PairTests(*(array[target_indices, other_indices] for array in all_tests))

    pair_count = len(target_indices)
    tail_probability = SIGNIFICANCE_LEVEL / 2 / max(pair_count, 1) / tests.tested_level_count
    quantiles = np.where(np.isinf(tests.df), ndtri(tail_probability), stdtrit(tests.df, tail_probability))
    margins = -tests.std_error * quantiles
    names = np.array(schema.names, dtype=object)
    pairs = pd.DataFrame(
        {
            "gap_in": names[targets[target_indices]],
            "column": names[np.concatenate([ordered_columns, nominal_columns])[other_indices]],
            "level": tests.level,
            "effect": tests.effect,
            "low": tests.effect - margins,
            "high": tests.effect + margins,
            "p_value": np.minimum(tests.p_value * pair_count, 1.0),
            "rows_with_gap": tests.missing_row_count.astype(int),
        }
    )
    order = np.lexsort((-np.abs(tests.effect), tests.p_value))
    return Differences(
        schema.get_names(targets),
        pairs.iloc[order].reset_index(drop=True),
        dependence.description if dependence else None,
    )


def _compare_clustered(
    dependence: Dependence, values: Matrix, missing_mask: Mask, observed_mask: Mask
) -> _PairTests:
    """Run a cluster-robust score test for each target and each column of `values`."""
    effect, std_error, counts = dependence.compute_slopes(values, missing_mask, observed_mask)
    is_testable = (counts.min(axis=0) >= MIN_GROUP_ROWS) & (std_error > 1e-9)
    return _PairTests(
        effect=effect,
        std_error=std_error,
        df=np.full(effect.shape, np.inf),
        p_value=np.where(is_testable, chdtrc(1, (effect / std_error) ** 2), np.nan),
        missing_row_count=counts[0],
        level=np.full(effect.shape, "", dtype=object),
        tested_level_count=np.ones(effect.shape),
    )


def _compare_clustered_levels(
    dependence: Dependence, table: Table, column: int, missing_mask: Mask, observed_mask: Mask
) -> _PairTests:
    """For each target, test the frequent level that differs most, corrected for that selection."""
    values = table.values[:, [column]]
    level_counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=1)
    # The two levels of a binary column are one test.
    level_count = np.count_nonzero(level_counts)
    levels = np.argsort(-level_counts, kind="stable")[
        : min(level_count, MAX_CLUSTERED_LEVELS) if level_count > 2 else 1
    ]
    indicators = np.where(np.isnan(values), np.nan, values == levels)
    tests = _compare_clustered(dependence, indicators, missing_mask, observed_mask)
    # A level that the smaller group is expected to lack has scores of one sign only.
    smaller_counts = np.minimum(
        tests.missing_row_count, (observed_mask & ~np.isnan(values)).sum(axis=0)[:, None]
    )
    proportions = level_counts[levels] / level_counts.sum()
    is_testable = np.minimum(proportions, 1 - proportions) * smaller_counts >= MIN_GROUP_ROWS
    labels = [
        format_group_label(table.schema, column, level) if level_count else "" for level in levels.tolist()
    ]
    tests = tests._replace(
        p_value=np.where(is_testable, tests.p_value * len(levels), np.nan),
        level=np.broadcast_to(np.array(labels, dtype=object), tests.level.shape),
        tested_level_count=tests.tested_level_count * len(levels),
    )
    best_levels = np.nan_to_num(tests.p_value, nan=np.inf).argmin(axis=1)[:, None]
    return _PairTests(*(np.take_along_axis(array, best_levels, axis=1) for array in tests))


def _compare_means(table: Table, columns: Index, missing_mask: Mask, observed_mask: Mask) -> _PairTests:
    """Run Welch's test for each target and each of `columns`."""
    row_count, target_count = missing_mask.shape
    centre, scale = (statistic[columns] for statistic in compute_mean_and_sd(table.values))
    totals = np.zeros((2 * target_count, 3 * len(columns)))
    for rows in make_cache_chunks((row_count, len(columns)), min_rows=64):
        standardised = (table.values[rows, columns] - centre) / scale
        has_value = ~np.isnan(standardised)
        standardised = np.fmax(standardised, 0) + np.fmin(standardised, 0)  # NaN becomes 0
        group_indicators = np.hstack([missing_mask[rows], observed_mask[rows]]).T.astype(float)
        totals += group_indicators @ np.hstack([has_value, standardised, standardised * standardised])
    # Each has shape (2, targets, columns): the rows where the target is missing, then observed.
    counts, sums, squares = totals.reshape(2, target_count, 3, len(columns)).transpose(2, 0, 1, 3)
    means, scatter = sums / counts, (squares - sums**2 / counts).clip(0)
    pooled_sd = np.sqrt(scatter.sum(axis=0) / (counts.sum(axis=0) - 2)).clip(1e-3)
    # A small group gets at least the pooled variance, because a few equal values would otherwise give 0.
    mean_variances = np.maximum(scatter / (counts - 1), (counts < 30) * pooled_sd**2).clip(1e-12) / counts
    std_error = np.sqrt(mean_variances.sum(axis=0))
    df = mean_variances.sum(axis=0) ** 2 / (mean_variances**2 / (counts - 1)).sum(axis=0)
    difference = means[0] - means[1]
    total_scatter = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / counts.sum(axis=0)
    is_testable = (counts.min(axis=0) >= MIN_GROUP_ROWS) & (total_scatter > 1e-9)
    return _PairTests(
        effect=difference / pooled_sd,
        std_error=std_error / pooled_sd,
        df=df,
        p_value=np.where(is_testable, 2 * stdtr(df, -np.abs(difference) / std_error), np.nan),
        missing_row_count=counts[0],
        level=np.full(df.shape, "", dtype=object),
        tested_level_count=np.ones(df.shape),
    )


def _compare_nominal_columns(
    table: Table, columns: Index, missing_mask: Mask, observed_mask: Mask
) -> list[_PairTests]:
    if not len(columns):
        return []
    # Counting the rows in which a target is empty, and subtracting, visits far fewer than counting the rest.
    row_groups = [np.flatnonzero(rows) for mask in (missing_mask, ~observed_mask) for rows in mask.T]
    blocks = []
    for column in columns.tolist():
        level_count = max(len(table.schema.levels[column]), 1)
        codes = np.nan_to_num(table.values[:, column], nan=level_count).astype(np.intp)
        group_counts = [np.bincount(codes[rows], minlength=level_count + 1) for rows in row_groups]
        counts = np.array(group_counts, dtype=float).reshape(2, missing_mask.shape[1], level_count + 1)
        counts[1] = np.bincount(codes, minlength=level_count + 1) - counts[1]
        blocks.append(_compare_proportions(table, column, counts[:, :, :-1]))
    return blocks


def _compare_proportions(table: Table, column: int, counts: np.ndarray) -> _PairTests:
    """For each target, test the level whose proportion differs most, corrected for that selection.

    `counts` has shape (2, targets, levels): the rows where the target is missing, then observed. The test is
    chi-square with Yates's correction, among levels expected at least three times in each group.
    """
    group_sizes = counts.sum(axis=2, keepdims=True)
    proportions = counts.sum(axis=0) / group_sizes.sum(axis=0)
    effect_variance = (1 / group_sizes).sum(axis=0)
    is_testable = np.minimum(proportions, 1 - proportions) * group_sizes.min(axis=0) >= MIN_GROUP_ROWS
    sds = np.sqrt(proportions * (1 - proportions))
    effects = (counts[0] / group_sizes[0] - counts[1] / group_sizes[1]) / sds
    corrected_effects = (np.abs(effects) - effect_variance / 2 / sds).clip(1e-9)
    z_scores = np.where(is_testable, corrected_effects / np.sqrt(effect_variance), -1.0)

    best_levels = z_scores.argmax(axis=1)[:, None]
    z_score, effect = (np.take_along_axis(matrix, best_levels, axis=1) for matrix in (z_scores, effects))
    # The two levels of a binary column are one test.
    tested_level_count = np.where((proportions > 0).sum(axis=1) > 2, is_testable.sum(axis=1), 1).clip(1)[
        :, None
    ]
    labels = [
        format_group_label(table.schema, column, level) if is_tested else ""
        for level, is_tested in zip(best_levels.ravel().tolist(), (z_score > 0).flat, strict=True)
    ]
    return _PairTests(
        effect=effect,
        std_error=np.maximum(np.abs(effect) / z_score.clip(1), np.sqrt(effect_variance)),
        df=np.full(effect.shape, np.inf),
        p_value=np.where(z_score > 0, chdtrc(1, z_score**2) * tested_level_count, np.nan),
        missing_row_count=group_sizes[0],
        level=np.array(labels, dtype=object)[:, None],
        tested_level_count=tested_level_count,
    )


@dataclass(frozen=True, eq=False)
class Margin:
    """One column of a pair, split by whether the other is missing. Values are sampled in a long table."""

    name: str
    kind: Kind
    levels: list[str]
    paired_values: Vector
    """Its values in the rows where the other column is observed."""
    unpaired_values: Vector
    """Its values in the rows where the other column is missing."""
    unpaired_count: int
    quartiles: Matrix
    """The five-number summaries of all paired values and all unpaired values; NaN if there are none."""

    @property
    def jitter(self) -> float:
        """The maximum displacement of points against overplotting; 0 unless the column is discrete."""
        if self.levels:
            return 0.25
        steps = np.diff(np.unique(np.concatenate([self.paired_values, self.unpaired_values])))
        return 0.1 * float(steps.min()) if 0 < len(steps) < 12 else 0.0


@dataclass(frozen=True, eq=False)
class Margins:
    x: Margin
    y: Margin
    both_observed_count: int
    both_missing_count: int


def compute_margins(data: TableLike, x: str, y: str) -> Margins:
    """Compute the data for a margin plot of the columns `x` and `y`."""
    table = as_table(data)
    schema = table.schema
    x_column, y_column = columns = schema.get_indices([x, y]).tolist()
    is_paired = ~np.isnan(table.values[:, columns]).any(axis=1)

    def build_margin(column: int, other_column: int) -> Margin:
        values = table.values[:, column]
        paired, unpaired = values[is_paired], values[table.missing[:, other_column] & ~np.isnan(values)]
        level_count = min(len(schema.levels.get(column, ())), MAX_MARGIN_LEVELS)
        quartiles = [
            np.quantile(group, np.linspace(0, 1, 5)) if len(group) else np.full(5, np.nan)
            for group in (paired, unpaired)
        ]
        return Margin(
            name=schema.names[column],
            kind=schema.get_kind(column),
            levels=[format_group_label(schema, column, code) for code in range(level_count)],
            paired_values=paired[sample_indices(len(paired), MAX_MARGIN_POINTS)],
            unpaired_values=unpaired[sample_indices(len(unpaired), MAX_MARGIN_POINTS)],
            unpaired_count=len(unpaired),
            quartiles=np.array(quartiles),
        )

    return Margins(
        x=build_margin(x_column, y_column),
        y=build_margin(y_column, x_column),
        both_observed_count=int(is_paired.sum()),
        both_missing_count=int(table.missing[:, columns].all(axis=1).sum()),
    )
