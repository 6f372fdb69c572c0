"""`gaplens profile`: each column's kind and missing values, and the questions that the data raise."""

import argparse
from typing import Any

from gaplens.commands import inputs, options, output
from imputers.data.design_summary import describe_design
from imputers.diagnostics.blind_spots import blind_spots
from imputers.partitioned.profiling import profile_dataset
from imputers.profiling.column_profile import Profile, profile
from imputers.profiling.question_detection import detect_questions
from imputers.questions import Question

MAX_SECTION_ITEMS = 200
MAX_NAME_WIDTH = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input_options(parser)
    options.add_dask_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every column")


def run_command(args: argparse.Namespace) -> None:
    if args.file.is_dir():
        recipe = inputs.load_directory_recipe(args)
        with inputs.open_directory(args, recipe) as (client, dataset):
            table, events, table_profile = dataset.sample, dataset.events, profile_dataset(client, dataset)
    else:
        table, recipe = inputs.read_inputs(args, args.file)
        output.report_progress(0, "Profiling")
        table = table.complete_detection()
        events, table_profile = table.events, profile(table)
    output.print_events(events)
    all_questions = [*table.questions, *detect_questions(table, recipe.rules, table_profile=table_profile)]
    questions = list({question.identifier: question for question in all_questions}.values())
    if args.json:
        output.print_json(_build_json(table_profile, questions))
        return

    print(f"{table.source.name}: {table_profile.headline}")
    for remark in filter(None, [describe_design(table), table_profile.remark]):
        print(remark)
    _print_section("Columns", _format_columns(table_profile))
    _print_section(
        "Questions (nothing is changed until you answer, with the option shown or in a recipe)",
        [output.format_question(question) for question in questions],
    )
    _print_section(
        "Missing values that any method can only extrapolate", [str(group) for group in blind_spots(table)]
    )


def _build_json(table_profile: Profile, questions: list[Question]) -> dict[str, Any]:
    document = table_profile.to_dict()
    for record in document["columns"]:
        for suspect in record["suspects"]:
            suspect["value"] = output.shorten_text(suspect["value"])
    question_records = [
        {
            "columns": question.columns,
            "text": output.shorten_text(question.text),
            "evidence": output.shorten_text(question.evidence),
            "answers": [
                {
                    "label": output.shorten_text(answer.label),
                    "option": answer.cli_option and output.shorten_text(answer.cli_option),
                }
                for answer in question.answers
            ],
        }
        for question in questions
    ]
    return document | {
        "remark": table_profile.remark,
        "questions": question_records,
    }


def _format_columns(table_profile: Profile) -> list[str]:
    schema = table_profile.schema
    name_width = min(max(map(len, schema.names)), MAX_NAME_WIDTH)
    lines = []
    for name, kind, missing_count, missing_percentage, not_applicable_count in zip(
        schema.names,
        schema.kinds,
        table_profile.missing_counts,
        table_profile.missing_percentages,
        table_profile.not_applicable_counts,
        strict=True,
    ):
        line = f"{name:<{name_width}}  {kind:<10}"
        line += (
            f"{missing_count:>9,} missing ({missing_percentage:.9g}%)"
            if missing_count
            else "     none missing"
        )
        if not_applicable_count:
            line += f", {not_applicable_count:,} not applicable"
        if structure := schema.get_structure(schema.get_index(name)):
            line += f"; structure: {structure}"
        lines.append(line)
    return lines


def _print_section(title: str, items: list[str]) -> None:
    if items:
        print(f"\n{title}", *map(output.shorten_text, items[:MAX_SECTION_ITEMS]), sep="\n  ")
    if len(items) > MAX_SECTION_ITEMS:
        print(f"  ... and {len(items) - MAX_SECTION_ITEMS:,} more; --json lists every column.")
