"""The interface of an analysis, and the runner that fits each imputed dataset and pools the fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from imputers.arrays import ColumnGetter, Index, Mask, Matrix, Vector
from imputers.errors import GaplensError, InvalidParameterError
from imputers.expressions.compiler import compile_condition
from imputers.formatting import format_count, format_names
from imputers.models.cell_counts import CellCounts
from imputers.numerics.rubin import FTest, RubinResult, apply_rubins_rules, compute_d1_test
from imputers.schema import Schema
lazy from imputers.models.regression import Regression
lazy from imputers.models.result_text import format_as_html, format_as_text

MAIN_COLUMNS = ["estimate", "std_error", "df", "p_value", "ci_low", "ci_high", "fmi"]
RATIO_COLUMNS = ["ratio", "ratio_low", "ratio_high"]


class PoolingError(GaplensError):
    """The imputed datasets cannot be pooled, or the analysis cannot be fitted to them."""


class PoolingWarning(UserWarning):
    """A pooled result may be misleading."""


@dataclass(frozen=True, eq=False)
class CompleteCases:
    """The rows of one imputed dataset that have a value in every required column."""

    get_unfiltered_column: ColumnGetter
    row_mask: Mask
    dataset_index: int

    @property
    def row_count(self) -> int:
        return int(np.count_nonzero(self.row_mask))

    def get_column(self, column_index: int) -> Vector:
        return self.get_unfiltered_column(column_index)[self.row_mask]

    def encode_groups(self, column_indices: Iterable[int]) -> Index:
        """Number the combinations of these columns' values from 0."""
        codes = np.zeros(self.row_count, np.intp)
        for column_index in column_indices:
            column_codes, values = pd.factorize(self.get_column(column_index))
            codes = pd.factorize(codes * len(values) + column_codes)[0] if codes.any() else column_codes
        return codes


@dataclass(frozen=True, eq=False)
class ImputedDatasets:
    """m imputed datasets, read one column at a time."""

    schema: Schema
    m: int
    get_column: Callable[[int, int], Vector]
    """Takes a column index and a dataset index. A cell that is still empty is NaN."""
    get_frame: Callable[[int], Any] | None = None
    """Takes a dataset index, and returns the whole dataset as the user's kind of DataFrame."""
    row_masks: Sequence[Mask] | None = None
    """The rows of each dataset to analyse; None selects all. The others still belong to a survey's design."""

    @property
    def row_count(self) -> int:
        return len(self.get_column(0, 0))

    @property
    def selected_row_counts(self) -> list[int]:
        return [cases.row_count for cases in self.iter_complete_cases(())]

    def select_rows(self, row_masks: Sequence[Mask]) -> ImputedDatasets:
        """Narrow the selection to `row_masks`, which has one mask per dataset."""
        if self.row_masks is not None:
            row_masks = list(map(np.logical_and, self.row_masks, row_masks, strict=True))
        return replace(self, row_masks=row_masks)

    def get_dataset(self, dataset_index: int) -> ColumnGetter:
        return cache(lambda column_index: self.get_column(column_index, dataset_index))

    def iter_complete_cases(self, required_columns: Sequence[int]) -> Iterator[CompleteCases]:
        row_masks = self.row_masks or [np.ones(self.row_count, dtype=bool)] * self.m
        for dataset_index, row_mask in enumerate(row_masks):
            get_column = self.get_dataset(dataset_index)
            for column_index in required_columns:
                row_mask = row_mask & ~np.isnan(get_column(column_index))
            yield CompleteCases(get_column, row_mask, dataset_index)

    def collect_values(self, column_index: int, max_count: int) -> Vector:
        """Return the sorted distinct values of a column in the selected rows of any dataset."""
        all_cases = self.iter_complete_cases([column_index])
        values = np.unique(np.concatenate([pd.unique(cases.get_column(column_index)) for cases in all_cases]))
        if len(values) > max_count:
            raise PoolingError(
                f"'{self.schema.names[column_index]}' has {len(values):,} distinct values, and this table "
                f"takes at most {max_count}. Choose a column with fewer, or merge levels."
            )
        return values

    def describe_incomplete_rows(
        self, required_columns: Sequence[int], row_counts: Sequence[int]
    ) -> tuple[str, ...]:
        """Return a note on the rows that have an empty cell in `required_columns`, if there are any."""
        cases = next(self.iter_complete_cases(()))
        names = self.schema.get_names(
            index for index in dict.fromkeys(required_columns) if np.isnan(cases.get_column(index)).any()
        )
        reason = f"a cell of {format_names(names)} is empty" if names else "a cell is empty"
        return describe_excluded_rows(self.selected_row_counts, row_counts, reason)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The k quantities that a model estimates from one dataset."""

    names: Sequence[str]
    values: Vector
    covariance: Matrix | Vector
    """Of shape (k, k), or only the k variances if no joint test needs more."""
    df_complete: Vector | float = np.inf
    """The complete-data degrees of freedom, for all quantities or for each."""

    @property
    def variances(self) -> Vector:
        return self.covariance if self.covariance.ndim == 1 else self.covariance.diagonal()


@dataclass(frozen=True, eq=False)
class PooledEstimates[E: Estimate]:
    """One estimate per imputed dataset, combined by Rubin's rules."""

    estimates: Sequence[E]
    df_complete: Vector | float
    row_counts: Sequence[int] = ()
    """The number of rows behind each estimate, if it is known."""

    @cached_property
    def rubin(self) -> RubinResult:
        values = np.array([estimate.values for estimate in self.estimates])
        variances = np.array([estimate.variances for estimate in self.estimates])
        return apply_rubins_rules(values, variances, self.df_complete)

    def build_table(self) -> pd.DataFrame:
        """Return one row per quantity: `MAIN_COLUMNS`, then within, between, mc_error and m_needed."""
        rubin = self.rubin
        ci_low, ci_high = rubin.interval
        columns = {
            "estimate": rubin.estimate,
            "std_error": rubin.std_error,
            "df": rubin.df,
            "p_value": rubin.p_value,
            "ci_low": ci_low,
            "ci_high": ci_high,
            "fmi": rubin.fmi,
            "within": rubin.within,
            "between": rubin.between,
            "mc_error": rubin.mc_error,
            "m_needed": rubin.imputations_needed,
        }
        index = pd.Index(self.estimates[0].names, name="term")
        return pd.DataFrame(np.column_stack(list(columns.values())), index, list(columns))

    def compute_joint_test(self, selection_mask: Mask) -> FTest:
        """The D1 test that all the selected quantities are zero. It needs full covariance matrices."""
        block = np.ix_(selection_mask, selection_mask)
        values = np.array([estimate.values[selection_mask] for estimate in self.estimates])
        covariances = np.array([estimate.covariance[block] for estimate in self.estimates])
        df = np.broadcast_to(self.df_complete, selection_mask.shape)[selection_mask].min()
        return compute_d1_test(values, covariances, float(df))


