"""`gaplens test`: tests of whether values are missing completely at random."""

import argparse
import csv
import io
import shlex
from collections.abc import Iterable
from dataclasses import asdict

from gaplens.commands import options, output
from gaplens.commands.inputs import load_inputs
from imputers.diagnostics.dropout import run_dropout_tests
from imputers.diagnostics.em_estimates import EstimationError
from imputers.diagnostics.little import LittleTest, try_little_test
from imputers.diagnostics.mean_differences import differences
from imputers.diagnostics.verdict import Verdict
from imputers.errors import GaplensError
from imputers.formatting import format_names

MAX_LISTED_COLUMNS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input_options(parser)
    parser.add_argument(
        "--columns",
        type=_parse_column_list,
        metavar="A,B",
        help="the columns for Little's test (default: all numeric ones); "
        '"quote" a name that contains a comma',
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run_command(args: argparse.Namespace) -> None:
    table, _ = load_inputs(args)
    output.print_events(table.events)
    outcome, dropout_tests = try_little_test(table, args.columns), run_dropout_tests(table)
    if isinstance(outcome, EstimationError) and outcome.usable:
        usable_columns = shlex.quote(_format_column_list(outcome.usable))
        raise GaplensError(f"{outcome.reason} It works with --columns={usable_columns}")
    if isinstance(outcome, EstimationError) and not dropout_tests:
        raise outcome
    little = outcome if isinstance(outcome, LittleTest) else None
    verdict = Verdict.from_tests(little, differences(table), dropout_tests)
    reading, notes = f"{verdict.headline} {verdict.explanation}", little.notes if little else [str(outcome)]
    if args.json:
        output.print_json(
            (little.to_dict() if little else {})
            | {
                "dropout": list(map(asdict, dropout_tests)),
                "mcar": verdict.conclusion.value,
                "reading": reading,
            }
        )
        for note in notes:
            output.print_message(note)
        return
    if little:
        print(f"Little's test on {format_names(little.columns, MAX_LISTED_COLUMNS)} ({little.rows:,} rows)")
        print(
            f"statistic {little.statistic:.3f}, df {little.df}, p {little.p_text}, {little.patterns:,} "
            "patterns"
        )
    for test in dropout_tests[:MAX_LISTED_COLUMNS]:
        print(f"Dropout test: p {test.p_value:.3g}. {test}")
    print("", reading, *notes, sep="\n")


def _parse_column_list(text: str) -> list[str]:
    return next(csv.reader([text]))


def _format_column_list(names: Iterable[str]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="").writerow(names)
    return stream.getvalue()
