"""Finds strong interactions and squares in a table, as regression formulas for compatible imputation.

A column qualifies as an outcome if a few products explain all its nonlinearity, and leave residuals that are
about normal. A monotone transform, which `auto`'s residual model handles, must not explain them away.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.catalog._nonlinearity_screen import MIN_OBSERVED_ROWS, NonlinearityScreen
from imputers.numerics.linear.least_squares import compute_whitener
from imputers.numerics.linear.logistic import fit_logistic, softmax
from imputers.schema import Kind, Schema
lazy from imputers.models.formula import compose_formula

SCREEN_FALSE_POSITIVE_RATE = 0.8
FALSE_POSITIVE_RATE = 0.05
MAX_SHARED_TERM_COUNT = 3
MAX_UNEXPLAINED_COUNT = 2
"""With more terms over several models, or more nonlinear columns outside them, trees suit the table."""
DIFFUSE_FALSE_POSITIVE_RATE = 0.01
MIN_DIFFUSE_FRACTION = 0.015
MIN_EXPLAINED_FRACTION = 0.01
"""Of the residual variance. In a long table, a weaker term is significant but does not matter."""
MAX_TERM_COUNT = 4
CANDIDATE_COUNT = 24
MIN_SCALE_FREE_CHI2 = 6.0
MAX_INDEX_RSS_RATIO = 1.1
"""A cubic in the linear predictor must not fit much better than the terms."""
MAX_FACTOR_LEVELS = 8
MIN_OUTCOME_VALUES = 5
"""A number with fewer distinct values, but more than two, has neither a normal nor a logistic likelihood."""
MIN_OBSERVED_INFORMATION = 0.25
MIN_SKEWNESS = 0.6
"""Of a predictor whose monotone curve is left to the transforms."""
MAX_INDEPENDENCE_CHI2 = 18.5
"""The 99.9% point for 4 degrees of freedom."""
MAX_SKEWNESS = 1.0
"""Of an outcome's residuals."""
MAX_KURTOSIS = 6.0
MIN_UNEXPLAINED_FRACTION = 5e-4
"""An almost exact relation is a constraint, under which a chain of compatible draws would not move."""


@dataclass(frozen=True)
class FoundModel:
    outcome: int
    column_pairs: tuple[tuple[int, int], ...]
    """The two columns of each term; the same column twice for a square."""
    strength: float
    """The approximate chi-square statistic of the terms."""

    @property
    def columns(self) -> set[int]:
        return {self.outcome}.union(*self.column_pairs)

    def format_terms(self, schema: Schema) -> tuple[str, ...]:
        names = schema.names
        return tuple(
            f"{names[left]}^2" if left == right else f"{names[left]}:{names[right]}"
            for left, right in self.column_pairs
        )

    def format_formula(self, schema: Schema) -> str:
        names = schema.names
        return compose_formula(
            schema,
            names[self.outcome],
            schema.get_names(sorted(self.columns - {self.outcome})),
            squares=[names[left] for left, right in self.column_pairs if left == right],
            interactions=[(names[left], names[right]) for left, right in self.column_pairs if left != right],
        )


def find_models(screen: NonlinearityScreen, schema: Schema) -> list[FoundModel]:
    """Return the models that involve an incomplete column, the strongest first."""
    models = sorted(_search_outcomes(screen, schema), key=lambda model: -model.strength)
    accepted: list[FoundModel] = []
    for model in models:
        # One relation also shows, more weakly, with a predictor in the role of the outcome.
        is_reversed = any(
            model.outcome in other.columns or other.outcome in model.columns for other in accepted
        )
        if not is_reversed and model.columns & screen.targets:
            accepted.append(model)
    term_count = sum(len(model.column_pairs) for model in accepted)
    if not accepted or (len(accepted) > 1 and term_count > MAX_SHARED_TERM_COUNT):
        return []
    features = screen.find_nonlinear_features(DIFFUSE_FALSE_POSITIVE_RATE, MIN_DIFFUSE_FRACTION).tolist()
    columns = {
        int(screen.source_column[feature]) for feature in features if exceeds_single_index(screen, feature)
    }
    unexplained_columns = columns.difference(*(model.columns for model in accepted))
    return accepted if len(unexplained_columns) <= MAX_UNEXPLAINED_COUNT else []


