"""Sensitivity analyses of a trial: reference-based strategies, a grid of shifts, and extreme cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from imputers.analysis.sensitivity import DeltaAdjustment, create_shifter, pool_shifted
from imputers.arrays import Matrix, Vector
from imputers.catalog._trial_design import MAX_ARMS, MAX_VISITS, TrialDesign, find_subject_columns
from imputers.catalog.reference_based import STRATEGY_LABELS
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.engine.api import impute
from imputers.errors import InvalidParameterError
from imputers.events import Progress, ignore_progress
from imputers.expressions.tokenizer import quote_name, quote_string
from imputers.formatting import format_list, format_names, format_p_value
from imputers.models.estimate_pooling import as_analysis
from imputers.models.pooling import Analysis, PooledResult
from imputers.models.regression import Regression
from imputers.models.result_text import format_rounded
from imputers.numerics.column_statistics import compute_extents
from imputers.numerics.mvn.repeated_measures import Strategy
from imputers.recipe import Shift
from imputers.result import Imputation
from imputers.schema import Schema

ESTIMATE_COLUMNS = ["estimate", "std_error", "ci_low", "ci_high", "p_value"]
COMPLETE_CASE_LABEL = "complete cases"
CERTAIN_LOG_ODDS = 500.0
MAX_GROUP_COLUMNS = 20
TRIAL_IMPUTATION_COUNT = 100
ASSUMPTIONS = {
    Strategy.MAR: "subjects continue like similar subjects of their own arm",
    Strategy.JUMP_TO_REFERENCE: "their mean becomes that of the reference arm at once",
    Strategy.COPY_REFERENCE: "they are imputed as if they had always been in the reference arm",
    Strategy.COPY_INCREMENTS: (
        "they keep the effect that they had reached, and then change as the reference arm does"
    ),
}


@dataclass(frozen=True, eq=False)
class TrialAnalysis:
    effects: pd.DataFrame
    """The treatment effect at the last visit, indexed by assumption and term."""
    trajectories: pd.DataFrame
    """The mean outcome by `assumption`, `arm` and `visit`."""
    outcome: str
    arm: str
    """The column of the treatment arm."""
    paragraph: str
    """The methods text, which states each assumption."""
    subject_counts: pd.DataFrame
    """The number of subjects by arm (rows, the reference first) and assumption (columns)."""

    @property
    def title(self) -> str:
        return f"Treatment effect on {self.outcome}"

    @property
    def caption(self) -> str:
        terms = self.effects.index.unique("term")
        return self.title + (f" ({terms[0]})" if len(terms) == 1 else "") + " under each assumption"


@dataclass(frozen=True, eq=False)
class SensitivityGrid:
    """One term under a shift in each of two arms. The matrices are indexed (second arm, first arm)."""

    adjustment: DeltaAdjustment
    label: str
    arms: tuple[str, str]
    amounts: Vector
    estimates: Matrix
    p_values: Matrix


def find_arm_columns(table: Table) -> list[str]:
    """Return the columns that could be a trial's arm, likeliest first; none without scheduled visits."""
    structure, schema = table.structure, table.schema
    if structure.schedule is None or len(structure.schedule) > MAX_VISITS:
        return []
    counts = {
        column: len(list_arms(table, schema.names[column]))
        for column in find_subject_columns(table.values, schema, structure)
    }
    names = {schema.names[column] for column, count in counts.items() if count <= MAX_ARMS}
    hints = ("arm", "treat", "trt", "therapy", "group", "drug")
    return sorted(
        names, key=lambda name: (not any(hint in name.lower() for hint in hints), schema.get_index(name))
    )


def list_arms(table: Table, arm: str) -> list[str]:
    column = table.schema.get_index(arm)
    values = table.values[:, column]
    return [table.schema.format_value(column, value) for value in np.unique(values[~np.isnan(values)])]


def find_group_columns(table: Table, max_level_count: int) -> list[str]:
    """Return the categories, and the two-valued numbers, that have 2 to `max_level_count` levels."""
    schema, (minima, maxima, _, only_extremes) = table.schema, compute_extents(table.values)
    is_group = schema.is_numeric & (only_extremes == 1) & (minima < maxima)
    is_group[[column for column, levels in schema.levels.items() if 2 <= len(levels) <= max_level_count]] = (
        True
    )
    return schema.get_names(np.flatnonzero(is_group & schema.is_predictor)[:MAX_GROUP_COLUMNS])


def list_group_conditions(table: Table) -> list[str]:
    """Return a condition for each level of each small category."""
    names = find_group_columns(table, MAX_ARMS)
    return [_format_equality(table.schema, name, label) for name in names for label in list_arms(table, name)]


def _format_equality(schema: Schema, name: str, label: str) -> str:
    return (
        f"{quote_name(name)} == {label if schema.is_numeric[schema.get_index(name)] else quote_string(label)}"
    )


