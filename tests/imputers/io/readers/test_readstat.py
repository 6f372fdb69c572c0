import json

import pandas as pd
import pytest

import imputers
from tests.paths import EDGE_CASES

EXPECTED = json.loads((EDGE_CASES / "expected.json").read_text())


@pytest.mark.parametrize("file_name", EXPECTED["files"])
def test_values_and_labels_are_read(file_name):
    table = imputers.read(EDGE_CASES / file_name)

    assert table.frame.astype(object).where(~table.missing, None).to_dict("list") == EXPECTED["values"]
    assert table.schema.labels == EXPECTED["column_labels"]
    assert table.schema.value_labels == EXPECTED["files"][file_name]["value_labels"]


@pytest.mark.parametrize("file_name", EXPECTED["files"])
def test_user_defined_missing_values_keep_their_codes(file_name):
    table = imputers.read(EDGE_CASES / file_name)

    raw_text = table.get_raw_text()

    for cell in EXPECTED["files"][file_name]["coded_missing"]:
        assert raw_text[cell["column"]][cell["row"]] == str(cell["code"])
        assert cell["row"] in table.declared_missing_rows[table.schema.get_index(cell["column"])]


def test_sas_dataset_reads_like_transport_file():
    dataset = imputers.read(EDGE_CASES / "questionnaire.sas7bdat")
    transport = imputers.read(EDGE_CASES / "questionnaire.xpt")

    pd.testing.assert_frame_equal(dataset.get_raw_text(), transport.get_raw_text())
    pd.testing.assert_frame_equal(dataset.frame, transport.frame)
