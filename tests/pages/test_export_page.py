import io

import pandas as pd
import pytest

import imputers
from imputers.samples import SAMPLES
from imputers.workflows.analysis_run import SensitivityRequest
from tests.paths import FAULTS

AIRQUALITY_PATH = SAMPLES["airquality"].path
GOAL_LABEL = "**What will you use"


@pytest.fixture
def imputed_dashboard(dashboard):
    """The Export page, with two datasets that pmm has imputed."""
    dashboard.click_button("Open airquality")
    dashboard.upload_file("recipe.json", imputers.Recipe(method="pmm", m=2).to_json().encode())
    return dashboard.open_page("export").click_button("Impute missing values")


def download_frame(dashboard, label):
    return pd.read_csv(io.BytesIO(dashboard.download_file(label)))


def test_one_completed_table_and_all_datasets_are_separate_choices(imputed_dashboard):
    expected = imputers.impute(imputers.read(AIRQUALITY_PATH), "pmm", m=2)

    single = download_frame(imputed_dashboard, "Download one completed table")
    stacked = download_frame(imputed_dashboard, "Download the imputed datasets")

    pd.testing.assert_frame_equal(single, expected.completed(0), check_dtype=False)
    pd.testing.assert_frame_equal(stacked, expected.long(), check_dtype=False)
    metrics = {metric.label: metric.value for metric in imputed_dashboard.app.metric}
    assert metrics == {"Missing values": "44", "Imputed": "44", "Still missing": "0"}


def test_changed_setting_cannot_be_downloaded_until_it_has_run(imputed_dashboard):
    dashboard = imputed_dashboard.open_page("compare")
    [donor_input] = [widget for widget in dashboard.app.number_input if "pmm.donors" in widget.key]
    donor_input.set_value(2)

    dashboard.run_script().open_page("export")

    assert dashboard.find_widgets("button", "Download") == []
    dashboard.click_button("Impute again")
    assert imputers.Recipe.from_json(dashboard.download_file("Download the recipe")).params["donors"] == 2


def test_per_column_form_is_the_selection(imputed_dashboard):
    dashboard = imputed_dashboard.open_page("compare").set_value("toggle", "Use other methods", True)
    dashboard.set_value("selectbox", "Ozone", "median").click_button("Impute with this selection")
    assert dashboard.workspace.selected_result.methods == {"Ozone": "median", "Solar.R": "pmm"}

    dashboard.set_value("selectbox", "Ozone", "mean").open_page("export")
    assert dashboard.find_widgets("button", "Download") == []

    dashboard.open_page("compare").set_value("toggle", "Use other methods", False)
    assert dashboard.workspace.selected_result.methods == {"Ozone": "pmm", "Solar.R": "pmm"}


def test_imputing_on_export_uses_the_goals_method_and_yields_to_the_recommendation(dashboard):
    dashboard.click_button("Open airquality").open_page("compare").set_value("radio", GOAL_LABEL, "closest")
    workspace = dashboard.open_page("export").click_button("Impute missing values").workspace
    assert (workspace.selected_result.recipe.method, workspace.selected_result.m) == ("blend", 1)

    comparison = imputers.compare(workspace.table, ["mean", "regression"], "closest")
    workspace.store_comparison(workspace.comparison_key, comparison)

    assert dashboard.open_page("compare").workspace.selected_result.recipe.method == comparison.best


def test_other_file_follows_the_options_and_its_questions_can_be_answered(imputed_dashboard):
    later_frame = pd.read_csv(AIRQUALITY_PATH)
    later_frame.loc[:5, "Temp"] = 0
    dashboard = imputed_dashboard.set_value("checkbox", "Add missing indicators", True)
    dashboard.upload_file("later.csv", later_frame.to_csv(index=False).encode())
    assert "Ozone_was_missing" in download_frame(dashboard, "Download the other file")

    dashboard.set_value("checkbox", "Add missing indicators", False).click_button("Not measured")

    assert "50 missing values, of which 50 imputed and 0 still missing" in dashboard.text
    completed = download_frame(dashboard, "Download the other file")
    assert list(completed) == list(later_frame)
    assert completed["Temp"].min() > 50


def test_report_holds_the_chosen_analyses_of_the_selected_result(imputed_dashboard):
    dashboard, workspace = imputed_dashboard, imputed_dashboard.workspace
    regression = imputers.Regression("Ozone ~ Wind")
    workspace.add_analysis(regression, "Regression")
    request = SensitivityRequest("Ozone", amounts=(-10.0, 0.0, 10.0))
    workspace.analyses = workspace.analyses.update_entry(regression, sensitivity=request, term="Wind")
    workspace.add_analysis(imputers.Descriptives(("Ozone",), by="Month"), "Groups")
    workspace.add_analysis(imputers.Regression("Temp ~ Solar.R"), "Excluded")
    recipe = workspace.selected_recipe.replace(m=3)
    workspace.adopt_result(recipe, imputers.run(workspace.table, recipe))

    report = (
        dashboard.run_script()
        .set_value("checkbox", "Excluded", False)
        .download_file("Download the report")
        .decode()
    )

    assert report.count("in each of 3 imputed datasets.</p>") == 2
    assert "Linear regression of Ozone" in report
    assert "interval for Wind" in report
    assert "regression of Temp" not in report


def test_stacked_file_is_analysed_without_imputing_again(dashboard):
    path = FAULTS / "stacked_imputations.csv"

    result = (
        dashboard.upload_file(path.name, path.read_bytes()).open_page("analyse").workspace.selected_result
    )

    assert result.is_imported
    pd.testing.assert_frame_equal(result.long(), imputers.read_imputations(path).long())
    project = dashboard.open_page("upload").download_file("Save project")
    assert dashboard.upload_file("work.gaplens", project).workspace.selected_result.is_imported


def test_chickweight_is_exported_with_its_absent_rows(dashboard):
    dashboard.click_button("Open chickweight").open_page("export").click_button("Impute missing values")

    completed = download_frame(dashboard, "Download one completed table")

    assert completed.shape == (600, 4)
    assert completed.notna().all(axis=None)


def test_single_dataset_offers_its_absent_rows_and_a_later_file_gets_its_own(dashboard):
    dashboard.click_button("Open chickweight")
    dashboard.upload_file("recipe.json", imputers.Recipe(method="bayes").to_json().encode())
    dashboard.open_page("export").click_button("Impute missing values")
    assert "still lacks 22 rows" in dashboard.text

    dashboard.click_button("Add and impute them")
    dashboard.upload_file("later.csv", SAMPLES["chickweight"].path.read_bytes())

    assert "Added and imputed: 22 absent rows" in dashboard.text
    for label in ("Download the imputed data", "Download the other file"):
        assert download_frame(dashboard, label).dropna().shape == (600, 4)
