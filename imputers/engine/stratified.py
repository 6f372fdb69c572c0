"""Imputation `by` groups: each from its own rows, or from the whole table where it has too few values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from operator import add

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix
from imputers.data.missing_index import MissingIndex
from imputers.data.structure import RowStructure
from imputers.engine.model_set import ModelOutput, ModelSet, RunOptions, Stratum, impute_stratum
from imputers.engine.plan import Plan, merge_assignments
from imputers.events import Log, ignore_progress
from imputers.events.engine import GroupFallback
from imputers.numerics.column_statistics import take_rows


@dataclass(frozen=True, eq=False)
class Grouping:
    """Encodes the combinations of the `by` columns as integers."""

    columns: Index
    keys: Matrix
    """The distinct combinations in the training table, in order of appearance."""

    @classmethod
    def fit(cls, values: Matrix, columns: Index) -> Grouping:
        if not len(columns):
            return cls(columns, np.empty((0, 0)))
        return cls(columns, pd.DataFrame(values[:, columns]).dropna().drop_duplicates().to_numpy())

    def get_group_codes(self, values: Matrix) -> Index | None:
        """Return each row's code: -1 if a key is missing, and above the training codes for a new group."""
        if not len(self.columns):
            return None
        keys = pd.DataFrame(np.concatenate([self.keys, values[:, self.columns]]))
        codes = keys.groupby(list(keys.columns), sort=False).ngroup().fillna(-1)
        return codes.to_numpy(np.intp)[len(self.keys) :]


@dataclass(frozen=True, eq=False)
class StratifiedModels:
    whole_table: ModelSet | None
    """None if the groups' models covered every cell, and models were not retained."""
    by_stratum: Mapping[int, ModelSet] = field(default_factory=dict)


def impute_strata(
    plan: Plan,
    grouping: Grouping,
    values: Matrix,
    structure: RowStructure,
    missing_index: MissingIndex,
    options: RunOptions,
    fitted: StratifiedModels | None = None,
) -> tuple[ModelOutput, StratifiedModels]:
    """Impute every group, fitting the models first unless `fitted` is given."""
    whole_table = Stratum(values, missing_index, structure, group_codes=grouping.get_group_codes(values))
    whole_models = fitted.whole_table if fitted else None
    # The observed count that a group needs for its own model; 0 for a column that is not imputed by group.
    min_counts = np.zeros(len(plan.schema), dtype=np.intp)
    for method, columns in plan.models.items():
        if len(grouping.columns) and not method.handles_groups:
            min_counts[columns] = method.min_observed_per_group
    if not min_counts.any():
        output, whole_models = impute_stratum(plan, whole_table, options, whole_models)
        return output, StratifiedModels(whole_models)

    silent_options = replace(options, progress=ignore_progress)
    imputed_values = np.full((plan.imputation_count, len(missing_index)), np.nan)
    fallback_mask = missing_index.repeat_per_cell(plan.has_model)
    log, traces, largest_row_count = Log(), [], 0
    models_by_stratum: dict[int, ModelSet] = {}
    shortlists: dict[int, Index] = {}
    for stratum, positions in _split_groups(whole_table):
        models = fitted.by_stratum.get(stratum.number) if fitted else None
        if fitted and not models:
            continue
        stratum_plan = (
            models.plan if models else _restrict_plan(plan, stratum, min_counts, options.retain_models)
        )
        if stratum_plan.models:
            output, models_by_stratum[stratum.number] = impute_stratum(
                stratum_plan, stratum, silent_options, models
            )
            is_modelled = stratum.missing_index.repeat_per_cell(stratum_plan.has_model)
            imputed_values[:, positions[is_modelled]] = output.imputed_values[:, is_modelled]
            fallback_mask[positions[is_modelled]] = False
            log.merge(output.log, add)
            _intersect_shortlists(shortlists, output.shortlists)
            if len(stratum.values) > largest_row_count:
                traces, largest_row_count = output.traces, len(stratum.values)
        group_count = len(grouping.keys)
        options.progress(0.9 * stratum.number / group_count, f"Group {stratum.number} of {group_count}")

    fallback_counts = np.bincount(
        missing_index.get_coordinates()[1][fallback_mask], minlength=len(plan.schema)
    )
    # New rows may belong to new groups, so `fit` always needs the whole table's models.
    if fallback_mask.any() or (options.retain_models and not fitted):
        output, whole_models = impute_stratum(plan, whole_table, silent_options, whole_models)
        imputed_values[:, fallback_mask] = output.imputed_values[:, fallback_mask]
        log.merge(output.log)
        _intersect_shortlists(shortlists, whole_models.get_shortlists(fallback_counts))
        traces = traces or output.traces
    for column in np.flatnonzero(fallback_counts * min_counts):
        name, count = plan.schema.names[column], int(fallback_counts[column])
        log.record_event(GroupFallback(int(min_counts[column]), column=name, count=count))
    return ModelOutput(imputed_values, log, traces, shortlists), StratifiedModels(
        whole_models, models_by_stratum
    )


def _split_groups(whole_table: Stratum) -> Iterator[tuple[Stratum, Index]]:
    """Yield each group, and the positions of its empty cells in the whole table's missing index."""
    codes = whole_table.group_codes
    assert codes is not None
    for code, rows in pd.Series(codes).groupby(codes).indices.items():
        if code < 0:
            continue
        values = take_rows(whole_table.values, rows)
        missing_index = MissingIndex.from_values(values)
        group_rows, columns = missing_index.get_coordinates()
        positions = whole_table.missing_index.locate_cells(rows[group_rows], columns)
        yield Stratum(values, missing_index, whole_table.structure.take_rows(rows), int(code) + 1), positions


def _restrict_plan(plan: Plan, stratum: Stratum, min_counts: Index, retain_models: bool) -> Plan:
    """Keep the models of the columns that have enough observed values in `stratum`."""
    is_eligible = (stratum.missing_index.observed_counts >= min_counts) & (min_counts > 0)
    is_eligible &= retain_models | (stratum.missing_index.counts > 0)
    models = merge_assignments(
        (method, columns[is_eligible[columns]]) for method, columns in plan.models.items()
    )
    return replace(plan, models=models)


def _intersect_shortlists(shortlists: dict[int, Index], stratum_shortlists: Mapping[int, Index]) -> None:
    for column, predictors in stratum_shortlists.items():
        shortlists[column] = np.intersect1d(shortlists.get(column, predictors), predictors)
