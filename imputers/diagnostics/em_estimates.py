"""Maximum-likelihood means and covariances of the numeric columns, from all their observed values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.errors import GaplensError, InvalidParameterError
from imputers.formatting import format_count, format_names
from imputers.numerics.column_statistics import compute_mean_and_sd
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import (
    EmFit,
    SingularCovarianceError,
    find_collinear_features,
    fit_batches,
    fit_em,
)
from imputers.numerics.mvn.pattern_batches import PatternBatch, make_batches
from imputers.numerics.sampling import sample_indices
from imputers.numerics.threads import limit_blas_threads
from imputers.schema import Kind, Role

MAX_COLUMNS = 300
MAX_ITERATIONS = 1000
MIN_PILOT_TABLE_ROWS = 50_000
PILOT_SIZE_RATIO = 16


class ExclusionReason(StrEnum):
    """Why a column was not used. The values appear in the JSON output of `gaplens test`."""

    ALL_MISSING = "no observed values"
    NOT_NUMERIC = "not numeric"
    CONSTANT = "only one value"
    APPENDED = "derived from other columns"
    PASSTHROUGH = "only carried through"
    DESIGN = "part of the design"
    NOT_ALWAYS_APPLICABLE = "does not apply to every row"
    CONSTANT_WHERE_APPLICABLE = "does not vary where all apply"

    def __repr__(self) -> str:
        # Users print `left_out`, a dict of these, and its text is what they need to read.
        return repr(self.value)


def format_exclusions(exclusions: Mapping[str, ExclusionReason]) -> str:
    """Return one sentence that lists the excluded columns by reason, or "" if there are none."""
    groups = [
        f"{format_names(name for name in exclusions if exclusions[name] == reason)} ({reason})"
        for reason in dict.fromkeys(exclusions.values())
    ]
    return f"Left out: {'; '.join(groups)}." if groups else ""


class FailureCause(Enum):
    NO_MISSING_VALUES = auto()
    NO_OBSERVED_VALUES = auto()
    NO_NUMERIC_COLUMNS = auto()
    TOO_MANY_COLUMNS = auto()
    COLLINEAR_COLUMNS = auto()
    TOO_FEW_COMPLETE_CASES = auto()
    SINGLE_PATTERN = auto()
    DISJOINT_PATTERNS = auto()
    UNIQUE_PATTERNS = auto()


class EstimationError(GaplensError):
    """An estimate or a test is undefined on the selected columns."""

    def __init__(
        self, cause: FailureCause, reason: str, columns: Sequence[str] = (), usable: Sequence[str] = ()
    ) -> None:
        super().__init__(cause, reason, tuple(columns), tuple(usable))
        self.cause = cause
        self.reason = reason
        self.columns = tuple(columns)
        """The columns that cause the failure, the best one to exclude first."""
        self.usable = tuple(usable)
        """A subset of the columns on which the computation succeeded; empty if there is none."""

    def __str__(self) -> str:
        return self.reason + (f" It works on {format_names(self.usable, 40)}." if self.usable else "")


def select_numeric_columns(
    table: Table, columns: Iterable[str] | None
) -> tuple[Index, dict[str, ExclusionReason]]:
    """Return the indices of the `columns` that a normal model can use, and why each other is excluded."""
    schema = table.schema
    requested = np.arange(len(schema))
    if columns is not None:
        names = [columns] if isinstance(columns, str) else columns
        requested = schema.get_indices(dict.fromkeys(map(str, names)))
        if not len(requested):
            raise InvalidParameterError("`columns` is empty. Select at least one numeric column.")
    minimum, maximum = np.fmin.reduce(table.values)[requested], np.fmax.reduce(table.values)[requested]
    is_named_ordinal = (schema.kinds[requested] == Kind.ORDERED) & (columns is not None)
    exclusion_masks = {
        ExclusionReason.ALL_MISSING: np.isnan(minimum),
        ExclusionReason.NOT_NUMERIC: ~(schema.is_numeric[requested] | is_named_ordinal),
        ExclusionReason.CONSTANT: minimum == maximum,
        ExclusionReason.PASSTHROUGH: (schema.roles[requested] == Role.PASSTHROUGH) & (columns is None),
        ExclusionReason.APPENDED: (requested >= table.source_column_count) & (columns is None),
    }
    reasons = np.select(list(exclusion_masks.values()), list(map(str, exclusion_masks)), "")
    is_excluded = reasons != ""
    excluded_names = schema.get_names(requested[is_excluded])
    exclusions = dict(zip(excluded_names, map(ExclusionReason, reasons[is_excluded].tolist()), strict=True))
    return requested[~is_excluded], exclusions


@dataclass(frozen=True, eq=False)
class StandardisedFit:
    """An EM fit to `batches` of (values - centre) / scale."""

    centre: Vector
    scale: Vector
    batches: list[PatternBatch]
    em_fit: EmFit


def fit_normal(values: Matrix, column_names: Sequence[str], tolerance: float) -> StandardisedFit:
    """Run EM on non-constant columns. Raises EstimationError with the columns that prevent a fit."""
    missing_mask = np.isnan(values)
    row_count, column_count = int((~missing_mask.all(axis=1)).sum()), len(column_names)
    if column_count >= row_count or column_count > MAX_COLUMNS:
        requirement = (
            f"at most {MAX_COLUMNS} columns" if column_count < row_count else "more rows than columns"
        )
        raise EstimationError(
            FailureCause.TOO_MANY_COLUMNS,
            f"Estimating the covariance matrix needs {requirement}, and there are "
            f"{format_count(column_count, 'numeric column')} with {format_count(row_count, 'row')}. "
            "Select fewer columns.",
            [column_names[column] for column in np.argsort(missing_mask.sum(axis=0), kind="stable")],
        )
    centre, scale = compute_mean_and_sd(values)
    try:
        with limit_blas_threads():
            batches = make_batches(values, compress=True, centre=centre, scale=scale)
            em_fit = fit_batches(
                batches,
                tolerance=tolerance,
                max_iterations=MAX_ITERATIONS,
                initial_model=_fit_pilot_model(values, centre, scale),
            )
    except SingularCovarianceError as error:
        collinear_columns = error.collinear_features
    else:
        if em_fit.converged:
            return StandardisedFit(centre, scale, batches, em_fit)
        collinear_columns = find_collinear_features(em_fit.gaussian.covariance)
    raise _diagnose_singularity((values - centre) / scale, column_names, collinear_columns)


def _fit_pilot_model(values: Matrix, centre: Vector, scale: Vector) -> Gaussian | None:
    """Fit a sample of a long table. Starting there saves iterations on all rows, and has the same limit."""
    if len(values) < MIN_PILOT_TABLE_ROWS:
        return None
    sample = (values[sample_indices(len(values), len(values) // PILOT_SIZE_RATIO)] - centre) / scale
    return fit_em(sample, 1 / len(sample), tolerance=0.01, max_iterations=20).gaussian


def _diagnose_singularity(values: Matrix, column_names: Sequence[str], columns: Index) -> EstimationError:
    """Determine whether `columns` are exactly collinear, or only have too few complete cases."""
    missing_mask = np.isnan(values[:, columns])
    complete_cases = values[:, columns][~missing_mask.any(axis=1)]
    names = format_names(column_names[column] for column in np.sort(columns))
    if (
        len(complete_cases) > len(columns)
        and np.linalg.eigvalsh(np.atleast_2d(np.cov(complete_cases.T)))[0] < 1e-7
    ):
        cause = FailureCause.COLLINEAR_COLUMNS
        reason = f"{names} are exactly dependent: where all are observed, one follows from the others."
    else:
        cause = FailureCause.TOO_FEW_COMPLETE_CASES
        reason = (
            f"{names} are observed together in {format_count(len(complete_cases), 'row')}, too few to "
            "estimate their covariance."
        )
        columns = columns[np.argsort(-missing_mask.sum(axis=0), kind="stable")]
    ranked_names = [column_names[column] for column in columns]
    return EstimationError(cause, f"{reason} Exclude '{ranked_names[0]}'.", ranked_names)


@dataclass(frozen=True, eq=False)
class EmEstimates:
    """The result of `em`."""

    mean: pd.Series
    covariance: pd.DataFrame
    """With divisor `row_count`. NaN for two columns that are never observed together."""
    log_likelihood: float
    row_count: int
    iteration_count: int
    left_out: Mapping[str, ExclusionReason]
    """The reason for each column that has no estimate."""

    @property
    def correlation(self) -> pd.DataFrame:
        sds = np.sqrt(np.diag(self.covariance))
        return self.covariance / np.outer(sds, sds)


def em(data: TableLike, columns: Iterable[str] | None = None, *, tolerance: float = 1e-9) -> EmEstimates:
    """Estimate means and covariances by maximum likelihood under a normal model, which is valid under MAR.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.
    columns : iterable of str, optional
        Numeric or ordinal columns. The default is every numeric column that applies to all rows. If a named
        column is not applicable to some rows, those rows are not used.
    tolerance : float, default 1e-9
        EM stops when every standardised parameter changes by less than this.

    Returns
    -------
    EmEstimates
        With `mean`, `covariance` (divisor n), `correlation` and `log_likelihood`.

    Raises
    ------
    GaplensError
        If no column is usable, or the likelihood has no maximum.

    Examples
    --------
    >>> import pandas as pd
    >>> import imputers
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 8, None, None]})
    >>> imputers.em(frame).mean.round(2).to_dict()
    {'x': 3.5, 'y': 7.2}
    """
    table = as_table(data)
    schema, values = table.schema, table.values
    selected, exclusions = select_numeric_columns(table, columns)
    conditional = [
        column for column, mask in table.not_applicable.items() if column in selected and mask.any()
    ]
    if columns is None:
        exclusions |= dict.fromkeys(schema.get_names(conditional), ExclusionReason.NOT_ALWAYS_APPLICABLE)
        selected = selected[~np.isin(selected, conditional)]
    elif conditional:
        values = values[~np.any([table.not_applicable[column] for column in conditional], axis=0)]
        minimum, maximum = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        is_varying = (minimum < maximum)[selected]
        constant_names = schema.get_names(selected[~is_varying])
        exclusions |= dict.fromkeys(constant_names, ExclusionReason.CONSTANT_WHERE_APPLICABLE)
        selected = selected[is_varying]
    if not len(selected):
        raise EstimationError(
            FailureCause.NO_NUMERIC_COLUMNS,
            f"There is no numeric column with two different values. {format_exclusions(exclusions)}",
        )

    names = schema.get_names(selected)
    values = values[:, selected]
    fit = fit_normal(values, names, tolerance)
    model, observed_mask = fit.em_fit.gaussian, ~np.isnan(values)
    is_jointly_observed = observed_mask.T.astype(np.float32) @ observed_mask.astype(np.float32) > 0
    covariance = np.where(is_jointly_observed, model.covariance * np.outer(fit.scale, fit.scale), np.nan)
    return EmEstimates(
        mean=pd.Series(fit.centre + fit.scale * model.mean, names),
        covariance=pd.DataFrame(covariance, names, names),
        log_likelihood=fit.em_fit.log_likelihood - float(observed_mask.sum(axis=0) @ np.log(fit.scale)),
        row_count=fit.em_fit.row_count,
        iteration_count=fit.em_fit.iteration_count,
        left_out=exclusions,
    )
