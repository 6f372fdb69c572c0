"""Masks observed cells in the pattern of the missing values, so that imputations can be scored on them.

The holdout reproduces three properties of the missing values: the covariates of their rows, the columns that
are missing together, and runs down a column. In a table with clusters or time, a run
is a real run's length, a dropout tail or a whole cluster. It cannot reproduce missingness not at random.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from imputers.analysis.holdout.missing_runs import MissingRuns, expand_runs, sample_structured_rows
from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.data.appended_columns import compute_appended_columns
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.diagnostics.run_limits import MAX_HOLDOUT_ROWS, MAX_RUN_FRACTION, compute_masked_fraction
from imputers.diagnostics.study_design import (
    SERIES_DESIGNS,
    encode_units,
    expand_table,
    get_cluster_codes,
    is_cluster_level,
    select_rows,
    sort_rows,
)
from imputers.encoding import Encoding
from imputers.errors import ImputationError
from imputers.formatting import format_count
from imputers.numerics.linear.logistic import fit_logistic
from imputers.numerics.sampling import sample_blocks, sample_indices
from imputers.numerics.weighted_statistics import compute_correlations

MAX_ROWS = MAX_HOLDOUT_ROWS
MAX_CELLS = 2_000_000
MAX_COLUMNS = 200
MAX_PATTERN_ROWS = 1000
MIN_OBSERVED_COUNT = 5
MAX_MASKING_PROBABILITY = 0.6
MIN_MASKED_COUNT = 50
TARGET_CELL_COUNT = 4000
MAX_REPEATS = 10
MAX_MISSINGNESS_PREDICTORS = 6
ROW_BLOCK_COUNT = 10


@dataclass(frozen=True, eq=False)
class Holdout:
    """The holdout cells of all repeats. `rows`, `columns` and `repeat_indices` are parallel arrays."""

    table: Table
    """The sampled rows, with no cell masked."""
    source_rows: Index
    """For each row of `table`, its index in the full table; for an absent row, that of its template."""
    rows: Index
    columns: Index
    repeat_indices: Index
    missing_counts: Index
    """By column, in the full table."""
    notes: tuple[str, ...]

    @cached_property
    def true_values(self) -> Vector:
        return self.table.values[self.rows, self.columns]

    @cached_property
    def row_units(self) -> Index:
        """For each row of `table`, the independent unit by which standard errors are clustered."""
        units = encode_units(self.table)
        return np.arange(self.table.shape[0]) if units is None else units[0]

    @cached_property
    def _cell_keys(self) -> pd.Index:
        row_count, column_count = self.table.shape
        return pd.Index((self.repeat_indices * row_count + self.rows) * column_count + self.columns)

    def locate_row_cells(self, cell_indices: Index, columns: Index) -> Index:
        """For each given cell, index the cells of `columns` in the same row and repeat; -1 if not masked."""
        row_keys = self._cell_keys.to_numpy()[cell_indices] - self.columns[cell_indices]
        query_keys = row_keys[:, None] + columns
        return self._cell_keys.get_indexer(query_keys.ravel()).reshape(query_keys.shape)

    def mask_repeat(self, repeat_index: int) -> tuple[Table, Index]:
        """Return the table with one repeat's cells masked, and the indices of those cells."""
        cell_indices = np.flatnonzero(self.repeat_indices == repeat_index)
        values = self.table.values.copy(order="F")
        values[self.rows[cell_indices], self.columns[cell_indices]] = np.nan
        compute_appended_columns(values, self.table.schema)  # or they would reveal the masked cells
        return replace(self.table, values=values), cell_indices


