"""Rubin's rules for estimates that the user has computed from each imputed dataset."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import narwhals as nw

from imputers.arrays import Matrix
from imputers.data.dataframe import make_unique_names
from imputers.errors import InvalidParameterError
from imputers.models.pooling import (
    Analysis,
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledEstimates,
    PooledResult,
    PoolingError,
    PoolingWarning,
    fit_and_pool,
    get_mean_df,
)
from imputers.numerics.rubin import apply_rubins_rules
from imputers.schema import Schema


@dataclass(frozen=True)
class PooledScalar:
    estimate: float
    std_error: float
    df: float
    fmi: float
    p_value: float
    within: float
    between: float
    mc_error: float
    ci_low: float
    ci_high: float


def pool_scalar(estimates: ArrayLike, variances: ArrayLike, df_complete: float | None = None) -> PooledScalar:
    """Pool a scalar estimate across imputations by Rubin's rules.

    Parameters
    ----------
    estimates, variances : array-like of shape (m,)
        Point estimate and squared standard error from each of the m >= 2 imputed datasets.
    df_complete : float, optional
        Complete-data degrees of freedom, for the Barnard-Rubin correction. None means infinite.

    Returns
    -------
    PooledScalar

    Examples
    --------
    >>> from imputers import pool_scalar
    >>> round(pool_scalar([1.2, 1.0, 1.1], [0.09, 0.10, 0.11], df_complete=98).std_error, 3)
    0.337
    """
    q, u = _convert_to_array(estimates, "estimates"), _convert_to_array(variances, "variances")
    if q.ndim != 1 or q.shape != u.shape:
        raise InvalidParameterError(
            f"`estimates` and `variances` must both have shape (m,); got {q.shape} and {u.shape}."
        )
    df = _validate_df(df_complete)
    _validate_estimates(q, u)
    rubin = apply_rubins_rules(q[:, None], u[:, None], df)
    statistics = [getattr(rubin, field.name) for field in fields(PooledScalar)[:-2]]
    return PooledScalar(*(float(statistic[0]) for statistic in (*statistics, *rubin.interval)))


def pool_estimates(
    estimates: ArrayLike, covariances: ArrayLike, df_complete: float | None = None
) -> pd.DataFrame:
    """Pool a vector of estimates across imputations by Rubin's rules.

    Parameters
    ----------
    estimates : array-like of shape (m, k)
        The k estimates from each of the m >= 2 imputed datasets. A list of Series, such as statsmodels'
        ``params``, or a DataFrame also supplies the names of the terms.
    covariances : array-like of shape (m, k, k) or (m, k)
        Their covariance matrix in each dataset, or only their variances, in the order of `estimates`.
    df_complete : float, optional
        Complete-data degrees of freedom, for the Barnard-Rubin correction. None means infinite.

    Returns
    -------
    pandas.DataFrame
        One row per term: estimate, std_error, df, p_value, ci_low, ci_high, fmi, within, between, mc_error
        and m_needed.

    Examples
    --------
    >>> from imputers import pool_estimates
    >>> covariance = [[0.10, 0.01], [0.01, 0.20]]
    >>> pooled = pool_estimates([[1.2, 3.0], [1.0, 3.4], [1.1, 3.2]], [covariance] * 3)
    >>> pooled["std_error"].round(3).tolist()
    [0.337, 0.503]
    """
    q, u = _convert_to_array(estimates, "estimates"), _convert_to_array(covariances, "covariances")
    if q.ndim != 2 or not q.shape[1] or u.shape not in (q.shape, (*q.shape, q.shape[1])):
        raise InvalidParameterError(
            "`estimates` must have shape (m, k), and `covariances` (m, k, k) or (m, k); "
            f"got {q.shape} and {u.shape}."
        )
    names = _get_term_names(estimates) or [str(index) for index in range(q.shape[1])]
    df = _validate_df(df_complete)
    _validate_estimates(q, u if u.ndim == 2 else u.diagonal(axis1=1, axis2=2))
    dataset_estimates = [
        Estimate(names, values, covariance, df) for values, covariance in zip(q, u, strict=True)
    ]
    return PooledEstimates(dataset_estimates, df).build_table()


@dataclass(frozen=True)
class CustomAnalysis(Analysis):
    """Any model, as a function of one imputed dataset. `Imputation.analyse` wraps a function in it.

    Parameters
    ----------
    function : callable
        Takes a DataFrame. It returns ``(estimates, covariance)``, optionally followed by the complete-data
        degrees of freedom, or else a fitted statsmodels model. A Series or a dict names the estimates, and
        variances may stand for the covariance. It is called a few more than m times: with altered values,
        to find the incomplete columns that it reads, and on the rows that are complete in those.
    where : str, optional
        A condition that selects the rows that `function` receives.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import impute
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})
    >>> impute(frame, m=3).analyse(lambda frame: (frame.mean(), frame.cov() / 8)).table.index.tolist()
    ['x', 'y']
    """

    function: Callable[[Any], Any]

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        return tuple(np.flatnonzero(schema.is_predictor).tolist())

    def pool_datasets(self, datasets: ImputedDatasets) -> PooledResult:
        if (get_frame := datasets.get_frame) is None:
            raise PoolingError("A function can only be pooled by `Imputation.analyse`.")

        def fit_dataset(cases: CompleteCases) -> Estimate:
            frame = get_frame(cases.dataset_index)
            if not cases.row_mask.all():
                frame = nw.from_native(frame, eager_only=True).filter(cases.row_mask.tolist()).to_native()
            return _convert_to_estimate(self.function(frame))

        pooled = fit_and_pool(datasets, (), fit_dataset, get_mean_df)
        names = pooled.estimates[0].names
        for estimate in pooled.estimates:
            if estimate.names != names:
                raise PoolingError(
                    "`function` must return the same terms in the same order for every dataset; got "
                    f"{names} and {estimate.names}. Fix the levels of its categories."
                )
        function_name = getattr(self.function, "__name__", "")
        title = f"Estimates of {function_name}" if function_name.isidentifier() else "Estimates"
        return PooledResult(
            title=title,
            description="A user-written model was fitted to each imputed dataset",
            table=pooled.build_table(),
            m=datasets.m,
            row_count=min(pooled.row_counts),
            labels={name: name for name in names},
        )


def as_analysis(analysis: Analysis | Callable[[Any], Any]) -> Analysis:
    if isinstance(analysis, Analysis):
        return analysis
    if callable(analysis) and not isinstance(analysis, type):
        return CustomAnalysis(analysis)
    raise InvalidParameterError(
        "`analysis` must be an analysis, such as Regression('y ~ x'), or a function of one DataFrame; got "
        f"{analysis!r}."
    )


def _convert_to_estimate(output: Any) -> Estimate:
    """Validate what a user's function returned for one dataset."""
    if hasattr(output, "params") and hasattr(output, "cov_params"):
        output = (
            output.params,
            output.cov_params(),
            output.df_resid if getattr(output, "use_t", False) else None,
        )
    if not isinstance(output, tuple | list) or len(output) not in (2, 3):
        raise InvalidParameterError(
            "`function` must return (estimates, covariance), (estimates, covariance, df) or a statsmodels "
            f"result; got {type(output).__name__}."
        )
    estimates, covariance, df = (*output, None)[:3]
    estimates, covariance = (
        pd.Series(part) if isinstance(part, Mapping) else part for part in (estimates, covariance)
    )
    if isinstance(estimates, pd.Series) and isinstance(covariance, pd.Series | pd.DataFrame):
        index = estimates.index
        if index.is_unique and all(index.isin(axis).all() for axis in covariance.axes):
            covariance = covariance.loc[(index,) * covariance.ndim]
    values = np.atleast_1d(_convert_to_array(estimates, "estimates"))
    covariance = np.atleast_1d(_convert_to_array(covariance, "covariance"))
    if values.ndim != 1 or not len(values) or covariance.shape not in (values.shape, values.shape * 2):
        raise InvalidParameterError(
            "`function` must return estimates of shape (k,) and a covariance of shape (k, k) or (k,); got "
            f"{values.shape} and {covariance.shape}."
        )
    names = _get_term_names([estimates]) or [str(index) for index in range(len(values))]
    estimate = Estimate(list(make_unique_names(names)), values, covariance, _validate_df(df))
    if not _are_valid_estimates(values, estimate.variances):
        raise PoolingError("`function` returned an estimate that is not finite, or an invalid variance.")
    return estimate


