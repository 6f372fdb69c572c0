"""The selection policy, through the workspace methods that the pages call."""

import msgspec
import pytest

import imputers
from gaplens.server.jobs.job import CANCELLED
from gaplens.server.workspaces.recipe_keys import PER_COLUMN_LABEL, compute_recipe_key
from gaplens.server.workspaces.selection import ResultSelection
from imputers.recipe import Step


@pytest.fixture
def workspace(empty_workspace):
    return empty_workspace


def run_recipe(workspace, recipe):
    result = imputers.run(workspace.table, recipe)
    workspace.add_result(recipe, result)
    return result


def run_methods(workspace, methods):
    for recipe in workspace.begin_comparison(methods):
        run_recipe(workspace, recipe)


def score_methods(workspace, methods):
    comparison = imputers.compare(workspace.table, methods, workspace.goal, recipe=workspace.recipe)
    workspace.store_comparison(workspace.comparison_key, comparison)
    return comparison


def test_selection_round_trips_through_json(workspace):
    workspace.begin_comparison({"mean": {}, "pmm": {"donors": 3}})
    workspace.select_recipe(workspace.build_recipe("mean", per_column={"Ozone": Step("pmm")}))

    encoded = msgspec.json.encode(workspace.selection)

    assert msgspec.json.decode(encoded, type=ResultSelection) == workspace.selection


def test_provisional_selection_for_analysis_is_stochastic_and_results_keep_comparison_order(workspace):
    for recipe in reversed(workspace.begin_comparison({"mean": {}, "pmm": {}, "median": {}})):
        run_recipe(workspace, recipe)

    assert workspace.selected_result.recipe.method == "pmm"
    assert workspace.selection.is_automatic
    assert list(workspace.labelled_results) == ["mean", "pmm", "median"]


def test_selected_recipe_is_kept_when_its_job_never_finishes(workspace):
    run_methods(workspace, {"mean": {}})
    recipe = workspace.build_recipe("pmm", {"donors": 3})

    workspace.select_recipe(recipe)

    assert workspace.selected_result is None
    assert workspace.selected_recipe == recipe


@pytest.mark.parametrize("methods", [("pmm", {}), ("mean", {"Ozone": "pmm"})])
def test_changed_method_setting_makes_the_selection_stale_at_once(workspace, methods):
    workspace.select_methods(*methods)
    result = run_recipe(workspace, workspace.selected_recipe)

    workspace.update_method_settings({"pmm": {"donors": 3}})

    assert (workspace.selected_result, workspace.is_selection_stale, workspace.current_results) == (
        None,
        True,
        [],
    )
    assert workspace.selected_recipe.get_step("Ozone") == Step("pmm", {"donors": 3})
    workspace.update_method_settings({"pmm": {}})
    assert workspace.selected_result is result


def test_cancelled_mix_stays_selected_and_the_finished_mix_is_kept(workspace, add_active_job):
    run_methods(workspace, {"mean": {}})
    workspace.select_methods("mean", {"Ozone": "median"})
    finished_result = run_recipe(workspace, workspace.selected_recipe)

    workspace.select_methods("mean", {"Ozone": "mode"})
    add_active_job(workspace, workspace.selected_key).set_outcome(CANCELLED)

    assert workspace.selected_result is None
    assert workspace.selected_recipe.per_column == {"Ozone": Step("mode")}
    assert workspace.begin_comparison({"mean": {}}) == [workspace.selected_recipe]
    assert workspace.labelled_results[PER_COLUMN_LABEL] is finished_result


def test_turning_the_mix_off_selects_its_main_method(workspace):
    run_methods(workspace, {"mean": {}})
    workspace.select_methods("mean", {"Ozone": "median"})
    run_recipe(workspace, workspace.selected_recipe)

    workspace.select_methods("mean", {})

    assert workspace.selected_result is workspace.labelled_results["mean"]


@pytest.mark.parametrize(("goal", "expected"), [("closest", ("blend", 1)), ("prediction", ("regression", 1))])
def test_default_method_follows_the_goal(workspace, goal, expected):
    workspace.select_recipe(workspace.build_recipe("auto"))

    workspace.set_goal(goal)

    assert (workspace.selected_recipe.method, workspace.selected_recipe.m) == expected


