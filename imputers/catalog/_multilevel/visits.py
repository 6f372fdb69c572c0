"""Imputes repeated measures on a common schedule with one regression per visit, as in the wide form.

A value with a later observed one is drawn given the visits on both sides. The values after a subject's last
observed one are drawn in time order from the earlier visits alone, which needs no iteration (Rubin 1987,
*Multiple Imputation for Nonresponse in Surveys*, section 5.4).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.catalog._multilevel.responses import NormalResponse, is_discrete
from imputers.design import Rows, Task
from imputers.events.multilevel import VisitModelsUsed
from imputers.method import Filler
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel, Moments
from imputers.numerics.linear.logistic import draw_classes, fit_logistic, softmax

WINDOW = 3
"""This many visits on each side are separate predictors, and the more distant ones enter as their mean."""
MIN_SUBJECTS_PER_TERM = 2.5
MIN_SUBJECTS_PER_LOGISTIC_TERM = 6
MIN_RESIDUAL_DF = 15
MAX_MATCHED_VALUES = 7
"""A number with at most this many distinct values is imputed by predictive mean matching."""
DONOR_COUNT = 5

type VisitSampler = Callable[[Matrix, Rng], Vector]
"""Draws one visit's values from its predictors."""


@dataclass
class _VisitState:
    is_initialised: bool = False
    model: _WideModel | None = None


@dataclass(frozen=True, eq=False)
class _Step:
    """The cells of one visit that are drawn together."""

    visit: int
    is_two_sided: bool
    training_subjects: Index
    is_drawn: Mask


def fit_visit_models(task: Task, layout: ClusterLayout, rng: Rng) -> Filler | None:
    """Return None if there is no common schedule, or a visit has too few subjects for its own regression."""
    state = task.get_warm_start_state(_VisitState)
    if not state.is_initialised:
        state.is_initialised, state.model = True, _WideModel.from_task(task, layout, rng)
    if state.model is None:
        return None
    state.model.write_known_values(task)
    covariates = state.model.gather_covariates(task, layout)
    return partial(state.model.draw_rows, covariates, state.model.fit_samplers(covariates, rng))


