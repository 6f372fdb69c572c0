"""Little's test of MCAR: whether rows with different missingness patterns have the same means.

d2 = sum over patterns of n_j (mean_j - mu_j)' inv(Sigma_j) (mean_j - mu_j), on each pattern's observed
columns, with mu and Sigma from EM; df = the sum of the patterns' observed column counts, minus the columns.
Little (1988), "A test of missing completely at random for multivariate data with missing values", JASA 83.
If rows depend on each other, the p-value comes from sign flips of whole units instead of the chi-square.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from imputers.arrays import Index, Matrix
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.diagnostics.dependent_rows import Dependence, compute_sign_flip_p_value, compute_unit_gram
from imputers.diagnostics.em_estimates import (
    EstimationError,
    ExclusionReason,
    FailureCause,
    fit_normal,
    format_exclusions,
    select_numeric_columns,
)
from imputers.diagnostics.study_design import add_absent_rows
from imputers.formatting import format_count, format_names
from imputers.numerics.mvn.em import sum_pattern_distances
from imputers.numerics.patterns import Patterns
from imputers.numerics.threads import limit_blas_threads

SIGNIFICANCE_LEVEL = 0.05
MAX_SUGGESTED_COLUMNS = 30
MAX_STRATA = 32


@dataclass(frozen=True)
class LittleTest:
    """The result of `little_test`."""

    statistic: float
    df: int
    p_value: float
    patterns: int
    """The number of missingness patterns."""
    rows: int
    """The number of rows with a value in some tested column."""
    columns: tuple[str, ...]
    left_out: Mapping[str, ExclusionReason]
    """The reason for each column that was not tested."""
    is_stratified: bool
    """Whether rows were grouped by the columns that apply to them, and each group tested separately."""
    unused_row_count: int
    singleton_row_count: int
    """The number of rows whose pattern no other row has."""
    units: str | None = None
    """The independent units from which `p_value` is computed; None if those are the rows."""

    @property
    def rejected(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def p_text(self) -> str:
        return "< 0.0001" if self.p_value < 1e-4 else f"{self.p_value:.3g}"

    @property
    def reading(self) -> str:
        """The interpretation. The test can reject MCAR; it can never confirm it."""
        if self.rejected:
            return (
                "Missing completely at random (MCAR) is rejected: rows with different missingness patterns "
                "differ in their observed values by more than chance explains. A complete-case analysis may "
                "be biased."
            )
        return (
            "Missing completely at random (MCAR) is not rejected: rows with different missingness patterns "
            "have similar means. That does not prove it. The test can miss a real difference, and it cannot "
            "detect missingness that depends on the missing value itself."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on the columns and rows that were not tested, and on the test's power."""
        notes = [format_exclusions(self.left_out)] if self.left_out else []
        if self.units:
            notes.append(
                f"Rows depend on each other, so the p-value is from a wild bootstrap of {self.units}."
            )
        if self.is_stratified:
            notes.append(
                "Cells that do not apply are not missing values: rows are compared with rows to which the "
                "same columns apply."
            )
        if self.unused_row_count:
            suffix = ", or no similar rows to compare with" if self.is_stratified else ""
            rows = format_count(self.unused_row_count, "row")
            notes.append(f"Not used: {rows} with no value in these columns{suffix}.")
        if self.singleton_row_count > self.rows / 2:
            notes.append("Most rows have a unique pattern, which leaves the test little power to reject.")
        return tuple(notes)

    def to_dict(self) -> dict[str, object]:
        """Return the fields that `gaplens test --json` prints."""
        return {
            "statistic": self.statistic,
            "df": self.df,
            "p_value": self.p_value,
            "patterns": self.patterns,
            "rows": self.rows,
            "columns": self.columns,
            "left_out": {name: reason.value for name, reason in self.left_out.items()},
            "notes": self.notes,
            "reading": self.reading,
        }


def little_test(data: TableLike, columns: Iterable[str] | None = None) -> LittleTest:
    """Test whether the data are missing completely at random (MCAR), by Little's chi-square test.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.
    columns : iterable of str, optional
        Numeric or ordinal columns. The default is every numeric column.

    Returns
    -------
    LittleTest
        With `statistic`, `df`, `p_value` and `reading`. A large p-value does not confirm MCAR.

    Raises
    ------
    GaplensError
        If the test is undefined. The error has the `reason`, the `columns` that cause it, and a `usable`
        subset of the columns if there is one.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> test = imputers.little_test(imputers.read(SAMPLES["airquality"].path))
    >>> round(test.statistic, 1), test.df, test.rejected
    (35.1, 14, True)
    """
    table = add_absent_rows(as_table(data))
    if not table.missing.any():
        raise EstimationError(
            FailureCause.NO_MISSING_VALUES, "The table has no missing values, so there is nothing to test."
        )
    if np.isnan(np.fmax.reduce(table.values)).all():
        raise EstimationError(
            FailureCause.NO_OBSERVED_VALUES,
            "The table has no observed values, so there is nothing to test. Check the read options.",
        )
    selected, exclusions = select_numeric_columns(table, columns)
    if dependence := Dependence.from_table(table):
        is_design = np.isin(selected, dependence.design_columns)
        exclusions |= dict.fromkeys(table.schema.get_names(selected[is_design]), ExclusionReason.DESIGN)
        selected = selected[~is_design]
    try:
        return _run_test(table, selected, exclusions, dependence)
    except EstimationError as error:
        reason = f"Little's test cannot be computed. {error.reason} {format_exclusions(exclusions)}".strip()
        usable_columns = _find_usable_columns(table, selected, error, dependence)
        raise EstimationError(error.cause, reason, error.columns, usable_columns) from None


