"""`gaplens compare`: score imputation methods on a table and recommend one."""

import argparse
import textwrap

from gaplens.commands import options, output
from gaplens.commands.inputs import load_inputs
from imputers.analysis.advice import GOALS, validate_goal
from imputers.analysis.comparison import Comparison, compare
from imputers.recipe import Goal


def add_comparison_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("comparison")
    group.add_argument("--goal", choices=GOALS, help="what the imputed data are for (default: analysis)")
    group.add_argument("--target", metavar="COLUMN", help="the column to predict; implies --goal prediction")
    group.add_argument(
        "--methods",
        type=_parse_method_names,
        metavar="A,B",
        help="see 'gaplens methods' (default: a few that suit the table)",
    )
    return group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input_options(parser)
    group = add_comparison_options(parser)
    group.add_argument("--seed", type=int, metavar="N", help="the random seed (default: 0)")
    group.add_argument("--by", action="append", metavar="COLUMN", help=options.BY_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON")


def get_goal(args: argparse.Namespace) -> Goal:
    return validate_goal(args.goal or ("analysis" if args.target is None else "prediction"))


def run_command(args: argparse.Namespace) -> None:
    table, recipe = load_inputs(args)
    methods = None
    if args.methods is not None:
        # The recipe's method keeps its settings.
        methods = {name: recipe.params if name == recipe.method else {} for name in args.methods}
    comparison = compare(
        table, methods, get_goal(args), target=args.target, recipe=recipe, progress=output.report_progress
    )
    output.print_events(table.events)
    if args.json:
        output.print_json(_build_json(comparison))
    else:
        _print_comparison(comparison)


def _parse_method_names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _build_json(comparison: Comparison) -> dict[str, object]:
    return {
        "best": comparison.best,
        "scores": comparison.scores.to_dict("index"),
        "goal": comparison.goal,
        "tied": comparison.tied,
        "reasons": comparison.reasons,
        "notes": comparison.notes,
        "not_scored": dict(comparison.failures),
    }


def _print_comparison(comparison: Comparison) -> None:
    print(f"Recommended for {comparison.goal}: {comparison.best}\n")
    for reason in comparison.reasons:
        print(textwrap.fill(reason, output.LINE_WIDTH, initial_indent="- ", subsequent_indent="  "))
    for scores in (comparison.display_scores, comparison.by_model):
        if not scores.empty:
            print(f"\n{scores.to_string(float_format='{:.3f}'.format, na_rep='', index_names=False)}")
    print()
    failures = (f"{name}: {reason}" for name, reason in comparison.failures.items())
    for paragraph in (comparison.metric_description, *comparison.notes, *failures):
        print(textwrap.fill(paragraph, output.LINE_WIDTH))
