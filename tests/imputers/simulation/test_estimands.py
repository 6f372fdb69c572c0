import numpy as np
from pytest import approx
from scipy import stats

from imputers.simulation.estimands import CORRELATION, MEAN, SLOPE


def test_complete_data_intervals_match_scipy():
    x, noise = np.random.default_rng(0).standard_normal((2, 30))
    y = 0.6 * x + 0.8 * noise
    regression, correlation = stats.linregress(x, y), stats.pearsonr(x, y)
    slope_bounds = stats.t.interval(0.95, 28, regression.slope, regression.stderr)

    assert MEAN.compute_interval(y, x) == approx((y.mean(), *stats.ttest_1samp(y, 0).confidence_interval()))
    assert SLOPE.compute_interval(y, x) == approx((regression.slope, *slope_bounds))
    assert CORRELATION.compute_interval(y, x) == approx(
        (correlation.statistic, *correlation.confidence_interval())
    )
