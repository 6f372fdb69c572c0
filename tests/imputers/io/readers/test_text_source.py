import numpy as np
import pytest

import imputers
from imputers.events.reading import EmptyRowsSkipped, RowsSkipped, RowType
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import CLEAN_CSV, count_missing, get_kinds, read_content


def read_columns(columns):
    names = [f"c{index}" for index in range(len(columns))]
    return read_content("\n".join(map(",".join, [names, *zip(*columns, strict=True)])))


@pytest.mark.parametrize(
    ("text", "options", "expected_row_count", "expected_events"),
    [
        pytest.param("a,b\n1,\n,\n,2\n", {}, 3, (), id="all-columns-incomplete"),
        pytest.param("a,b\n1,\n,\n3,2\n", {}, 2, (EmptyRowsSkipped(1),), id="complete-column"),
        pytest.param("a,b\n1,\n,\n3,2\n", {"empty_rows": "keep"}, 3, (), id="declared"),
        pytest.param("a,b\n1,\n,2\n,\n,\n", {}, 2, (EmptyRowsSkipped(2),), id="trailing-run"),
    ],
)
def test_empty_rows_are_records_unless_they_are_spacers(text, options, expected_row_count, expected_events):
    table = read_content(text, **options)

    assert table.shape == (expected_row_count, 2)
    assert table.events == expected_events


def test_blank_line_in_single_column_is_missing():
    assert count_missing(read_content("a\n1\n\n3\n")) == {"a": 1}


def test_totals_row_is_reported():
    assert read_content(CLEAN_CSV + "Total,1232.25,\n").events == (RowsSkipped(RowType.TOTAL, 1, ("Total",)),)


def test_wide_table_is_parsed_like_narrow_table():
    columns = [["1", "2", "NA"], ["AA", "NA", "AB"], ["AB", "AA", "NA"], ["01", "", "02"], ["1", "<5", "3"]]

    narrow, wide = read_columns(columns), read_columns(columns * 300)

    np.testing.assert_array_equal(wide.values, np.tile(narrow.values, 300))
    assert get_kinds(wide) == get_kinds(narrow) * 300
    assert wide.parse_metadata.markers[1497] == narrow.parse_metadata.markers[2]


def test_unparsable_cell_in_last_block_changes_kind():
    text = "x,k,late\n" + f"1.5,{'a' * 40},1\n" * 60_000 + ",b,<5\n"

    table = read_content(text, detect=())

    assert get_kinds(table) == ["number", "category", "text"]
    assert table.parse_metadata.unparsed_cells == {2: {"<5": 1}}
    assert count_missing(table) == {"x": 1}
    assert write_to_bytes(imputers.impute(table, method="mean"), ".csv").decode() == text.replace(
        ",b", "1.5,b"
    )
