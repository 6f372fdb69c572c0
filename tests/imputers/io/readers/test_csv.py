import pytest

from imputers.errors import InvalidParameterError, ReadError
from imputers.events.reading import EncodingAssumed
from tests.fixtures.files import CLEAN_CSV, read_content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b" \n\n", "is empty", id="blank"),
        pytest.param(b"a,b\n", "no rows", id="header-only"),
        pytest.param(bytes(range(256)) * 2, "not a text file", id="binary"),
        pytest.param(b'a,b,c\n"x\ny",2,3\n\n4,5\n6,7,8\n', "line 5 .* has 2 cells", id="short-row"),
        pytest.param(b"a,b\n1,2\n3,4,5\n6,7\n", "line 3 .* has 3 cells", id="long-row"),
        pytest.param(b'a,b\n1,2\n3,"cut', "Line 3 .* never closed", id="unclosed-quote"),
    ],
)
def test_malformed_file_is_rejected_with_its_cause(content, cause):
    with pytest.raises(ReadError, match=cause):
        read_content(content, name="table.csv")


@pytest.mark.parametrize(
    ("option", "value"),
    [("encoding", "no-such-codec"), ("encoding", "base64"), ("separator", "ab"), ("header_row", 99)],
)
def test_invalid_option_is_rejected_by_name(option, value):
    with pytest.raises(InvalidParameterError, match=f"`{option}`"):
        read_content(CLEAN_CSV, **{option: value})


def test_windows_1252_is_reported_unless_declared():
    content = CLEAN_CSV.encode("cp1252")

    assert read_content(content).events == (EncodingAssumed(),)
    assert read_content(content, encoding="cp1252").events == ()
