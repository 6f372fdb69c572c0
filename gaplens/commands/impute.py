"""`gaplens impute`: impute a file, or a directory of partitions, and write the result."""

import argparse
from dataclasses import replace
from pathlib import Path

import imputers
from gaplens.commands import inputs, options, output
from imputers.errors import InvalidParameterError
from imputers.formatting import format_count
from imputers.io.writing import get_output_suffix, write_atomically
from imputers.partitioned.imputation import PartitionedImputation, impute_dataset, validate_request
from imputers.result import Imputation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input_options(parser)
    options.add_imputation_options(parser)
    options.add_dask_options(parser)
    parser.add_argument(
        "--fit-on", type=Path, metavar="TRAIN", help="fit the method on this file, and apply it to FILE"
    )
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="its suffix sets the format"
    )
    group.add_argument(
        "--flags", action="store_true", help="add a was-missing indicator for each incomplete column"
    )
    group.add_argument(
        "--layout", choices=["mice", "stata", "spss"], help="the long form for m > 1 (default: mice)"
    )
    group.add_argument(
        "--save-recipe", type=Path, metavar="R.json", help="write the recipe that reproduces the result"
    )


def run_command(args: argparse.Namespace) -> None:
    _validate_output_paths(args)
    result = _impute_directory(args) if args.file.is_dir() else _impute_file(args)
    recipe = result.recipe
    if args.save_recipe:
        write_atomically(recipe.to_json(), args.save_recipe)
    output.print_events(result.events)
    value_count = format_count(result.imputed_count, "value")
    scope = f" in each of {recipe.m} datasets" if recipe.m > 1 else ""
    if isinstance(result, Imputation) and result.added_rows is not None:
        scope += f", with {format_count(int(result.added_rows.sum()), 'added row')},"
    output.print_message(f"Imputed {value_count}{scope} with {recipe.method}; wrote {args.output}.")


def _validate_output_paths(args: argparse.Namespace) -> None:
    input_paths = (args.file, args.fit_on, args.recipe)
    if not args.file.is_dir():
        output.validate_output_path(args.output, *input_paths)
    if args.save_recipe:
        output.validate_output_path(args.save_recipe, *input_paths)
        if args.save_recipe.resolve() == args.output.resolve():
            raise InvalidParameterError(f"--save-recipe and --output must differ; both are '{args.output}'.")


def _impute_file(args: argparse.Namespace) -> Imputation:
    get_output_suffix(args.output)  # rejects an unsupported format before the slow steps
    if args.fit_on:
        training_table, recipe = inputs.read_inputs(args, args.fit_on)
        table, _ = inputs.load_inputs(args, training_table.source.detected_options)
        output.report_progress(0, "Imputing")
        result = imputers.fit(training_table, recipe, output.report_progress).fill(table, add_rows=True)
    else:
        table, recipe = inputs.load_inputs(args)
        output.report_progress(0, "Imputing")
        result = imputers.run(table, recipe, output.report_progress)
    output.report_progress(0, f"Writing {args.output.name}")
    export_events = imputers.write(result, args.output, flags=args.flags, layout=args.layout)
    return replace(result, events=(*result.events, *export_events))


def _impute_directory(args: argparse.Namespace) -> PartitionedImputation:
    if args.flags or args.layout or args.fit_on:
        raise InvalidParameterError(
            "--flags, --layout and --fit-on require FILE to be a file, not a directory. "
            "For was-missing indicators in every partition, use --method indicator."
        )
    recipe = inputs.load_directory_recipe(args)
    validate_request(recipe, args.output)
    with inputs.open_directory(args, recipe) as (client, dataset):
        output.print_questions(dataset.sample.questions)
        return impute_dataset(client, dataset, recipe, args.output, output.report_progress)