def try_little_test(data: TableLike, columns: Iterable[str] | None = None) -> LittleTest | EstimationError:
    """Return the test, or the error that explains why it is undefined, for display in a page or a report."""
    try:
        return little_test(data, columns)
    except EstimationError as error:
        return error.with_traceback(None)


class _StratumResult(NamedTuple):
    statistic: float
    df: int
    pattern_count: int
    row_count: int
    singleton_row_count: int
    unit_gram: Matrix | float


def _run_test(
    table: Table, columns: Index, exclusions: Mapping[str, ExclusionReason], dependence: Dependence | None
) -> LittleTest:
    """Sum the statistics over strata: rows to which different columns apply are different populations."""
    names = table.schema.get_names(columns)
    if not len(columns):
        raise EstimationError(
            FailureCause.NO_NUMERIC_COLUMNS,
            "It compares means, and there is no numeric column with two different values.",
        )
    if not table.missing.any(axis=0)[columns].any():
        raise EstimationError(
            FailureCause.NO_MISSING_VALUES,
            f"There are no missing values in {format_names(names)}, so there is nothing to test.",
        )
    values = table.values if np.array_equal(columns, range(table.shape[1])) else table.values[:, columns]
    if dependence:
        values = dependence.center_columns(values)
    strata: Sequence[Index | slice] = [slice(None)]
    not_applicable = [
        mask for column, mask in table.not_applicable.items() if column in columns and mask.any()
    ]
    if not_applicable:
        patterns = Patterns.from_mask(np.column_stack(not_applicable))
        stratum_rows = sorted(np.split(patterns.rows, patterns.starts[1:]), key=len, reverse=True)
        strata = stratum_rows[:MAX_STRATA]

    results, errors = [], []
    for rows in strata:
        try:
            results.append(_test_stratum(values[rows], names, dependence.units[rows] if dependence else None))
        except EstimationError as error:
            errors.append(error)
    if not results:
        raise max(errors, key=lambda error: len(error.columns))
    statistic, df, pattern_count, row_count, singleton_row_count, unit_gram = map(
        sum, zip(*results, strict=True)
    )
    return LittleTest(
        statistic=statistic,
        df=int(df),
        p_value=float(
            compute_sign_flip_p_value(np.asarray(unit_gram)) if dependence else chdtrc(df, statistic)
        ),
        patterns=int(pattern_count),
        rows=int(row_count),
        columns=tuple(names),
        left_out=exclusions,
        is_stratified=bool(not_applicable),
        unused_row_count=len(values) - int(row_count),
        singleton_row_count=int(singleton_row_count),
        units=dependence.description if dependence else None,
    )


@limit_blas_threads()
def _test_stratum(values: Matrix, names: Sequence[str], units: Index | None) -> _StratumResult:
    is_varying = np.fmin.reduce(values) < np.fmax.reduce(values)
    if not is_varying.all():
        values, names = values[:, is_varying], list(compress(names, is_varying))
    patterns = Patterns.from_mask(np.isnan(values))
    has_values = ~patterns.masks.all(axis=1)
    row_counts, df = patterns.row_counts[has_values], int((~patterns.masks).sum()) - len(names)
    if len(row_counts) < 2:
        raise EstimationError(
            FailureCause.SINGLE_PATTERN,
            f"All rows with a value in {format_names(names)} have the same missingness pattern, so there is "
            "nothing to compare. Add a numeric column that is observed where these are missing.",
        )
    if df == 0:
        raise EstimationError(
            FailureCause.DISJOINT_PATTERNS,
            f"No two missingness patterns share any of {format_names(names)}, so there are no means to "
            "compare. Add a numeric column that is observed in both.",
        )
    fit = fit_normal(values, names, tolerance=1e-8)
    if row_counts.max() == 1:
        raise EstimationError(
            FailureCause.UNIQUE_PATTERNS,
            "Every row has a unique pattern, so the statistic would equal the number of observed cells, "
            "whatever their values. Select fewer columns.",
            names,
        )
    model = fit.em_fit.gaussian
    unit_gram: Matrix | float = 0.0
    if units is not None:
        standardised = (values[patterns.rows] - fit.centre) / fit.scale
        residuals = (model.impute_rows(standardised) - model.mean) @ model.whitener.T
        pattern_codes = np.repeat(np.arange(len(patterns)), patterns.row_counts)
        unit_gram = compute_unit_gram(residuals, pattern_codes, units[patterns.rows])
    return _StratumResult(
        unit_gram=unit_gram,
        statistic=sum_pattern_distances(model, fit.batches),
        df=df,
        pattern_count=len(row_counts),
        row_count=int(row_counts.sum()),
        singleton_row_count=int((row_counts == 1).sum()),
    )


def _find_usable_columns(
    table: Table, columns: Index, error: EstimationError, dependence: Dependence | None
) -> list[str]:
    """Exclude the columns that each error names until the test runs; return [] if it never does."""
    missing_counts = table.missing.sum(axis=0)
    for attempt in range(12):
        if not error.columns or len(columns) < 3:
            break
        if len(error.columns) > 10:
            # No small subset is the cause. Keep as many columns as the rows support: half with the most
            # missing values, and half with the fewest.
            keep_count = max(2, min(len(columns) * 2 // 3, table.shape[0] // 5, MAX_SUGGESTED_COLUMNS))
            ranked = columns[np.argsort(-missing_counts[columns], kind="stable")]
            half = keep_count // 2
            columns = np.sort(np.concatenate([ranked[:half], ranked[half - keep_count :]]))
        else:
            excluded = table.schema.get_indices(error.columns[: 1 + attempt // 6])
            columns = columns[~np.isin(columns, excluded)]
        try:
            return list(_run_test(table, columns, {}, dependence).columns)
        except EstimationError as next_error:
            error = next_error
    return []
