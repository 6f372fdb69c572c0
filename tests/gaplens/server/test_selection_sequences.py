"""Random sequences of user actions. After each, what would be exported is what the pages display."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import imputers
from gaplens.server.jobs.job import CANCELLED, Job, JobSpec
from gaplens.server.workspaces.project_state import build_save_arguments, load_project, read_project
from gaplens.server.workspaces.recipe_keys import compute_recipe_key
from gaplens.server.workspaces.workspace import COMPARISON_JOB_NAME, Workspace
from imputers.io.writing import write_to_bytes
from imputers.recipe import ReadOptions, Recipe, Step
from imputers.workflows.loading import apply_edits, read_and_profile

METHOD_NAMES = ("mean", "pmm", "knn", "regression")
SETTING_NAMES = {"pmm": "donors", "knn": "neighbours"}
TARGET = "y"


def create_content():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 3)) + 2 * rng.normal(size=(40, 1)), columns=["a", "b", TARGET])
    return frame.mask(rng.random(frame.shape) < 0.15).round(2).to_csv(index=False).encode()


CONTENT = create_content()


@cache
def export_recipe(recipe_json):
    """Do what a user does with the downloaded recipe and the original file."""
    recipe = Recipe.from_json(recipe_json)
    return write_to_bytes(imputers.run(imputers.read(CONTENT, name="table.csv"), recipe), ".csv")


@cache
def get_comparison(goal, method_names):
    """The scores only determine the recommendation here, so they are shared between settings."""
    target = TARGET if goal == "prediction" else None
    return imputers.compare(imputers.read(CONTENT), method_names, goal, target=target)


class WorkspaceMachine(RuleBasedStateMachine):
    """The attributes other than `workspace` record what the user entered, independently of it."""

    @initialize()
    def open_file(self):
        self.workspace = Workspace("owner", lambda job: job.set_outcome(CANCELLED))
        self.workspace.load_table(read_and_profile(CONTENT, "table.csv", ReadOptions())[0])
        self.workspace.set_target(TARGET)
        self.goal, self.seed, self.bounds, self.params = "analysis", 0, (None, None), {}
        self.chosen_methods = None
        self.set_imputation_count(2)
        self.run_methods(("pmm", "mean"))
        self.finish_all_jobs()

    def submit_job(self, name, call, on_success):
        self.workspace.add_job(name, Job("owner", "", JobSpec(call, on_success)))

    def submit_imputation(self, recipe):
        call = partial(imputers.run, self.workspace.table, recipe)
        self.submit_job(compute_recipe_key(recipe), call, partial(self.workspace.add_result, recipe))

    def get_active_jobs(self):
        return [job for job in self.workspace.jobs.values() if job.is_active]

    @rule(goal=st.sampled_from(["analysis", "closest", "prediction"]))
    def set_goal(self, goal):
        self.workspace.set_goal(goal)
        if goal != self.goal:
            self.goal, self.chosen_methods, self.m = goal, None, 1
            if goal == "analysis":
                self.set_imputation_count(2)

    @rule(m=st.integers(1, 3))
    def set_imputation_count(self, m):
        self.workspace.update_recipe(m=m)
        self.m = m

    @rule(seed=st.integers(0, 1))
    def set_seed(self, seed):
        self.workspace.update_recipe(seed=seed)
        self.seed = seed

    @rule(method=st.sampled_from(list(SETTING_NAMES)), value=st.integers(2, 3))
    def change_setting(self, method, value):
        self.params[method] = {SETTING_NAMES[method]: value}
        self.workspace.update_method_settings({method: self.params[method]})

    @rule(bounds=st.sampled_from([(None, None), (-0.5, 0.5)]))
    def declare_bounds(self, bounds):
        self.workspace.replace_table(apply_edits(self.workspace.table, {"a": {"bounds": bounds}}, ()))
        self.bounds = bounds

    @rule(method_names=st.sampled_from([("pmm", "mean"), ("knn", "pmm")]))
    def run_methods(self, method_names):
        workspace = self.workspace
        for recipe in workspace.begin_comparison({name: self.params.get(name, {}) for name in method_names}):
            self.submit_imputation(recipe)
        on_success = partial(workspace.store_comparison, workspace.comparison_key)
        self.submit_job(COMPARISON_JOB_NAME, partial(get_comparison, self.goal, method_names), on_success)

    @precondition(lambda self: self.get_active_jobs())
    @rule(index=st.integers(0, 3), is_cancelled=st.booleans())
    def end_job(self, index, is_cancelled):
        jobs = self.get_active_jobs()
        job = jobs[index % len(jobs)]
        job.set_outcome(CANCELLED if is_cancelled else job.spec.call())
        assert job.failure is (CANCELLED if is_cancelled else None)

    @rule()
    def finish_all_jobs(self):
        while self.get_active_jobs():
            self.end_job(0, is_cancelled=False)

    @precondition(lambda self: self.workspace.current_results)
    @rule(index=st.integers(0, 3))
    def choose_result(self, index):
        entries = self.workspace.current_results
        entry = entries[index % len(entries)]
        self.workspace.select_recipe(entry.recipe)
        self.chosen_methods = get_methods(entry.recipe)
        assert self.workspace.selected_result is entry.result

    @rule(method=st.sampled_from(METHOD_NAMES), column_method=st.sampled_from([None, *METHOD_NAMES]))
    def choose_methods(self, method, column_method):
        self.chosen_methods = method, {"b": column_method} if column_method else {}
        self.workspace.select_methods(*self.chosen_methods)

    @precondition(lambda self: self.workspace.selected_recipe.method in METHOD_NAMES)
    @rule()
    def impute_on_export_page(self):
        if self.workspace.needs_imputation(self.workspace.selected_recipe):
            self.submit_imputation(self.workspace.selected_recipe)
        self.finish_all_jobs()

    @rule()
    def save_and_open_project(self):
        workspace = self.workspace
        result, selected_key = workspace.selected_result, workspace.selected_key
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "work.gaplens")
            imputers.save_project(result or workspace.table, path, **build_save_arguments(workspace))
            load_project(workspace, read_project(path.read_bytes()))
        assert workspace.selected_key == selected_key
        assert (workspace.selected_result is None) == (result is None)

    @rule()
    def open_other_file_and_undo(self):
        result = self.workspace.selected_result
        self.workspace.load_table(imputers.read(b"other\n1\n2\n"))
        self.workspace.load_state(self.workspace.closed_tables[0])
        assert self.workspace.selected_result is result

    @invariant()
    def check_export(self):
        workspace = self.workspace
        assert workspace.goal == self.goal
        method, methods_by_column = get_methods(workspace.selected_recipe)
        if self.chosen_methods:
            assert (method, methods_by_column) == self.chosen_methods
        if (result := workspace.selected_result) is None:
            return
        columns = {"a": {"bounds": self.bounds}} | (
            {TARGET: {"role": "carry"}} if self.goal == "prediction" else {}
        )
        displayed_recipe = Recipe().replace(
            method=method,
            params=self.params.get(method, {}),
            per_column={
                column: Step(name, self.params.get(name, {})) for column, name in methods_by_column.items()
            },
            columns=columns,
            m=self.m,
            seed=self.seed,
        )
        exported = write_to_bytes(result, ".csv")
        assert exported == export_recipe(result.recipe.to_json())
        assert exported == export_recipe(displayed_recipe.to_json())


def get_methods(recipe):
    return recipe.method, {column: step.method for column, step in recipe.per_column.items()}


TestWorkspaceMachine = WorkspaceMachine.TestCase
TestWorkspaceMachine.settings = settings(
    max_examples=20,
    stateful_step_count=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