def analyse_trial(
    data: TableLike,
    outcome: str,
    arm: str,
    reference: str,
    *,
    m: int = TRIAL_IMPUTATION_COUNT,
    seed: int = 0,
    progress: Progress | None = None,
) -> TrialAnalysis:
    """Estimate the treatment effect at the last visit from complete cases, and under each strategy.

    The analysis is a linear regression on the arm and the subject-level covariates.

    Parameters
    ----------
    data : Table or DataFrame
        One row per subject and visit. Rows after dropout may be absent.
    outcome, arm : str
        Column names.
    reference : str
        The level of `arm` that is the reference.
    m, seed : int
        The number of imputed datasets for each strategy, and their seed.
    progress : callable, optional

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> trial = analyse_trial(imputers.read(SAMPLES["chickweight"].path), "weight", "Diet", "1", m=5)
    >>> trial.effects.shape
    (15, 5)
    """
    table, progress = as_table(data), progress or ignore_progress
    schema, reference = table.schema, str(reference)
    design = TrialDesign.fit(
        table.values, schema, table.structure, outcome=outcome, arm=arm, reference=reference
    )
    assert table.structure.time_column is not None
    time_name = schema.names[table.structure.time_column]
    visit_labels = table.format_values(table.structure.time_column, design.visits)
    covariates = schema.get_names(np.unique(design.covariates.source_column))
    terms = [f"C({quote_name(arm)}, ref={quote_string(reference)})", *map(quote_name, covariates)]
    last_visit = schema.format_value(table.structure.time_column, design.visits[-1])
    analysis = Regression(
        f"{quote_name(outcome)} ~ {' + '.join(terms)}", where=_format_equality(schema, time_name, last_visit)
    )

    def take_effects(pooled: PooledResult) -> pd.DataFrame:
        effects = pooled.table.iloc[1 : len(count_subjects(pooled))][ESTIMATE_COLUMNS]
        return effects.set_axis([pooled.labels[term] for term in effects.index])

    def count_subjects(pooled: PooledResult) -> pd.Series:
        arm_cells = pooled.cell_counts[1]  # the outcome's partition precedes that of the first term
        (levels,) = arm_cells.levels.values()
        labels = [schema.format_value(design.arm_column, level) for level in levels]
        counts = pd.Series(
            arm_cells.counts.sum(axis=1), [schema.describe_level(arm, label) for label in labels]
        )
        return counts.iloc[np.argsort(np.array(labels) != pooled.references[arm], kind="stable")]

    fits: dict[str, PooledResult] = {}
    trajectories = []
    for position, (strategy, label) in enumerate(STRATEGY_LABELS.items()):
        progress(position / len(STRATEGY_LABELS), f"Imputing under {label}")
        result = impute(
            table,
            "reference_based",
            m=m,
            seed=seed,
            absent_rows="add",
            outcome=outcome,
            arm=arm,
            reference=reference,
            strategy=strategy.value,
        )
        pooled = result.analyse(analysis)
        if pooled.complete_cases and not fits:
            fits[COMPLETE_CASE_LABEL] = pooled.complete_cases
        fits[label] = pooled
        means = np.mean(
            [result.get_completed_column(design.outcome_column, index) for index in range(m)], axis=0
        )
        arms, visits = (
            result.get_completed_column(column) for column in (design.arm_column, table.structure.time_column)
        )
        for (arm_value, visit), mean in pd.Series(means).groupby([arms, visits]).mean().items():
            trajectories.append(
                (
                    label,
                    schema.describe_value(design.arm_column, arm_value),
                    visit_labels[design.visits.searchsorted(visit)],
                    mean,
                )
            )

    baseline = "" if design.baseline_column is None else f", visit by {schema.names[design.baseline_column]}"
    adjustment = f", adjusted for {format_list(covariates)}" if covariates else ""
    assumptions = "; ".join(
        f"under {STRATEGY_LABELS[strategy]}, {text}" for strategy, text in ASSUMPTIONS.items()
    )
    paragraph = (
        f"Missing values of {outcome} were imputed {m} times (Gaplens {version('gaplens')}, seed {seed}) "
        f"from a multivariate normal model with visit by {arm}{baseline}{adjustment}, and an unstructured "
        "covariance (Carpenter, Roger & Kenward 2013). "
        "Intermittent missing values were taken to be missing at random. The reference arm was "
        f"{schema.describe_level(arm, reference)}. After dropout: {assumptions}. The effect at "
        f"{time_name} {visit_labels[-1]} was estimated by linear regression{adjustment}, and pooled by "
        "Rubin's rules."
    )
    return TrialAnalysis(
        pd.concat({label: take_effects(fit) for label, fit in fits.items()}, names=["assumption", "term"]),
        pd.DataFrame(trajectories, columns=["assumption", "arm", "visit", "mean"]),
        outcome,
        arm,
        paragraph,
        pd.DataFrame(
            {label: count_subjects(fit) for label, fit in fits.items()}, count_subjects(pooled).index
        ).fillna(0),
    )


