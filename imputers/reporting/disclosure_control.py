"""Suppression of small counts, so that a document does not identify individuals.

Every document follows one rule: a count from 1 to `MIN_CELL_COUNT - 1` is suppressed, together with enough
other counts that it cannot be derived from a total. Events and blind spots redact themselves from their
fields: see their `redact` methods.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from imputers.analysis.fairness import MISSING_GROUP_LABEL, Fairness
from imputers.analysis.overlays import MAX_SAMPLE_SIZE, Correlations
from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.privacy import MIN_CELL_COUNT
from imputers.analysis.sensitivity import SensitivityCurve
from imputers.analysis.trial import TrialAnalysis
from imputers.arrays import Mask, Matrix
from imputers.data.table import Table
from imputers.formatting import format_count, format_names
from imputers.models.correlations import count_pair_cells
from imputers.models.grouping import OVERALL_GROUP
from imputers.models.kaplan_meier import KaplanMeierResult
from imputers.models.marginal_means import MarginalMeansResult
from imputers.models.pooling import PooledResult
from imputers.numerics.sampling import sample_indices

SUPPRESSION_NOTE = (
    f"Groups, levels and cells of fewer than {MIN_CELL_COUNT} rows are suppressed, and so "
    "are the figures from which they could be derived."
)
COUNT_TOLERANCE = 1e-9
"""Pooled counts are means, which have rounding errors."""
_LOCATION_COLUMNS = ["variable", "row", "group", "share", "n", "group_n"]


def is_small_count(counts: ArrayLike) -> Mask:
    counts = np.asarray(counts)
    return (counts > COUNT_TOLERANCE) & (counts < MIN_CELL_COUNT - COUNT_TOLERANCE)


def select_suppressed_parts(counts: ArrayLike, is_suppressed: ArrayLike = False) -> Mask:
    """Select the parts to suppress, where the parts' total is published.

    `counts` has shape (parts,), or (parts, k) for k totals. Parts with a small count are added to
    `is_suppressed`. The smallest others follow, until two or more are suppressed and no sum of theirs is
    small.
    """
    counts = np.asarray(counts, dtype=float)
    counts = counts[:, None] if counts.ndim == 1 else counts
    mask, sizes = is_small_count(counts).any(axis=1) | np.asarray(is_suppressed, bool), counts.sum(axis=1)
    for index in np.argsort(sizes, kind="stable"):
        nonempty_count = np.count_nonzero(sizes[mask])
        if nonempty_count != 1 and not is_small_count(counts[mask].sum(axis=0)).any():
            break
        mask[index] |= sizes[index] > 0
    return mask


def select_suppressed_cells(counts: Matrix, is_omitted_level: Mask, is_omitted_group: Mask) -> Mask:
    """Select the cells to suppress in `counts`, of shape (levels, groups), whose margins are published.

    The selection is a block of at least two levels by two groups, so the margins determine none of its cells.
    """
    # The margins give the sum of the omitted levels, and of the omitted groups: each counts as one more.
    level_codes, group_codes = (
        np.unique(np.where(is_omitted, -1, np.arange(len(is_omitted))), return_inverse=True)[1]
        for is_omitted in (is_omitted_level, is_omitted_group)
    )
    merged = np.zeros((level_codes.max() + 1, group_codes.max() + 1))
    np.add.at(merged, np.ix_(level_codes, group_codes), counts)
    is_small = is_small_count(merged)
    levels, groups = is_small.any(axis=1), is_small.any(axis=0)
    while levels.any():
        previous_count = levels.sum() + groups.sum()
        levels = select_suppressed_parts(merged[:, groups], levels)
        groups = select_suppressed_parts(merged[levels].T, groups)
        if levels.sum() + groups.sum() == previous_count:
            break
    is_omitted = is_omitted_level[:, None] | is_omitted_group
    return np.outer(levels[level_codes], groups[group_codes]) | is_omitted


def suppress_small_groups(fairness: Fairness) -> Fairness:
    """Omit the smallest groups, and blank the statistics that depend on few missing or observed values."""
    tables = []
    for _, table in fairness.table.astype({"gaps": float}).groupby("column", sort=False):
        sizes, missing_counts = table[["rows", "gaps"]].to_numpy().T
        # The size of this group is published as the column's missing count, so it protects no other group.
        is_unknown = (table["level"] == MISSING_GROUP_LABEL).to_numpy()
        is_omitted = select_suppressed_parts(sizes * ~is_unknown) | is_small_count(sizes)
        # The omitted groups count as one, so that no blank cell depends on the values of a small group.
        counts = np.column_stack([missing_counts, sizes - missing_counts])
        is_blank = select_suppressed_parts([*counts[~is_omitted], counts[is_omitted].sum(axis=0)])[:-1]
        table = table[~is_omitted]
        table.loc[is_blank, ["gaps", "missing", "before", "after", "shift"]] = np.nan
        tables.append(table)
    return replace(fairness, table=pd.concat(tables), notes=(*fairness.notes, SUPPRESSION_NOTE))


def suppress_analysis(
    comparison: PooledComparison, curve: SensitivityCurve | None = None
) -> tuple[PooledComparison, SensitivityCurve | None]:
    """Return an analysis and its sensitivity curve as a document may show them."""
    pooled = suppress_pooled_result(comparison.pooled)
    if _has_small_counts(comparison.pooled):
        # Other fits of the same rows would show what is suppressed in this one.
        fits = {
            label: pooled for label, fit in comparison.fits.items() if fit.table is comparison.pooled.table
        }
    else:
        fits = {
            label: suppress_pooled_result(fit)
            for label, fit in comparison.fits.items()
            if not _has_small_counts(fit)
        }
    published_curve = curve if curve and curve.term in pooled.table["estimate"].dropna().index else None
    return replace(comparison, pooled=pooled, fits=fits), published_curve


def suppress_trial(trial: TrialAnalysis) -> TrialAnalysis:
    """Omit the arms with few subjects, and the complete-case effects of an arm with few completers."""
    counts = trial.subject_counts
    is_omitted_arm = select_suppressed_parts(counts.iloc[:, -1])
    is_published = []
    for assumption in counts.columns:
        is_omitted = select_suppressed_parts(counts[assumption], is_omitted_arm)
        is_estimated = counts[assumption].to_numpy()[1:] > 0
        is_published += (~(is_omitted[1:] | is_omitted[0]))[is_estimated].tolist()
    if all(is_published):
        return trial
    return replace(
        trial,
        effects=trial.effects[is_published],
        trajectories=trial.trajectories[trial.trajectories["arm"].isin(counts.index[~is_omitted_arm])],
        paragraph=f"{trial.paragraph} {SUPPRESSION_NOTE}",
        subject_counts=counts.iloc[:0],
    )


def suppress_correlation_overlay(correlations: Correlations, table: Table) -> Correlations:
    """Omit the pairs with few rows, or with few rows at one of a column's two values."""
    names = pd.Index(dict.fromkeys(name for pair in correlations.pairs for name in pair))
    if names.empty:
        return correlations
    rows = sample_indices(table.shape[0], MAX_SAMPLE_SIZE)
    cell_counts = count_pair_cells(table.values[np.ix_(rows, table.schema.get_indices(names))].T)
    first, second = map(names.get_indexer, zip(*correlations.pairs, strict=True))
    is_published = ~is_small_count(cell_counts[first, second]).any(axis=1)
    return replace(
        correlations,
        pairs=tuple(compress(correlations.pairs, is_published)),
        observed=correlations.observed[is_published],
        completed={label: values[is_published] for label, values in correlations.completed.items()},
    )


