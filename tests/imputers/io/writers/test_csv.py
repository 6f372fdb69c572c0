import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import imputers
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import parse_csv
from tests.paths import EDGE_CASES, FAULTS

INCOMPLETE_CSV = b"x,k\n1,a\n?,b\n3,a\n"
CELLS = st.one_of(
    st.text(' ,;"\n\r\tab1.-é', max_size=5),
    st.sampled_from(
        ["", "NA", "007", "1.50", "1e5", "=1+1", "2024-03-01", "03/04/2025", "7310458820017764002"]
    ),
    st.floats().map(repr),
)
ROWS = st.integers(2, 4).flatmap(
    lambda column_count: st.lists(
        st.lists(CELLS, min_size=column_count, max_size=column_count), min_size=1, max_size=8
    )
)

each_edge_case = pytest.mark.parametrize("path", sorted(EDGE_CASES.glob("*.csv")), ids=lambda path: path.stem)


def impute_csv(content, method="mean", **write_options):
    return write_to_bytes(imputers.impute(imputers.read(content), method=method), ".csv", **write_options)


@each_edge_case
def test_table_round_trips_byte_for_byte(path):
    assert write_to_bytes(imputers.read(path, detect=()), ".csv") == path.read_bytes()


@each_edge_case
def test_imputation_changes_only_missing_cells(path):
    table = imputers.read(path)
    result = imputers.impute(table, method="random")
    completed_values = result.get_completed_values()
    imputed_mask = np.isnan(table.values) & ~np.isnan(completed_values)

    output = write_to_bytes(result, ".csv")

    separator = table.source.understood.separator
    input_cells = np.array(parse_csv(path.read_bytes(), separator)[1:])
    output_cells = np.array(parse_csv(output, separator)[1:])
    np.testing.assert_array_equal(output_cells[~imputed_mask], input_cells[~imputed_mask])
    np.testing.assert_array_equal(imputers.read(output).values[imputed_mask], completed_values[imputed_mask])


