"""Everything that belongs to one open file: its table, settings, selection, results and analyses."""

import hashlib
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec
from msgspec.structs import replace

from gaplens.server.jobs.serialization import estimate_size_bytes
from gaplens.server.workspaces.analysis_list import AnalysisList
from gaplens.server.workspaces.recipe_keys import compute_recipe_key, format_recipe_label
from gaplens.server.workspaces.result_store import ResultEntry, ResultStore, make_labels_unique
from gaplens.server.workspaces.selection import (
    MethodSettings,
    ResultSelection,
    copy_method_fields,
    get_run_length,
)
from imputers.data.table import Table
from imputers.recipe import DEFAULT_IMPUTATION_COUNT, Goal, Recipe, Step
from imputers.result import Imputation
lazy from imputers.analysis.comparison import Comparison

DEFAULT_RECIPE = Recipe(m=DEFAULT_IMPUTATION_COUNT)
"""Suits the default goal, analysis."""
MAX_SUMMARIES = 96


@dataclass(frozen=True, eq=False)
class CacheEntry:
    value: Any
    cache_key: Hashable
    """The state of the workspace when the computation began."""
    size: int = 0
    """In bytes."""


@dataclass(eq=False, repr=False, kw_only=True)
class TableState:
    """Script threads and the pool's threads share it, so its collections are replaced and never mutated.

    It holds three kinds of computed value. *Results* are imputations, keyed by recipe. *Outputs* are named
    values that pages share, such as Little's test. *Summaries* form an LRU cache per table version.
    """

    table: Table | None = None
    table_version: str = ""
    """A hash of the file, its read options and its column declarations."""
    rendered_version: str | None = None
    """The `table_version` at the start of the script run. A job may replace the table during the run."""
    recipe: Recipe = DEFAULT_RECIPE
    """The settings that all results share, and the goal's default method. Its `read`, `columns` and `detect`
    always equal the table's."""
    selection: ResultSelection = field(default_factory=ResultSelection)
    analyses: AnalysisList = field(default_factory=AnalysisList)
    dismissed_questions: tuple[str, ...] = ()
    page_state: dict[str, Any] = field(default_factory=dict)
    """Widget values, and other state that pages keep for this table."""
    _results: ResultStore = field(default_factory=ResultStore)
    _comparison: CacheEntry | None = None
    _outputs: dict[str, CacheEntry] = field(default_factory=dict)
    _summaries: dict[Hashable, CacheEntry] = field(default_factory=dict)
    _table_size: int = 0

    def __post_init__(self) -> None:
        self._lock = threading.RLock()

    def create_snapshot(self) -> TableState:
        snapshot = TableState()
        with self._lock:
            snapshot._assign_state(self)
        return snapshot

    def _assign_state(self, source: TableState) -> None:
        with self._lock:
            for state_field in fields(TableState):
                if state_field.name != "rendered_version":
                    setattr(self, state_field.name, getattr(source, state_field.name))
            self.page_state = dict(source.page_state)

    @property
    def size(self) -> int:
        """Bytes held, including the earlier table versions that stale results keep alive."""
        entries: list[ResultEntry | CacheEntry] = [
            *self._results,
            *self._outputs.values(),
            *self._summaries.values(),
        ]
        arrays = {id(entry.result.table.values): entry.result.table.values for entry in self._results}
        if self.table:
            arrays.pop(id(self.table.values), None)
        earlier_tables_size = sum(values.nbytes for values in arrays.values())
        return self._table_size + sum(entry.size for entry in entries) + earlier_tables_size

    @property
    def has_user_changes(self) -> bool:
        """Whether it holds more than opening the file again would give."""
        return bool(self.has_results or self.recipe.columns or self.recipe.rules or self.dismissed_questions)

    # Table and shared settings

    def replace_table(self, table: Table) -> None:
        """Use the same file with other read options or declarations. Earlier results become stale."""
        source, detection = table.source, table.detection
        identity = [
            source.digest,
            source.options,
            table.user_declarations,
            detection.kinds,
            detection.recorded,
        ]
        version = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()
        size = estimate_size_bytes(table)
        with self._lock:
            self.recipe = self.recipe.replace(
                read=source.options, columns=table.user_declarations, detect=detection.kinds, detected=None
            )
            self.table, self.table_version, self._table_size = table, version, size
            self._summaries = {
                key: entry for key, entry in self._summaries.items() if entry.cache_key == version
            }

    def update_recipe(self, **changes: Any) -> None:
        """Change shared settings. Earlier results are stale until the change is undone."""
        with self._lock:
            self.recipe = self.recipe.replace(**changes)
            if changes.keys() & {"m", "iterations"}:
                self.selection = replace(self.selection, retained_run_lengths=())

    def update_method_settings(self, methods: MethodSettings) -> None:
        """Change methods' settings. Their earlier results are stale until the change is undone."""
        with self._lock:
            self.selection = self.selection.update_method_settings(methods)

    @property
    def cache_key(self) -> Hashable:
        """Identifies the table and all shared settings."""
        return self.table_version, compute_recipe_key(copy_method_fields(DEFAULT_RECIPE, self.recipe))

    # Recipes and the selection

    @property
    def goal(self) -> Goal:
        return self.selection.goal

    @property
    def target(self) -> str | None:
        """The column to predict, if the goal is prediction."""
        return self.selection.get_active_target(self.table.schema) if self.table else None

    def build_recipe(
        self,
        method: str,
        params: Mapping[str, Any] | None = None,
        per_column: Mapping[str, Step] | None = None,
    ) -> Recipe:
        """Return the recipe that runs `method` with the shared settings."""
        method_fields = Recipe().replace(
            method=method, params=dict(params or {}), per_column=dict(per_column or {})
        )
        return self.resolve_recipe(method_fields)

    def resolve_recipe(self, recipe: Recipe) -> Recipe:
        """Apply the current table, shared settings and target to the method of `recipe`."""
        with self._lock:
            table, shared_recipe, selection = self.table, self.recipe, self.selection
        if table is None:
            return copy_method_fields(recipe, shared_recipe)
        return selection.resolve_recipe(recipe, shared_recipe, table.schema)

    def _compute_result_key(self, recipe: Recipe) -> str:
        return compute_recipe_key(self.resolve_recipe(recipe))

    def _refresh_recipe(self, recipe: Recipe) -> Recipe:
        """Return the recipe that replaces `recipe` under the current shared and method settings."""
        return self.resolve_recipe(self.selection.apply_method_settings(recipe))

    @property
    def selected_recipe(self) -> Recipe:
        return self._refresh_recipe(self.selection.recipe or self.recipe)

    @property
    def selected_key(self) -> str:
        return compute_recipe_key(self.selected_recipe)

    @property
    def selected_result(self) -> Imputation | None:
        """The result of exactly `selected_recipe`, so never a stale one."""
        entry = self._results.get_entry(self.selected_key)
        return entry.result if entry else None

    @property
    def selected_label(self) -> str:
        labels = {entry.key: entry.label for entry in self.current_results}
        return labels.get(self.selected_key) or format_recipe_label(self.selected_recipe)

    @property
    def is_selection_stale(self) -> bool:
        """Whether the selected method has a result, but only for an earlier table or settings."""
        selected_key = self.selected_key
        return self._results.get_entry(selected_key) is None and any(
            compute_recipe_key(self._refresh_recipe(entry.recipe)) == selected_key for entry in self._results
        )

    def is_selected(self, recipe: Recipe) -> bool:
        return self._compute_result_key(recipe) == self.selected_key

    def select_recipe(self, recipe: Recipe) -> None:
        """Record the user's choice. The caller submits a job if `needs_imputation(recipe)`."""
        with self._lock:
            if get_run_length(recipe) in self.selection.retained_run_lengths:
                self.recipe = self.recipe.replace(m=recipe.m, iterations=recipe.iterations)
            self.selection = self.selection.select_recipe(self.resolve_recipe(recipe))

    def select_methods(self, method: str, methods_by_column: Mapping[str, str]) -> None:
        """Select `method`, with other methods for some columns. Unchanged steps keep their settings."""
        with self._lock:
            current, settings = self.selected_recipe, self.selection.method_settings

            def build_step(name: str, current_step: Step) -> Step:
                return current_step if current_step.method == name else Step(name, settings.get(name, {}))

            steps = {
                column: build_step(name, current.get_step(column))
                for column, name in methods_by_column.items()
            }
            self.select_recipe(self.build_recipe(method, build_step(method, current.steps[0]).params, steps))

    # Results

    @property
    def has_results(self) -> bool:
        """Whether there is any result, even a stale one."""
        return bool(self._results.entries)

    @property
    def current_results(self) -> list[ResultEntry]:
        """The results that are not stale, in comparison order and with unique labels."""
        ranks = {name: rank for rank, name in enumerate(self.selection.compared_methods)}
        entries = filter(self._is_current, self._results)
        return make_labels_unique(sorted(entries, key=lambda entry: ranks.get(entry.label, len(ranks))))

    @property
    def labelled_results(self) -> dict[str, Imputation]:
        return {entry.label: entry.result for entry in self.current_results}

    def _is_current(self, entry: ResultEntry) -> bool:
        recipe = self._refresh_recipe(entry.recipe)
        if get_run_length(entry.recipe) in self.selection.retained_run_lengths:
            recipe = replace(recipe, m=entry.recipe.m, iterations=entry.recipe.iterations)
        return entry.key == compute_recipe_key(recipe)

    def get_result(self, recipe: Recipe) -> Imputation | None:
        entry = self._results.get_entry(self._compute_result_key(recipe))
        return entry.result if entry else None

    def add_result(self, recipe: Recipe, result: Imputation, size: int = 0) -> None:
        """Store the result of the submitted `recipe`. It never changes the selection.

        To bound memory it evicts earlier results of the same method, except the selected one.
        """
        new_entry = ResultEntry.from_result(recipe, result, size or estimate_size_bytes(result, [self.table]))
        with self._lock:
            if self.table is None or result.table.source.digest != self.table.source.digest:
                return  # another file was loaded while the job was completing
            if self._is_current(new_entry):
                protected_keys = {self.selected_key}
            else:
                protected_keys = {entry.key for entry in self.current_results}
            self._results = self._results.filter_entries(
                lambda entry: entry.label != new_entry.label or entry.key in protected_keys
            ).add_entry(new_entry)

    def adopt_result(self, recipe: Recipe, result: Imputation) -> None:
        """Store and select a result, and make its `m` and `iterations` the shared settings.

        The results of the other methods stay current.
        """
        with self._lock:
            run_lengths = {*self.selection.retained_run_lengths, *map(get_run_length, (self.recipe, recipe))}
            self.selection = replace(self.selection, retained_run_lengths=tuple(run_lengths))
            self.select_recipe(recipe)
            self.add_result(self.selected_recipe, result)

    # Scores

    @property
    def comparison_key(self) -> Hashable:
        """Identifies every input of the scores except the methods. They do not depend on m."""
        shared_recipe = replace(copy_method_fields(DEFAULT_RECIPE, self.recipe), m=1)
        return self.table_version, compute_recipe_key(shared_recipe), self.goal, self.target

    def get_comparison(self) -> Comparison | None:
        """Return the scores, if they apply to the current table, settings, goal and target."""
        entry = self._comparison
        return entry.value if entry and entry.cache_key == self.comparison_key else None

    def is_scored(self, methods: MethodSettings) -> bool:
        comparison = self.get_comparison()
        return comparison is not None and all(
            name in comparison.recipes
            and self._compute_result_key(comparison.recipes[name])
            == compute_recipe_key(self.build_recipe(name, params))
            for name, params in methods.items()
        )

    def get_recommended_recipe(self, comparison: Comparison) -> Recipe:
        return self._refresh_recipe(
            self.build_recipe(comparison.best, comparison.recipes[comparison.best].params)
        )

    # Outputs and summaries

    def store_output(self, name: str, value: Any) -> None:
        """Keep `value` for other pages, until the table or a shared setting changes."""
        with self._lock:
            self._outputs = self._outputs | {name: CacheEntry(value, self.cache_key)}

    def get_output(self, name: str) -> Any:
        """Return None if there is no such output, or its inputs have changed."""
        entry = self._outputs.get(name)
        return entry.value if entry and entry.cache_key == self.cache_key else None

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache `compute()` for this table version. It blocks the script thread, so it must be quick."""
        version = self.table_version if self.rendered_version is None else self.rendered_version
        if (entry := self.get_summary(key)) and entry.cache_key == version:
            value: T = entry.value
        else:
            value = compute()
            self.add_summary(key, CacheEntry(value, version))
        return value

    def get_summary(self, key: Hashable) -> CacheEntry | None:
        with self._lock:
            if entry := self._summaries.get(key):
                self.add_summary(key, entry)  # marks it as most recently used
            return entry

    def add_summary(self, key: Hashable, entry: CacheEntry) -> None:
        """Cache `entry` if it is for the current table version, evicting the least recently used."""
        with self._lock:
            if entry.cache_key == self.table_version:
                other_items = [item for item in self._summaries.items() if item[0] != key]
                self._summaries = dict([*other_items[1 - MAX_SUMMARIES :], (key, entry)])