def test_results_with_the_same_label_are_distinguished_by_recipe(workspace):
    selected_recipe, other_recipe = (
        workspace.build_recipe("mean", per_column={"Ozone": Step(method)}) for method in ("median", "mode")
    )
    workspace.select_recipe(selected_recipe)
    selected_result = run_recipe(workspace, selected_recipe)

    other_result = run_recipe(workspace, other_recipe)

    assert workspace.selected_result is selected_result
    assert workspace.get_result(other_recipe) is other_result
    assert list(workspace.labelled_results) == [PER_COLUMN_LABEL, f"{PER_COLUMN_LABEL} (2)"]
    assert workspace.labelled_results[workspace.selected_label] is selected_result


def test_late_stale_result_does_not_evict_the_current_one(workspace):
    earlier_recipe = workspace.build_recipe("pmm")
    workspace.select_recipe(earlier_recipe)
    workspace.update_recipe(seed=1)
    current_result = run_recipe(workspace, workspace.build_recipe("pmm"))

    run_recipe(workspace, earlier_recipe)

    assert workspace.selected_result is current_result
    assert workspace.get_stale_labels() == []


def test_new_comparison_discards_other_methods_except_the_selected(workspace, add_active_job):
    run_methods(workspace, {"pmm": {}, "mean": {}})
    workspace.select_recipe(workspace.build_recipe("pmm"))
    discarded_job, retained_job = (
        add_active_job(workspace, compute_recipe_key(workspace.build_recipe(method)))
        for method in ("mode", "median")
    )

    recipes = workspace.begin_comparison({"median": {}, "random": {}})

    assert [recipe.method for recipe in recipes] == ["random"]
    assert list(workspace.labelled_results) == ["pmm"]
    assert (discarded_job.failure, retained_job.is_active) == (CANCELLED, True)
    assert workspace.imputation_job_names == [compute_recipe_key(workspace.build_recipe("median"))]


class TestRecommendation:
    METHODS = ("mean", "regression")

    @pytest.fixture
    def workspace(self, workspace):
        workspace.set_goal("closest")
        run_methods(workspace, {"mean": {}})
        return workspace

    def test_replaces_an_automatic_selection_and_is_submitted_once(self, workspace):
        score_methods(workspace, self.METHODS)

        assert workspace.selected_label == "regression"
        assert workspace.pop_deferred_recipes() == [workspace.build_recipe("regression")]
        assert workspace.pop_deferred_recipes() == []

    def test_does_not_replace_the_users_selection(self, workspace):
        workspace.select_recipe(workspace.build_recipe("mean"))

        assert score_methods(workspace, self.METHODS).best == "regression"
        assert workspace.selected_label == "mean"

    def test_does_not_replace_an_analysed_result(self, workspace):
        workspace.add_analysis(imputers.Regression("Ozone ~ Wind"), "")

        assert score_methods(workspace, self.METHODS).best == "regression"
        assert workspace.selected_label == "mean"

    def test_comparison_depends_on_seed_and_goal_but_not_on_m(self, workspace):
        comparison = score_methods(workspace, self.METHODS)
        workspace.update_recipe(m=7)
        assert workspace.get_comparison() is comparison
        assert workspace.is_scored({"mean": {}})
        assert not workspace.is_scored({"median": {}})

        workspace.update_recipe(seed=1)
        assert workspace.get_comparison() is None

        workspace.update_recipe(seed=0)
        workspace.set_goal("analysis")
        assert workspace.get_comparison() is None


def test_target_is_not_imputed_and_changing_it_makes_results_stale(workspace):
    run_methods(workspace, {"mean": {}})
    workspace.set_target("Ozone")
    assert workspace.target is None
    assert workspace.has_results

    workspace.set_goal("prediction")
    assert workspace.target == "Ozone"
    assert workspace.current_results == []

    run_methods(workspace, {"mean": {}})
    missing_counts = workspace.selected_result.completed().isna().sum()
    assert (missing_counts["Ozone"], missing_counts["Solar.R"]) == (37, 0)


def test_adopted_result_sets_m_and_keeps_the_other_methods(workspace):
    run_methods(workspace, {"mean": {}})
    recipe = workspace.selected_result.recipe.replace(method="pmm", params={}, m=3)
    result = imputers.run(workspace.table, recipe)

    workspace.adopt_result(recipe, result)

    assert workspace.selected_result is result
    assert (workspace.recipe.m, list(workspace.labelled_results)) == (3, ["mean", "pmm"])
    assert workspace.get_stale_labels() == []

    workspace.select_recipe(workspace.current_results[0].recipe)
    assert (workspace.selected_result.recipe.method, workspace.recipe.m) == ("mean", 2)

    workspace.update_recipe(m=4)
    assert workspace.current_results == []