def _get_two_arms(result: Imputation, arm: str) -> tuple[list[str], list[str]]:
    """Return the labels of the two arms, and the condition that selects each."""
    if len(labels := list_arms(result.table, arm)) != 2:
        raise InvalidParameterError(f"`arm` must have two levels; '{arm}' has {format_names(labels)}.")
    return labels, [_format_equality(result.schema, arm, label) for label in labels]


def sensitivity_grid(
    result: Imputation,
    analysis: Analysis | Callable[[Any], Any],
    column: str,
    arm: str,
    term: str,
    amounts: Sequence[float] | None = None,
    *,
    progress: Progress | None = None,
) -> SensitivityGrid:
    """Pool one term under every pair of shifts, one in each of two arms.

    Parameters
    ----------
    result, analysis, column, amounts
        As for `sensitivity`.
    arm : str
        A column with two levels.
    term : str
        A row of the pooled table.
    progress : callable, optional

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["pima"].path, missing={"mass": [0]}), "bayes", m=2)
    >>> analysis = imputers.Regression("mass ~ age")
    >>> sensitivity_grid(result, analysis, "mass", "diabetes", "age", [-5, 5]).p_values.shape
    (3, 3)
    """
    analysis, progress = as_analysis(analysis), progress or ignore_progress
    shifter, (labels, conditions) = create_shifter(result, analysis), _get_two_arms(result, arm)
    adjustment = DeltaAdjustment.from_result(shifter.result, column)
    all_amounts = np.union1d(adjustment.make_amounts(1) if amounts is None else amounts, [0.0])
    estimates, p_values = np.empty((2, len(all_amounts), len(all_amounts)))
    for indices in np.ndindex(estimates.shape):
        progress(float(np.ravel_multi_index(indices, estimates.shape)) / estimates.size, "Shifting both arms")
        shifts = [
            shift
            for index, condition in zip(indices[::-1], conditions, strict=True)
            for shift in replace(adjustment, where=condition).make_shifts(float(all_amounts[index]))
        ]
        pooled = pool_shifted(shifter.apply_shifts(shifts), analysis)
        if term not in pooled.table.index:
            raise InvalidParameterError(
                f"`term` must be one of {format_names(pooled.table.index, 30)}; got '{term}'."
            )
        estimates[indices], p_values[indices] = pooled.table.loc[term, ["estimate", "p_value"]]
    return SensitivityGrid(
        adjustment, pooled.labels[term], (labels[0], labels[1]), all_amounts, estimates, p_values
    )


def extreme_cases(
    result: Imputation, analysis: Analysis | Callable[[Any], Any], column: str, arm: str
) -> dict[str, PooledResult]:
    """Pool the best and worst cases: a binary outcome's missing values all take one level in one arm only.

    Parameters
    ----------
    result, analysis, column, arm
        As for `sensitivity_grid`.

    Returns
    -------
    dict of str to PooledResult
        By a description of the case.

    Examples
    --------
    >>> import pandas as pd, imputers
    >>> frame = pd.DataFrame({"arm": ["a", "b"] * 15, "ill": ["yes", "no", "no", "yes", None] * 6})
    >>> result = imputers.impute(frame, m=2)
    >>> list(extreme_cases(result, imputers.Regression("ill ~ arm", "binomial"), "ill", "arm"))
    ["'yes' in a only", "'yes' in b only"]
    """
    analysis = as_analysis(analysis)
    shifter, (labels, conditions) = create_shifter(result, analysis), _get_two_arms(result, arm)
    if len(levels := list_arms(result.table, column)) != 2:
        raise InvalidParameterError(f"`column` must have two values; '{column}' has {len(levels):,}.")
    cases = {}
    for label, selected in zip(labels, conditions, strict=True):
        shifts = [
            (
                column,
                Shift(
                    add=CERTAIN_LOG_ODDS if condition == selected else -CERTAIN_LOG_ODDS,
                    level=levels[1],
                    where=condition,
                ),
            )
            for condition in conditions
        ]
        cases[f"'{levels[1]}' in {label} only"] = pool_shifted(shifter.apply_shifts(shifts), analysis)
    return cases


def format_effects(effects: pd.DataFrame) -> pd.DataFrame:
    """Return `TrialAnalysis.effects` as a table of text. A sole term is left to `TrialAnalysis.caption`."""
    # The assumptions differ by a fraction of a standard error, so all rows get three of its digits.
    format_value = partial(format_rounded, precision=effects["std_error"].median() / 10)
    rows = [
        (
            assumption.capitalize(),
            term,
            format_value(row.estimate),
            f"({format_value(row.ci_low)} to {format_value(row.ci_high)})",
            format_value(row.std_error),
            format_p_value(row.p_value),
        )
        for (assumption, term), row in effects.iterrows()
    ]
    table = pd.DataFrame(rows, columns=["Assumption", "Term", "Estimate", "95% interval", "SE", "p"])
    return table.drop(columns="Term") if table["Term"].nunique() == 1 else table