def get_min_df(estimates: Sequence[Estimate]) -> Vector | float:
    return np.array([estimate.df_complete for estimate in estimates], dtype=np.float64).min(axis=0)


def get_mean_df(estimates: Sequence[Estimate]) -> Vector | float:
    return np.array([estimate.df_complete for estimate in estimates], dtype=np.float64).mean(axis=0)


def fit_and_pool[E: Estimate](
    datasets: ImputedDatasets,
    required_columns: Sequence[int],
    fit_dataset: Callable[[CompleteCases], E],
    compute_df_complete: Callable[[Sequence[E]], Vector | float] = get_min_df,
) -> PooledEstimates[E]:
    """Call `fit_dataset` on each dataset's complete cases in `required_columns`, and pool the estimates."""
    estimates, row_counts = [], []
    for cases in datasets.iter_complete_cases(required_columns):
        try:
            estimates.append(fit_dataset(cases))
        except PoolingError as error:
            if not cases.dataset_index:
                raise
            raise PoolingError(
                f"In imputed dataset {cases.dataset_index + 1} of {datasets.m}: {error}"
            ) from None
        row_counts.append(cases.row_count)
    return PooledEstimates(estimates, compute_df_complete(estimates), row_counts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResult:
    """The result of an analysis, with what a report needs to present it. It prints as rounded tables."""

    title: str
    description: str
    """What was done in each imputed dataset, for a paper's methods section."""
    table: pd.DataFrame
    """From `PooledEstimates.build_table`, with `RATIO_COLUMNS` if `ratio_name` is set."""
    m: int
    row_count: int
    """The number of rows analysed; the minimum, if the datasets differ."""
    tests: Mapping[str, FTest] = field(default_factory=dict)
    """Joint tests of the terms that have several coefficients."""
    chi_square_tests: tuple[str, ...] = ()
    """The names of the `tests` that pool chi-square statistics (D2); the others are Wald tests (D1)."""
    ratio_name: str | None = None
    """What exp(estimate) is called, if that is the figure that is reported."""
    labels: Mapping[str, str]
    """A readable label for each row of `table`."""
    references: Mapping[str, str] = field(default_factory=dict)
    """The reference level of each categorical variable."""
    separated_terms: tuple[str, ...] = ()
    """Terms whose estimates diverged in at least one dataset, and are meaningless."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The mean over the datasets of each parameter that is not a term, such as a variance component."""
    assumption_tests: Mapping[str, FTest] = field(default_factory=dict)
    """Tests of proportional hazards, by term."""
    cell_counts: tuple[CellCounts, ...] = ()
    """The numbers of rows behind the rows of `table`, if `table` does not list them."""
    complete_cases: PooledResult | None = None
    """The same analysis without imputation."""
    complete_case_failure: str | None = None
    """Why `complete_cases` cannot be fitted."""
    sources: tuple[str, ...] = ()
    """The references for the methods in `description`."""
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return format_as_text(self)

    def _repr_html_(self) -> str:
        return format_as_html(self)

    @property
    def imputations_needed(self) -> int:
        """The m at which every standard error is reproducible to about 5% under another seed."""
        return int(np.nanmax([2, *self.table["m_needed"].drop(list(self.separated_terms))]))


@dataclass(frozen=True, kw_only=True)
class Analysis(ABC):
    """Specifies what to estimate.

    Parameters
    ----------
    where : str, optional
        A condition that selects the rows to analyse, such as ``"week == 12"``. It is evaluated in each
        imputed dataset.
    weighted : bool
        Whether to apply the table's sampling weights and strata, if it has any.
    """

    where: str | None = None
    weighted: bool = True

    @property
    def regression(self) -> Regression | None:
        """The regression that the estimates come from, if there is one."""
        return None

    @abstractmethod
    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        """Return the columns whose values enter the estimates."""

    @abstractmethod
    def pool_datasets(self, datasets: ImputedDatasets) -> PooledResult:
        """Estimate from the complete cases among the selected rows of each dataset, and pool."""

    def get_condition_columns(self, schema: Schema) -> tuple[int, ...]:
        return () if self.where is None else tuple(compile_condition(self.where, schema).columns)

    def get_columns(self, schema: Schema) -> tuple[int, ...]:
        """Return the columns of the model, and those that `where` reads."""
        return tuple(dict.fromkeys([*self.get_model_columns(schema), *self.get_condition_columns(schema)]))

    def fit(self, datasets: ImputedDatasets) -> PooledResult:
        """Estimate from the rows of each dataset that satisfy `where`, and pool."""
        if self.where is None:
            return self.pool_datasets(datasets)
        condition = compile_condition(self.where, datasets.schema)
        row_masks = [condition.evaluate(datasets.get_dataset(index)) == 1 for index in range(datasets.m)]
        if empty_count := sum(not row_mask.any() for row_mask in row_masks):
            raise PoolingError(
                f"No row satisfies the condition '{self.where}'{format_extent(empty_count, datasets.m)}. "
                "Check its values, or widen it."
            )
        pooled = self.pool_datasets(datasets.select_rows(row_masks))
        return replace(
            pooled,
            title=f"{pooled.title}, where {self.where}",
            description=f"{pooled.description}, in the rows where {self.where}",
        )


def convert_to_names(names: str | Iterable[str], parameter_name: str) -> tuple[str, ...]:
    """Accept one name where several are allowed."""
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise InvalidParameterError(f"`{parameter_name}` must be a name or a list of names; got {names!r}.")
    return tuple(names)


def format_extent(dataset_count: int, m: int) -> str:
    """Return ' in 3 of 20 imputed datasets', or nothing for a single dataset."""
    return f" in {dataset_count} of {m} imputed datasets" if m > 1 else ""


def describe_excluded_rows(
    total_row_counts: Sequence[int], row_counts: Sequence[int], reason: str
) -> tuple[str, ...]:
    """Return a note on the rows that an analysis excluded, from two counts per dataset; nothing if none."""
    excluded_counts = np.subtract(total_row_counts, row_counts)
    min_excluded, max_excluded = int(excluded_counts.min()), int(excluded_counts.max())
    if not max_excluded:
        return ()
    if min_excluded == max_excluded:
        amount = format_count(max_excluded, "row")
    else:
        amount = f"{min_excluded:,} to {max_excluded:,} rows"
    return (f"Excluded: {amount} of {max(total_row_counts):,}, where {reason}.",)
