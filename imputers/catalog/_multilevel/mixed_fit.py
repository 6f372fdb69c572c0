"""Draws the mixed model of one column, continuing its Gibbs sampler from one iteration to the next.

The other columns' cluster means are predictors, as in Grund, Lüdtke & Robitzsch (2018), "Multiple imputation
of missing data for multilevel models", Organizational Research Methods 21(1), 111-149.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.catalog._multilevel.responses import (
    Binning,
    NormalResponse,
    ProbitResponse,
    Response,
    sample_whole_clusters,
)
from imputers.catalog._multilevel.time_features import TimeBasis
from imputers.design import Task
from imputers.numerics.chunking import make_cache_chunks
from imputers.numerics.multilevel.cluster_sums import (
    find_adjacent_rows,
    select_correlated_columns,
    sum_by_cluster,
)
from imputers.numerics.multilevel.mixed_model import (
    MixedDraw,
    MixedStatistics,
    draw_mixed_model,
    select_random_slopes,
)
from imputers.numerics.multilevel.probit import draw_latent_values, draw_thresholds, initialise_thresholds
from imputers.numerics.multilevel.serial_correlation import compute_gaps, decorrelate_rows, draw_correlation

MAX_RANDOM_SLOPES = 2
MIN_SLOPE_Z_SCORE = 2.5
MAX_SLOPE_TEST_ROWS = 5000
MIN_CLUSTERS_PER_TERM = 3
"""Cluster means are predictors only while there are this many clusters for each cluster-level term."""
TERM_SELECTION_FITS = 2
"""In the first iteration, other columns may be excluded, or still hold their initial noise."""
NORMAL_STEPS = 2
PROBIT_STEP_RANGE = (4, 12)
PROBIT_ROW_BUDGET = 200_000
"""Within `PROBIT_STEP_RANGE`, a fit draws about this many latent values."""
BURN_IN_FACTOR = 4
"""The first fit takes this many times as many steps."""
PROBIT_RIDGE = 0.2


@dataclass
class MixedState:
    """What one column's sampler keeps between iterations."""

    fit_count: int = 0
    mean_features: Index = field(default_factory=lambda: np.zeros(0, np.intp))
    slope_features: Index = field(default_factory=lambda: np.zeros(0, np.intp))
    response: Response | None = None
    draw: MixedDraw | None = None
    latent_means: Vector | None = None
    correlation: float = 0.0
    ridge: Vector | None = None


