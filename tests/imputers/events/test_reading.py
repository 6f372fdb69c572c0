import pytest

from imputers.events import reading

FILE_TEXT = "O'Brien 4711"


@pytest.mark.parametrize(
    "event",
    [
        reading.SheetSelected(FILE_TEXT, (FILE_TEXT,)),
        reading.TitleRowsSkipped((FILE_TEXT,)),
        reading.LabelRowsSkipped(1, (FILE_TEXT,)),
        reading.RowsSkipped(reading.RowType.NOTE, 1, (FILE_TEXT,)),
        reading.StatusFlagsIgnored(FILE_TEXT, column="rate"),
        reading.AmbiguousDateOrder(FILE_TEXT, is_day_first=True, column="visit"),
        reading.AmbiguousDecimalMark(FILE_TEXT, ".", column="dose"),
        reading.SimilarLabels((FILE_TEXT, FILE_TEXT.upper()), column="name"),
        reading.UnparsableValues((FILE_TEXT,), column="dose", count=3),
    ],
    ids=lambda event: type(event).__name__,
)
def test_redaction_omits_file_text(event):
    redacted = event.redact()

    assert FILE_TEXT in str(event)
    assert "Brien" not in str(redacted)
    assert "4711" not in str(redacted)
    assert (redacted.topic, redacted.column, redacted.count) == (event.topic, event.column, event.count)


@pytest.mark.parametrize(
    "event",
    [
        reading.EncodingAssumed(),
        reading.HeaderNotDetected(),
        reading.EmptyRowsSkipped(2),
        reading.MarginSkipped(2),
        reading.PartitionsSampled(1200, 4, 100),
    ],
    ids=lambda event: type(event).__name__,
)
def test_redaction_preserves_message_without_file_text(event):
    assert str(event.redact()) == str(event)


@pytest.mark.parametrize(
    ("is_day_first", "expected"),
    [
        (True, "read day first; set dates to 'month-first'"),
        (False, "read month first; set dates to 'day-first'"),
    ],
)
def test_date_order_message_names_the_opposite_option(is_day_first, expected):
    assert expected in reading.AmbiguousDateOrder("03/04/2025", is_day_first).message


@pytest.mark.parametrize(
    ("sample_size", "expected"), [(1000, "a random 1,000 of them"), (1200, "all of them")]
)
def test_partition_message_gives_the_sample_size(sample_size, expected):
    message = reading.PartitionsSampled(1200, 4, sample_size).message

    assert "1,200 rows in 4 partitions" in message
    assert expected in message
