"""Rubin's rules, and the associated tests and diagnostics.

Rubin (1987), *Multiple Imputation for Nonresponse in Surveys*; Barnard & Rubin (1999), "Small-sample degrees
of freedom with multiple imputation", Biometrika 86(4), 948-955.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from imputers.arrays import Matrix, Vector

CONFIDENCE_LEVEL = 0.95
MAX_STD_ERROR_CV = 0.05
"""With enough imputations, a standard error's coefficient of variation across seeds is below this."""


@dataclass(frozen=True, eq=False)
class RubinResult:
    """k quantities pooled over m imputed datasets. Every array has shape (k,)."""

    m: int
    estimate: Vector
    within: Vector
    between: Vector
    std_error: Vector
    df: Vector
    fmi: Vector
    """The fraction of missing information."""

    @property
    def p_value(self) -> Vector:
        """Two-sided, against zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * special.stdtr(self.df, -np.abs(self.estimate / self.std_error))

    @property
    def critical_value(self) -> Vector:
        return special.stdtrit(self.df, (1 + CONFIDENCE_LEVEL) / 2)

    @property
    def interval(self) -> tuple[Vector, Vector]:
        margin = self.critical_value * self.std_error
        return self.estimate - margin, self.estimate + margin

    @property
    def mc_error(self) -> Vector:
        """The Monte Carlo error: the SD of the pooled estimate across seeds."""
        return np.sqrt(self.between / self.m)

    @property
    def imputations_needed(self) -> Vector:
        """1 + (lambda / MAX_STD_ERROR_CV)^2 / 2, with lambda at the upper end of its 95% interval.

        von Hippel (2020), "How many imputations do you need?",
        Sociological Methods & Research 49(3), 699-718.
        """
        variance_fraction = _compute_lambda(self.m, self.within, self.between)
        logit_margin = special.ndtri((1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(2 / self.m)
        upper_bound = special.expit(special.logit(variance_fraction) + logit_margin)
        return np.maximum(np.ceil(1 + (upper_bound / MAX_STD_ERROR_CV) ** 2 / 2), 2)


def _compute_lambda(m: int, within: Vector, between: Vector) -> Vector:
    """Return the fraction of the total variance that is due to the missing values."""
    added_variance = (1 + 1 / m) * between
    return np.divide(
        added_variance, within + added_variance, out=np.zeros_like(added_variance), where=added_variance != 0
    )


def _adjust_df(df_complete: Vector | float) -> Vector:
    """Return df (df + 1) / (df + 3), in a form that is valid at infinity."""
    return np.asarray(df_complete * (1 - 2 / (df_complete + 3)))


def apply_rubins_rules(
    estimates: Matrix, variances: Matrix, df_complete: Vector | float = np.inf
) -> RubinResult:
    """Pool `estimates` and their `variances`, both of shape (m, k). m = 1 gives the complete-data result.

    T = mean(variances) + (1 + 1/m) B, where B is the variance of the estimates. With L = (1 + 1/m) B / T,
    1 / df = L^2 / (m - 1) + 1 / ((1 - L) df_complete (df_complete + 1) / (df_complete + 3)).
    """
    m, within = len(estimates), variances.mean(axis=0)
    if m == 1:
        zeros = np.zeros_like(within)
        return RubinResult(1, estimates[0], within, zeros, np.sqrt(within), zeros + df_complete, zeros)
    deviations = estimates - estimates[0]  # so that equal estimates give exactly 0
    between = deviations.var(axis=0, ddof=1)
    variance_fraction = _compute_lambda(m, within, between)
    with np.errstate(divide="ignore", invalid="ignore"):
        # With no within-imputation variance, there is no observed-data term.
        df_observed = np.where(within > 0, (1 - variance_fraction) * _adjust_df(df_complete), np.inf)
        df = 1 / (variance_fraction**2 / (m - 1) + 1 / df_observed)
    total_variance = within + (1 + 1 / m) * between
    fmi = variance_fraction + (1 - variance_fraction) * 2 / (df + 3)
    estimate = estimates[0] + deviations.mean(axis=0)
    return RubinResult(m, estimate, within, between, np.sqrt(total_variance), df, fmi)


@dataclass(frozen=True)
class FTest:
    statistic: float
    df1: int
    df2: float

    @property
    def p_value(self) -> float:
        if np.isinf(self.df2):
            return float(special.chdtrc(self.df1, self.df1 * self.statistic))
        return float(special.fdtrc(self.df1, self.df2, self.statistic))


def compute_d1_test(estimates: Matrix, covariances: Matrix, df_complete: float = np.inf) -> FTest:
    """Test that k quantities are all 0, from `estimates` (m, k) and `covariances` (m, k, k).

    Li, Raghunathan & Rubin (1991), JASA 86(416), 1065-1073. A singular covariance gives NaN.
    """
    m, k = estimates.shape
    within = covariances.mean(axis=0)
    scales = np.sqrt(within.diagonal())
    if not scales.all():
        return FTest(np.nan, k, np.nan)
    correlation = within / scales / scales[:, None]
    if np.linalg.matrix_rank(correlation, tol=1e-10) < k:
        return FTest(np.nan, k, np.nan)
    mean, precision = estimates.mean(axis=0) / scales, np.linalg.inv(correlation)
    wald_statistic = float(mean @ precision @ mean) / k
    if m == 1:
        return FTest(wald_statistic, k, df_complete)
    deviations = (estimates - estimates[0]) / scales
    deviations -= deviations.mean(axis=0)
    variance_increase = (1 + 1 / m) * float(((deviations @ precision) * deviations).sum()) / (m - 1) / k
    df2 = _compute_d1_df(variance_increase, k, m, df_complete)
    return FTest(wald_statistic / (1 + variance_increase), k, df2)


def _compute_d1_df(variance_increase: float, k: int, m: int, df_complete: float) -> float:
    """Reiter (2007), Biometrika 94(2), 502-508; Barnard and Rubin's formula where his series is undefined.

    `variance_increase` is the average relative increase in variance. The other symbols are Reiter's.
    """
    t, v = k * (m - 1), float(_adjust_df(df_complete))
    if variance_increase == 0:
        return v
    if t > 4:
        df_large_sample = 4 + (t - 4) * (1 + (1 - 2 / t) / variance_increase) ** 2
    else:
        df_large_sample = t * (1 + 1 / k) * (1 + 1 / variance_increase) ** 2 / 2
    if np.isinf(v):
        return df_large_sample
    a = variance_increase * t / max(t - 2, 1)
    c1, c2 = v - 2 * (1 + a), v - 4 * (1 + a)
    if t <= 4 or c2 <= 0:
        return 1 / (1 / df_large_sample + (1 + variance_increase) / v)
    series = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
    series += 4 / (c2 * c1) + 16 * c1 / c2**3 + 8 / c2**2
    return 4 + 1 / (1 / c2 + a**2 * series / (t - 4))


def compute_d2_test(chi_squares: Vector, df: int) -> FTest:
    """Pool m chi-square statistics that each have `df` degrees of freedom.

    Li, Meng, Raghunathan & Rubin (1991), Statistica Sinica 1(1), 65-92.
    """
    m = len(chi_squares)
    if not np.ptp(chi_squares):
        return FTest(float(chi_squares[0]) / df, df, np.inf)
    variance_increase = (1 + 1 / m) * float(np.sqrt(chi_squares).var(ddof=1))
    numerator = float(chi_squares.mean()) / df - (m + 1) / (m - 1) * variance_increase
    df2 = df ** (-3 / m) * (m - 1) * (1 + 1 / variance_increase) ** 2 if variance_increase else np.inf
    return FTest(max(numerator / (1 + variance_increase), 0.0), df, df2)
