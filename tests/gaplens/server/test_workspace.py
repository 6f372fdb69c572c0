import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.server.jobs.job import CANCELLED
from gaplens.server.workspaces.table_state import MAX_SUMMARIES
from gaplens.server.workspaces.workspace import MAX_CLOSED_TABLES
from imputers.samples import SAMPLES


@pytest.mark.parametrize("changed_input", ["seed", "table"])
def test_changed_input_makes_results_stale_until_it_is_restored(workspace, changed_input):
    table, result = workspace.table, workspace.selected_result
    workspace.store_output("output", 1)

    if changed_input == "seed":
        workspace.update_recipe(seed=5)
    else:
        workspace.replace_table(table.declare("Wind", role="carry"))

    assert workspace.is_selection_stale
    assert workspace.get_stale_labels() == ["mean"]
    assert (workspace.selected_result, workspace.get_output("output")) == (None, None)

    workspace.update_recipe(seed=0)
    workspace.replace_table(table)

    assert not workspace.is_selection_stale
    assert workspace.selected_result is result
    assert workspace.get_output("output") == 1


def test_result_is_stale_if_settings_changed_while_its_job_ran(empty_workspace):
    recipe = empty_workspace.build_recipe("mean")
    empty_workspace.select_recipe(recipe)
    empty_workspace.update_recipe(m=3)

    empty_workspace.add_result(recipe, imputers.run(empty_workspace.table, recipe))

    assert empty_workspace.is_selection_stale
    assert empty_workspace.current_results == []


def test_result_of_a_previous_file_is_discarded(workspace):
    recipe, result = workspace.selected_recipe, workspace.selected_result
    workspace.load_table(imputers.read(SAMPLES["pima"].path), workspace.recipe)

    workspace.add_result(recipe, result)

    assert not workspace.has_results


def test_one_changed_cell_in_a_long_table_invalidates_summaries(workspace):
    """st.cache_data would miss the change, because it hashes only a sample of such a table."""
    frame = pd.DataFrame({"x": np.zeros(120_000)})
    for value in (1.0, 2.0):
        frame.loc[77_777, "x"] = value
        workspace.replace_table(imputers.as_table(frame))
        assert workspace.get_or_compute("sum", workspace.table.values.sum) == value


def test_summaries_are_computed_once_and_least_recently_used_are_evicted(workspace):
    for key in range(MAX_SUMMARIES + 1):
        workspace.get_or_compute(key, lambda: "first")
        workspace.get_or_compute(0, lambda: "second")
    assert [workspace.get_or_compute(key, lambda: "second") for key in (0, 1)] == ["first", "second"]


def test_summary_is_not_cached_if_the_table_was_replaced_during_the_run(workspace):
    workspace.rendered_version = workspace.table_version
    workspace.load_table(imputers.read(b"other\n1\n2\n"))
    assert workspace.get_or_compute("rows", lambda: "of the old table") == "of the old table"

    workspace.rendered_version = workspace.table_version
    assert workspace.get_or_compute("rows", lambda: "of the new table") == "of the new table"


def test_loading_a_table_cancels_jobs_and_clears_state(workspace, add_active_job):
    job = add_active_job(workspace)
    workspace.page_state["column"] = "Ozone"

    workspace.load_table(imputers.read(SAMPLES["pima"].path))

    assert (job.failure, workspace.has_results, workspace.page_state) == (CANCELLED, False, {})
    assert workspace.selection.recipe is None


def test_opening_another_file_can_be_undone_and_redone(workspace):
    result = workspace.selected_result
    workspace.page_state["column"] = "Ozone"
    workspace.load_table(imputers.read(SAMPLES["pima"].path))

    workspace.load_state(workspace.closed_tables[0])

    assert (workspace.selected_result, workspace.page_state) == (result, {"column": "Ozone"})
    assert [state.table.source.name for state in workspace.closed_tables] == ["pima.csv"]


def test_closed_table_with_work_outlasts_untouched_ones(workspace):
    result = workspace.selected_result

    for _ in range(MAX_CLOSED_TABLES + 2):
        workspace.load_table(imputers.read(b"other\n1\n2\n"))

    assert len(workspace.closed_tables) == MAX_CLOSED_TABLES
    assert workspace.closed_tables[-1].selected_result is result


@pytest.mark.parametrize(("m", "expected_goal"), [(1, "closest"), (3, "analysis")])
def test_loaded_recipe_is_selected_and_sets_the_goal(workspace, m, expected_goal):
    workspace.load_table(workspace.table, imputers.Recipe(method="pmm", params={"donors": 2}, m=m, seed=7))

    recipe = workspace.selected_recipe
    assert (workspace.goal, recipe.method, recipe.params, recipe.m, recipe.seed) == (
        expected_goal,
        "pmm",
        {"donors": 2},
        m,
        7,
    )
