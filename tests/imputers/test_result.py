"""The accessors of Imputation."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import InvalidParameterError
from imputers.events.engine import ColumnNotImputed, EmptyReason
from imputers.events.origins import CellOrigin, OriginKind
from imputers.result import Imputation

SURVEY = b"drinker,drinks,age\nyes,2,30\nno,,-9\nyes,,50\nyes,4,\n"


@pytest.fixture
def survey():
    table = imputers.read(SURVEY).declare("drinks", not_applicable="drinker == 'no'")
    return table.declare("age", missing=["-9"])


def test_each_empty_cell_has_a_typed_origin(survey):
    result = imputers.impute(survey.declare("age", role="predict"), "mean")

    left_empty = CellOrigin(OriginKind.LEFT_EMPTY, reason=ColumnNotImputed(EmptyReason.PREDICTOR_ONLY))
    assert [result.cell_origins[code] for code in result.origin_codes] == [
        CellOrigin(OriginKind.NOT_APPLICABLE),
        CellOrigin(OriginKind.IMPUTED, method="mean"),
        left_empty,
        left_empty,
    ]
    assert result.not_applicable_mask.tolist() == [True, False, False, False]


def test_origins_distinguish_declared_missing_cells(survey):
    origins = imputers.impute(survey, "mean").origins()
    assert origins["age"].tolist() == [
        "observed",
        "declared missing, filled by mean",
        "observed",
        "filled by mean",
    ]


def test_from_table_imputes_nothing(mixed):
    result = Imputation.from_table(imputers.as_table(mixed))

    assert (result.m, result.imputed_count) == (1, 0)
    pd.testing.assert_frame_equal(result.completed(), mixed)


@pytest.mark.parametrize("method", ["pmm", "listwise"])
def test_take_methods_match_the_full_matrices(method, mixed):
    result = imputers.impute(mixed, method, m=2)
    rows, columns = np.arange(0, 30, 2), np.array([3, 0, 1])

    cells = np.ix_(rows, columns)
    np.testing.assert_array_equal(result.take_original(rows, columns), result.original_values[cells])
    np.testing.assert_array_equal(
        result.take_completed(rows, columns, 1), result.get_completed_values(1)[cells]
    )


def test_weights_of_expanded_rows_sum_to_one_per_source_row():
    result = imputers.impute(
        pd.DataFrame({"colour": ["red", "red", "blue", None], "x": [1, 2, 3, 4]}), "expand"
    )

    weights = result.get_row_weights(np.arange(len(result.source_rows)))

    assert len(weights) > 4
    np.testing.assert_allclose(np.bincount(result.source_rows, weights), 1)


def test_dataset_index_out_of_range_is_rejected(survey):
    with pytest.raises(InvalidParameterError):
        imputers.impute(survey, "random", m=2).completed(2)