@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
@example(rows=[["\n", ""]], separator="\t", quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
@example(rows=[["\t\n", ""]], separator="\t", quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
def test_arbitrary_cells_round_trip(rows, separator, quoting, encoding):
    stream = io.StringIO(newline="")
    csv.writer(stream, delimiter=separator, quoting=quoting).writerows([list("abcd")[: len(rows[0])], *rows])
    content = stream.getvalue().encode(encoding)

    # A detected missing-value code, such as 1e+20, would be exported as an empty cell.
    table = imputers.read(
        content, separator=separator, header_row=1, empty_rows="keep", encoding=encoding, detect=()
    )

    assert table.get_raw_text().to_numpy().tolist() == rows
    assert write_to_bytes(table, ".csv") == content


@pytest.mark.parametrize(
    ("observed_cells", "expected"),
    [
        (["1.50", "2.50"], "2.00"),
        (["1", "3"], "2"),
        (["0,5", "1,0"], "0,75"),
        (["1.000,50 €", "3.000,50 €"], "2.000,50 €"),
        (["$1,000.00", "($5,000.00)"], "($2,000.00)"),
        (["10%", "15%"], "12.5%"),
        (["10%", "0%", "0%"], "3.33333%"),
        (["$100,000.00", "$0.00", "$0.00"], "$33,333.33"),
        (["1673390316864", "1673390316866"], "1673390316865"),
        (["1.0", "0.0", "0.0"], "0.3333333333333333"),
    ],
)
def test_imputed_number_uses_column_format(observed_cells, expected):
    content = "\n".join(["x;k", *(f"{cell};a" for cell in observed_cells), ";a"]).encode()

    assert parse_csv(impute_csv(content), ";")[-1] == [expected, "a"]


@pytest.mark.parametrize(
    "cell", ["25/12/2024", "3/25/2024", "5 Mar 2024", "2024-03-05T08:00:00+02:00", "2024-03-05 08:00:00.250"]
)
def test_imputed_date_uses_column_format(cell):
    table = imputers.read(f"d,k\n{cell},a\n,a\n".encode()).declare("d", role="fill")

    assert parse_csv(write_to_bytes(imputers.impute(table, method="random"), ".csv"))[-1][0] == cell


def test_titles_spacer_rows_and_empty_columns_are_preserved():
    content = b"Report,,\n,,\nx,k,\n1,a,\n,,\n,b,\n3,c,\n"

    assert impute_csv(content) == content.replace(b",b", b"2,b")


def test_imputed_na_label_is_quoted_where_unquoted_na_is_missing():
    assert impute_csv(b'c,x\n"NA",1\n"NA",NA\nNA,3\nZA,2\n') == b'c,x\n"NA",1\n"NA",2\n"NA",3\nZA,2\n'


def test_dropped_rows_are_omitted():
    assert impute_csv(INCOMPLETE_CSV, "listwise") == b"x,k\n1,a\n3,a\n"


def test_flags_add_was_missing_columns():
    assert impute_csv(INCOMPLETE_CSV, flags=True) == b"x,k,x_was_missing\n1,a,0\n2,b,1\n3,a,0\n"


def test_long_layouts_add_key_columns():
    mice_rows = parse_csv(impute_csv(INCOMPLETE_CSV, layout="mice"))

    assert mice_rows[0] == [".imp", ".id", "x", "k"]
    assert mice_rows[2] == ["0", "2", "", "b"]
    assert mice_rows[5] == ["1", "2", "2", "b"]
    assert parse_csv(impute_csv(INCOMPLETE_CSV, layout="spss"))[0] == ["Imputation_", "x", "k"]


@pytest.mark.parametrize(
    "content",
    [
        b'pay,share,k\n"$1,610",1%,a\n,2%,b\n"$2,000",3%,a\n',
        "\ufeffpay;share;k\n1.610,0;1,0;a\n;2,0;b\n2.000,0;3,0;a\n".encode(),
    ],
    ids=["units", "semicolons"],
)
def test_long_layout_has_plain_numbers(content):
    rows = parse_csv(impute_csv(content, layout="mice"))

    assert rows[:2] == [[".imp", ".id", "pay", "share", "k"], ["0", "1", "1610", "1", "a"]]
    assert rows[5] == ["1", "2", "1805", "2", "b"]


def test_compressed_tsv_becomes_comma_separated():
    table = imputers.read(gzip.compress(b"x\tk\n1\ta\n"), name="x.tsv.gz")

    assert write_to_bytes(table, ".csv") == b"x,k\n1,a\n"


def test_declared_code_that_stays_missing_is_empty():
    table = imputers.read(b"x,k\n1,a\n-1,b\n3,a\n", columns={"x": {"missing": ["-1"], "role": "predict"}})

    assert write_to_bytes(imputers.impute(table, "mean"), ".csv") == b"x,k\n1,a\n,b\n3,a\n"


def test_imputed_money_has_two_decimals():
    content = "pay;k\n100,00 €;a\n0,00 €;a\n0,00 €;a\n;a\n".encode()

    assert parse_csv(impute_csv(content), ";")[-1] == ["33,33 €", "a"]


@pytest.mark.parametrize(
    "name",
    [
        "indicator_preamble.csv",
        "survey_three_header_rows.csv",
        "repeated_header.csv",
        "subtotal_rows.csv",
        "databank_two_dots.csv",
        "dash_row.csv",
    ],
)
@pytest.mark.parametrize("flags", [False, True])
def test_rows_that_are_not_records_come_back(name, flags):
    table = imputers.read(FAULTS / name, detect=())
    result = imputers.impute(table, "random")
    input_rows = parse_csv((FAULTS / name).read_bytes())

    output_rows = [row[: table.shape[1]] for row in parse_csv(write_to_bytes(result, ".csv", flags=flags))]

    assert len(output_rows) == len(input_rows)
    pairs = zip(input_rows, output_rows, strict=True)
    changed_cells = [
        before for rows in pairs for before, after in zip(*rows, strict=False) if before != after
    ]
    assert len(changed_cells) == result.imputed_count


def test_notes_keep_their_positions_when_rows_are_dropped():
    content = b"x,y,k\n1,5,a\n2,6,b\n# recalibrated\n,7,a\n4,8,b\n5,9,a\n\nSource: the lab\n"

    assert impute_csv(content) == content.replace(b"\n,7", b"\n3,7")
    assert impute_csv(content, "listwise") == content.replace(b",7,a\n", b"")
