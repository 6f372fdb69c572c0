"""The Imputation: the original table, m vectors of imputed values, and their provenance."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.dataframe import make_unique_names
from imputers.data.missing_index import MissingIndex
from imputers.data.structure import RowStructure
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.events import Event, Topic
from imputers.events.compatibility import AnalysisEvent
from imputers.events.origins import ADDED_ROW_ORIGIN, CellOrigin, OriginKind
from imputers.formatting import format_count
from imputers.numerics.column_statistics import take_rows
from imputers.numerics.threads import limit_blas_threads
from imputers.questions import Question
from imputers.recipe import Recipe
from imputers.schema import Schema
lazy from imputers.models.complete_cases import add_complete_cases
lazy from imputers.models.estimate_pooling import as_analysis
lazy from imputers.models.pooling import (
    MAIN_COLUMNS,
    RATIO_COLUMNS,
    Analysis,
    ImputedDatasets,
    PooledResult,
    PoolingError,
    PoolingWarning,
)
lazy from imputers.models.regression import Regression

IDENTICAL_DATASETS_CAUTION = (
    "The imputed datasets are identical in all that this analysis uses, so pooling adds nothing to an "
    "ordinary fit. That is expected if its columns have no missing values."
)


@dataclass(frozen=True, eq=False)
class Traces:
    """The mean and SD of each chained column's imputed values after each iteration."""

    columns: tuple[str, ...]
    mean: NDArray[np.float64]
    """Shape (m, iterations, columns), as is `sd`."""
    sd: NDArray[np.float64]
    unconverged_columns: tuple[str, ...]

    @property
    def iteration_count(self) -> int:
        return int(self.mean.shape[1])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Imputation:
    """The result of `impute` or `run`. It stores the imputed values only, and builds datasets on demand.

    Attributes
    ----------
    table : Table
        The input.
    recipe : Recipe
        Reproduces the cells when it is run on the same table.
    events : tuple of Event
        Each choice, fallback and adjustment, and the reason for each cell that remains empty.
    questions : tuple of Question
        What is ambiguous in the table, and may change the result once it is answered.
    traces : Traces or None
        The convergence traces of a chained method.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import impute
    >>> result = impute(pd.DataFrame({"x": [1.0, None, 3.0]}), "mean")
    >>> result.completed()["x"].tolist()
    [1.0, 2.0, 3.0]
    >>> result.origins()["x"].tolist()
    ['observed', 'filled by mean', 'observed']
    """

    table: Table
    recipe: Recipe
    schema: Schema
    """The table's schema, with any level that a method added."""
    missing_index: MissingIndex
    """The empty cells of `original_values`."""
    imputed_values: Matrix
    """Shape (m, len(missing_index)); NaN where a cell remains empty."""
    origin_codes: NDArray[np.uint16]
    """For each cell of `missing_index`, an index into `cell_origins`."""
    cell_origins: Sequence[CellOrigin]
    events: tuple[Event, ...]
    is_stochastic: bool
    """Whether every modelled value is a random draw, which pooling requires."""
    is_imported: bool = False
    """Whether the imputed values come from the file. Then `recipe.method` did not produce them."""
    traces: Traces | None = None
    source_rows: Index | None = None
    """The table row of each output row; None unless a method dropped or repeated rows."""
    added_rows: Mask | None = None
    """Marks the output rows that the table lacks. For these, `source_rows` has a row of the cluster."""
    dropped_columns: tuple[int, ...] = ()
    added_columns: pd.DataFrame | None = None
    """Columns that a method added, with one row per output row."""
    shortlists: Mapping[int, Index] = field(default_factory=dict)
    """The predictors of each imputed column for which the engine dropped some. With `by`, those that every
    group used."""
    adapter: Callable[[Imputation, Analysis], Imputation] | None = None
    """Implements `for_analysis`. None if the table cannot be imputed again."""

    @classmethod
    def from_table(cls, table: Table) -> Imputation:
        """Wrap `table` as a result in which nothing is imputed."""
        missing_index = MissingIndex.from_values(table.values)
        return cls(
            table=table,
            recipe=Recipe(read=table.source.options, columns=table.user_declarations),
            schema=table.schema,
            missing_index=missing_index,
            imputed_values=np.full((1, len(missing_index)), np.nan),
            origin_codes=np.zeros(len(missing_index), np.uint16),
            cell_origins=(CellOrigin(OriginKind.LEFT_EMPTY),),
            events=(),
            is_stochastic=False,
        )

    def __repr__(self) -> str:
        source = "from a file" if self.is_imported else f"by {self.recipe.method}"
        return (
            f"<Imputation {source}: {format_count(self.m, 'dataset')}, "
            f"{format_count(self.imputed_count, 'cell')} imputed, {format_count(len(self.events), 'event')}>"
        )

    @property
    def m(self) -> int:
        """The number of imputed datasets."""
        return len(self.imputed_values)

    @property
    def imputed_count(self) -> int:
        """The number of imputed cells in the first dataset."""
        return int(np.count_nonzero(~np.isnan(self.imputed_values[0])))

    @property
    def methods(self) -> Mapping[str, str]:
        """The name of the method that imputed each incomplete column."""
        return self.recipe.record.methods if self.recipe.record else {}

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.table.questions

    @cached_property
    def original_values(self) -> Matrix:
        """The table's values in the output rows, with NaN in the empty cells."""
        if self.source_rows is None:
            return self.table.values
        values = take_rows(self.table.values, self.source_rows)
        if self.added_rows is not None:
            values[self.missing_index.get_coordinates()] = np.nan
        return values

    @cached_property
    def structure(self) -> RowStructure:
        """The table's structure, for the output rows."""
        structure = self.table.structure
        if self.source_rows is not None:
            structure = structure.take_rows(self.source_rows)
        if self.added_rows is not None and structure.time_column is not None:
            structure = replace(structure, times=self.get_completed_column(structure.time_column))
        return structure

    @property
    def row_labels(self) -> Index | None:
        """`source_rows`, with the added rows numbered after the table's last row."""
        if self.source_rows is None or self.added_rows is None:
            return self.source_rows
        return np.where(
            self.added_rows, self.table.shape[0] + np.cumsum(self.added_rows) - 1, self.source_rows
        )

    @property
    def retained_columns(self) -> Index:
        """The table's columns that the imputed datasets have."""
        return np.delete(np.arange(len(self.schema)), self.dropped_columns)

    @property
    def not_applicable_mask(self) -> Mask:
        """For each cell of `missing_index`, whether it is not applicable in the first dataset."""
        by_origin = np.array([origin.kind == OriginKind.NOT_APPLICABLE for origin in self.cell_origins], bool)
        return by_origin[self.origin_codes]

    def get_events(self, *topics: Topic) -> list[Event]:
        """Return the events that have any of `topics`."""
        return [event for event in self.events if event.topic in topics]

    def _get_imputed_vector(self, imputation_index: int) -> Vector:
        if not -self.m <= imputation_index < self.m:
            raise InvalidParameterError(
                f"There is no imputed dataset {imputation_index}: this result has "
                f"{format_count(self.m, 'dataset')}, numbered from 0."
            )
        return self.imputed_values[imputation_index]

    def get_completed_values(self, imputation_index: int = 0) -> Matrix:
        """Return an imputed dataset as stored values, including dropped columns."""
        return self.missing_index.complete_matrix(
            self.original_values, self._get_imputed_vector(imputation_index)
        )

    def get_completed_column(self, column: int, imputation_index: int = 0) -> Vector:
        """Return one column of `get_completed_values`, without building the others."""
        imputed_vector = self._get_imputed_vector(imputation_index)
        return self.missing_index.complete_column(self.original_values, imputed_vector, column)

    def take_original(self, rows: Index, columns: Index) -> Matrix:
        """Return these output rows and columns as they were before imputation."""
        if self.added_rows is not None:
            return self.original_values[np.ix_(rows, columns)]
        return self.table.values[
            np.ix_(rows if self.source_rows is None else self.source_rows[rows], columns)
        ]

    def take_completed(self, rows: Index, columns: Index, imputation_index: int = 0) -> Matrix:
        """Return these cells of an imputed dataset, without building it. A dropped column is NaN."""
        values = self.take_original(rows, columns)
        # Column-major order matches `missing_index`, which makes the binary search cache-local.
        column_positions, row_positions = np.nonzero(np.isnan(values).T)
        cells = self.missing_index.locate_cells(rows[row_positions], columns[column_positions])
        values[row_positions, column_positions] = self.imputed_values[imputation_index, cells]
        values[:, np.isin(columns, self.dropped_columns)] = np.nan
        return values

    def get_row_weights(self, rows: Index) -> Vector:
        """Return the weights of these output rows: below 1 where a row became several weighted copies."""
        if self.source_rows is None or self.added_columns is None:
            return np.ones(len(rows))
        weights = self.added_columns.filter(regex=r"^weight( \(\d+\))?$")
        return weights.iloc[:, 0].to_numpy(float)[rows] if weights.shape[1] else np.ones(len(rows))

    def get_extra_columns(self, flags: bool) -> pd.DataFrame:
        """Return the columns that a method added, followed by the missing indicators if `flags`."""
        added = self.added_columns
        if added is None:
            added = pd.DataFrame(index=range(self.missing_index.row_count))
        if not flags:
            return added
        missing_mask, retained = self.table.missing, self.retained_columns
        is_incomplete = missing_mask.any(axis=0)
        if self.source_rows is not None:
            missing_mask = missing_mask[self.source_rows]
        if self.added_rows is not None:
            added = added.assign(row_was_added=self.added_rows.astype(np.int8))
            is_missing = np.array(
                [
                    origin.kind != OriginKind.NOT_APPLICABLE and origin != ADDED_ROW_ORIGIN
                    for origin in self.cell_origins
                ]
            )
            missing_mask[:] = False
            missing_mask[self.missing_index.get_coordinates()] = is_missing[self.origin_codes]
            is_incomplete = missing_mask.any(axis=0)
        incomplete_columns = retained[is_incomplete[retained]]
        indicator_names = [f"{name}_was_missing" for name in self.schema.get_names(incomplete_columns)]
        indicators = pd.DataFrame(
            missing_mask[:, incomplete_columns].astype(np.int8), columns=indicator_names
        )
        indicators = indicators.drop(columns=added.columns.intersection(indicator_names))
        names = make_unique_names([*self.schema.names, *added.columns, *indicators.columns])
        return pd.concat([added, indicators], axis=1).set_axis(names[len(self.schema) :], axis=1)

    def completed(self, i: int = 0, *, flags: bool = False) -> pd.DataFrame:
        """Return an imputed dataset, with the input's index, columns and row order.

        Parameters
        ----------
        i : int
            The dataset's index, from 0 to m - 1.
        flags : bool
            Whether to add a 0/1 `<name>_was_missing` column for each incomplete column, and `row_was_added`
            if absent rows were added.
        """
        return self._build_frame(self.get_completed_values(i), flags)

    def long(self, *, flags: bool = False) -> pd.DataFrame:
        """Return mice's long format: the original as `.imp` 0, then each imputed dataset, with `.id` from 1.

        Parameters
        ----------
        flags : bool
            As for `completed`.
        """
        original_values = self.original_values
        if self.added_rows is not None:
            is_design = np.array([origin == ADDED_ROW_ORIGIN for origin in self.cell_origins])[
                self.origin_codes
            ]
            design_values = np.where(is_design, self.imputed_values[0], np.nan)
            original_values = self.missing_index.complete_matrix(original_values, design_values)
        frames = [self._build_frame(original_values, flags)]
        frames += [self.completed(index, flags=flags) for index in range(self.m)]
        row_count = self.missing_index.row_count
        keys = {
            ".imp": np.repeat(np.arange(self.m + 1), row_count),
            ".id": np.tile(np.arange(row_count) + 1, self.m + 1),
        }
        return pd.concat([pd.DataFrame(keys), pd.concat(frames, ignore_index=True)], axis=1)

    def _build_frame(self, values: Matrix, flags: bool) -> pd.DataFrame:
        frame = self.table.build_frame(values, self.schema, self.source_rows, self.added_rows)
        if self.added_rows is not None and frame.index.dtype.kind in "iu":
            new_labels = frame.index.max() + np.cumsum(self.added_rows)
            frame.index = frame.index.where(~self.added_rows, new_labels)
        if self.dropped_columns:
            frame = frame.iloc[:, self.retained_columns]
        extra = self.get_extra_columns(flags)
        return pd.concat([frame, extra.set_axis(frame.index)], axis=1) if extra.shape[1] else frame

    def origins(self) -> pd.DataFrame:
        """Return the origin of each cell of the first imputed dataset, as categorical labels."""
        codes, labels = self.get_origin_matrix()
        dtype = pd.CategoricalDtype(labels)
        columns = (pd.Categorical.from_codes(column, dtype=dtype, validate=False) for column in codes.T)
        names = self.schema.get_names(self.retained_columns)
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=self.row_labels)

    def get_origin_matrix(self) -> tuple[NDArray[np.int32], list[str]]:
        """Return `origins` as a matrix of codes, and the distinct label of each code."""
        code_by_label = {str(CellOrigin(OriginKind.OBSERVED)): 0}

        def encode_origins(is_declared_missing: bool) -> NDArray[np.int32]:
            labels = [
                str(msgspec.structs.replace(origin, is_declared_missing=is_declared_missing))
                for origin in self.cell_origins
            ]
            return np.array(
                [code_by_label.setdefault(label, len(code_by_label)) for label in labels], np.int32
            )

        empty_codes, declared_codes = encode_origins(False), encode_origins(True)
        codes = np.zeros(self.original_values.shape, dtype=np.int32, order="F")
        if self.added_rows is not None:
            codes[self.added_rows] = code_by_label.setdefault(str(ADDED_ROW_ORIGIN), len(code_by_label))
        codes.ravel(order="F")[self.missing_index.flat_indices] = empty_codes[self.origin_codes]
        for column, rows in self.table.declared_missing_rows.items():
            if self.row_labels is not None:
                rows = np.flatnonzero(np.isin(self.row_labels, rows))
            codes[rows, column] = declared_codes[
                self.origin_codes[self.missing_index.locate_cells(rows, column)]
            ]
        return codes[:, self.retained_columns], list(code_by_label)

    @property
    def unpoolable_reason(self) -> str | None:
        """Why Rubin's rules do not apply to this result; None if they do."""
        is_modified = self.imputed_count or self.source_rows is not None or self.added_columns is not None
        if not self.is_stochastic and is_modified:
            method_names = dict.fromkeys(step.method for step in self.recipe.steps)
            return (
                f"A result of {' with '.join(method_names)} cannot be pooled: it does not impute every "
                "missing value by a random draw, so its datasets do not show how uncertain the imputed "
                "values are. Use a method that draws, such as auto or pmm, with m = 20."
            )
        if self.m < 2:
            return (
                "A single imputed dataset cannot be pooled: the uncertainty of the imputed values is "
                "measured by how several datasets differ. Impute again with m = 20."
            )
        return None

    @cached_property
    def compatible_results(self) -> dict[str, Imputation]:
        """The cache of `for_analysis`, keyed by recipe."""
        return {}

    def for_analysis(self, analysis: Analysis) -> Imputation:
        """Return imputations that suit an analysis: these, or compatible ones that are made once and cached.

        `pool` and `analyse` use them. A method that was named in place of `auto` is kept.

        Parameters
        ----------
        analysis : Analysis
        """
        return self.adapter(self, analysis) if self.adapter else self

    def pool(
        self,
        formula: str,
        family: str = "gaussian",
        *,
        robust: bool | None = None,
        cluster: str | None = None,
        reference: str | None = None,
        where: str | None = None,
        weighted: bool = True,
    ) -> pd.DataFrame:
        """Fit a regression to each imputed dataset, and pool by Rubin's rules.

        Cautions are issued as `PoolingWarning`. `analyse` also gives joint tests and diagnostics.

        Parameters
        ----------
        formula : str
            The model, such as `"y ~ x + z"`, `"y ~ x + (1 | school)"` or `"Surv(years, died) ~ age"`.
        family : {"gaussian", "binomial", "poisson", "negative_binomial", "ordinal", "multinomial", "cox"}
            All but the first add odds, rate or hazard ratios.
        robust, cluster, reference, where, weighted
            As for `Regression`. By default, standard errors follow the table's structure.

        Returns
        -------
        DataFrame
            One row per term.

        Examples
        --------
        >>> import pandas as pd
        >>> from imputers import impute
        >>> frame = pd.DataFrame({"x": range(30), "y": [x + x % 4 / 3 for x in range(29)] + [None]})
        >>> len(impute(frame, "bayes", m=20).pool("y ~ x"))
        2
        """
        pooled = self.analyse(
            Regression(formula, family, robust, cluster, reference=reference, where=where, weighted=weighted)
        )
        for caution in pooled.cautions:
            warnings.warn(caution, PoolingWarning, stacklevel=2)
        estimates = pooled.table[MAIN_COLUMNS + RATIO_COLUMNS if pooled.ratio_name else MAIN_COLUMNS]
        estimates.attrs = {
            "title": pooled.title,
            "rows": pooled.row_count,
            "notes": pooled.notes,
            "parameters": dict(pooled.parameters),
        }
        return estimates

    def analyse(self, analysis: Analysis | Callable[[Any], Any]) -> PooledResult:
        """Run an analysis on each imputed dataset, and pool by Rubin's rules.

        Parameters
        ----------
        analysis : Regression, MarginalMeans, KaplanMeier, Descriptives, Correlations or callable
            A function takes one imputed dataset, and returns estimates and their covariance; see
            `CustomAnalysis`.

        Raises
        ------
        PoolingError
            If m < 2, or if the imputed values are not random draws.
        """
        if reason := self.unpoolable_reason:
            raise PoolingError(reason)
        analysis = as_analysis(analysis)
        result = self.for_analysis(analysis)
        datasets = ImputedDatasets(result.schema, result.m, result.get_completed_column, result.completed)
        with limit_blas_threads():
            pooled = analysis.fit(datasets)
            pooled = add_complete_cases(pooled, self.table, analysis, datasets, result.missing_index)
        for event in result.events:
            if isinstance(event, AnalysisEvent) and event.topic == Topic.CAUTION:
                pooled = replace(pooled, cautions=(*pooled.cautions, event.message))
            elif isinstance(event, AnalysisEvent):
                pooled = replace(pooled, notes=(*pooled.notes, event.message))
        if (pooled.table["between"].to_numpy() > 0).any():
            return pooled
        return replace(pooled, cautions=(*pooled.cautions, IDENTICAL_DATASETS_CAUTION))
