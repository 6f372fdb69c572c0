import io
import json
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imputers
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import parse_csv


@pytest.fixture
def parquet_content():
    columns = {
        "small": pa.array([1, None, 3], pa.int8()),
        "key": pa.array([2**62 + 1, None, 2**62 + 2]),
        "money": pa.array([Decimal("1.50"), None, Decimal("2.50")]),
        "day": pa.array([date(2024, 1, 1), None, date(2024, 1, 2)]),
        "yes": pa.array([True, None, True]),
        "tags": pa.array([["a"], None, ["b", "c"]]),
        "level": pa.array(["x", None, "x"]).dictionary_encode(),
    }
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()


def parse_parquet(content):
    return pq.read_table(io.BytesIO(content))


def test_table_round_trips(parquet_content):
    output = parse_parquet(write_to_bytes(imputers.read(parquet_content), ".parquet"))

    assert output.equals(parse_parquet(parquet_content))


def test_imputed_columns_keep_arrow_types(parquet_content):
    result = imputers.impute(imputers.read(parquet_content), method="mean")

    output = parse_parquet(write_to_bytes(result, ".parquet"))

    assert output.schema.types == parse_parquet(parquet_content).schema.types
    assert list(output.to_pylist()[1].values()) == [2, None, Decimal("2.00"), None, True, None, "x"]


def test_metadata_and_index_survive_flags_and_widening():
    frame = pd.DataFrame({"n": pd.array([1, None, 4], "Int64")}, index=pd.Index([7, 9, 8]))
    table = pa.Table.from_pandas(frame)
    stream = io.BytesIO()
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {b"origin": b"lab"}), stream)

    output = write_to_bytes(imputers.impute(imputers.read(stream.getvalue()), "mean"), ".parquet", flags=True)

    assert parse_parquet(output).schema.metadata[b"origin"] == b"lab"
    assert pd.read_parquet(io.BytesIO(output))["n"].to_dict() == {7: 1, 9: 2.5, 8: 4}


def test_decimal_keeps_its_precision_and_scale():
    stream = io.BytesIO()
    amounts = pa.array([Decimal("1.00"), Decimal("0.00"), Decimal("0.00"), None], pa.decimal128(10, 2))
    pq.write_table(pa.table({"amount": amounts}), stream)

    output = parse_parquet(
        write_to_bytes(imputers.impute(imputers.read(stream.getvalue()), "mean"), ".parquet")
    )

    assert output.schema.types == [amounts.type]
    assert output["amount"][3].as_py() == Decimal("0.33")


def test_list_column_has_every_value_in_csv():
    stream, embedding = io.BytesIO(), [index / 7 for index in range(1536)]
    pq.write_table(pa.table({"embedding": [embedding, None], "x": [1, 2]}), stream)

    rows = parse_csv(write_to_bytes(imputers.read(stream.getvalue()), ".csv"))

    assert json.loads(rows[1][0]) == embedding
