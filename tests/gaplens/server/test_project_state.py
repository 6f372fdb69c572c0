import msgspec
import pandas as pd
import pytest

import imputers
from gaplens.server.workspaces.project_state import build_save_arguments, load_project, read_project
from imputers.project import ProjectState, StoredAnalysis
from imputers.workflows.analysis_run import SensitivityRequest


@pytest.fixture
def open_saved_project(registry, tmp_path):
    def open_project(work, **arguments):
        imputers.save_project(work, tmp_path / "work.gaplens", **arguments)
        opened = read_project((tmp_path / "work.gaplens").read_bytes())
        workspace = registry.open_workspace("other owner", None, "second")
        load_project(workspace, opened)
        return workspace, opened.warnings

    return open_project


def test_project_keeps_answers_selection_comparison_and_analyses(empty_workspace, open_saved_project):
    saved, methods = empty_workspace, {"pmm": {"donors": 3}, "mean": {}}
    for recipe in saved.begin_comparison(methods):
        saved.add_result(recipe, imputers.run(saved.table, recipe))
    saved.store_comparison(saved.comparison_key, imputers.compare(saved.table, methods, recipe=saved.recipe))
    saved.dismissed_questions = ("rule:total:Ozone",)
    regression = imputers.Regression("Ozone ~ Wind")
    saved.add_analysis(regression, "Regression")
    saved.analyses = saved.analyses.update_entry(
        regression, sensitivity=SensitivityRequest("Ozone", amounts=(0.0, 1.0))
    )
    saved.add_analysis(imputers.Descriptives(("Ozone",), by="Month"), "Groups")

    opened, warnings = open_saved_project(saved.selected_result, **build_save_arguments(saved))

    assert warnings == ()
    assert opened.dismissed_questions == saved.dismissed_questions
    assert (opened.selected_key, opened.selection.is_automatic) == (saved.selected_key, False)
    assert (opened.selected_result.imputed_values == saved.selected_result.imputed_values).all()
    assert opened.is_scored(methods)
    pd.testing.assert_frame_equal(opened.get_comparison().scores, saved.get_comparison().scores)
    assert opened.get_comparison().reasons == saved.get_comparison().reasons
    assert [recipe.method for recipe in opened.pop_deferred_recipes()] == ["mean"]
    assert [(entry.analysis, entry.sensitivity) for entry in opened.analyses] == [
        (entry.analysis, entry.sensitivity) for entry in saved.analyses
    ]


@pytest.mark.parametrize("has_page_settings", [True, False])
def test_target_of_a_prediction_project_keeps_its_role(
    empty_workspace, open_saved_project, has_page_settings
):
    saved = empty_workspace
    saved.set_goal("prediction")
    saved.set_target("Ozone")
    result = imputers.run(saved.table, saved.selected_recipe)
    arguments = build_save_arguments(saved) | ({} if has_page_settings else {"state": None})

    opened, _ = open_saved_project(result, **arguments)

    assert (opened.target, opened.selected_result.imputed_count) == ("Ozone", 7)
    opened.set_goal("analysis")
    assert imputers.run(opened.table, opened.build_recipe("mean")).imputed_count == 44


def test_library_project_selects_its_recipe(workspace, open_saved_project):
    opened, _ = open_saved_project(imputers.impute(workspace.table, "pmm", m=2, donors=3), goal="closest")

    assert opened.selected_result.recipe.params["donors"] == 3
    assert (opened.goal, opened.recipe.m, opened.selection.method_settings) == (
        "closest",
        2,
        {"pmm": {"donors": 3}},
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"page_settings": {"selection": 3}},
        {"analyses": (StoredAnalysis("read", {}), StoredAnalysis("Regression", {"formula": 3}))},
    ],
)
def test_unreadable_choices_are_reported_and_the_result_opens(workspace, open_saved_project, changes):
    state = msgspec.structs.replace(ProjectState(), **changes)

    opened, warnings = open_saved_project(workspace.selected_result, state=state)

    assert (len(warnings), opened.analyses.entries, opened.selected_label) == (1, (), "mean")
    assert opened.selected_result is not None