def exceeds_single_index(screen: NonlinearityScreen, feature: int) -> bool:
    """Whether a product still predicts `feature` beside a cubic in its linear predictor."""
    (left, right), features = screen.pairs, screen.features[screen.observed_mask[:, feature]]
    candidates, y = _rank_products(screen.explained_fractions[feature]), features[:, feature]
    products = features[:, left[candidates]] * features[:, right[candidates]]
    if not len(candidates):
        return False
    x = _append_index_powers(np.delete(features, feature, axis=1), y)
    best = _compute_gains(x, products, y).argmax()
    return _compute_robust_chi2(x, products[:, best], y) > screen.compute_critical_chi2(FALSE_POSITIVE_RATE)


def _rank_products(fractions: Vector) -> Index:
    return np.argsort(-fractions, kind="stable")[: min(CANDIDATE_COUNT, np.count_nonzero(fractions))]


def _search_outcomes(screen: NonlinearityScreen, schema: Schema) -> Iterator[FoundModel]:
    outcome_features = screen.find_nonlinear_features(
        SCREEN_FALSE_POSITIVE_RATE, MIN_EXPLAINED_FRACTION * MIN_OBSERVED_INFORMATION
    )
    if not len(outcome_features):
        return
    level_counts = np.array([len(schema.levels.get(column, ())) for column in screen.source_column.tolist()])
    low, high = np.fmin.reduce(screen.values), np.fmax.reduce(screen.values)
    is_binary = ~((low < screen.values) & (screen.values < high)).any(axis=0)
    level_counts[is_binary[screen.source_column]] = 2
    is_eligible = np.array(
        [column >= 0 and _is_eligible(schema, column) for column in screen.source_column.tolist()]
    )
    is_factor = is_eligible & (level_counts <= MAX_FACTOR_LEVELS)
    left, right = screen.pairs
    # The product of two features of one category is no new term.
    is_term = is_factor[left] & is_factor[right]
    is_term &= (screen.source_column[left] != screen.source_column[right]) | (level_counts[left] == 0)
    for feature in outcome_features[
        is_eligible[outcome_features] & (level_counts[outcome_features] <= 2)
    ].tolist():
        value_count = len(np.unique(screen.features[screen.observed_mask[:, feature], feature]))
        if not 2 < value_count < MIN_OUTCOME_VALUES and (model := _search_terms(screen, feature, is_term)):
            yield model


def _is_eligible(schema: Schema, column: int) -> bool:
    declaration = schema.get_column(column)
    is_free = not (declaration.derived or declaration.not_applicable or declaration.predictors is not None)
    return is_free and schema.kinds[column] != Kind.DATE


