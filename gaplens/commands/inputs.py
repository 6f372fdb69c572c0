"""Builds the table and the recipe that the parsed options describe."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

import imputers
from gaplens.commands import output
from gaplens.commands.options import ACCUMULATING_DECLARATION_HELP, DECLARATION_HELP
from imputers.catalog import create_method
from imputers.data.table import Table
from imputers.engine.compatibility import find_survival_columns
from imputers.errors import InvalidParameterError
from imputers.io.file_source import EmptyTableError
from imputers.partitioned.dask_client import open_dask_client
from imputers.partitioned.dataset import PartitionedDataset, open_dataset
from imputers.partitioned.reader import PartitionReader, list_partitions
from imputers.questions import QuestionType
from imputers.recipe import ReadOptions, Recipe
from imputers.rule_types import Rule
from imputers.schema import UNDECLARED, Schema
from imputers.validation import validate_type
lazy from imputers.analysis.runtime_estimate import TableSize, format_duration
lazy from imputers.models.pooling import Analysis

RECIPE_OPTIONS = (
    "method",
    "m",
    "seed",
    "iterations",
    "by",
    "plausible",
    "constrained",
    "absent_rows",
    "detect",
)
RECIPE_FIELDS_IN_SET = ("iterations", "plausible", "by")
"""Fields of the recipe that --set accepts in addition to the method's settings."""
_ORDINARY_REPETITION_COUNT = 500
"""The product of m and the iteration count above which a run gets a time estimate."""
_TYPICAL_ITERATION_COUNT = 10
_MIN_ITERATION_SECONDS_PER_COLUMN = 1e-4
_MIN_ANNOUNCED_SECONDS = 20


def load_inputs(
    args: argparse.Namespace, inherit: ReadOptions | None = None, analyses: Iterable[Analysis] = ()
) -> tuple[Table, Recipe]:
    """Read FILE, and print the time estimate of a long run and the questions that `analyses` leave open."""
    table, recipe = read_inputs(args, args.file, inherit)
    outcomes = [set(find_survival_columns(table.schema, analysis)) for analysis in analyses]
    output.print_questions(
        [
            question
            for question in table.questions
            if question.type != QuestionType.STRUCTURE or set(question.columns) not in outcomes
        ]
    )
    print_runtime_estimate(table, recipe)
    return table, recipe


def read_inputs(
    args: argparse.Namespace, path: Path, inherit: ReadOptions | None = None
) -> tuple[Table, Recipe]:
    """Read `path`, and return it with --recipe as overridden by the other options.

    `inherit` holds the read options that an earlier file proved; by default, those that --recipe recorded.
    """
    recipe = _load_recipe(args)
    output.report_progress(0, f"Reading {path.name}")
    table = imputers.read(
        path,
        options=recipe.read,
        columns=recipe.columns,
        detect=recipe.detect,
        inherit=inherit or _get_recorded_options(recipe),
    )
    table = table.update_declarations(_parse_declarations(args, table))
    recipe = recipe.replace(columns=table.user_declarations, record=recipe.record)
    return table.apply_recipe(recipe), recipe


def _load_recipe(args: argparse.Namespace) -> Recipe:
    """Return --recipe as overridden by every option but the column declarations."""
    recipe = Recipe.from_json(args.recipe.read_bytes()) if args.recipe else Recipe()
    read_fields = msgspec.structs.asdict(recipe.read) | _get_given_options(
        args, ReadOptions.__struct_fields__
    )
    read_options = validate_type(read_fields, ReadOptions, "A read option")
    return recipe.replace(**_parse_recipe_overrides(args, recipe), read=read_options, record=recipe.record)


def _get_recorded_options(recipe: Recipe) -> ReadOptions:
    return recipe.detected.read if recipe.detected else ReadOptions()


