"""Table 1: the characteristics of the sample, as journals print them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Vector
from imputers.data.dataframe import TableLike, as_table, make_unique_names
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import compile_condition
from imputers.formatting import format_count, format_names
from imputers.models.descriptives import MAX_LEVELS, Descriptives
from imputers.models.grouping import Grouping
from imputers.models.kaplan_meier import KaplanMeier
from imputers.models.pooling import Analysis, ImputedDatasets, PoolingError, convert_to_names
from imputers.models.result_text import format_tables_as_html, format_tables_as_text
from imputers.reporting.baseline_rows import SUPPRESSED_CELL, Sample, Variable, format_count_cell
from imputers.reporting.disclosure_control import SUPPRESSION_NOTE, is_small_count, select_suppressed_parts
from imputers.result import Imputation

MAX_DEFAULT_VARIABLES = 40
MAX_DEFAULT_LEVELS = 20
MAX_SKEWNESS = 1.0
"""A number that is more skewed is summarised by its median and quartiles."""
IMPUTED_CAPTION = "Observed values, and all values after imputation"
COMPLETENESS_CAPTION = "Complete and incomplete cases"
OTHER_GROUPS = "Other groups"
_REPEATED_DESIGNS = (DesignType.COMMON_SCHEDULE, DesignType.IRREGULAR_VISITS)


@dataclass(frozen=True, eq=False, repr=False)
class TableOne:
    tables: Mapping[str, pd.DataFrame]
    """Tables of text by caption, the main one first."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return format_tables_as_text(self.tables, [" ".join(self.notes)])

    def _repr_html_(self) -> str:
        return format_tables_as_html(self.tables, [" ".join(self.notes)])


def table_one(
    data: Imputation | TableLike,
    variables: str | Sequence[str] | None = None,
    by: str | None = None,
    *,
    median: str | Sequence[str] | None = None,
    where: str | None = None,
    weighted: bool = True,
    suppress: bool = True,
) -> TableOne:
    """Describe the sample: by group, before and after imputation, and complete against incomplete cases.

    With repeated measures, each subject counts once, by the earliest row that satisfies `where`.

    Parameters
    ----------
    data : Imputation, Table or DataFrame
        An imputation adds the table that has the observed values beside the imputed datasets.
    variables : str or sequence of str, optional
        The default is the first 40 numbers and categories, without the study design's columns.
    by : str, optional
        The grouping column.
    median : str or sequence of str, optional
        The numbers to summarise by median and quartiles. The default is those with a skewness beyond 1.
    where : str, optional
        A condition on the observed values that selects the rows.
    weighted : bool
        Whether to apply the table's sampling weights. Counts are always unweighted.
    suppress : bool
        Whether to suppress counts under 5, and the figures that would reveal them.

    Returns
    -------
    TableOne
        With `tables` (DataFrames of text, by caption) and `notes`. It prints as tables.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"arm": [*"ab"] * 6, "age": [*range(40, 51), None]})
    >>> table_one(frame, "age", by="arm").tables["Characteristics by arm"].iloc[0].tolist()
    ['age, mean (SD)', '45.00 (3.32)', '45.00 (3.74)', '45.00 (3.16)', '0.00', '1 (8.3)']
    """
    result = data if isinstance(data, Imputation) else Imputation.from_table(as_table(data))
    cohort = _Cohort(result, by, where, weighted, suppress)
    if variables is None:
        candidates = [name for name in list_describable_columns(result.table) if name != by]
        variables = candidates[:MAX_DEFAULT_VARIABLES]
        if len(candidates) > len(variables):
            cohort.notes.append(
                f"Only the first {len(variables)} of {len(candidates):,} variables are shown."
            )
    names = [name for name in dict.fromkeys(convert_to_names(variables, "variables")) if name != by]
    if not names:
        raise InvalidParameterError("`variables` must name a number or a category other than `by`.")
    median_names = None if median is None else convert_to_names(median, "median")
    if unknown_names := [name for name in median_names or () if name not in names]:
        raise InvalidParameterError(
            f"`median` must name columns of `variables`; got {format_names(unknown_names)}."
        )
    described = [cohort.describe_variable(name, median_names) for name in names]

    tables = {
        "Characteristics" + ("" if by is None else f" by {by}"): cohort.build_main_table(described),
        IMPUTED_CAPTION: cohort.build_imputed_table(described),
        COMPLETENESS_CAPTION: cohort.build_completeness_table(described),
    }
    shown_tables = {caption: table for caption, table in tables.items() if table is not None}
    notes = [
        (
            "Percentages are of the values that are not missing. SD is the standard deviation, IQR the "
            "interquartile range, and SMD the absolute standardised mean difference, averaged over pairs of "
            "groups."
        ),
        *cohort.notes,
    ]
    markers = (SUPPRESSED_CELL, OTHER_GROUPS, "Other levels")
    if cohort.has_omissions or any(
        marker in table.to_csv() for table in shown_tables.values() for marker in markers
    ):
        notes.append(SUPPRESSION_NOTE)
    return TableOne(shown_tables, tuple(notes))