def suppress_pooled_result(pooled: PooledResult) -> PooledResult:
    """Suppress the small groups, levels and cells of `pooled`. If it has none, its `table` is not copied."""
    complete_cases = pooled.complete_cases
    truncated = _truncate_survival_curves(pooled) if isinstance(pooled, KaplanMeierResult) else pooled
    suppressed = _suppress_estimates(truncated)
    if suppressed is not truncated or (complete_cases and _has_small_counts(complete_cases)):
        notes = (*suppressed.notes, SUPPRESSION_NOTE)
        suppressed = replace(suppressed, complete_cases=None, complete_case_failure=None, notes=notes)
    return _blank_event_counts(suppressed) if isinstance(suppressed, KaplanMeierResult) else suppressed


def _suppress_estimates(pooled: PooledResult) -> PooledResult:
    """Return `pooled` itself if it has no small count."""
    if isinstance(pooled, KaplanMeierResult):
        return _suppress_survival_curves(pooled)
    return _suppress_descriptives(pooled) if "count" in pooled.table else _suppress_model_terms(pooled)


def _has_small_counts(pooled: PooledResult) -> bool:
    return _suppress_estimates(pooled) is not pooled


def _suppress_model_terms(pooled: PooledResult) -> PooledResult:
    """Omit the coefficients, marginal means and correlations that describe a suppressed cell."""
    omitted_terms: set[str] = set()
    affected_names: set[str] = set()
    for partition in pooled.cell_counts:
        if is_small_count(partition.counts).any():
            omitted_terms.update(*compress(partition.terms, select_suppressed_parts(partition.counts)))
            affected_names.update(variable.name for variable in partition.levels)
    if not (omitted_terms or affected_names):
        return pooled

    is_published = ~pooled.table.index.isin(omitted_terms)

    def is_publishable(text: str) -> bool:
        return is_published.any() and not any(name in text for name in omitted_terms | affected_names)

    # A test statistic is one more equation for the suppressed cells.
    tests = {name: test for name, test in pooled.tests.items() if is_publishable(name)}
    omission_notes = []
    if omitted_terms:
        cause = f", for small groups of {format_names(sorted(affected_names))}" if affected_names else ""
        omission_notes.append(f"The table omits {format_count(len(omitted_terms), 'estimate')}{cause}.")
    if isinstance(pooled, MarginalMeansResult):
        pooled = replace(pooled, mean_count=int(is_published[: pooled.mean_count].sum()))
    return replace(
        pooled,
        table=pooled.table[is_published],
        tests=tests,
        chi_square_tests=tuple(name for name in pooled.chi_square_tests if name in tests),
        assumption_tests={
            name: test for name, test in pooled.assumption_tests.items() if is_publishable(name)
        },
        separated_terms=tuple(term for term in pooled.separated_terms if term not in omitted_terms),
        parameters=pooled.parameters if is_published.any() else {},
        notes=(*(pooled.notes if is_published.any() else ()), *omission_notes),
        cautions=tuple(
            caution
            for caution in pooled.cautions
            if not any(f"'{term}'" in caution for term in omitted_terms)
        ),
    )