def _search_terms(screen: NonlinearityScreen, feature: int, is_term: Mask) -> FoundModel | None:
    """Select products by forward selection, on the rows in which the outcome is observed."""
    (left, right), row_mask = screen.pairs, screen.observed_mask[:, feature]
    replicate_count, observed_mask = len(screen.replicates), screen.observed_mask[row_mask]
    features = np.concatenate(screen.replicates[:, row_mask])
    candidates = _rank_products(screen.explained_fractions[feature] * is_term)
    products = features[:, left[candidates]] * features[:, right[candidates]]
    predictors, y = np.delete(features, feature, axis=1), features[:, feature]
    critical_chi2, selected = screen.compute_critical_chi2(FALSE_POSITIVE_RATE), list[int]()
    strength = 0.0
    while len(selected) < len(candidates):
        x = np.hstack([predictors, products[:, selected]])
        gains = _compute_gains(x, products, y, replicate_count)
        best = int(gains.argmax())
        if (
            gains[best] < MIN_EXPLAINED_FRACTION
            or _compute_robust_chi2(x, products[:, best], y, replicate_count) < critical_chi2
        ):
            break
        if len(selected) == MAX_TERM_COUNT:
            return None
        selected.append(best)
        strength += float(gains[best]) * len(observed_mask)
    terms, factors = products[:, selected], np.append(left[candidates[selected]], right[candidates[selected]])
    complete_rows = np.flatnonzero(observed_mask[:, factors].all(axis=1))
    if not selected or not _has_normal_residuals(
        np.hstack([predictors, terms])[complete_rows], y[complete_rows]
    ):
        return None
    if all(
        _is_explained_by_skew(features[complete_rows], feature, *pair)
        for pair in factors.reshape(2, -1).T.tolist()
    ):
        return None
    if (
        not _outperforms_single_index(predictors, terms, y)
        or _compute_scale_free_chi2(features, feature, factors.reshape(2, -1), replicate_count)
        < MIN_SCALE_FREE_CHI2
    ):
        return None
    columns = screen.source_column
    pairs = zip(
        columns[left[candidates[selected]]].tolist(),
        columns[right[candidates[selected]]].tolist(),
        strict=True,
    )
    return FoundModel(int(columns[feature]), tuple(dict.fromkeys(pairs)), strength)


def _has_normal_residuals(x: Matrix, y: Vector) -> bool:
    """Whether the outcome's likelihood can be trusted. A binary outcome gets a logistic one."""
    if len(y) < max(MIN_OBSERVED_ROWS, 2 * x.shape[1]):
        return False
    residuals = _compute_residuals(x, y)
    if not (variance := np.mean(residuals**2)) > MIN_UNEXPLAINED_FRACTION * y.var():
        return False
    skewness, kurtosis = np.mean(residuals**3) / variance**1.5, np.mean(residuals**4) / variance**2
    return bool(abs(skewness) < MAX_SKEWNESS and kurtosis < MAX_KURTOSIS) or len(np.unique(y)) == 2


def _is_explained_by_skew(features: Matrix, outcome: int, left: int, right: int) -> bool:
    """Whether a product is the square of a skewed feature, in a curve that the skew alone can explain.

    Either a transform straightens the curve, or the feature is linear in the outcome with skewed errors.
    """
    factor = features[:, left] - features[:, left].mean()
    if left != right or abs(np.mean(factor**3)) < MIN_SKEWNESS * np.mean(factor**2) ** 1.5:
        return False
    residuals = _compute_residuals(
        np.delete(features, [outcome, left], axis=1),
        np.column_stack([factor, factor**2, features[:, outcome]]),
    )
    slope, curvature = np.linalg.lstsq(residuals[:, :2], residuals[:, 2])[0]
    if np.prod(slope + 2 * curvature * np.quantile(factor, [0.05, 0.95])) > 0:
        return True
    errors = _compute_normal_scores(_compute_residuals(np.delete(features, left, axis=1), factor))
    scores = _compute_normal_scores(features[:, outcome])
    correlations = np.corrcoef([errors, errors**2], [scores, scores**2])[:2, 2:]
    return bool(len(errors) * np.sum(correlations**2) < MAX_INDEPENDENCE_CHI2)


def _compute_normal_scores(values: Vector) -> Vector:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores: Vector = ndtri((counts.cumsum() - counts / 2) / len(codes))[codes]
    return scores


def _outperforms_single_index(x: Matrix, terms: Matrix, y: Vector) -> bool:
    """Whether `terms` fit about as well as a cubic in the linear predictor, or better."""
    residuals = _compute_residuals(np.hstack([x, terms]), y)
    index_residuals = _compute_residuals(_append_index_powers(x, y), y)
    return bool(residuals @ residuals <= MAX_INDEX_RSS_RATIO * (index_residuals @ index_residuals))


