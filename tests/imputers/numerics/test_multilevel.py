"""The mixed-model sampler and its helpers, against closed forms and simulations with known parameters."""

import numpy as np
import pytest
from scipy.stats import truncnorm

from imputers.numerics.multilevel import cluster_sums, mixed_model, probit, serial_correlation
from imputers.numerics.multilevel.mixed_model import MixedDraw, MixedStatistics, draw_mixed_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_sampler(statistics, outer_codes, rng, step_count=200):
    ridge = statistics.compute_ridge(0.0)
    draws = [MixedDraw.from_statistics(statistics, ridge)]
    for _ in range(step_count):
        draws.append(draw_mixed_model(statistics, draws[-1], ridge, outer_codes, rng))
    return draws[step_count // 4 :]


@pytest.mark.parametrize("row_count", [50, 10_000])
def test_sum_by_cluster_equals_product_with_indicators(row_count, rng):
    matrix, codes, weights = (
        rng.normal(size=(row_count, 3)),
        rng.integers(7, size=row_count),
        rng.random(row_count),
    )

    sums = cluster_sums.sum_by_cluster(matrix, codes, 8, weights)

    np.testing.assert_allclose(sums, (np.arange(8)[:, None] == codes) * weights @ matrix)


def test_coefficient_draws_have_generalised_least_squares_moments(rng):
    codes, outer_codes = rng.integers(30, size=200), np.arange(30) // 5
    rows = np.column_stack([np.ones(200), rng.normal(size=(200, 3))])
    covariance, outer_variance = np.array([[1.0, 0.3], [0.3, 0.5]]), 0.7
    statistics = MixedStatistics.from_rows(rows, codes, 30, np.array([0, 1]))
    previous = MixedDraw(None, 1.0, None, None, np.linalg.inv(covariance), np.array([[1 / outer_variance]]))
    row_covariance = np.eye(200) + (codes[:, None] == codes) * (rows[:, :2] @ covariance @ rows[:, :2].T)
    row_covariance += outer_variance * (outer_codes[codes][:, None] == outer_codes[codes])
    gram = rows.T @ np.linalg.solve(row_covariance, rows)

    draws = [draw_mixed_model(statistics, previous, np.full(3, 1e-9), outer_codes, rng) for _ in range(1000)]

    std_errors = np.mean([draw.sigma for draw in draws]) * np.linalg.inv(gram[:3, :3]).diagonal() ** 0.5
    z_scores = (
        [draw.coefficients for draw in draws] - np.linalg.solve(gram[:3, :3], gram[:3, 3])
    ) / std_errors
    np.testing.assert_allclose(z_scores.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(z_scores.std(axis=0), 1, atol=0.08)


def test_sampler_recovers_variance_components_of_two_levels(rng):
    codes, outer_codes, x = np.arange(1000).repeat(8), np.arange(1000) // 5, rng.normal(size=8000)
    covariance = np.array([[1.0, 0.3], [0.3, 0.4]])
    effects = rng.multivariate_normal([0, 0], covariance, 1000)[codes]
    y = (
        effects[:, 0]
        + effects[:, 1] * x
        + 0.7 * rng.normal(size=200)[outer_codes[codes]]
        + 0.5 * rng.normal(size=8000)
    )
    statistics = MixedStatistics.from_rows(
        np.column_stack([np.ones(8000), x, y]), codes, 1000, np.array([0, 1])
    )

    draws = run_sampler(statistics, outer_codes, rng, 60)

    assert np.mean([draw.sigma for draw in draws]) == pytest.approx(0.5, abs=0.02)
    estimate = np.mean([draw.sigma**2 * np.linalg.inv(draw.precision) for draw in draws], axis=0)
    np.testing.assert_allclose(estimate, covariance, atol=0.12)
    assert np.mean([draw.sigma**2 / draw.outer_precision for draw in draws]) == pytest.approx(0.49, abs=0.17)


def test_collinear_term_gets_zero_coefficient(rng):
    x, codes = rng.normal(size=100), np.arange(100) // 5
    rows = np.column_stack([np.ones(100), x, 2 * x + 1, x + rng.normal(size=100)])

    draw = run_sampler(MixedStatistics.from_rows(rows, codes, 20, np.array([0])), None, rng, 8)[-1]

    assert draw.coefficients[1:] == pytest.approx([1, 0], abs=0.3)


def test_only_the_varying_slope_is_selected(rng):
    codes, x = np.arange(100).repeat(10), rng.normal(size=(1000, 3))
    y = x.sum(axis=1) + 0.5 * rng.normal(size=100)[codes] * x[:, 2] + rng.normal(size=1000)

    assert mixed_model.select_random_slopes(x, y, codes, np.arange(3), 2.5).tolist() == [2]


@pytest.mark.parametrize(("mean", "class_code"), [(0.0, 1), (-9.0, 2), (9.0, 0), (2.0, 1)])
def test_latent_values_follow_truncated_normal(mean, class_code, rng):
    thresholds = np.array([-np.inf, -0.5, 1.0, np.inf])
    expected = truncnorm(*(thresholds[class_code : class_code + 2] - mean), loc=mean)

    latent = probit.draw_latent_values(thresholds, np.full(5000, class_code), np.full(5000, mean), rng)

    assert (latent.mean(), latent.std()) == pytest.approx((expected.mean(), expected.std()), abs=0.02)


def test_thresholds_converge_to_true_values(rng):
    means, expected = rng.normal(size=5000), np.array([-1.5, 0.0, 0.4, 2.0])
    classes = expected.searchsorted(means + rng.normal(size=5000))
    thresholds = probit.initialise_thresholds(classes)

    for _ in range(6):
        thresholds = probit.draw_thresholds(thresholds, classes, means, rng)

    np.testing.assert_allclose(thresholds[1:-1], expected, atol=0.1)


def test_bridge_has_conditional_moments_of_ar1_process(rng):
    times = np.array([0.0, 1.0, 3.0])
    covariance = 0.7 ** np.abs(times[:, None] - times)
    weights = np.linalg.solve(covariance[::2, ::2], covariance[1, ::2])
    ones = np.ones(20_000)

    draws = serial_correlation.draw_bridge(2 * ones, 0.7 * ones, -ones, 0.49 * ones, rng)

    expected = weights @ [2, -1], 1 - weights @ covariance[1, ::2]
    assert (draws.mean(), draws.var()) == pytest.approx(expected, abs=0.02)


def test_adjacent_rows_stay_within_clusters():
    codes, times = np.array([1, 0, 0, 1, 0]), np.array([5.0, 3.0, 1.0, 2.0, 2.0])

    earlier, later = cluster_sums.find_adjacent_rows(np.array([1, 1, 1, 1, 0], dtype=bool), codes, times)

    assert (earlier.tolist(), later.tolist()) == ([3, 2, -1, -1, 2], [-1, -1, 1, 0, 1])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(20.0).repeat(3), True),
        (np.tile([1.0, np.nan, np.nan], 20) * np.arange(60), True),
        (np.arange(60.0), False),
        (
            np.append([1.0, 1.0], np.tile([0.0, np.nan, np.nan], 20)[2:])
            * np.append(np.ones(9), np.full(51, np.nan)),
            False,
        ),
    ],
    ids=["constant", "recorded once", "varying", "equal by chance"],
)
def test_constancy_within_clusters_needs_evidence(values, expected):
    assert cluster_sums.is_constant_within_clusters(values, np.arange(20).repeat(3)) is expected
