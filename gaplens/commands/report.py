"""`gaplens report`: compare methods, impute, optionally pool an analysis, and write an HTML report."""

import argparse
from pathlib import Path

from gaplens.commands import analysis_options, options, output
from gaplens.commands.analysis_options import build_sensitivity_fields
from gaplens.commands.compare import add_comparison_options, get_goal
from gaplens.commands.inputs import load_inputs
from imputers.io.writing import write_atomically
from imputers.models.pooling import Analysis
from imputers.workflows.analysis_run import AnalysisRequest, MethodSearch, run_analysis
from imputers.workflows.reported_analyses import compute_other_analyses
from viz.report import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html", help="the report")
    analysis_options.add_analysis_options(parser)
    group = parser.add_argument_group("contents")
    group.add_argument(
        "--group",
        metavar="COLUMN",
        help="assess fairness across this column's levels, and compare them in --describe or --survival",
    )
    group.add_argument(
        "--rows", action="store_true", help="include row-level data, and suppress no small cell"
    )
    add_comparison_options(parser)
    options.add_input_options(parser)
    options.add_imputation_options(parser)
    parser.epilog = "Without --method, --set or --recipe, the recommended method imputes the missing values."


def run_command(args: argparse.Namespace) -> None:
    output.validate_output_path(args.output, args.file, args.recipe)
    analyses = analysis_options.build_analyses(args)
    request = _build_request(args, analyses)
    trial = analysis_options.run_trial_analysis(args, request.table, request.recipe)
    analysis_run = run_analysis(request, output.report_progress)
    if analysis_run.comparison_failure:
        output.print_message(f"No methods were compared. {analysis_run.comparison_failure}")
    result = analysis_run.result
    html = report(
        result,
        progress=output.report_progress,
        comparison=analysis_run.comparison,
        pooled_comparison=analysis_run.pooled_comparison,
        sensitivity_curve=analysis_run.main_sensitivity_curve,
        analyses=compute_other_analyses(analyses[1:], result, output.report_progress),
        trial=trial,
        group=args.group,
        target=args.target,
        include_rows=args.rows,
    )
    write_atomically(html, args.output)
    output.print_events(result.events)
    output.print_message(f"Imputed with {result.recipe.method}; wrote {args.output}.")


def _build_request(args: argparse.Namespace, analyses: list[Analysis]) -> AnalysisRequest:
    table, recipe = load_inputs(args, analyses=analyses)
    if args.group is not None:
        table.schema.get_index(args.group)  # rejects an unknown column before the slow steps
    search = MethodSearch(
        goal=get_goal(args),
        target=args.target,
        method_names=args.methods,
        adopts_best=not (args.recipe or args.method or args.set),
    )
    return AnalysisRequest(
        table=table,
        recipe=recipe,
        analysis=next(iter(analyses), None),
        search=search,
        **build_sensitivity_fields(args),
        chooses_imputation_count=args.m is None and not args.recipe,
    )
