"""Kaplan-Meier curves by group, their medians, and the log-rank test."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imputers.arrays import Mask, Matrix, Vector
from imputers.errors import InvalidParameterError
from imputers.expressions.tokenizer import add_backticks
from imputers.models.fitting.cox import PartialLikelihood, RiskSets
from imputers.models.fitting.survival_curve import SurvivalCurve
from imputers.models.formula import Formula, parse_formula
from imputers.models.grouping import OVERALL_GROUP, Grouping
from imputers.models.pooling import (
    Analysis,
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledEstimates,
    PooledResult,
    PoolingError,
    fit_and_pool,
)
from imputers.models.regression_models.cox import SurvivalOutcome
from imputers.models.standard_errors import StandardErrors, select_errors
from imputers.numerics.rubin import RubinResult, apply_rubins_rules
from imputers.schema import Schema

LOG_RANK = "Log-rank"
MAX_GRID_TIMES = 5000
MAX_CURVE_POINTS = 500
DESIGN_EFFECT_TIMES = 24
"""A band's design effect is computed at this many times, and interpolated between them."""
MAX_DEFAULT_TIMES = 5
MAX_AT_RISK_TIMES = 8
FOLLOW_UP_QUANTILE = 0.9
KAPLAN_MEIER_1958 = "Kaplan & Meier (1958), JASA 53(282), 457-481."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KaplanMeierResult(PooledResult):
    """`table` has each group's survival at a few times, and then the differences from the first group."""

    duration_name: str
    curves: pd.DataFrame
    """The steps of each curve: group, time, survival, ci_low, ci_high and at_risk."""
    medians: pd.DataFrame
    """By group: n, events, median, ci_low and ci_high. A time that the curve does not reach is NaN."""
    at_risk: pd.DataFrame
    """The mean number of rows at risk, by group (rows) and time (columns)."""


