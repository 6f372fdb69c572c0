"""The Workspace: one browser tab's open file, closed files and jobs. It does not depend on Streamlit."""

import secrets
import time
from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from typing import Any

from msgspec.structs import replace

from gaplens.server.http.downloads import Download
from gaplens.server.jobs.job import Job
from gaplens.server.workspaces.recipe_keys import (
    PER_COLUMN_LABEL,
    RECIPE_KEY_PREFIX,
    compute_recipe_key,
    format_recipe_label,
)
from gaplens.server.workspaces.selection import MethodSettings, ResultSelection, copy_method_fields
from gaplens.server.workspaces.table_state import CacheEntry, TableState
from imputers.data.table import Table
from imputers.recipe import Goal, Recipe
lazy from imputers.analysis.advice import get_default_candidates
lazy from imputers.analysis.comparison import Comparison
lazy from imputers.models.pooling import Analysis
lazy from imputers.workflows.loading import count_stored_imputations

COMPARISON_JOB_NAME = "comparison"
MAX_DOWNLOADS = 4
MAX_CLOSED_TABLES = 3


class CloseReason(Enum):
    FORGOTTEN = auto()
    EXPIRED = auto()


class Workspace(TableState):
    def __init__(self, owner: str, cancel_job: Callable[[Job], None]) -> None:
        super().__init__()
        self.owner = owner
        self.tab_id = secrets.token_urlsafe(6)
        self.session_id = ""
        """The Streamlit session that displays it."""
        self.generation = secrets.token_hex(3)
        """Changes when another file is opened."""
        self.last_used_at = time.monotonic()
        self.is_local = False
        """Whether the browser runs on the server's machine."""
        self.close_reason: CloseReason | None = None
        self.closed_tables: tuple[TableState, ...] = ()
        """The states that opening another file replaced, most recent first."""
        self.jobs: dict[Hashable, Job] = {}
        self.downloads: dict[str, Download] = {}
        """Generated files that have not been fetched, by token."""
        self._deferred_recipes: tuple[Recipe, ...] = ()
        self._cancel_job = cancel_job

    # Opening and closing files

    def load_table(self, table: Table, recipe: Recipe | None = None, goal: Goal | None = None) -> None:
        """Close the current file, which can be reopened, and start with `table`.

        `recipe` supplies the settings, and is selected. Without `goal`, its m implies one.
        """
        goal = goal or ("closest" if recipe and recipe.m == 1 else "analysis")
        shared_recipe = _apply_goal_defaults(recipe or Recipe(), table, goal)
        state = TableState(recipe=shared_recipe, selection=ResultSelection(goal=goal))
        state.replace_table(table)
        if recipe:
            state.update_recipe(m=recipe.m)
            state.select_recipe(recipe)
        elif imputation_count := count_stored_imputations(table):
            state.update_recipe(m=imputation_count)
        self.load_state(state)

    def load_state(self, state: TableState) -> None:
        """Close the current file, which can be reopened, and continue with `state`."""
        self._cancel_pending_jobs()
        with self._lock:
            self.closed_tables = tuple(other for other in self.closed_tables if other is not state)
            self.save_checkpoint()
            self._assign_state(state)
            self.generation, self._deferred_recipes = secrets.token_hex(3), ()

    def save_checkpoint(self) -> None:
        """Add the current state to `closed_tables`. States without user changes are evicted first."""
        with self._lock:
            if self.table is None:
                return
            states = list(self.closed_tables)
            if len(states) >= MAX_CLOSED_TABLES:
                states.remove(min(reversed(states), key=lambda state: state.has_user_changes))
            self.closed_tables = (self.create_snapshot(), *states)

    def discard_closed_tables(self) -> None:
        self.closed_tables = ()

    def replace_table(self, table: Table) -> None:
        super().replace_table(table)
        # The job of a summary is named (table_version, key).
        self._cancel_jobs(
            name for name in self.jobs if isinstance(name, tuple) and name[0] != self.table_version
        )

    @property
    def size(self) -> int:
        return super().size + sum(state.size for state in self.closed_tables)

    def copy(self) -> Workspace:
        """Return an independent workspace with a new tab ID, and without the jobs and downloads."""
        duplicate = Workspace(self.owner, self._cancel_job)
        duplicate._assign_state(self.create_snapshot())
        return duplicate

    def close(self, reason: CloseReason) -> None:
        """Cancel the jobs and discard all data."""
        self.close_reason = reason
        self._cancel_pending_jobs()
        with self._lock:
            self._assign_state(TableState())
            self.closed_tables, self.downloads, self._deferred_recipes = (), {}, ()

    # Goal and analyses

    def set_goal(self, goal: Goal) -> None:
        """Change the goal, and return to its default method and number of imputed datasets."""
        if goal != self.goal:
            self._update_objective(goal=goal, compared_methods=(), retained_run_lengths=())

    def set_target(self, target: str | None) -> None:
        if target != self.selection.target:
            self._update_objective(target=target)

    def _update_objective(self, **changes: Any) -> None:
        with self._lock:
            previous_goal, previous_target = self.goal, self.target
            self.selection = replace(self.selection, **changes)
            if (self.goal, self.target) == (previous_goal, previous_target):
                return
            self.selection, self._deferred_recipes = self.selection.clear_recipe(), ()
            if self.table and self.goal != previous_goal:
                self.recipe = _apply_goal_defaults(self.recipe, self.table, self.goal)
            self._apply_recommendation()
        self._cancel_jobs([COMPARISON_JOB_NAME, *self.imputation_job_names])

    def add_analysis(self, analysis: Analysis, title: str) -> None:
        """List `analysis`. A recommendation no longer replaces the result that it was first run on."""
        with self._lock:
            if self.analyses.get_entry(analysis) is None:
                self.select_recipe(self.selected_recipe)
            self.analyses = self.analyses.add_analysis(analysis, title)

    # Comparison of methods

    def needs_imputation(self, recipe: Recipe) -> bool:
        key = self._compute_result_key(recipe)
        job = self.jobs.get(key)
        return self._results.get_entry(key) is None and not (job and job.is_active)

    def get_pending_recipes(self, methods: MethodSettings) -> list[Recipe]:
        """Return the recipes of `methods` that have no current result."""
        return [recipe for recipe in self._build_recipes(methods) if self.get_result(recipe) is None]

    def get_stale_labels(self) -> list[str]:
        """Name the results that predate a change of settings, unless a replacement exists or is running."""
        current_labels = set(self.labelled_results)
        labels = (
            entry.label
            for entry in self._results
            if entry.label not in current_labels and self.needs_imputation(self._refresh_recipe(entry.recipe))
        )
        return list(dict.fromkeys(labels))

    def begin_comparison(self, methods: MethodSettings) -> list[Recipe]:
        """Discard the unselected results and jobs of other methods, and return the recipes to submit."""
        with self._lock:
            self.update_method_settings(methods)
            recipes, selected_recipe = self._build_recipes(methods), self.selected_recipe
            if format_recipe_label(selected_recipe) not in methods and self.selection.is_automatic:
                self.selection = self.selection.clear_recipe()
            self.selection = self.selection.apply_comparison(recipes)
            if self.is_scored(methods):
                self._apply_recommendation()
            # A selected recipe that is not among `methods`, such as a per-column one, runs with them.
            recipes_by_key = {
                compute_recipe_key(recipe): recipe for recipe in (*recipes, self.selected_recipe)
            }
            self._results = self._results.filter_entries(
                lambda entry: (
                    entry.label in methods
                    or entry.key in recipes_by_key
                    or (entry.label == PER_COLUMN_LABEL and self._is_current(entry))
                )
            )
            self._deferred_recipes = ()
        self._cancel_jobs(name for name in self.imputation_job_names if name not in recipes_by_key)
        return list(filter(self.needs_imputation, recipes_by_key.values()))

    def store_comparison(self, comparison_key: Hashable, comparison: Comparison, size: int = 0) -> None:
        """Store the scores, and select the best method unless the user has selected or analysed another."""
        with self._lock:
            self._comparison = CacheEntry(comparison, comparison_key, size)
            self._apply_recommendation()
            # `compare` adds a stochastic method if the goal needs one, and no job has run that.
            if self.selection.is_automatic and self.get_comparison() and self.selected_key not in self.jobs:
                self.defer_imputations([self.selected_recipe])

    def _apply_recommendation(self) -> None:
        if comparison := self.get_comparison():
            self.selection = self.selection.apply_recommendation(self.get_recommended_recipe(comparison))

    def defer_imputations(self, recipes: Iterable[Recipe]) -> None:
        """Queue `recipes` for the Compare page to submit."""
        with self._lock:
            self._deferred_recipes = (*self._deferred_recipes, *recipes)

    def pop_deferred_recipes(self) -> list[Recipe]:
        """Return each queued recipe once, so that a cancelled job is not submitted again."""
        with self._lock:
            recipes, self._deferred_recipes = self._deferred_recipes, ()
            return list(filter(self.needs_imputation, map(self._refresh_recipe, recipes)))

    def _build_recipes(self, methods: MethodSettings) -> list[Recipe]:
        return [self.build_recipe(name, params) for name, params in methods.items()]

    # Jobs and downloads

    @property
    def imputation_job_names(self) -> list[str]:
        """An imputation job is named by the key of its recipe."""
        return [name for name in self.jobs if isinstance(name, str) and name.startswith(RECIPE_KEY_PREFIX)]

    @property
    def idle_seconds(self) -> float:
        """The time since the last request, or the end of the last job."""
        now = time.monotonic()
        return now - max([self.last_used_at, *(job.ended_at or now for job in self.jobs.values())])

    def add_job(self, name: Hashable, job: Job) -> None:
        """Register `job`, cancelling any earlier job with the same `name`."""
        self.cancel_job(name)
        with self._lock:
            self.jobs = self.jobs | {name: job}

    def cancel_job(self, name: Hashable) -> None:
        self._cancel_jobs([name])

    def discard_displayed_failures(self) -> None:
        self._cancel_jobs(name for name, job in self.jobs.items() if job.is_failure_displayed)

    def _cancel_pending_jobs(self) -> None:
        # The job that is delivering a new table stays registered, so that a page that polls it reruns.
        self._cancel_jobs(name for name, job in self.jobs.items() if not job.is_completing)

    def _cancel_jobs(self, names: Iterable[Hashable]) -> None:
        """Call without the lock: cancelling waits for a completing job, whose callback may need the lock."""
        with self._lock:
            removed_jobs = {name: self.jobs[name] for name in names if name in self.jobs}
            self.jobs = {name: job for name, job in self.jobs.items() if name not in removed_jobs}
        for job in removed_jobs.values():
            self._cancel_job(job)

    def add_download(self, download: Download) -> None:
        """Register `download`, evicting the oldest if there are more than MAX_DOWNLOADS."""
        with self._lock:
            self.downloads = dict([*self.downloads.items(), (download.token, download)][-MAX_DOWNLOADS:])

    def pop_download(self, token: str) -> Download | None:
        with self._lock:
            remaining_downloads = dict(self.downloads)
            download = remaining_downloads.pop(token, None)
            self.downloads = remaining_downloads
            return download


def _apply_goal_defaults(recipe: Recipe, table: Table, goal: Goal) -> Recipe:
    method_names, imputation_count = get_default_candidates(table, goal)
    return copy_method_fields(Recipe(method=method_names[0]), recipe).replace(m=imputation_count)