def get_row_budget(column_count: int, max_rows: int = MAX_ROWS) -> int:
    """Return how many rows to sample from a table with `column_count` columns."""
    return min(max_rows, max(100, MAX_CELLS // max(column_count, 1)))


def create_holdout(
    table: Table, seed: int = 0, *, preserve_row_order: bool = False, strata: Index | None = None
) -> Holdout:
    """Select observed cells to mask, in one or more repeats.

    `preserve_row_order` samples a long table in contiguous blocks, for methods that use neighbouring rows.
    `strata` has a code for each row; the same fraction is then masked in every stratum.
    """
    rng = np.random.default_rng([seed, 6])
    table, table_rows = expand_table(table)
    row_count, design = table.shape[0], table.structure.design
    table_rows = np.arange(row_count) if table_rows is None else table_rows
    if design == DesignType.INDEPENDENT:
        sampled_rows = _sample_rows(table, seed, preserve_row_order)
        sampling = f"{ROW_BLOCK_COUNT} evenly spaced blocks," if preserve_row_order else "a random sample of"
    else:
        order = sort_rows(table)
        table, table_rows = select_rows(table, order), table_rows[order]
        sampled_rows = sample_structured_rows(table, get_row_budget(table.shape[1]), rng)
        sampling = "contiguous stretches," if design in SERIES_DESIGNS else "a random sample of clusters,"
    sample, source_rows = select_rows(table, sampled_rows), table_rows[sampled_rows]
    scorable_columns = _find_scorable_columns(table, sample)
    columns = scorable_columns[sample_indices(len(scorable_columns), MAX_COLUMNS, seed)]

    features = _MissingnessFeatures(sample, columns)
    is_contiguous = preserve_row_order or len(source_rows) == row_count
    models = [
        _MissingnessModel.fit(table, sample, column, columns, features, is_contiguous)
        for column in columns.tolist()
    ]
    if strata is not None:
        models = [model.balance_odds(strata[source_rows]) for model in models]

    masks = _draw_masks(models, sample, columns, rng)
    repeat_indices, rows, column_positions = np.nonzero(np.stack(masks))
    if not len(rows):
        raise ImputationError("The table has too few observed values for a holdout to score methods on.")

    notes = [
        f"{format_count(len(rows), 'observed cell')} of "
        f"{format_count(len(np.unique(column_positions)), 'column')} were held out, over "
        f"{format_count(len(masks), 'repeat')}, in the pattern of the missing values."
    ]
    if design != DesignType.INDEPENDENT:
        notes.append("Runs, dropout tails and whole clusters were held out as they occur in the table.")
    if len(source_rows) < row_count:
        notes.append(f"Scored on {sampling} {len(source_rows):,} of the {row_count:,} rows.")
    if len(columns) < len(scorable_columns):
        notes.append(
            f"Scored on a random {len(columns):,} of the {len(scorable_columns):,} incomplete columns."
        )
    return Holdout(
        table=sample,
        source_rows=source_rows,
        rows=rows,
        columns=columns[column_positions],
        repeat_indices=repeat_indices,
        missing_counts=table.missing.sum(axis=0),
        notes=tuple(notes),
    )


def _sample_rows(table: Table, seed: int, preserve_row_order: bool) -> Index:
    row_count, row_budget = table.shape[0], get_row_budget(table.shape[1])
    if preserve_row_order:
        return sample_blocks(row_count, row_budget, ROW_BLOCK_COUNT)
    return sample_indices(row_count, row_budget, seed)


def _find_scorable_columns(table: Table, sample: Table) -> Index:
    """Return the incomplete columns that can be scored, by ascending missing count."""
    if not table.missing.any():
        raise ImputationError(
            "The table has no missing values, so there is no method to choose. "
            "If codes such as 0 or -999 stand for missing values, declare them missing."
        )
    values, schema = sample.values, table.schema
    is_varying = np.fmin.reduce(values) < np.fmax.reduce(values)
    is_scorable = is_varying & ((~np.isnan(values)).sum(axis=0) >= MIN_OBSERVED_COUNT)
    is_scorable[schema.get_indices(name for name, column in schema.declared.items() if column.derived)] = (
        False
    )
    columns = table.get_incomplete_columns()[::-1]
    if not is_scorable[columns].any():
        raise ImputationError(
            f"No column to impute has {MIN_OBSERVED_COUNT} observed values that are not all equal, so "
            "methods cannot be scored on this table. Choose one from its description instead."
        )
    return columns[is_scorable[columns]]


class _MissingnessFeatures:
    """Candidate predictors of missingness: the standardised columns, and the squares of the numeric ones."""

    def __init__(self, sample: Table, scored_columns: Index) -> None:
        predictors = np.flatnonzero(sample.schema.is_predictor)
        columns = np.union1d(scored_columns, predictors[sample_indices(len(predictors), MAX_COLUMNS)])
        self._encoding = Encoding.fit(sample.values, sample.schema, columns, include_reference_level=False)
        self._is_numeric = np.isnan(self._encoding.level_code)
        linear_sources = self._encoding.source_column
        self.source_column = np.append(linear_sources, linear_sources[self._is_numeric])
        self.sample_features = self.transform(sample.values)

    def transform(self, values: Matrix) -> Matrix:
        z_scores = np.clip(self._encoding.encode(values), -3, 3)
        return np.column_stack([z_scores, (z_scores[:, self._is_numeric] ** 2 - 1) / np.sqrt(2)])


@dataclass(frozen=True, eq=False)
class _MissingnessModel:
    """The distribution of one column's missing values."""

    masked_fraction: float
    odds: Vector
    """For each sampled row, the odds that this column is missing, up to a constant factor."""
    patterns: Mask
    """The missing mask of the scored columns, in rows where this column is missing."""
    co_missing_probabilities: Vector
    """For each scored column, the fraction of its missing values in `patterns` that exceeds chance."""
    runs: MissingRuns

    @classmethod
    def fit(
        cls,
        table: Table,
        sample: Table,
        column: int,
        scored_columns: Index,
        features: _MissingnessFeatures,
        is_contiguous: bool,
    ) -> Self:
        missing_mask, observed_mask = table.missing[:, column], ~np.isnan(sample.values[:, column])
        missing_rows = np.flatnonzero(missing_mask)
        row_budget = get_row_budget(table.shape[1], MAX_PATTERN_ROWS)
        missing_rows = missing_rows[sample_indices(len(missing_rows), row_budget)]
        patterns = table.missing[np.ix_(missing_rows, scored_columns)]
        co_missing_probabilities = _estimate_co_missingness(
            patterns, sample.missing[np.ix_(observed_mask, scored_columns)]
        )

        is_other_column = features.source_column != column
        odds = _estimate_odds(
            features.transform(table.values[missing_rows])[:, is_other_column],
            features.sample_features[:, is_other_column],
            observed_mask,
        )
        masked_fraction = compute_masked_fraction(missing_mask)
        # If few observed rows resemble the missing ones, masking fewer leaves enough of them to train on.
        max_fraction = MAX_MASKING_PROBABILITY * odds[observed_mask].mean() / odds[observed_mask].max()
        masked_fraction = min(masked_fraction, max(max_fraction, MIN_MASKED_COUNT / observed_mask.sum()))
        if table.structure.design == DesignType.INDEPENDENT:
            runs = MissingRuns.from_lengths(
                _get_run_lengths(missing_mask) if is_contiguous else np.ones(1, np.intp)
            )
        else:
            runs = MissingRuns.from_sorted_table(table, column)
        return cls(masked_fraction, odds, patterns, co_missing_probabilities, runs)

    def balance_odds(self, strata: Index) -> Self:
        """Rescale the odds to a mean of 1 in every stratum."""
        stratum_means = pd.Series(self.odds).groupby(strata).transform("mean").to_numpy()
        return replace(self, odds=self.odds / stratum_means)


def _estimate_co_missingness(patterns_if_missing: Mask, patterns_if_observed: Mask) -> Vector:
    """Return each column's excess missingness, or 0 where it is within three standard errors of none."""
    rates, baseline_rates = patterns_if_missing.mean(axis=0), patterns_if_observed.mean(axis=0)
    missing_count, observed_count = len(patterns_if_missing), len(patterns_if_observed)
    variances = baseline_rates * (1 - baseline_rates) + 1 / observed_count
    std_errors = np.sqrt(variances * (1 / missing_count + 1 / observed_count))
    excess_rates = rates - baseline_rates
    return np.divide(
        excess_rates,
        rates * (1 - baseline_rates),
        out=np.zeros(len(rates)),
        where=excess_rates > 3 * std_errors,
    )


def _estimate_odds(missing_features: Matrix, sample_features: Matrix, observed_mask: Mask) -> Vector:
    """Estimate the odds of missingness by logistic regression on the significant features.

    Observed cells that are sampled with these odds have the covariate distribution of the missing ones.
    """
    features = np.vstack([sample_features[observed_mask], missing_features])
    is_missing = (np.arange(len(features)) >= observed_mask.sum()).astype(np.intp)
    correlations = np.nan_to_num(compute_correlations(is_missing[:, None].astype(float), features)[0])
    z_scores = np.abs(correlations) * np.sqrt((~np.isnan(features)).sum(axis=0))
    selected = np.argsort(-z_scores, kind="stable")[:MAX_MISSINGNESS_PREDICTORS]
    selected = selected[z_scores[selected] > np.sqrt(2 * np.log(features.shape[1] + 1)) + 0.5]
    if not len(selected):
        return np.ones(len(sample_features))
    means = np.nanmean(features[:, selected], axis=0)
    centered_features = np.nan_to_num(features[:, selected] - means)
    slopes = fit_logistic(centered_features, is_missing, 2, np.ones(len(is_missing)))[1:]
    logits = np.nan_to_num(sample_features[:, selected] - means) @ (slopes[:, 1] - slopes[:, 0])
    return np.exp(np.clip(logits - np.median(logits[observed_mask]), -4, 4))


def _get_run_lengths(missing_mask: Mask) -> Index:
    """Return the lengths of the runs of missing values if they exceed chance, and otherwise [1]."""
    edges = np.flatnonzero(np.diff(missing_mask, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    excess_continuation = 1 - len(lengths) / lengths.sum() - missing_mask.mean()
    threshold = max(0.1, 3 * np.sqrt(missing_mask.mean() / lengths.sum()))
    return lengths if excess_continuation > threshold else np.ones(1, np.intp)


def _draw_masks(models: list[_MissingnessModel], sample: Table, columns: Index, rng: Rng) -> list[Mask]:
    """Draw one mask over `columns` per repeat, until there are enough cells to score."""
    observed_mask = ~np.isnan(sample.values[:, columns])
    phases = rng.random(observed_mask.shape)
    # Every repeat imputes the whole sample, however few of its cells are masked.
    max_repeats = int(np.clip(2 * MAX_CELLS // sample.values.size, 1, MAX_REPEATS))
    clusters = None if sample.structure.design == DesignType.INDEPENDENT else get_cluster_codes(sample)
    # A cluster-level column that is masked in only some rows of a cluster is deduced from the others.
    is_row_level = np.array([not is_cluster_level(sample, column) for column in columns.tolist()])
    models = [
        replace(model, co_missing_probabilities=model.co_missing_probabilities * is_row_level)
        for model in models
    ]
    masks: list[Mask] = []
    while sum(mask.sum() for mask in masks) < TARGET_CELL_COUNT and len(masks) < max_repeats:
        masks.append(_draw_mask(models, observed_mask, clusters, phases, rng))
    return masks


def _draw_mask(
    models: list[_MissingnessModel], observed_mask: Mask, clusters: Index | None, phases: Matrix, rng: Rng
) -> Mask:
    """Draw one repeat's mask, and advance `phases` in place.

    `clusters` are ascending, or None if the rows are independent.
    Cells that were masked with an earlier column count towards a column's quota, so monotone stays monotone.
    """
    mask = np.zeros_like(observed_mask)
    for position, model in enumerate(models):
        is_available = observed_mask[:, position] & ~mask[:, position]
        quota = max(model.masked_fraction * observed_mask[:, position].sum(), 1) - mask[:, position].sum()
        if quota <= 0 or not is_available.any():
            continue
        max_length = max(int(MAX_RUN_FRACTION * quota), 1)
        run_lengths = model.runs.limit_lengths(max_length)
        odds = model.odds * is_available
        # A run starts whenever a cell's phase passes 1, so later repeats prefer cells not yet masked.
        start_probabilities = odds / odds.sum() * quota / run_lengths.mean()
        phases[:, position] += np.minimum(start_probabilities, MAX_MASKING_PROBABILITY)
        run_starts = np.flatnonzero(phases[:, position] >= 1)
        phases[run_starts, position] -= 1

        if clusters is None:
            rows = expand_runs(run_starts, rng.choice(run_lengths, len(run_starts)))
            rows = np.intersect1d(rows, np.flatnonzero(is_available))
            lengths = np.ones(len(rows), np.intp)
        else:
            run_starts, lengths = model.runs.draw_runs(run_starts, clusters, max_length, rng)
            rows = expand_runs(run_starts, lengths)
        patterns = model.patterns[rng.integers(len(model.patterns), size=len(lengths))]
        patterns &= rng.random((len(lengths), 1)) < model.co_missing_probabilities
        patterns[:, position] = True
        mask[rows] |= np.repeat(patterns, lengths, axis=0) & observed_mask[rows]

    # At least half of each column's observed cells remain for training.
    for position in np.flatnonzero(2 * mask.sum(axis=0) > observed_mask.sum(axis=0)).tolist():
        masked_rows, max_count = np.flatnonzero(mask[:, position]), observed_mask[:, position].sum() // 2
        if clusters is None or not clusters.any():
            mask[rng.permutation(masked_rows)[max_count:], position] = False
        else:
            ranks = rng.permutation(clusters[-1] + 1)[clusters[masked_rows]]
            mask[masked_rows[ranks >= np.sort(ranks)[max_count]], position] = False
    return mask
