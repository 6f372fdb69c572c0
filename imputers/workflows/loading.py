"""Reads a file and edits its declarations. Each change is validated before a new table is returned."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from imputers.data.table import Table
from imputers.engine.api import prepare_table
from imputers.engine.constraints.row_constraints import Constraints
from imputers.engine.unstacking import UnstackedSource
from imputers.errors import ReadError
from imputers.io.file_source import FileSource
from imputers.io.reading import read
from imputers.profiling.column_profile import Profile, profile
from imputers.questions import Answer, apply_answers
from imputers.recipe import ReadOptions, Recipe
from imputers.rule_types import Rule
from imputers.rules.application import apply_rules
from imputers.schema import ColumnEdits


def finish_table(table: Table) -> Table:
    """Unstack a file of imputed datasets, run the deferred detectors, and cache the questions."""
    table = prepare_table(table, Recipe())
    _ = table.questions
    return table


def count_stored_imputations(table: Table) -> int:
    """Return the number of imputed datasets in the table's file, or 0 if the file is not stacked."""
    return len(table.source.dataset_rows) if isinstance(table.source, UnstackedSource) else 0


def read_and_profile(data: bytes, name: str, options: ReadOptions) -> tuple[Table, Profile]:
    """Read and profile a file, or raise `ReadError` if it has no observed value."""
    table = finish_table(read(data, name=name, options=options))
    table_profile = profile(table)
    if not table_profile.observed_counts.any():
        raise ReadError(f"'{name}' has only missing values. {table_profile.remark}")
    return table, table_profile


def reread_with_options(table: Table, options: ReadOptions) -> Table:
    """Read the table's file with other options. Declarations are kept if the column names are unchanged."""
    new_table = finish_table(_reread_file(table, options=options, detect=table.detection.kinds))
    has_same_columns = new_table.schema.names == table.schema.names
    return finish_table(
        new_table.replace_declarations(table.user_declarations) if has_same_columns else new_table
    )


def reread_with_recipe(table: Table, recipe: Recipe) -> Table:
    """Read the table's file with the read options and declarations of `recipe`."""
    table = _reread_file(table, options=recipe.read, columns=recipe.columns, detect=recipe.detect)
    return apply_edits(prepare_table(table, recipe), {}, recipe.rules)


def apply_edits(table: Table, edits: ColumnEdits, rules: Sequence[Rule]) -> Table:
    """Apply `edits`, or raise `InvalidParameterError` if a condition, formula or rule becomes invalid."""
    table = table.update_declarations(edits)
    # The constructor compiles every condition and formula, and rejects circular ones.
    Constraints(apply_rules(table, rules).table.schema)
    return finish_table(table)


def answer_questions(
    table: Table, rules: Sequence[Rule], answers: Iterable[Answer], edits: ColumnEdits | None = None
) -> tuple[Table, tuple[Rule, ...]]:
    """Apply `edits` and then `answers`, and return the validated table and rules."""
    table = table.update_declarations(edits or {})
    recipe = Recipe(read=table.source.options, columns=table.user_declarations, rules=tuple(rules))
    recipe = apply_answers(recipe, answers)
    table = table.replace_detection(replace(table.detection, user_declarations=recipe.columns))
    if recipe.read != table.source.options:
        table = reread_with_options(table, recipe.read)
    return apply_edits(table, {}, recipe.rules), recipe.rules


def _reread_file(table: Table, **read_arguments: Any) -> Table:
    source = table.source.stacked_table.source if isinstance(table.source, UnstackedSource) else table.source
    assert isinstance(source, FileSource)
    return read(source.data, name=source.name, **read_arguments)
