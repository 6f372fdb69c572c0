import pytest

from imputers.errors import ReadError
from tests.fixtures.files import count_missing, get_kinds, read_content


def test_numbers_keep_their_original_text():
    table = read_content(
        '{"a": 1.50, "k": 7310458820017764002}\n\n{"a": null, "t": "x"}\n', name="table.jsonl"
    )

    assert table.get_raw_text().to_numpy().tolist() == [["1.50", "7310458820017764002", ""], ["", "", "x"]]
    assert get_kinds(table) == ["number", "identifier", "category"]


def test_nan_is_missing():
    table = read_content('{"a": NaN, "t": NaN}\n{"a": 1, "t": [1.0, "x"]}', name="table.jsonl")

    assert count_missing(table) == {"a": 1, "t": 1}


def test_syntax_error_gives_line_number():
    with pytest.raises(ReadError, match="Line 2"):
        read_content('{"a": 1}\n{"a": ', name="table.jsonl")
