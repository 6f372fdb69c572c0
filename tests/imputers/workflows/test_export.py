from dataclasses import astuple

import pandas as pd
import pytest

import imputers
from imputers.io.writing import write_to_bytes
from imputers.samples import SAMPLES
from imputers.workflows import export
from tests.paths import EDGE_CASES


@pytest.fixture
def mean_result():
    """One imputed cell, an empty column, a formula, and a cell that is not applicable."""
    table = imputers.read(b"x,never,c,pregnancies\n1.50,,=1,\n,,b,1\n2.50,,b,1\n")
    return imputers.impute(table.declare("pregnancies", not_applicable='c != "b"'), method="mean")


def test_summary_excludes_not_applicable_cells(mean_result):
    summary = export.summarize_export(mean_result)

    assert (summary.counts.imputed, summary.counts.remaining, summary.dropped_row_count) == (1, 3, 0)


def test_summary_recommends_excel_for_formulas(mean_result):
    summary = export.summarize_export(mean_result)

    assert summary.formula_columns == ["c"]
    assert summary.suffixes[:2] == [".xlsx", ".csv"]


def test_summary_counts_dropped_rows():
    result = imputers.impute(imputers.read(b"x,y\n1,2\n,3\n"), method="listwise")

    assert export.summarize_export(result).dropped_row_count == 1


def test_preview_formats_and_marks_imputed_cells(mean_result):
    cells, imputed_mask = export.build_preview(mean_result)

    assert cells["x"].tolist() == ["1.50", "2.00", "2.50"]
    assert imputed_mask[:, 0].tolist() == [False, True, False]


def test_new_file_is_imputed_from_training_rows():
    result = imputers.impute(imputers.read(EDGE_CASES / "fit_rows.csv"), method="mean")

    imputed_file = export.impute_new_file(result, (EDGE_CASES / "new_rows.csv").read_bytes(), "new.csv")

    assert (imputed_file.counts.imputed, imputed_file.counts.remaining) == (3, 0)
    assert imputed_file.result.completed()["load"][1] == pytest.approx(48.6743, abs=1e-4)


def test_questions_of_a_new_file_are_listed_and_their_answers_applied():
    rows = "".join(f"{index},{100 + index * 7 % 23}\n" for index in range(60))
    table = imputers.read(f"x,glucose\n{rows}".encode()).declare("glucose", bounds=(0, 500))
    result, content = imputers.impute(table, "mean"), f"x,glucose\n{rows}1,0\n2,0\n3,0\n".encode()

    [question] = export.impute_new_file(result, content, "new.csv").questions
    imputed_file = export.impute_new_file(result, content, "new.csv", [question.answers[0]])

    assert (imputed_file.counts.imputed, imputed_file.questions) == (3, ())


@pytest.mark.parametrize("method", ["mean", "listwise", "drop_columns", "expand", "indicator"])
def test_outcomes_add_up_to_the_missing_values_of_the_table(method):
    table = imputers.read(SAMPLES["penguins"].path).declare("bill_dep", role="carry")
    rules = [imputers.When("sex", 'island = "Dream"', "female")]

    counts = export.count_cells(imputers.impute(table, method, rules=rules))

    assert counts.missing == imputers.missingness(table).missing_counts.sum() == 19
    assert min(astuple(counts)) >= 0
    if method == "mean":
        assert (counts.imputed, counts.deduced, counts.remaining) == (16, 1, 2)


def test_added_rows_are_counted_apart_from_missing_values():
    summary = export.summarize_export(
        imputers.impute(imputers.read(SAMPLES["chickweight"].path), "mean", m=2)
    )

    assert (summary.counts.missing, summary.added_row_count, summary.dropped_row_count) == (0, 22, 0)


def test_first_dataset_is_written_as_one_completed_table():
    result = imputers.impute(imputers.read(SAMPLES["airquality"].path), "pmm", m=3)

    written = imputers.read(write_to_bytes(export.take_first_dataset(result), ".csv"))

    pd.testing.assert_frame_equal(written.frame, result.completed(0))


def test_origins_file_matches_origin_preview(tmp_path):
    table = imputers.read(b'=x,"y,z"\n1,5\n99,\n3,7\n', missing={"=x": 99})
    result = imputers.impute(table, method="mean", rules=[imputers.When("y,z", "missing(`=x`)", 6)])

    export.write_origins(result, tmp_path / "origins.csv")

    origins = pd.read_csv(tmp_path / "origins.csv")
    assert origins.columns.tolist() == ["'=x", "y,z"]
    assert origins.to_numpy().tolist() == export.build_origin_preview(result).to_numpy().tolist()
    assert origins.iloc[0].tolist() == ["observed", "observed"]
    assert origins.iloc[1, 0].startswith("declared missing")
    assert "rule 1" in origins.iloc[1, 1]