def _are_valid_estimates(estimates: Matrix, variances: Matrix) -> bool:
    return bool(np.isfinite(estimates).all() and np.isfinite(variances).all() and (variances >= 0).all())


def _convert_to_array(values: object, parameter_name: str) -> Matrix:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidParameterError(f"`{parameter_name}` must be an array of numbers: {error}.") from None


def _get_term_names(estimates: object) -> list[str] | None:
    if isinstance(estimates, pd.DataFrame):
        return [str(name) for name in estimates.columns]
    if not isinstance(estimates, list | tuple):
        return None
    name_lists = [[str(name) for name in row.index] for row in estimates if isinstance(row, pd.Series)]
    for names in name_lists:
        if names != name_lists[0]:
            raise InvalidParameterError(
                f"`estimates` must have the same terms in the same order; got {name_lists[0]} and {names}."
            )
    return name_lists[0] if name_lists else None


def _validate_df(df_complete: float | None) -> float:
    try:
        df = np.inf if df_complete is None else float(df_complete)
    except TypeError, ValueError:
        df = np.nan
    if not df > 0:
        raise InvalidParameterError(
            f"`df_complete` must be above 0 (rows minus coefficients) or None; got {df_complete!r}."
        )
    return df


def _validate_estimates(estimates: Matrix, variances: Matrix) -> None:
    if len(estimates) < 2:
        raise InvalidParameterError(
            "`estimates` must come from at least 2 imputed datasets, and usually about 20; got "
            f"{len(estimates)}."
        )
    if not _are_valid_estimates(estimates, variances):
        raise InvalidParameterError(
            "`estimates` must be finite, and their variances finite and non-negative. Check each fit."
        )
    if not np.ptp(estimates, axis=0).any():
        message = "The estimates are identical in every imputed dataset, so pooling adds no uncertainty."
        warnings.warn(message, PoolingWarning, stacklevel=3)
