"""A test of whether values that are near in time, or a season apart, are alike."""

import numpy as np

from imputers.arrays import Index, Vector

LAG_GROUPS = (
    (1,),
    (2,),
    tuple(range(1, 9)),
    *((period, 2 * period, 3 * period) for period in (4, 5, 7, 12, 24)),
)
"""The autocorrelations of a group are averaged, which finds a weak level or season in much noise."""
MIN_AUTOCORRELATION = 0.05
STRONG_AUTOCORRELATION = 0.6
MIN_PAIR_COUNT = 3


def is_serially_dependent(
    values: Vector, series: Index, is_categorical: bool, min_z_score: float, *, accepts_short: bool = False
) -> bool:
    """Rows are in time order within `series`. `accepts_short` takes a strong correlation without a test."""
    is_observed = ~np.isnan(values)
    distinct_values, codes, counts = np.unique(values[is_observed], return_inverse=True, return_counts=True)
    if len(distinct_values) < 2:
        return False
    # Ranks resist outliers; a category is represented by its most frequent level.
    scores = np.zeros(len(values))
    scores[is_observed] = (
        codes == counts.argmax() if is_categorical else (counts.cumsum() - counts / 2)[codes]
    )
    scores[is_observed] -= scores[is_observed].mean()
    scores /= scores[is_observed].std()
    for lags in LAG_GROUPS:
        total, pair_count = 0.0, 0
        for lag in lags:
            is_pair = is_observed[lag:] & is_observed[:-lag] & (series[lag:] == series[:-lag])
            total += float((scores[lag:] * scores[:-lag]) @ is_pair)
            pair_count += int(np.count_nonzero(is_pair))
        if pair_count < MIN_PAIR_COUNT:
            continue
        threshold = max(MIN_AUTOCORRELATION, min_z_score / pair_count**0.5)
        if abs(total) / pair_count > (min(threshold, STRONG_AUTOCORRELATION) if accepts_short else threshold):
            return True
    return False
