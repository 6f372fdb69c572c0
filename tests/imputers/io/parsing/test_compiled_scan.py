from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imputers.errors import GaplensError
from imputers.io.parsing import compiled_scan, table_builder
from tests.fixtures.files import read_content
from tests.imputers.io.test_reading_properties import EXAMPLE_COUNT

NUMBERS = st.one_of(
    st.integers(-(10**6), 10**6).map(str),
    st.decimals(-1000, 1000, places=3).map(str),
    st.sampled_from(["", "NA"]),
)
ODD_CELLS = st.sampled_from(
    [
        *(
            "007",
            "-",
            "-.5",
            "1.",
            "1e3",
            "+1",
            " ",
            "nan",
            "1.2.3",
            "12a",
            "0.30000000000000004",
            "20240131",
        ),
        *(
            '"1.5"',
            '""',
            '"NA"',
            '"a;b"',
            '"a""b"',
            'a"b',
            '"a"b',
            '"a\nb"',
            "é",
            "1;2",
            "\r",
            "\n",
            "9" * 17,
        ),
    ]
)


def summarize(text, min_cell_count):
    with (
        patch.object(table_builder, "MIN_COMPILED_CELLS", min_cell_count),
        patch.object(compiled_scan, "_CHUNK_BYTES", 60),
    ):
        try:
            table = read_content(text, separator=";", detect=())
        except GaplensError as error:
            return str(error)
    values = np.nan_to_num(table.values, nan=-1e9).tolist()
    levels = {column: levels.tolist() for column, levels in table.schema.levels.items()}
    return values, table.schema.kinds.tolist(), levels, table.parse_metadata, table.events


@settings(max_examples=EXAMPLE_COUNT)
@given(
    st.lists(NUMBERS, min_size=36, max_size=36),
    st.dictionaries(st.integers(0, 35), ODD_CELLS, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(".,"),
)
def test_compiled_scan_equals_general_path(numbers, odd_cells, newline, decimal_mark):
    cells = [odd_cells.get(index, number).replace(".", decimal_mark) for index, number in enumerate(numbers)]
    lines = ["k;a;b;c", *(";".join(["text", *cells[start : start + 3]]) for start in range(0, 36, 3))]
    text = newline.join(lines) + newline

    assert summarize(text, 0) == summarize(text, np.inf)


def test_regular_file_takes_the_compiled_scan():
    scanner, out = compiled_scan.CompiledScanner(",", ".", False, np.array([True, True])), np.empty((2, 2))

    (scan,) = scanner.scan_body(b"1.25,NA\n-3,0.1\n", 0, 15, out)

    np.testing.assert_array_equal(out, [[1.25, -3], [np.nan, 0.1]])
    assert scan.marker_counts == {(1, "NA"): 1}


@pytest.mark.parametrize(
    "labels",
    [
        ["", "\0", "\0\0", "a", "a\0", "é", "x" * 15, "y" + "x" * 14],
        ["a", "x" * 16, "y" + "x" * 15],
        [*map(str, range(1000))],
        [*map(str, range(3000))],
    ],
    ids=["short", "long", "many", "too many"],
)
def test_compiled_encoding_equals_that_of_arrow(labels):
    cells = pa.array(["skipped", *labels, *labels[::-1]])[1:]

    compiled, expected = (table_builder._ColumnGroup.from_cells(0, cells, flag) for flag in (True, False))

    assert compiled.distinct_cells == expected.distinct_cells
    np.testing.assert_array_equal(compiled.codes, expected.codes)