@dataclass(frozen=True)
class KaplanMeier(Analysis):
    """Survival curves with confidence bands, numbers at risk and medians, compared by the log-rank test.

    Parameters
    ----------
    duration : str
        The column of follow-up times.
    event : str
        A column in which the higher of two values marks the event, or a condition such as ``"status == 2"``.
    by : str, optional
        The grouping column. Each group is compared with the first.
    times : float or tuple of float
        When to tabulate the survival. The default is a few round times.
    robust, where, weighted
        As for `Regression`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import KaplanMeier, impute
    >>> frame = pd.DataFrame({"years": [1, 2, 3, 4, 5, 6, 7, 8], "died": [1, 1, 0, 1, 1, 1, None, 0]})
    >>> impute(frame, m=3).analyse(KaplanMeier("years", "died")).medians["median"].tolist()
    [5.0]
    """

    duration: str
    event: str
    by: str | None = None
    times: float | Sequence[float] = ()
    _: KW_ONLY
    robust: bool | None = None

    def __post_init__(self) -> None:
        try:
            times = np.unique(np.asarray(self.times, dtype=float))
        except TypeError, ValueError:
            times = np.array([np.nan])
        if not (np.isfinite(times) & (times >= 0)).all():
            raise InvalidParameterError(f"`times` must be numbers from 0 up; got {self.times!r}.")
        object.__setattr__(self, "times", tuple(times.tolist()))

    def parse_outcome(self, schema: Schema) -> Formula:
        event = add_backticks(self.event) if self.event in schema else self.event
        return parse_formula(f"Surv({add_backticks(self.duration)}, {event}) ~ 1", schema)

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        group_columns = () if self.by is None else (schema.get_index(self.by),)
        return (*self.parse_outcome(schema).columns, *group_columns)

    def pool_datasets(self, datasets: ImputedDatasets) -> KaplanMeierResult:
        columns = self.get_model_columns(datasets.schema)
        fixed_columns = () if self.by is None else columns[-1:]
        errors = select_errors(
            datasets, weighted=self.weighted, robust=self.robust, fixed_columns=fixed_columns
        )
        datasets, required_columns = errors.select_rows(datasets), [*columns, *errors.required_columns]
        outcome = SurvivalOutcome(self.parse_outcome(datasets.schema), datasets)
        grouping = None if self.by is None else Grouping.from_datasets(datasets, self.by)
        all_rows = map(outcome.evaluate_rows, datasets.iter_complete_cases(required_columns))
        estimator = _CurveEstimator(outcome, grouping, errors, list(all_rows), np.atleast_1d(self.times))

        pooled = fit_and_pool(datasets, required_columns, estimator.estimate_dataset)

        curves, medians = estimator.pool_curves(pooled.estimates)
        table = estimator.build_table(pooled)
        tests = {}
        if grouping:
            scores = [estimate.log_rank_scores for estimate in pooled.estimates]
            is_tested = np.arange(len(grouping.values)) > 0
            tests[LOG_RANK] = PooledEstimates(scores, scores[0].df_complete).compute_joint_test(is_tested)
        subject = outcome.label + ("" if self.by is None else f", by {self.by}")
        options_clause = f", with {errors.description}," if errors.description else "," * bool(grouping)
        at_risk = np.mean([estimate.at_risk for estimate in pooled.estimates], axis=0)
        at_risk_times = estimator.at_risk_times
        result = KaplanMeierResult(
            title=f"Kaplan-Meier survival of {subject}",
            description=(
                f"Kaplan-Meier curves of {subject}{options_clause} were estimated in each imputed dataset"
                + (" and compared by the log-rank test" if grouping else "")
            ),
            table=table,
            m=datasets.m,
            row_count=min(pooled.row_counts),
            tests=tests,
            labels={term: term for term in table.index},
            references={grouping.name: grouping.level_labels[0]} if grouping else {},
            sources=(KAPLAN_MEIER_1958,),
            notes=datasets.describe_incomplete_rows(required_columns, pooled.row_counts),
            duration_name=self.duration,
            curves=curves,
            medians=medians,
            at_risk=pd.DataFrame(
                at_risk[:, estimator.grid.searchsorted(at_risk_times)], medians.index, at_risk_times
            ),
        )
        return errors.annotate_result(result, datasets, required_columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class _CurveEstimate(Estimate):
    """The values of the table, and matrices of shape (groups, grid times)."""

    survival: Matrix
    survival_variances: Matrix
    at_risk: Matrix
    event_counts: Vector
    last_times: Vector
    log_rank_scores: Estimate


class _CurveEstimator:
    """Evaluates every dataset's curves on one grid of times, so that they can be pooled."""

    def __init__(
        self,
        outcome: SurvivalOutcome,
        grouping: Grouping | None,
        errors: StandardErrors,
        all_rows: Sequence[tuple[Vector, Vector]],
        times: Vector,
    ) -> None:
        self._outcome, self._grouping, self._errors = outcome, grouping, errors
        self._group_labels = grouping.group_labels if grouping else [OVERALL_GROUP]
        self._column_labels = [*self._group_labels, *(grouping.difference_labels if grouping else ())]
        first_durations = all_rows[0][0]
        horizon = float(np.quantile(first_durations, FOLLOW_UP_QUANTILE))
        self.times = times if len(times) else _choose_round_times(horizon, MAX_DEFAULT_TIMES)
        at_risk_times = times if len(times) else _choose_round_times(first_durations.max(), MAX_AT_RISK_TIMES)
        self.at_risk_times = np.union1d([0.0], at_risk_times)
        observed_times = np.unique(np.concatenate([pd.unique(durations) for durations, _ in all_rows]))
        self.grid = np.union1d(
            _thin_values(observed_times, MAX_GRID_TIMES), [*self.at_risk_times, *self.times]
        )
        self._terms = [
            f"survival at {time:g}" + (f" | {label}" if grouping else "")
            for label in self._column_labels
            for time in self.times
        ]

    def estimate_dataset(self, cases: CompleteCases) -> _CurveEstimate:
        durations, events = self._outcome.evaluate_rows(cases)
        weights, grid = self._errors.get_weights(cases), self.grid
        memberships = np.ones((1, cases.row_count), dtype=bool)
        if self._grouping:
            memberships = self._grouping.values[:, None] == cases.get_column(self._grouping.column_index)
        if not (has_rows := memberships.any(axis=1)).all():
            raise PoolingError(f"No row used has {self._group_labels[has_rows.argmin()]}. Merge rare levels.")
        curves = [
            SurvivalCurve.from_outcome(durations[rows], events[rows], weights[rows]) for rows in memberships
        ]
        survival = np.array([curve.get_survival(grid) for curve in curves])
        variances = np.array([curve.compute_greenwood_variance(grid) for curve in curves])
        last_times = np.array([curve.times[-1] for curve in curves])
        time_indices, df = grid.searchsorted(self.times), np.inf

        if self._errors.is_model_based:
            difference_variances = variances[1:, time_indices] + variances[:1, time_indices]
            log_rank_scores = self._compute_log_rank_scores(curves, np.unique(durations[events > 0]))
        else:
            knots = np.union1d(_thin_values(np.arange(len(grid)), DESIGN_EFFECT_TIMES), time_indices)
            time_knots, table_influences = knots.searchsorted(time_indices), []
            for curve, rows, group_variances in zip(curves, memberships, variances, strict=True):
                influence = np.zeros((cases.row_count, len(knots)))
                influence[rows] = curve.compute_influence(
                    durations[rows], events[rows], weights[rows], grid[knots]
                )
                covariance, df = self._errors.estimate_covariance(influence, cases.row_mask)
                if (is_uncertain := group_variances[knots] > 0).any():
                    design_effects = (
                        covariance.diagonal()[is_uncertain] / group_variances[knots[is_uncertain]]
                    )
                    group_variances *= np.interp(grid, grid[knots[is_uncertain]], design_effects)
                table_influences.append(influence[:, time_knots])
            difference_variances = np.array(
                [
                    self._errors.estimate_covariance(influence - table_influences[0], cases.row_mask)[
                        0
                    ].diagonal()
                    for influence in table_influences[1:]
                ]
            )
            log_rank_scores = self._linearise_log_rank_scores(durations, events, memberships, cases)

        # After a group's last follow-up its survival is unknown, unless it has reached 0.
        values = survival[:, time_indices]
        values[(self.times > last_times[:, None]) & (values > 0)] = np.nan
        values = np.append(values, values[1:] - values[:1])
        return _CurveEstimate(
            self._terms,
            values,
            np.where(np.isnan(values), np.nan, np.append(variances[:, time_indices], difference_variances)),
            df,
            survival=survival,
            survival_variances=variances,
            at_risk=np.array(
                [rows.sum() - np.sort(durations[rows]).searchsorted(grid) for rows in memberships]
            ),
            event_counts=memberships @ events,
            last_times=last_times,
            log_rank_scores=log_rank_scores,
        )

    def _compute_log_rank_scores(self, curves: Sequence[SurvivalCurve], event_times: Vector) -> Estimate:
        """Return each group's observed minus expected events, with the hypergeometric covariance."""
        at_risk = np.array([curve.get_at_risk(event_times) for curve in curves])
        event_counts = np.array([curve.get_event_counts(event_times) for curve in curves])
        total_at_risk, total_events = at_risk.sum(axis=0), event_counts.sum(axis=0)
        shares = at_risk / total_at_risk
        multipliers = total_events * (total_at_risk - total_events) / np.maximum(total_at_risk - 1, 1)
        covariance = np.diag(shares @ multipliers) - (shares * multipliers) @ shares.T
        return Estimate(self._group_labels, event_counts.sum(axis=1) - shares @ total_events, covariance)

    def _linearise_log_rank_scores(
        self, durations: Vector, events: Vector, memberships: Mask, cases: CompleteCases
    ) -> Estimate:
        """The log-rank scores are those of a Cox model of the groups, at hazard ratios of 1."""
        risk_sets = RiskSets.from_outcome(durations, events)
        order, weights = risk_sets.order, self._errors.get_weights(cases)
        x = memberships[:, order].astype(float)
        likelihood = PartialLikelihood(x, np.zeros(len(order)), weights[order], risk_sets)
        residuals = likelihood.compute_score_residuals()
        residuals -= np.outer(weights, residuals.mean(axis=0))
        covariance, df = self._errors.estimate_covariance(residuals, cases.row_mask)
        return Estimate(self._group_labels, likelihood.compute_score(), covariance, df)

    def build_table(self, pooled: PooledEstimates[_CurveEstimate]) -> pd.DataFrame:
        table = pooled.build_table()
        is_survival = np.arange(len(table)) < len(self._group_labels) * len(self.times)
        table.loc[is_survival, "p_value"] = np.nan
        table.loc[is_survival, ["ci_low", "ci_high"]] = _compute_log_log_interval(pooled.rubin).T[is_survival]
        return table.assign(
            group=np.repeat(self._column_labels, len(self.times)),
            time=np.tile(self.times, len(self._column_labels)),
            share=True,
        )

    def pool_curves(self, estimates: Sequence[_CurveEstimate]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the curves, and the medians. A median's interval is where the band crosses one half."""
        curves, medians = [], []
        for index, label in enumerate(self._group_labels):
            rubin = apply_rubins_rules(
                np.array([estimate.survival[index] for estimate in estimates]),
                np.array([estimate.survival_variances[index] for estimate in estimates]),
                estimates[0].df_complete,
            )
            ci_low, ci_high = _compute_log_log_interval(rubin)
            at_risk = np.mean([estimate.at_risk[index] for estimate in estimates], axis=0)
            columns = {"survival": rubin.estimate, "ci_low": ci_low, "ci_high": ci_high}
            last_time = np.median([estimate.last_times[index] for estimate in estimates])
            followed = np.flatnonzero(self.grid <= last_time)
            curve = pd.DataFrame({"group": label, "time": self.grid, **columns, "at_risk": at_risk})
            curves.append(curve.iloc[_thin_values(followed, MAX_CURVE_POINTS)])
            event_count = np.mean([estimate.event_counts[index] for estimate in estimates])
            crossings = (_find_median(self.grid, values[followed]) for values in columns.values())
            medians.append([at_risk[0], event_count, *crossings])
        groups = pd.Index(self._group_labels, name="group")
        median_table = pd.DataFrame(medians, groups, ["n", "events", "median", "ci_low", "ci_high"])
        return pd.concat(curves, ignore_index=True), median_table


def _thin_values[T: np.generic](values: NDArray[T], max_count: int) -> NDArray[T]:
    """Keep at most `max_count` evenly spaced elements, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), max_count)).round().astype(np.intp)]


def _choose_round_times(horizon: float, max_count: int) -> Vector:
    horizon = horizon or 1.0
    steps = 10.0 ** np.floor(np.log10(horizon / max_count)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(horizon // steps <= max_count)]
    return np.round(step * np.arange(1, horizon // step + 1), 12)


def _compute_log_log_interval(rubin: RubinResult) -> Matrix:
    """Return limits within [0, 1], of shape (2, k), by the delta method on log(-log(survival))."""
    survival = rubin.estimate
    with np.errstate(all="ignore"):
        exponents = np.exp(rubin.critical_value * rubin.std_error / (survival * -np.log(survival)))
        limits = np.array([survival**exponents, survival ** (1 / exponents)])
    return np.where(rubin.std_error > 0, limits, survival)


def _find_median(times: Vector, survival: Vector) -> float:
    """Return the first time at or below one half; the middle of the step if it is exactly one half."""
    is_half = np.isclose(survival, 0.5, rtol=0, atol=1e-9)
    crossings = times[np.flatnonzero((survival < 0.5) & ~is_half)[:1]].tolist()
    crossings += times[np.flatnonzero(is_half)[:1]].tolist()
    return float(np.mean(crossings)) if crossings else np.nan