def print_runtime_estimate(table: Table, recipe: Recipe) -> None:
    iteration_count = recipe.iterations or _TYPICAL_ITERATION_COUNT
    if recipe.m * iteration_count <= _ORDINARY_REPETITION_COUNT:
        return
    dataset_count = recipe.m if create_method(recipe.method, recipe.params).draws else 1
    iteration_seconds = max(
        TableSize.from_table(table).estimate_runtime_seconds(recipe.method) / _TYPICAL_ITERATION_COUNT,
        _MIN_ITERATION_SECONDS_PER_COLUMN * len(table.get_incomplete_columns()),
    )
    if (seconds := dataset_count * iteration_count * iteration_seconds) >= _MIN_ANNOUNCED_SECONDS:
        output.print_message(
            f"[estimate] Imputing will take {format_duration(seconds)}. To shorten it, press Ctrl-C and "
            "lower --m or --iterations."
        )


def load_directory_recipe(args: argparse.Namespace) -> Recipe:
    """Return the recipe for a directory, validated against its first partition with rows."""
    recipe = _load_recipe(args)
    reader = PartitionReader(recipe.read, recipe.columns, (), _get_recorded_options(recipe))
    for partition in list_partitions(args.file):
        with suppress(EmptyTableError):
            table = reader.read_partition(partition)
            table = table.update_declarations(_parse_declarations(args, table))
            return recipe.replace(columns=table.user_declarations, record=recipe.record)
    return recipe


@contextmanager
def open_directory(args: argparse.Namespace, recipe: Recipe) -> Iterator[tuple[Any, PartitionedDataset]]:
    """Yield a Dask client and the counted and sampled dataset."""
    reader = PartitionReader(recipe.read, recipe.columns, recipe.detect, _get_recorded_options(recipe))
    output.report_progress(0, f"Reading the partitions of {args.file.name}")
    with open_dask_client(args.scheduler, args.workers, args.worker_memory) as client:
        yield client, open_dataset(client, args.file, reader, args.sample, recipe.seed)


def _get_given_options(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _parse_recipe_overrides(args: argparse.Namespace, recipe: Recipe) -> dict[str, Any]:
    overrides = _get_given_options(args, RECIPE_OPTIONS)
    try:
        overrides["rules"] = tuple(
            dict.fromkeys([*recipe.rules, *(msgspec.json.decode(text, type=Rule) for text in args.rule)])
        )
    except msgspec.DecodeError as error:
        raise InvalidParameterError(
            f"--rule must be a rule in JSON, as a recipe stores it: {error}."
        ) from None
    params = dict(recipe.params)
    if overrides.get("method", recipe.method) != recipe.method:
        params, overrides["per_column"] = {}, {}
    for assignment in getattr(args, "set", ()):
        key, _, value = assignment.partition("=")
        if key in RECIPE_FIELDS_IN_SET:
            overrides[key] = value.split(",") if key == "by" else value
        else:
            params[key] = value
    return overrides | {"params": params}


def _parse_declarations(args: argparse.Namespace, table: Table) -> dict[str, dict[str, Any]]:
    edits: dict[str, dict[str, Any]] = defaultdict(dict)
    schema = table.schema
    for field in ACCUMULATING_DECLARATION_HELP:
        for assignment in getattr(args, field):
            column, value = _split_assignment(assignment, schema)
            declared_values = getattr(table.user_declarations.get(column, UNDECLARED), field)
            edits[column][field] = (*edits[column].get(field, declared_values), value)
    for field in DECLARATION_HELP:
        for assignment in getattr(args, field):
            column, value = _split_assignment(assignment, schema)
            edits[column][field] = (
                [bound or None for bound in value.split(":")] if field == "bounds" else value
            )
    return edits


def _split_assignment(text: str, schema: Schema) -> tuple[str, str]:
    """Split COLUMN=VALUE at the first '=' that follows a column name, since both sides may contain '='."""
    equals_indices = [index for index, character in enumerate(text) if character == "="]
    split_index = next((index for index in equals_indices if text[:index] in schema), equals_indices[0])
    return text[:split_index], text[split_index + 1 :]