def describe_analysis_sample(result: Imputation, analysis: Analysis, *, suppress: bool) -> TableOne | None:
    """Return Table 1 of the columns and rows of `analysis`; None if the analysis is itself descriptive."""
    model_names = result.schema.get_names(analysis.get_model_columns(result.schema))
    by = analysis.by if isinstance(analysis, KaplanMeier) else None
    describable_names = set(list_describable_columns(result.table)) - {by}
    names = [name for name in model_names if name in describable_names]
    if isinstance(analysis, Descriptives) or not names:
        return None
    try:
        return table_one(
            result, names, by, where=analysis.where, weighted=analysis.weighted, suppress=suppress
        )
    except InvalidParameterError, PoolingError:  # `where` may select by values that were imputed
        return None


def list_describable_columns(table: Table) -> list[str]:
    """Return the numbers and the categories with few levels, without the columns of the study design."""
    schema, structure = table.schema, table.structure
    design_columns = set(structure.columns) - {structure.duration_column, structure.event_column}
    return schema.get_names(
        column
        for column in np.flatnonzero(schema.is_numeric | schema.is_categorical).tolist()
        if column not in design_columns and len(schema.levels.get(column, ())) <= MAX_DEFAULT_LEVELS
    )


class _Cohort:
    """The table rows that are described, with their groups and weights."""

    def __init__(
        self, result: Imputation, by: str | None, where: str | None, weighted: bool, suppress: bool
    ) -> None:
        table, structure = result.table, result.table.structure
        self._result, self._table, self._suppress = result, table, suppress
        self._subjects = structure.clusters if structure.design in _REPEATED_DESIGNS else None
        self.notes: list[str] = []
        self.has_omissions = False

        self._is_selected = np.ones(table.shape[0], dtype=bool)
        if where is not None:
            self._is_selected = (
                compile_condition(where, table.schema).evaluate(lambda column: table.values[:, column]) == 1
            )
            self.notes.append(f"The rows are those where {where}.")
        self._has_condition = where is not None
        weights = np.ones(table.shape[0])
        if weighted and structure.weights is not None:
            weights = structure.weights
            self._is_selected &= weights > 0
            self.notes.append("Counts are unweighted; the other figures apply the sampling weights.")
        rows = np.flatnonzero(self._is_selected)
        if self._subjects is not None and structure.times is not None:
            rows = rows[np.argsort(structure.times[rows], kind="stable")]
            rows = rows[np.unique(self._subjects[rows], return_index=True)[1]]
            self.notes.append("Each subject is described by the earliest row.")
        if (
            by is not None
            and (is_ungrouped := np.isnan(table.values[rows, table.schema.get_index(by)])).any()
        ):
            self.notes.append(
                f"Excluded: {format_count(int(is_ungrouped.sum()), 'row')} with no value of {by}."
            )
            rows = rows[~is_ungrouped]
        if not len(rows) or (suppress and is_small_count(len(rows))):
            raise InvalidParameterError("Too few rows are selected for Table 1. Widen `where`.")
        self._rows, self._weights = rows, weights[rows]
        self._groups = {} if by is None else self._split_groups(by)

    def _split_groups(self, by: str) -> dict[str, Mask]:
        datasets = ImputedDatasets(
            self._table.schema, 1, lambda column, _: self._table.values[self._rows, column]
        )
        grouping = Grouping.from_datasets(datasets, by)
        masks = grouping.values[:, None] == self._get_observed(by)
        is_merged = select_suppressed_parts(masks.sum(axis=1)) & self._suppress
        groups = {
            label: mask
            for label, mask, is_hidden in zip(grouping.level_labels, masks, is_merged, strict=True)
            if not is_hidden
        }
        self.has_omissions |= bool(is_merged.any())
        return groups | ({OTHER_GROUPS: masks[is_merged].any(axis=0)} if groups and is_merged.any() else {})

    def _get_observed(self, name: str) -> Vector:
        return self._table.values[self._rows, self._table.schema.get_index(name)]

    def _get_completed(self, name: str) -> Vector:
        """Return the values of all imputed datasets, of shape (m, rows)."""
        result, column = self._result, self._table.schema.get_index(name)
        rows: Index = self._rows
        if result.added_rows is not None and result.source_rows is not None:
            own_rows = np.flatnonzero(~result.added_rows)
            rows = own_rows[np.argsort(result.source_rows[own_rows])][rows]
        return np.array([result.get_completed_column(column, index)[rows] for index in range(result.m)])

    @property
    def _has_imputations(self) -> bool:
        result = self._result
        return bool(result.imputed_count) and (result.source_rows is None or result.added_rows is not None)

    def _take_sample(self, values: Vector, mask: Mask | bool = True) -> Sample:
        values = np.atleast_2d(values)
        is_used = ~np.isnan(values) & mask
        return Sample(values[is_used], np.broadcast_to(self._weights, values.shape)[is_used], len(values))

    def describe_variable(self, name: str, median_names: Sequence[str] | None) -> Variable:
        schema = self._result.schema
        column = schema.get_index(name)
        if not (schema.is_numeric[column] or schema.is_categorical[column]):
            raise InvalidParameterError(
                f"`variables` must be numbers or categories; '{name}' is of kind {schema.get_kind(column)}."
            )
        observed = self._take_sample(self._get_observed(name)).values
        all_values = (
            self._take_sample(self._get_completed(name)).values if self._has_imputations else observed
        )
        levels = np.union1d(observed, all_values)
        if schema.is_numeric[column] and np.isin(levels, [0, 1]).all():
            return Variable(name, np.arange(2.0), ["0", "1"], is_indicator=True)
        if len(levels) and (schema.is_categorical[column] or len(levels) == 2):
            if len(levels) > MAX_LEVELS:
                raise InvalidParameterError(
                    f"`variables` must have at most {MAX_LEVELS} levels; '{name}' has {len(levels):,}."
                )
            labels = [schema.describe_value(column, level) for level in levels]
            return Variable(name, levels, labels, is_indicator=labels in (["0", "1"], ["False", "True"]))
        is_skewed = abs(float(pd.Series(observed).skew())) > MAX_SKEWNESS
        return Variable(name, uses_median=is_skewed if median_names is None else name in median_names)

    def _build_grouped_table(
        self, variables: Sequence[Variable], groups: Mapping[str, Mask], *, has_missing_column: bool
    ) -> pd.DataFrame:
        masks = [np.ones(len(self._rows), dtype=bool), *groups.values()]
        rows = []
        for variable in variables:
            values = self._get_observed(variable.name)
            samples = [self._take_sample(values, mask) for mask in masks]
            is_missing = self._table.missing[self._rows, self._table.schema.get_index(variable.name)]
            missing_cell = format_count_cell(is_missing.sum(), is_missing.mean())
            for index, row in enumerate(
                variable.format_rows(samples, has_total=True, suppress=self._suppress)
            ):
                rows.append([*row, "" if index else missing_cell])
        headings = [
            f"{label} (n = {mask.sum():,})" for label, mask in zip(["Total", *groups], masks, strict=True)
        ]
        table = pd.DataFrame(
            rows, columns=make_unique_names(["Characteristic", *headings, "SMD", "Missing, n (%)"])
        )
        return table.drop(columns=["SMD"] * (not groups) + ["Missing, n (%)"] * (not has_missing_column))

    def build_main_table(self, variables: Sequence[Variable]) -> pd.DataFrame:
        return self._build_grouped_table(variables, self._groups, has_missing_column=True)

    def build_imputed_table(self, variables: Sequence[Variable]) -> pd.DataFrame | None:
        rows = []
        for variable in variables if self._has_imputations else ():
            samples = [
                self._take_sample(get(variable.name)) for get in (self._get_observed, self._get_completed)
            ]
            if samples[1].size > samples[0].size:
                rows += variable.format_rows(samples, has_total=False, suppress=self._suppress)
        if not rows:
            return None
        self.notes.append(
            f"Figures after imputation are over {format_count(self._result.m, 'imputed dataset')}; counts "
            "are their means."
        )
        return pd.DataFrame(rows, columns=["Characteristic", "Observed", "After imputation", "SMD"])

    def build_completeness_table(self, variables: Sequence[Variable]) -> pd.DataFrame | None:
        result, subjects = self._result, self._subjects
        columns = self._table.schema.get_indices([variable.name for variable in variables])
        is_incomplete = self._table.missing[:, columns].any(axis=1) & self._is_selected
        if subjects is not None:
            if result.added_rows is not None and result.source_rows is not None and not self._has_condition:
                is_incomplete[result.source_rows[result.added_rows]] = True
            is_incomplete = np.isin(subjects, subjects[is_incomplete])
        groups = {"Complete": ~is_incomplete[self._rows], "Incomplete": is_incomplete[self._rows]}
        sizes = [mask.sum() for mask in groups.values()]
        if not min(sizes):
            return None
        if self._suppress and is_small_count(sizes).any():
            self.has_omissions = True
            return None
        scope = "" if subjects is None else ", at any visit"
        self.notes.append(f"An incomplete case lacks a value of one of these variables{scope}.")
        return self._build_grouped_table(variables, groups, has_missing_column=False)
