"""Column selection and declarations of Table and Schema."""

import pandas as pd
import pytest

import imputers
from imputers.errors import InvalidParameterError
from imputers.schema import Schema


def test_incomplete_columns_are_imputable_and_sorted_by_missing_count():
    table = imputers.read(b"one,complete,two,empty,predictor\n1,1,,,\n,2,,,1\n3,3,3,,2\n")
    assert table.declare("predictor", role="predict").get_incomplete_columns().tolist() == [2, 0]


def test_ordinal_columns_exclude_nominal_and_passthrough_columns(mixed):
    schema = imputers.as_table(mixed).declare("visits", role="carry").schema
    assert schema.get_names(schema.get_ordinal_columns()) == ["weight", "grade", "member", "height"]


def test_columns_are_grouped_by_their_levels_object():
    shared_levels, other_levels = pd.Index(["a", "b"]), pd.Index(["c"])
    levels = {0: shared_levels, 1: other_levels, 2: shared_levels}
    schema = Schema.from_columns("xyz", ["category"] * 3, levels, {})
    assert [columns for _, columns in schema.group_columns_by_levels()] == [[0, 2], [1]]


@pytest.mark.parametrize("field_name", ["bounds", "valid"])
def test_reversed_range_is_rejected(field_name, mixed):
    with pytest.raises(InvalidParameterError, match=field_name):
        imputers.as_table(mixed).declare("weight", **{field_name: (5, 1)})