def _append_index_powers(x: Matrix, y: Vector) -> Matrix:
    index = y - _compute_residuals(x, y)
    index = (index - index.mean()) / (index.std() or 1.0)
    return np.column_stack([x, index**2, index**3])


def _compute_scale_free_chi2(features: Matrix, outcome: int, factors: Index, replicate_count: int) -> float:
    """Test the strongest product among normal scores, where monotone transforms of the columns create none.

    `factors` has shape (2, products). A binary outcome is tested on the logit scale.
    """
    scores = features.copy()
    for feature in {outcome, *factors.ravel().tolist()}:
        scores[:, feature] = _compute_normal_scores(features[:, feature])
    x, y = np.delete(scores, outcome, axis=1), scores[:, outcome]
    products = scores[:, factors[0]] * scores[:, factors[1]]
    if len(classes := np.unique(y)) == 2:
        codes = classes.searchsorted(y)
        probabilities = softmax((x @ fit_logistic(x[:, 1:], codes, 2, np.ones(len(y)))).T)[1]
        sds = np.sqrt(probabilities * (1 - probabilities) + 1e-6)[:, None]
        x, products, y = x * sds, products * sds, (codes - probabilities) / sds[:, 0]
    return max(_compute_robust_chi2(x, product, y, replicate_count) for product in products.T)


def _compute_residuals(x: Matrix, y: Matrix) -> Matrix:
    whitener = compute_whitener(x.T @ x, len(x))
    return y - x @ (whitener @ (whitener.T @ (x.T @ y)))


def _estimate_observed_information(scores: Matrix, replicate_count: int) -> Vector:
    """Return the fraction of the information on each term that the imputed values do not supply.

    `scores` has each row's contribution to each term's score, for one replicate after another. Their mean
    over the replicates is the observed-data score (Louis 1982), whose variance is the observed information.
    """
    means = scores.reshape(replicate_count, -1, scores.shape[1]).mean(axis=0)
    fractions = np.mean(means**2, axis=0) / (np.mean(scores**2, axis=0) + 1e-300)
    return np.maximum(fractions, MIN_OBSERVED_INFORMATION)


def _compute_gains(x: Matrix, terms: Matrix, y: Vector, replicate_count: int = 1) -> Vector:
    """Return the fraction of the residual variance of `y`, given `x`, that each of `terms` explains.

    It is corrected for the linear draws, which dilute a term of incomplete columns.
    """
    residuals = _compute_residuals(x, np.column_stack([terms, y]))
    sums_of_squares = np.einsum("nk,nk->k", residuals, residuals) + 1e-6 * len(y)
    scores = residuals[:, :-1] * residuals[:, -1:]
    information = _estimate_observed_information(scores, replicate_count)
    return scores.sum(axis=0) ** 2 / (sums_of_squares[:-1] * sums_of_squares[-1] * information)


def _compute_robust_chi2(x: Matrix, term: Vector, y: Vector, replicate_count: int = 1) -> float:
    """Return the Wald statistic of `term`, with the HC2 variance, so that no single row can create a term."""
    term, y = _compute_residuals(x, np.column_stack([term, y])).T
    sum_of_squares = term @ term + 1e-6 * len(y)
    slope = term @ y / sum_of_squares
    leverages = (term**2 / sum_of_squares + x.shape[1] / len(y)).reshape(replicate_count, -1).sum(axis=0)
    leverages = np.tile(np.minimum(leverages, 0.999), replicate_count)
    scores = term * (y - slope * term)
    variance = np.sum(scores**2 / (1 - leverages)) / sum_of_squares**2
    # With few rows of high leverage, the sandwich estimate is often far too small.
    variance = max(variance, np.mean((y - slope * term) ** 2) / sum_of_squares, 1e-12)
    variance *= replicate_count * _estimate_observed_information(scores[:, None], replicate_count)[0]
    return float(slope**2 / variance) if leverages.max() < 0.5 else 0.0
