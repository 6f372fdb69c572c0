"""Random tables in random layouts, and randomly damaged files. FUZZ_EXAMPLES sets the length of a run."""

import csv
import io
import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import imputers
from imputers.errors import GaplensError
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import create_xlsx
from tests.imputers.io.layout.test_downloads import LAYOUTS
from tests.paths import EDGE_CASES

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", "40"))
TITLES = ("Annual report", "Exported 2024-05-01", "Table 3: Sales by region, in euros", "# version 2")
NOTES = ("Source: Statistical office", "* Provisional values", "Figures may not add up, due to rounding")
FUZZ_TOKENS = (
    *'",;\t\n\r #-%\0é１:',
    "  ",
    "\n\n",
    "Total",
    "1e999",
    "31/12/68",
    "20240229",
    "<5",
    " p",
    "\\N",
)


def create_frame(seed):
    """Return a table with a complete key, and 15% of its other cells missing."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(12, 40))
    columns = {
        "group": rng.choice(["north", "south east", "west"], row_count),
        "amount": rng.uniform(5, 900, row_count).round(2) + 0.01,
        "count": rng.integers(1, 60, row_count).astype(float),
        "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(np.arange(row_count), "D"),
    }
    names = ["amount", *rng.permutation(["group", "count", "day"])[: rng.integers(1, 4)]]
    frame = pd.DataFrame({name: columns[name] for name in rng.permutation(names).tolist()}).round(
        {"amount": 2}
    )
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    frame.insert(0, "shop", [f"S{index}" for index in range(row_count)])
    return frame


@st.composite
def wrapped_tables(draw):
    """Draw a table, and its rows with titles, units, subtotals, a repeated header and notes around them."""
    frame = create_frame(draw(st.integers(0, 10**6)))
    header, rows = list(frame.columns), []
    if titles := draw(st.lists(st.sampled_from(TITLES), max_size=3, unique=True)):
        rows += [[title] for title in titles] + [[]] * draw(st.integers(0, 2))
    rows.append(header)
    if draw(st.booleans()):
        rows.append([{"amount": "EUR", "count": "pieces"}.get(name) for name in header])
    has_subtotals, repeats_header = draw(st.booleans()), draw(st.booleans())
    for index, section in enumerate((frame.iloc[:6], frame.iloc[6:])):
        rows += [header] * (index and repeats_header)
        rows += section.astype(object).where(section.notna(), None).to_numpy().tolist()
        sums = section.select_dtypes("number").sum().round(2).to_dict()
        rows += [["Subtotal", *map(sums.get, header[1:])]] * has_subtotals
    if notes := draw(st.lists(st.sampled_from(NOTES), max_size=2, unique=True)):
        rows += [[]] * draw(st.integers(0, 2)) + [[note] for note in notes]
    return frame, rows


def format_text_cell(cell, decimal_mark, date_pattern):
    if isinstance(cell, float):
        return f"{cell:.10g}".replace(".", decimal_mark)
    return cell.strftime(date_pattern) if isinstance(cell, pd.Timestamp) else cell or ""


def assert_same_table(table, expected):
    assert list(table.schema.names) == list(expected.columns)
    pd.testing.assert_frame_equal(table.frame.astype(expected.dtypes.to_dict()), expected)


@settings(max_examples=EXAMPLE_COUNT)
@given(
    wrapped_tables(),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%Y%m%d"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_text_layout_gives_the_table_and_comes_back(
    wrapped, marks, date_pattern, quoting, encoding, is_padded
):
    (frame, rows), (separator, decimal_mark), stream = wrapped, marks, io.StringIO()
    rows = [[*row, *[None] * (frame.shape[1] - len(row)) * is_padded] for row in rows]
    cells = [[format_text_cell(cell, decimal_mark, date_pattern) for cell in row] for row in rows]
    csv.writer(stream, delimiter=separator, quoting=quoting).writerows(cells)
    content = stream.getvalue().encode(encoding)

    table = imputers.read(content, detect=())

    assert_same_table(table, frame)
    exported = write_to_bytes(imputers.impute(table, "mode", detect=()), table.source.understood.suffix)
    lines, exported_lines = (text.decode(encoding).splitlines() for text in (content, exported))
    other_lines = [line for line in lines if line and not any(shop in line[:5] for shop in frame["shop"])]
    assert [line for line in exported_lines if line in other_lines] == other_lines


@settings(max_examples=EXAMPLE_COUNT // 3)
@given(wrapped_tables(), st.integers(0, 2))
def test_sheet_layout_gives_the_table(wrapped, indent):
    frame, rows = wrapped

    table = imputers.read(create_xlsx(Data=[[None] * indent + row for row in rows]), detect=())

    assert_same_table(table, frame)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".sav", ".dta"])
@settings(max_examples=max(EXAMPLE_COUNT // 20, 3))
@given(seed=st.integers(0, 10**6))
def test_table_round_trips_through_each_format(suffix, seed):
    frame = create_frame(seed)

    assert_same_table(imputers.read(write_to_bytes(frame, suffix), detect=()), frame)


@settings(max_examples=3 * EXAMPLE_COUNT, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([text for text, _ in LAYOUTS.values()]),
    st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 30, 999]), st.sampled_from(FUZZ_TOKENS)),
        max_size=8,
    ),
    st.sampled_from(
        [{}, {}, {}, {"header_row": 0}, {"header_row": 2}, {"separator": "whitespace"}, {"label_rows": 2}]
    ),
)
def test_damaged_text_is_read_or_refused(text, edits, options):
    for fraction, removed_length, token in edits:
        index = int(fraction * len(text))
        text = text[:index] + token + text[index + removed_length :]

    with suppress(GaplensError):
        table = imputers.read(text.encode(), detect=(), **options)
        assert table.get_raw_text().shape == table.shape


@settings(max_examples=EXAMPLE_COUNT // 2)
@given(st.sampled_from(["sav", "dta", "xpt"]), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_damaged_binary_file_is_read_or_refused(suffix, fraction, flipped_bits):
    content = bytearray((EDGE_CASES / f"questionnaire.{suffix}").read_bytes())
    content[int(fraction * len(content))] ^= flipped_bits

    with suppress(GaplensError):
        assert imputers.read(content, detect=()).shape[0] > 0
