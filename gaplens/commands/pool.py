"""`gaplens pool`: impute, fit a model to each imputed dataset, and pool the estimates."""

import argparse
import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
lazy import openpyxl
lazy from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from gaplens.commands import analysis_options, options, output
from gaplens.commands.analysis_options import build_sensitivity_fields
from gaplens.commands.inputs import load_inputs
from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.trial import TrialAnalysis, format_effects
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.io.formula_injection import encode_safe_csv
from imputers.io.writing import write_atomically
from imputers.models.result_text import (
    build_estimates_frame,
    format_as_text,
    format_footnotes,
    format_tables,
    format_tables_as_text,
)
from imputers.recipe import DEFAULT_IMPUTATION_COUNT
from imputers.reporting.baseline_table import TableOne, describe_analysis_sample, table_one
from imputers.reporting.disclosure_control import SUPPRESSION_NOTE, suppress_analysis
from imputers.reporting.manuscript import Manuscript, build_manuscript, build_trial_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis
from imputers.result import Imputation
from imputers.workflows.analysis_run import AnalysisRequest, AnalysisRun, run_analysis
from imputers.workflows.reported_analyses import compute_other_analyses
lazy from viz.manuscript import render_manuscript
lazy from viz.word import render_word


def _encode_csv(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> bytes:
    return encode_safe_csv(build_estimates_frame(pooled_comparison.pooled))


def _encode_json(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_build_rows(pooled_comparison, analysis_run))) + b"\n"


