"""Shared by the joint models: size limits, decoding, and events about columns that cannot be predicted."""

import numpy as np

from imputers.arrays import Mask, Matrix, Vector
from imputers.encoding import Encoding
from imputers.errors import ImputationError
from imputers.events.fallbacks import EmptyRowFallback
from imputers.events.methods import ColumnsUnpredictable, TrainingRowsSampled
from imputers.method import Block
from imputers.numerics.mvn.ridge_selection import sample_rows_within_budget

MAX_FEATURES = 1000
MIN_EXPLAINED_VARIANCE = 0.01
MAX_COLUMN_EVENTS = 50


def encode_training_rows(block: Block, encoding: Encoding, method_name: str) -> Matrix:
    """Return the encoded rows that a multivariate normal model is fitted to."""
    if encoding.feature_count > MAX_FEATURES:
        raise ImputationError(
            f"{method_name} estimates a full covariance matrix of at most {MAX_FEATURES:,} columns and "
            f"category levels; this table has {encoding.feature_count:,}. Use lowrank or knn, or set the "
            "role of some columns to 'carry'."
        )
    encoded = encoding.encode(block.values)
    encoded = encoded[~np.isnan(encoded).all(axis=1)]
    sample = sample_rows_within_budget(encoded)
    if len(sample) < len(encoded):
        block.record_event(TrainingRowsSampled(method_name, len(sample)))
    return encoded[sample]


def record_unpredictable_columns(
    block: Block,
    encoding: Encoding,
    squared_errors: Vector,
    variances: Vector,
    *,
    is_stochastic: bool = False,
) -> None:
    """Log the incomplete targets whose features' `squared_errors` are about as large as their `variances`."""
    column_count = block.values.shape[1]
    unexplained = np.bincount(encoding.source_column, squared_errors, column_count)[block.targets]
    total = np.bincount(encoding.source_column, variances, column_count)[block.targets]
    columns = block.targets[(total > 0) & (unexplained > (1 - MIN_EXPLAINED_VARIANCE) * total)]
    columns = columns[np.isnan(block.values[:, columns]).any(axis=0)]
    if len(columns) > MAX_COLUMN_EVENTS:
        block.record_event(ColumnsUnpredictable(is_stochastic, len(columns)))
        return
    for column in columns.tolist():
        block.record_event(ColumnsUnpredictable(is_stochastic), column)


def decode_predictions(block: Block, encoding: Encoding, missing_mask: Mask, predictions: Matrix) -> Matrix:
    """Convert predicted features to table values. `missing_mask` marks the features that were missing."""
    if empty_row_count := int(missing_mask.all(axis=1).sum()):
        block.record_event(EmptyRowFallback(count=empty_row_count * len(block.targets)))
    return encoding.decode(predictions, block.values.shape[1])