def _truncate_survival_curves(pooled: KaplanMeierResult) -> KaplanMeierResult:
    """End each curve before few rows are at risk, since the height of a step gives their number."""
    curves, medians, table = pooled.curves, pooled.medians, pooled.table
    is_small_step, is_small_cell = is_small_count(curves["at_risk"]), is_small_count(pooled.at_risk)
    if isinstance(complete_cases := pooled.complete_cases, KaplanMeierResult):
        pooled = replace(pooled, complete_cases=_truncate_survival_curves(complete_cases))
    if not (is_small_step.any() or is_small_cell.any()):
        return pooled

    is_late = np.zeros(len(table), dtype=bool)
    for group, end_time in curves[is_small_step].groupby("group")["time"].min().items():
        is_late |= _select_group_rows(table, medians.index, medians.index == group) & (
            table["time"].to_numpy() >= end_time
        )
    table = table.copy()
    table.loc[is_late, table.columns.difference([*_LOCATION_COLUMNS, "time"])] = np.nan
    return replace(
        pooled,
        table=table,
        curves=curves[~is_small_step & (curves["at_risk"] > 0)],
        at_risk=pooled.at_risk.mask(is_small_cell),
        notes=(*pooled.notes, f"A curve ends where fewer than {MIN_CELL_COUNT} rows are at risk."),
    )