class _WideModel:
    """One column's current values by subject and visit, including the visits whose rows are absent."""

    def __init__(self, task: Task, layout: ClusterLayout, visit_rows: Index, rng: Rng) -> None:
        self._visit_rows, self._subjects = visit_rows, layout.codes
        self._visits = np.empty(len(layout.codes), np.intp)
        self._visits[visit_rows[visit_rows >= 0]] = np.nonzero(visit_rows >= 0)[1]
        self._classes = task.classes if task.classes is not None and len(task.classes) == 2 else None
        is_normal = task.classes is None and not is_discrete(task.y, MAX_MATCHED_VALUES)
        self._response = NormalResponse.draw_response(task, layout, rng) if is_normal else None
        self._values = np.full(visit_rows.shape, np.nan)
        self.write_known_values(task)
        self._steps = _plan_steps(~np.isnan(self._values))
        self._uses_all_context = True
        self._is_warm = False
        self._values = _carry_backward(self._values)

    @classmethod
    def from_task(cls, task: Task, layout: ClusterLayout, rng: Rng) -> _WideModel | None:
        if layout.visit_rows is None or layout.outer_codes is not None or not task.has_order:
            return None
        model = cls(task, layout, layout.visit_rows, rng)
        # The first iteration may exclude some predictors, so count every feature of the other columns.
        design = task.known.design
        features = np.flatnonzero((design.source_column != task.column) & ~layout.is_time_feature)
        features = features[~np.isin(design.source_column[features], task.structure.cluster_columns)]
        varying_count = len(layout.select_varying_features(features))
        model._uses_all_context = model._has_enough_subjects(len(features) + 3 * varying_count)
        if not model._has_enough_subjects(len(features) + varying_count):
            return None
        names, structure = task.schema.names, task.structure
        assert structure.time_column is not None
        task.record_event(VisitModelsUsed(names[structure.cluster_columns[-1]], names[structure.time_column]))
        return model

    def _has_enough_subjects(self, covariate_count: int) -> bool:
        ratio = MIN_SUBJECTS_PER_TERM if self._classes is None else MIN_SUBJECTS_PER_LOGISTIC_TERM
        for step in self._steps:
            term_count = covariate_count + self._get_history(step, np.zeros(0, np.intp)).shape[1]
            if len(step.training_subjects) < max(ratio * term_count, term_count + MIN_RESIDUAL_DF):
                return False
        return True

    def write_known_values(self, task: Task) -> None:
        """Copy `task.y`, in which censored values change between iterations."""
        self._values[self._subjects[task.known.index], self._visits[task.known.index]] = self._encode(task.y)

    def _encode(self, y: Vector) -> Vector:
        if self._response is not None:
            return self._response.encode(y)
        return y if self._classes is None else (y == self._classes[1]).astype(float)

    def _decode(self, values: Vector, rng: Rng) -> Vector:
        if self._response is not None:
            return self._response.decode(values, rng)
        return values if self._classes is None else self._classes[values.astype(np.intp)]

    def gather_covariates(self, task: Task, layout: ClusterLayout) -> dict[int, Matrix]:
        """Return, by visit, the other columns at that visit, at the adjacent ones, and on average."""
        features = task.known.feature_indices[~layout.is_time_feature[task.known.feature_indices]]
        is_varying = np.isin(features, layout.select_varying_features(features))
        means, rows = layout.compute_means(features), self._visit_rows.T
        by_visit = np.where(rows[:, :, None] >= 0, task.known.design.matrix[:, features][rows], means)
        covariates = {}
        for visit in {step.visit for step in self._steps}:
            context = [by_visit[visit - 1]] if visit else []
            if self._uses_all_context:
                context += [*by_visit[visit + 1 : visit + 2], means]
            covariates[visit] = np.hstack([by_visit[visit], *(each[:, is_varying] for each in context)])
        return covariates

    def _get_history(self, step: _Step, subjects: Index) -> Matrix:
        values = self._values.take(subjects, axis=0)
        sides = [values[:, : step.visit][:, ::-1], values[:, step.visit + 1 :]][: 1 + step.is_two_sided]
        distant_means = [
            side[:, WINDOW:].mean(axis=1, keepdims=True) for side in sides if side.shape[1] > WINDOW
        ]
        return np.hstack([*(side[:, :WINDOW] for side in sides), *distant_means])

    def _get_predictors(self, covariates: dict[int, Matrix], step: _Step, subjects: Index) -> Matrix:
        return np.hstack([covariates[step.visit].take(subjects, axis=0), self._get_history(step, subjects)])

    def fit_samplers(self, covariates: dict[int, Matrix], rng: Rng) -> list[VisitSampler]:
        """Draw each step's model and then its cells, so that the later steps are fitted to those values."""
        if not self._is_warm and any(step.is_two_sided for step in self._steps):
            for step in (*(step for step in self._steps if not step.is_two_sided), *self._steps):
                self._run_step(covariates, step, rng)
        self._is_warm = True
        return [self._run_step(covariates, step, rng) for step in self._steps]

    def _run_step(self, covariates: dict[int, Matrix], step: _Step, rng: Rng) -> VisitSampler:
        x = self._get_predictors(covariates, step, step.training_subjects)
        y, subjects = self._values[step.training_subjects, step.visit], np.flatnonzero(step.is_drawn)
        sampler: VisitSampler
        if self._classes is not None:
            sampler = partial(
                _draw_binary, fit_logistic(x, y.astype(np.intp), 2, rng.standard_exponential(len(y)))
            )
        else:
            fit = LeastSquares(Moments.from_rows(x, y))
            sampler = partial(_draw_normal, drawn_model := fit.draw_model(rng))
            if self._response is None:
                matcher = DonorMatcher(fit.model.intercept + x @ fit.model.slopes, DONOR_COUNT)
                sampler = partial(_draw_donors, drawn_model, matcher, y)
        self._values[subjects, step.visit] = sampler(self._get_predictors(covariates, step, subjects), rng)
        return sampler

    def draw_rows(
        self, covariates: dict[int, Matrix], samplers: list[VisitSampler], rows: Rows, rng: Rng
    ) -> Vector:
        subjects, visits = self._subjects[rows.index], self._visits[rows.index]
        drawn = self._values[subjects, visits]
        for step, sampler in zip(self._steps, samplers, strict=True):
            if len(batch := np.flatnonzero((visits == step.visit) & step.is_drawn[subjects])):
                drawn[batch] = sampler(self._get_predictors(covariates, step, subjects[batch]), rng)
                self._values[subjects[batch], step.visit] = drawn[batch]
        return self._decode(drawn, rng)


def _plan_steps(is_observed: Mask) -> list[_Step]:
    """Return the steps for intermittent missing values, and then those for dropouts."""
    is_followed = np.logical_or.accumulate(is_observed[:, ::-1], axis=1)[:, ::-1]
    return [
        _Step(visit, is_two_sided, np.flatnonzero(is_training[:, visit]), is_drawn[:, visit].copy())
        for is_two_sided, is_training, is_drawn in (
            (True, is_observed, is_followed & ~is_observed),
            (False, is_followed, ~is_followed),
        )
        for visit in np.flatnonzero(is_drawn.any(axis=0)).tolist()
    ]


def _carry_backward(values: Matrix) -> Matrix:
    """Initialise each missing value with the subject's next observed one; dropouts need no initial value."""
    for visit in reversed(range(values.shape[1] - 1)):
        np.copyto(values[:, visit], values[:, visit + 1], where=np.isnan(values[:, visit]))
    return np.nan_to_num(values)


def _draw_normal(model: LinearModel, x: Matrix, rng: Rng) -> Vector:
    return model.intercept + x @ model.slopes + model.sigma * rng.standard_normal(len(x))


def _draw_donors(model: LinearModel, matcher: DonorMatcher, y: Vector, x: Matrix, rng: Rng) -> Vector:
    return y.take(matcher.draw_donors(model.intercept + x @ model.slopes, rng))


def _draw_binary(coefficients: Matrix, x: Matrix, rng: Rng) -> Vector:
    return draw_classes(softmax((coefficients[0] + x @ coefficients[1:]).T), rng).astype(float)
