"""Files of stacked imputed datasets."""

import pandas as pd
import pytest

import imputers
from imputers.errors import ReadError
from imputers.events.structure import ObservedValuesVary
from imputers.samples import SAMPLES
from tests.paths import FAULTS

FORMULA = "body_mass ~ bill_len + sex"


@pytest.fixture(scope="module")
def result():
    return imputers.impute(imputers.read(SAMPLES["penguins"].path), "pmm", m=4)


def convert_to_mlong(long):
    incomplete_rows = long.loc[long.isna().any(axis=1), ".id"]
    long = long[(long[".imp"] == 0) | long[".id"].isin(incomplete_rows)]
    return long.rename(columns={".imp": "_mi_m", ".id": "_mi_id"})


@pytest.mark.parametrize(
    "convert",
    [
        lambda long: long,
        lambda long: long[long[".imp"] > 0],
        lambda long: long.sort_values([".id", ".imp"]),
        lambda long: long.drop(columns=".id").rename(columns={".imp": "Imputation_"}),
        convert_to_mlong,
    ],
    ids=["mice", "without original", "sorted by row", "spss", "stata mlong"],
)
def test_long_forms_pool_as_the_result_that_wrote_them(result, convert):
    imported = imputers.read_imputations(convert(result.long()).to_csv(index=False).encode())
    pd.testing.assert_frame_equal(imported.pool(FORMULA), result.pool(FORMULA))


def test_default_method_pools_a_stacked_file_without_imputing_again():
    table = imputers.read(FAULTS / "stacked_imputations.csv")

    imported, imputed = imputers.impute(table, m=20), imputers.impute(table, "pmm", m=2)

    assert (imported.is_imported, imported.m, imputed.is_imported, imputed.table.shape) == (
        True,
        5,
        False,
        (40, 2),
    )
    assert imported.pool("y ~ x").loc["x", "std_error"] == pytest.approx(0.186, abs=5e-4)
    assert imputers.impute(table.declare(".imp", structure="none"), "mean").table.shape == (240, 4)


def test_observed_value_that_differs_in_a_dataset_is_reported(result):
    long = result.long()
    long.loc[344, "body_mass"] += 1
    events = imputers.read_imputations(long).events
    assert [(event.column, event.count) for event in events if isinstance(event, ObservedValuesVary)] == [
        ("body_mass", 1)
    ]


@pytest.mark.parametrize("content", [b"x,y\n1,2\n", b".imp,x\n1,2\n1,3\n2,2\n"])
def test_other_files_are_rejected(content):
    with pytest.raises(ReadError):
        imputers.read_imputations(content)
