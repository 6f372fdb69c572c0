"""The relation between a column and the normal variable that a multilevel model describes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.design import Task
from imputers.numerics.linear.box_cox import MAX_SCORED_ROWS, BoxCoxTransform, score_transforms
from imputers.numerics.linear.least_squares import LeastSquares, Moments
from imputers.numerics.multilevel.cluster_sums import compute_out_of_fold_means
from imputers.numerics.multilevel.probit import draw_latent_values

MAX_ORDINAL_CLASSES = 20
MIN_POINT_MASS_FRACTION = 0.2
MIN_TRANSFORM_SKEWNESS = 0.5
MIN_TRANSFORM_DF = 30


@dataclass(frozen=True)
class NormalResponse:
    """The normal variable is the column itself, or its Box-Cox transform, standardised."""

    transform: BoxCoxTransform | None
    center: float
    scale: float
    observed_range: tuple[float, float]

    @classmethod
    def draw_response(cls, task: Task, layout: ClusterLayout, rng: Rng) -> Self:
        """Draw the transform by its probability. Without one, the scale is that of the design matrix."""
        observed_range, encoding = (float(task.y.min()), float(task.y.max())), task.known.design.encoding
        if transform := _draw_transform(task, layout, rng):
            transformed = transform.transform(task.y)
            return cls(transform, float(transformed.mean()), float(transformed.std()), observed_range)
        feature = encoding.get_feature_slice(task.column).start
        return cls(None, float(encoding.center[feature]), float(encoding.scale[feature]), observed_range)

    def encode(self, y: Vector) -> Vector:
        transformed = self.transform.transform(y.clip(*self.observed_range)) if self.transform else y
        return (transformed - self.center) / self.scale

    def draw_latent(self, y: Vector, means: Vector, rng: Rng) -> Vector:
        return self.encode(y)

    def decode(self, latent: Vector, rng: Rng) -> Vector:
        y = self.center + self.scale * latent
        if self.transform is None:
            return y
        y, minimum = self.transform.inverse_transform(y), self.observed_range[0]
        # A skewed, strictly positive column is often analysed in logs, so no draw may round to 0.
        return y if minimum <= 0 else np.where(y > min(minimum, 1.0) / 2, y, minimum)


def sample_whole_clusters(codes: Index, max_rows: int) -> Index:
    """Return the positions of about `max_rows` rows, which make up evenly spaced clusters."""
    stride = -(-len(codes) // max_rows)
    return np.flatnonzero(codes % stride == codes[0] % stride)


def _draw_transform(task: Task, layout: ClusterLayout, rng: Rng) -> BoxCoxTransform | None:
    positions = sample_whole_clusters(layout.codes[task.known.index], MAX_SCORED_ROWS)[: 2 * MAX_SCORED_ROWS]
    rows, y = task.known.take(positions), task.y[positions]
    if len(y) < len(rows.feature_indices) + MIN_TRANSFORM_DF or not _has_skewed_residuals(rows.x, y):
        return None
    # The other rows' mean stands in for the cluster effect, on a scale that suits each kind of transform.
    codes, ranks = layout.codes[rows.index], np.sort(y).searchsorted(y)
    context = [compute_out_of_fold_means((each - each.mean()) / each.std(), codes) for each in (y, ranks)]
    transforms, log_weights = score_transforms(
        np.column_stack([rows.x, *context]), y, task.y, assume_normal=True
    )
    return transforms[int(np.argmax(log_weights + rng.gumbel(size=len(transforms))))]


def _has_skewed_residuals(x: Matrix, y: Vector) -> bool:
    model = LeastSquares(Moments.from_rows(x, y)).model
    if not model.sigma > 1e-6 * y.std():
        return False
    return bool(
        abs(np.mean(((y - model.intercept - x @ model.slopes) / model.sigma) ** 3)) > MIN_TRANSFORM_SKEWNESS
    )


@dataclass(frozen=True, eq=False)
class Binning:
    """Groups a column's values into ordered classes: one per value, or quantile bins if there are many."""

    sorted_values: Vector
    starts: Index
    """The position in `sorted_values` of each class's first value, and then their count."""

    @classmethod
    def from_values(cls, y: Vector) -> Self:
        sorted_values = np.sort(y)
        starts = np.flatnonzero(np.diff(sorted_values, prepend=-np.inf))
        if len(starts) > MAX_ORDINAL_CLASSES:
            # A point mass spans several quantiles, and so gets a class of its own.
            quantiles = sorted_values[np.arange(MAX_ORDINAL_CLASSES) * len(y) // MAX_ORDINAL_CLASSES]
            point_masses = quantiles[1:][np.diff(quantiles) == 0]
            starts = np.union1d(
                sorted_values.searchsorted(quantiles), sorted_values.searchsorted(point_masses, "right")
            )
        return cls(sorted_values, np.union1d(starts, [len(y)]))

    def get_classes(self, y: Vector) -> Index:
        return self.sorted_values[self.starts[1:-1]].searchsorted(y, "right")

    def draw_values(self, classes: Index, rng: Rng) -> Vector:
        return self.sorted_values[rng.integers(self.starts[classes], self.starts[classes + 1])]


@dataclass(frozen=True, eq=False)
class ProbitResponse:
    """The column's classes are intervals of the normal variable."""

    binning: Binning
    thresholds: Vector

    def draw_latent(self, y: Vector, means: Vector, rng: Rng) -> Vector:
        return draw_latent_values(self.thresholds, self.binning.get_classes(y), means, rng)

    def decode(self, latent: Vector, rng: Rng) -> Vector:
        return self.binning.draw_values(self.thresholds[1:-1].searchsorted(latent), rng)


type Response = NormalResponse | ProbitResponse


def is_discrete(y: Vector, max_distinct_count: int) -> bool:
    """Return whether `y` has few distinct values or a point mass, which a normal model cannot reproduce."""
    counts = np.unique(y, return_counts=True)[1]
    has_point_mass = counts.max() > max(MIN_POINT_MASS_FRACTION * len(y), 5)
    return bool(len(counts) <= min(max_distinct_count, len(y) / 3) or has_point_mass)