def _blank_event_counts(pooled: KaplanMeierResult) -> KaplanMeierResult:
    """Blank the event counts that, subtracted from their group's size, give a small censored count."""
    medians = pooled.medians
    if not (is_blank := select_suppressed_parts(medians["n"] - medians["events"])).any():
        return pooled
    notes = tuple(dict.fromkeys([*pooled.notes, SUPPRESSION_NOTE]))
    return replace(pooled, medians=medians.assign(events=medians["events"].mask(is_blank)), notes=notes)


def _select_group_rows(table: pd.DataFrame, groups: pd.Index, is_omitted: Mask) -> Mask:
    """Select the rows of the omitted `groups`, and of the differences that involve one."""
    labels = table["group"].unique()
    difference_labels = labels[~np.isin(labels, [OVERALL_GROUP, *groups])]
    omitted_labels = [*groups[is_omitted], *difference_labels[is_omitted[1:] | is_omitted[0]]]
    return table["group"].isin(omitted_labels).to_numpy()


def _suppress_survival_curves(pooled: KaplanMeierResult) -> KaplanMeierResult:
    """Omit the groups with few rows, or with few events: a curve has a step for each."""
    groups, is_omitted = pooled.medians.index, select_suppressed_parts(pooled.medians[["n", "events"]])
    if not is_omitted.any():
        return pooled
    return replace(
        pooled,
        table=pooled.table[~_select_group_rows(pooled.table, groups, is_omitted)],
        curves=pooled.curves[pooled.curves["group"].isin(groups[~is_omitted])],
        medians=pooled.medians[~is_omitted],
        at_risk=pooled.at_risk[~is_omitted],
        tests={},
    )


def _suppress_descriptives(pooled: PooledResult) -> PooledResult:
    table = pooled.table
    group_sizes = table.dropna(subset="group_n").groupby("group", sort=False)["group_n"].first().iloc[1:]
    is_omitted_group = select_suppressed_parts(group_sizes)
    is_omitted, is_blank = np.zeros((2, len(table)), dtype=bool)
    for positions in table.groupby("variable", sort=False).indices.values():
        is_omitted[positions], is_blank[positions] = _select_variable_rows(
            table.iloc[positions], is_omitted_group
        )
    if is_omitted_group.any():
        is_omitted |= _select_group_rows(table, group_sizes.index, is_omitted_group)
    if not (is_omitted | is_blank).any():
        return pooled

    # A test statistic is one more equation for the suppressed cells.
    affected_names = set(table["variable"][is_omitted | is_blank])
    table = table.copy()
    table.loc[is_blank, table.columns.difference(_LOCATION_COLUMNS)] = np.nan
    table.loc[is_blank & ~table["share"] & table["n"].notna(), "n"] = table["group_n"]
    return replace(
        pooled,
        table=table[~is_omitted],
        tests={name: test for name, test in pooled.tests.items() if name not in affected_names},
        chi_square_tests=tuple(name for name in pooled.chi_square_tests if name not in affected_names),
    )


def _select_variable_rows(rows: pd.DataFrame, is_omitted_group: Mask) -> tuple[Mask, Mask]:
    """Return which rows of one variable to omit, and which to blank. Their order is by group, then level."""
    level_count = int((rows["group"] == OVERALL_GROUP).sum())
    sizes, counts = (rows[name].dropna().to_numpy().reshape(-1, level_count).T for name in ("n", "count"))
    if not rows["share"].iloc[0]:  # the mean of a column with two values gives the count of each
        counts = np.vstack([counts, sizes - counts])
    is_omitted_level = select_suppressed_parts(counts[:, 0])
    is_blank = np.zeros((len(counts), 1), dtype=bool)
    if len(is_omitted_group):
        cells = select_suppressed_cells(counts[:, 1:], is_omitted_level, is_omitted_group)
        is_blank = np.hstack([is_blank, cells, cells[:, 1:] | cells[:, :1]])
    if len(counts) > level_count:
        is_omitted_level, is_blank = is_omitted_level.any(keepdims=True), is_blank.any(axis=0, keepdims=True)
    return np.tile(is_omitted_level, is_blank.shape[1]), is_blank.T.ravel()
