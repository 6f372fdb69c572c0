import io

import pandas as pd
import pytest

import imputers
from imputers.samples import SAMPLES
from imputers.schema import Structure
from pages.sections.upload.column_editor import build_grid_edits
from tests.imputers.io.test_fault_files import READING_CASES
from tests.paths import FAULTS


def open_section(dashboard, name):
    dashboard.app.session_state[f"upload.section@{dashboard.workspace.generation}"] = name
    return dashboard.run_script()


@pytest.mark.parametrize("file_name", READING_CASES)
def test_page_reads_a_file_as_the_library_does(dashboard, file_name):
    table = dashboard.upload_file(file_name, (FAULTS / file_name).read_bytes()).workspace.table

    assert table.shape == READING_CASES[file_name][0]
    assert (table.missing == imputers.read(FAULTS / file_name).missing).all()
    assert not dashboard.app.error


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("two_digit_birth_years.csv", "1945 to 1999"),
        ("below_detection_limit.csv", "<0.5"),
        ("overload_sentinel.csv", "is read as missing"),
    ],
)
def test_page_says_how_it_read_an_unusual_cell(dashboard, file_name, expected):
    assert expected in dashboard.upload_file(file_name, (FAULTS / file_name).read_bytes()).text


def test_page_refuses_a_web_page(dashboard):
    dashboard.upload_file("a.txt", b"<!DOCTYPE html>\n<html><body><p>Not found</p></body></html>")

    assert "HTML" in dashboard.text


def test_detected_design_is_undone_and_restored(dashboard):
    workspace = dashboard.click_button("Open chickweight").workspace
    assert "50 subjects" in dashboard.text

    dashboard.click_button("Undo all")
    assert workspace.table.structure.cluster_columns == ()

    dashboard.click_button("Detect all again")
    assert (
        workspace.table.schema.get_structure(workspace.table.schema.get_index("Chick")) == Structure.CLUSTER
    )
    assert workspace.recipe.columns == {}


def test_detected_code_is_undone(dashboard):
    rows = "".join(f"{20 + index % 40},{index % 7}\n" for index in range(80))
    workspace = dashboard.upload_file("ages.csv", f"age,x\n{rows}-999,1\n-999,2\n".encode()).workspace
    assert workspace.table.missing.sum() == 2

    dashboard.click_button("Undo")

    assert workspace.table.missing.sum() == 0


@pytest.mark.parametrize(("cell_value", "expected"), [("stratum", Structure.STRATUM), (None, None)])
def test_column_editor_sets_and_clears_a_structure(cell_value, expected):
    table = imputers.read(SAMPLES["chickweight"].path)

    edits = build_grid_edits(table, {0: {"structure": cell_value}}, ["Chick"])

    assert table.update_declarations(edits).schema.get_structure(table.schema.get_index("Chick")) == expected


def test_absent_rows_are_a_shared_setting(dashboard):
    dashboard.click_button("Open chickweight").open_page("compare")

    dashboard.set_value("selectbox", "The 22 absent rows", "ignore")

    assert dashboard.workspace.selected_recipe.absent_rows == "ignore"


def test_change_of_sheet_can_be_undone(dashboard):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for sheet_name in ("first", "second"):
            pd.DataFrame({"a": [1, None, 3], sheet_name: [1, 2, 3]}).to_excel(
                writer, sheet_name=sheet_name, index=False
            )
    workspace = dashboard.upload_file("book.xlsx", buffer.getvalue()).workspace
    workspace.update_recipe(seed=5)
    dashboard.find_widgets("selectbox", "Sheet")[0].set_value("second")
    assert "second" in dashboard.click_button("Read again").workspace.table.schema

    dashboard.click_button("Go back to book.xlsx")

    assert (workspace.table.schema.names, workspace.recipe.seed) == (("a", "first"), 5)


def test_second_outlier_rule_adds_to_the_first(dashboard):
    open_section(dashboard.click_button("Open airquality"), "Outliers")
    dashboard.set_value("radio", "Outliers are", "Outside a range")
    dashboard.set_value("number_input", "Minimum valid value", 5.0).click_button("Treat them as missing")

    dashboard.set_value("radio", "Outliers are", "Far from the median")
    dashboard.set_value("slider", "Distance", 2.0).click_button("Treat them as missing")

    minimum, maximum = dashboard.workspace.recipe.columns["Ozone"].valid
    assert minimum == 5
    assert maximum < pd.read_csv(SAMPLES["airquality"].path)["Ozone"].max()


def test_dropped_recipe_is_confirmed(dashboard):
    dashboard.click_button("Open airquality")

    dashboard.upload_file("recipe.json", imputers.Recipe(method="knn").to_json().encode())

    assert "knn" in dashboard.app.info[0].value
    assert (dashboard.workspace.goal, dashboard.workspace.selected_label) == ("closest", "knn")