def _encode_workbook(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> bytes:
    """One sheet of unrounded estimates, and one with every table as it is printed."""
    pooled = pooled_comparison.pooled
    estimates = build_estimates_frame(pooled).replace(np.inf, np.nan).astype(object)
    printed_rows = [
        row
        for caption, table in format_tables(pooled).items()
        for row in ([caption], list(table.columns), *table.to_numpy().tolist(), [])
    ]
    sheets = {
        "Estimates": [list(estimates.columns), *estimates.where(estimates.notna(), None).to_numpy().tolist()],
        "Tables": [*printed_rows, *([note] for note in (*format_footnotes(pooled), *pooled.cautions))],
    }
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.worksheets[0])
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(
                [ILLEGAL_CHARACTERS_RE.sub("", cell) if isinstance(cell, str) else cell for cell in row]
            )
        for cell in chain.from_iterable(sheet.iter_rows()):
            if cell.data_type == "f":  # a label that begins with "=" stays text
                cell.data_type = "s"
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def _encode_text(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> str:
    return _format_text(pooled_comparison, analysis_run, includes_cautions=True) + "\n"


DOCUMENT_SUFFIXES = (".docx", ".html", ".htm")
OUTPUT_WRITERS: Mapping[str, Callable[[PooledComparison, AnalysisRun], str | bytes]] = {
    ".csv": _encode_csv,
    ".xlsx": _encode_workbook,
    ".json": _encode_json,
    ".txt": _encode_text,
}
"""Maps each other suffix of `--output` to the function that returns the file's content."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = analysis_options.add_analysis_options(parser)
    group.add_argument(
        "--group", metavar="COLUMN", help="with --describe, --survival or --table-one: compare these groups"
    )
    group.add_argument(
        "--table-one",
        nargs="*",
        metavar="COLUMN",
        help=("Table 1 of these columns, or of all; alone or with an analysis"),
    )
    group.add_argument(
        "--median",
        nargs="*",
        metavar="COLUMN",
        help=("with --table-one: medians of these numbers (default: the skewed ones)"),
    )

    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print every statistic, as a list of rows")
    group.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=f"write the result, by suffix: {', '.join([*DOCUMENT_SUFFIXES, *OUTPUT_WRITERS])}",
    )
    group.add_argument("--rows", action="store_true", help="suppress no small group or cell in OUT")
    options.add_input_options(parser)
    options.add_imputation_options(parser)
    parser.epilog = f"The default is {DEFAULT_IMPUTATION_COUNT} imputed datasets; --m changes it."


def run_command(args: argparse.Namespace) -> None:
    _validate_options(args)
    # Table 1 takes these options without an estimand.
    ignored_options = {} if _count_estimands(args) else {"where": None, "unweighted": None}
    analyses = analysis_options.build_analyses(argparse.Namespace(**vars(args) | ignored_options))
    table, recipe = load_inputs(args, analyses=analyses)
    if args.table_one is not None:
        _build_table_one(args, table, suppress=False)  # rejects an unknown column before the slow steps
    for analysis in analyses:
        analysis.get_columns(table.schema)  # likewise
    trial = analysis_options.run_trial_analysis(args, table, recipe)
    if trial and not analyses and args.table_one is None:  # a trial makes its own imputations
        if args.output:
            manuscript = build_trial_manuscript(table, trial, suppress=not args.rows)
            write_atomically(_render_document(manuscript, args.output), args.output)
        print(_format_trial(trial))
        return
    request = AnalysisRequest(
        table=table,
        recipe=recipe,
        analysis=next(iter(analyses), None),
        **build_sensitivity_fields(args),
        chooses_imputation_count=args.m is None and recipe.m == 1,
    )
    analysis_run = run_analysis(request, output.report_progress)
    result, pooled_comparison = analysis_run.result, analysis_run.pooled_comparison
    other_analyses = compute_other_analyses(analyses[1:], result, output.report_progress)
    reported_analyses = other_analyses
    if pooled_comparison:
        main_analysis = ReportedAnalysis(pooled_comparison, analysis_run.main_sensitivity_curve)
        reported_analyses = [main_analysis, *other_analyses]
    output.print_events(result.events)
    for reported in reported_analyses:
        _print_warnings(reported.pooled_comparison, recipe.method)
    if args.output and args.output.suffix.lower() in DOCUMENT_SUFFIXES:
        manuscript = _build_manuscript(args, result, reported_analyses, trial)
        write_atomically(_render_document(manuscript, args.output), args.output)
    elif args.output:
        write_atomically(_encode_output(args, analysis_run), args.output)
    if args.json:
        assert pooled_comparison is not None  # --json takes exactly one estimand
        _print_as_json(pooled_comparison, analysis_run)
        return
    sections = [] if args.table_one is None else [str(_build_table_one(args, result, suppress=False))]
    if pooled_comparison:
        sections.append(_format_text(pooled_comparison, analysis_run, includes_cautions=False))
    sections += [
        format_as_text(reported.pooled_comparison.pooled, includes_cautions=False)
        for reported in other_analyses
    ]
    print(*sections, *([_format_trial(trial)] if trial else []), sep="\n\n")


def _build_table_one(args: argparse.Namespace, data: Imputation | Table, *, suppress: bool) -> TableOne:
    return table_one(
        data,
        args.table_one or None,
        args.group,
        median=args.median,
        where=args.where,
        weighted=not args.unweighted,
        suppress=suppress,
    )


def _build_manuscript(
    args: argparse.Namespace,
    result: Imputation,
    analyses: list[ReportedAnalysis],
    trial: TrialAnalysis | None,
) -> Manuscript:
    suppress = not args.rows
    if analyses and args.table_one is None:
        baseline = describe_analysis_sample(result, analyses[0].pooled_comparison.analysis, suppress=suppress)
    else:
        baseline = _build_table_one(args, result, suppress=suppress)
    return build_manuscript(
        MethodsParagraph(result), analyses, table_one=baseline, trial=trial, suppress=suppress
    )


def _render_document(manuscript: Manuscript, path: Path) -> str | bytes:
    return render_word(manuscript) if path.suffix.lower() == ".docx" else render_manuscript(manuscript)


def _format_trial(trial: TrialAnalysis) -> str:
    return format_tables_as_text({trial.caption: format_effects(trial.effects)}, [trial.paragraph])


def _encode_output(args: argparse.Namespace, analysis_run: AnalysisRun) -> str | bytes:
    comparison = analysis_run.pooled_comparison
    assert comparison is not None  # a data file takes exactly one estimand
    if not args.rows:
        comparison, _ = suppress_analysis(comparison)
        if SUPPRESSION_NOTE in comparison.pooled.notes:
            output.print_message(f"{args.output.name}: {SUPPRESSION_NOTE} --rows includes them.")
            analysis_run = replace(analysis_run, pooled_comparison=comparison, sensitivity=None)
    return OUTPUT_WRITERS[args.output.suffix.lower()](comparison, analysis_run)


def _count_estimands(args: argparse.Namespace) -> int:
    return sum(getattr(args, name) is not None for name in analysis_options.ESTIMANDS)


def _validate_options(args: argparse.Namespace) -> None:
    has_table_one = args.table_one is not None
    if not (has_table_one or args.trial or _count_estimands(args)):
        raise InvalidParameterError(
            "One of --formula, --survival, --describe, --correlate, --trial or --table-one is required."
        )
    if args.group is not None and not (args.describe or args.survival or has_table_one):
        raise InvalidParameterError("--group requires --describe, --survival or --table-one.")
    if args.median is not None and not has_table_one:
        raise InvalidParameterError("--median requires --table-one.")
    is_text_only = has_table_one or args.trial or _count_estimands(args) > 1
    if args.json and is_text_only:
        raise InvalidParameterError(
            "--json takes exactly one of --formula, --survival, --describe and --correlate, and neither "
            "--table-one nor --trial."
        )
    if args.output:
        suffixes = [*DOCUMENT_SUFFIXES, *(() if is_text_only else OUTPUT_WRITERS)]
        if args.output.suffix.lower() not in suffixes:
            raise InvalidParameterError(
                f"The suffix of --output must be one of {', '.join(suffixes)}; got '{args.output.name}'."
            )
        output.validate_output_path(args.output, args.file, args.recipe)


def _print_warnings(pooled_comparison: PooledComparison, method_name: str) -> None:
    for caution in pooled_comparison.pooled.cautions:
        output.print_message(f"[caution] {caution}")
    for warning in filter(None, [*pooled_comparison.warnings, pooled_comparison.imputation_count_warning]):
        remedy = f" Remedy: {warning.remedy_label}." if warning.remedy_label else ""
        if warning.remedy_recipe and warning.remedy_recipe.method != method_name:
            remedy += f" Use --method {warning.remedy_recipe.method}."
        elif warning.remedy_recipe and warning.remedy_recipe.m != pooled_comparison.pooled.m:
            remedy += f" Use --m {warning.remedy_recipe.m}."
        output.print_message(f"[check] {warning.message}{remedy}")


def _build_rows(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> list[dict[Any, Any]]:
    curves = analysis_run.sensitivity_curves
    rows: list[dict[Any, Any]] = build_estimates_frame(pooled_comparison.pooled).to_dict("records")
    for row in rows:
        if row["term"] in curves:
            row["tipping_points"] = list(map(float, curves[row["term"]].tipping_points))
    return rows


def _print_as_json(pooled_comparison: PooledComparison, analysis_run: AnalysisRun) -> None:
    pooled = pooled_comparison.pooled
    output.print_json(_build_rows(pooled_comparison, analysis_run))
    for caption, table in list(format_tables(pooled).items())[1:]:
        output.print_message(f"{caption}\n{table.to_string(index=False)}")
    for note in pooled.notes:
        output.print_message(note)


def _format_text(
    pooled_comparison: PooledComparison, analysis_run: AnalysisRun, *, includes_cautions: bool
) -> str:
    tables = format_as_text(pooled_comparison.pooled, includes_cautions=includes_cautions)
    curves = [
        f"{curve.verdict}\n{curve.format_table().to_string(index=False)}"
        for curve in analysis_run.sensitivity_curves.values()
    ]
    return "\n\n".join([tables, *curves])