class MixedProblem:
    """A column's observed rows, with the terms in the order: intercept, cluster means, features."""

    def __init__(self, task: Task, layout: ClusterLayout, state: MixedState) -> None:
        self.task, self.layout, self.state = task, layout, state
        self.codes = layout.codes.take(task.known.index)
        self.counts = np.bincount(self.codes, minlength=layout.cluster_count)
        state.fit_count += 1
        if state.fit_count <= TERM_SELECTION_FITS:
            self._select_terms()
        self.cluster_terms = np.column_stack(
            [np.ones(layout.cluster_count), layout.compute_means(state.mean_features)]
        )
        positions = [task.known.feature_indices.tolist().index(feature) for feature in state.slope_features]
        self.random_terms = np.array([0, *(self.cluster_terms.shape[1] + position for position in positions)])

    def _select_terms(self) -> None:
        task, layout, state = self.task, self.layout, self.state
        features = task.known.feature_indices
        varying_features, has_rows = layout.select_varying_features(features), self.counts > 0
        max_mean_count = int(
            has_rows.sum() // MIN_CLUSTERS_PER_TERM - layout.is_cluster_feature[features].sum()
        )
        max_mean_count = min(max_mean_count, len(task.y) // 2 - len(features))
        outcome_means = (
            np.bincount(self.codes, task.y, layout.cluster_count)[has_rows] / self.counts[has_rows]
        )
        candidate_means = layout.compute_means(varying_features)[has_rows]
        state.mean_features = varying_features[
            select_correlated_columns(candidate_means, outcome_means, max_mean_count)
        ]

        derived_features = task.known.design.derived_features
        time_features = [
            indices.start for block, indices in derived_features.items() if isinstance(block, TimeBasis)
        ]
        positions = sample_whole_clusters(self.codes, MAX_SLOPE_TEST_ROWS)
        y = task.y[positions]
        y = (
            state.response.encode(y)
            if isinstance(state.response, NormalResponse)
            else np.sort(y).searchsorted(y).astype(float)
        )
        candidates = np.flatnonzero(np.isin(features, varying_features))
        # As in the Bayesian information criterion, a larger table needs more evidence.
        min_z_score = max(MIN_SLOPE_Z_SCORE, np.log(len(task.y)) ** 0.5)
        selected = select_random_slopes(
            task.known.take(positions).x, y, self.codes[positions], candidates, min_z_score
        )
        slope_features = np.append(np.intersect1d(features, time_features)[:1], features[selected]).astype(
            np.intp
        )
        if not np.array_equal(slope_features[:MAX_RANDOM_SLOPES], state.slope_features):
            state.slope_features, state.draw = slope_features[:MAX_RANDOM_SLOPES], None

    @cached_property
    def rows(self) -> Matrix:
        """The terms of each observed row, and a last column for the outcome."""
        known, term_count = self.task.known, self.cluster_terms.shape[1]
        rows = np.zeros((len(known), term_count + len(known.feature_indices) + 1))
        for chunk in make_cache_chunks(rows.shape):
            rows[chunk, :term_count] = self.cluster_terms.take(self.codes[chunk], axis=0)
            features = known.design.matrix.take(known.index[chunk], axis=0)
            rows[chunk, term_count:-1] = features[:, known.feature_indices]
        return rows

    def compute_statistics(self, rows: Matrix) -> MixedStatistics:
        return MixedStatistics.from_rows(rows, self.codes, self.layout.cluster_count, self.random_terms)

    def derive_statistics(self) -> MixedStatistics:
        """Return the statistics of a random-intercept model, reading only the missing rows."""
        task, layout, terms = self.task, self.layout, self.cluster_terms
        features = np.append(
            task.known.feature_indices, task.known.design.encoding.get_feature_slice(task.column).start
        )
        means, centred_gram = task.centered_cross_products
        missing_sums = sum_by_cluster(
            task.unknown.all_features, layout.codes.take(task.unknown.index), layout.cluster_count
        )
        sums = np.hstack([terms * self.counts[:, None], (layout.sums - missing_sums)[:, features]])
        cluster_block, term_count = terms.T @ sums, terms.shape[1]
        row_block = np.hstack(
            [cluster_block[:, term_count:].T, centred_gram + len(task.y) * np.outer(means, means)]
        )
        return MixedStatistics(
            len(task.y), np.vstack([cluster_block, row_block]), sums[None], self.random_terms
        )

    def predict(self, draw: MixedDraw) -> Vector:
        return draw.predict(self.rows, self.codes, self.random_terms, self.layout.outer_codes)


def draw_normal_model(problem: MixedProblem, response: NormalResponse, rng: Rng) -> MixedDraw:
    if len(problem.random_terms) == 1 and response.transform is None:
        statistics = problem.derive_statistics()
    else:
        problem.rows[:, -1] = response.encode(problem.task.y)
        statistics = problem.compute_statistics(problem.rows)
    state = problem.state
    if state.ridge is None or state.fit_count <= TERM_SELECTION_FITS:
        state.ridge = statistics.compute_ridge(0.0)
    draw, ridge = state.draw, state.ridge
    if len(problem.random_terms) == 1 and problem.layout.outer_codes is None:
        # The one variance ratio starts from a consistent estimate, and mixes within the chain's iterations.
        step_count = 1 if state.fit_count > TERM_SELECTION_FITS else NORMAL_STEPS
    else:
        step_count = NORMAL_STEPS * (1 if draw else BURN_IN_FACTOR)
    draw = draw or MixedDraw.from_statistics(statistics, ridge)
    for _ in range(step_count):
        draw = draw_mixed_model(statistics, draw, ridge, problem.layout.outer_codes, rng)
    return draw


def draw_serial_model(problem: MixedProblem, response: NormalResponse, times: Vector, rng: Rng) -> MixedDraw:
    """Alternate between the mixed model of the decorrelated rows and the residuals' serial correlation."""
    state, rows, known_times = problem.state, problem.rows, times[problem.task.known.index]
    rows[:, -1] = response.encode(problem.task.y)
    previous = find_adjacent_rows(~np.isnan(known_times), problem.codes, known_times)[0]
    gaps = compute_gaps(known_times, np.arange(len(rows)), previous)
    draw, ridge = state.draw, None
    for step in range(NORMAL_STEPS * (1 if draw else BURN_IN_FACTOR)):
        if draw is not None and step:
            state.correlation = draw_correlation(
                (rows[:, -1] - problem.predict(draw)) / draw.sigma, previous, gaps, rng
            )
        statistics = problem.compute_statistics(decorrelate_rows(rows, previous, gaps, state.correlation))
        ridge = statistics.compute_ridge(0.0) if ridge is None else ridge
        draw = draw or MixedDraw.from_statistics(statistics, ridge)
        for _ in range(NORMAL_STEPS):
            draw = draw_mixed_model(statistics, draw, ridge, problem.layout.outer_codes, rng)
    assert draw is not None
    return draw


def draw_probit_model(problem: MixedProblem, rng: Rng) -> MixedDraw:
    """Alternate between latent values and their mixed model, whose free scale speeds up the sampler.

    Liu & Wu (1999), "Parameter expansion for data augmentation", JASA 94(448), 1264-1274.
    """
    state, y = problem.state, problem.task.y
    response = state.response if isinstance(state.response, ProbitResponse) else None
    binning = response.binning if response else Binning.from_values(y)
    classes = binning.get_classes(y)
    thresholds = response.thresholds if response else initialise_thresholds(classes)
    means = np.zeros(len(y)) if state.latent_means is None else state.latent_means
    statistics = problem.compute_statistics(problem.rows)
    draw, ridge = state.draw, statistics.compute_ridge(PROBIT_RIDGE)
    step_count = int(np.clip(PROBIT_ROW_BUDGET // len(y), *PROBIT_STEP_RANGE))
    for _ in range(step_count * (1 if draw else BURN_IN_FACTOR)):
        thresholds = draw_thresholds(thresholds, classes, means, rng)
        statistics.replace_outcome(
            problem.rows, draw_latent_values(thresholds, classes, means, rng), problem.codes
        )
        draw = draw or MixedDraw.from_statistics(statistics, ridge)
        draw = draw_mixed_model(statistics, draw, ridge, problem.layout.outer_codes, rng)
        thresholds, draw = thresholds / draw.sigma, draw.standardize_scale()
        means = problem.predict(draw)
    assert draw is not None
    state.response, state.latent_means = ProbitResponse(binning, thresholds), means
    return draw
