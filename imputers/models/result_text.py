"""A pooled result as rounded text: the tables and footnotes that every output shows."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd

from imputers.data.dataframe import make_unique_names
from imputers.formatting import format_count, format_p_value
from imputers.models.grouping import OVERALL_GROUP
from imputers.models.kaplan_meier import KaplanMeierResult
from imputers.models.marginal_means import MarginalMeansResult
from imputers.models.pooling import MAIN_COLUMNS, RATIO_COLUMNS, PooledResult
from imputers.numerics.rubin import FTest

INTERVAL_HEADING = "95% interval"
FMI_HEADING = "Missing information"
AT_RISK_CAPTION = "Numbers at risk"
PARAMETERS_CAPTION = "Other parameters"
ASSUMPTIONS_CAPTION = "Check of proportional hazards"
MAX_DECIMALS = 8
LINE_WIDTH = 110
COMPLETE_CASE_COLUMNS = ["estimate", "std_error", "p_value", "ci_low", "ci_high"]


def format_tables(pooled: PooledResult) -> dict[str, pd.DataFrame]:
    """Return every table of a result by its caption, the main one first. Labels are in the first column."""
    tables = {pooled.title: format_results_table(pooled)}
    if isinstance(pooled, KaplanMeierResult):
        tables["Median survival"] = _format_medians(pooled)
        tables[AT_RISK_CAPTION] = _format_numbers_at_risk(pooled)
    if isinstance(pooled, MarginalMeansResult):
        tables["Contrasts"] = _format_terms(pooled, pooled.contrasts, pooled.ratio_name)
        tables["Analysis of variance (type III)"] = _format_tests(pooled.tests, "Term")
    elif pooled.tests:
        tables["Tests"] = _format_tests(pooled.tests, "Joint test")
    if pooled.parameters:
        rows = [(name, format_rounded(value, abs(value) / 10)) for name, value in pooled.parameters.items()]
        tables[PARAMETERS_CAPTION] = pd.DataFrame(rows, columns=["Parameter", "Estimate"])
    if pooled.assumption_tests:
        tables[ASSUMPTIONS_CAPTION] = _format_tests(pooled.assumption_tests, "Term")
    # A table of terms has the complete cases as a column; a grouped table is too wide for that.
    if (complete_cases := pooled.complete_cases) and _is_grouped(pooled):
        complete_case_table = format_results_table(complete_cases)
        if not complete_case_table.equals(tables[pooled.title]):
            tables[_format_complete_case_heading(complete_cases)] = complete_case_table
    return tables


def format_as_text(pooled: PooledResult, *, includes_cautions: bool = True) -> str:
    """Return the tables and the notes, for a terminal."""
    return format_tables_as_text(format_tables(pooled), _format_notes(pooled, includes_cautions))


def format_tables_as_text(tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    blocks = [f"{caption}\n\n{_align_table(table)}" for caption, table in tables.items()]
    return "\n\n".join(
        [*blocks, *(textwrap.fill(note, LINE_WIDTH, break_on_hyphens=False) for note in notes)]
    )


def format_as_html(pooled: PooledResult) -> str:
    """Return the tables and the notes, for a notebook."""
    return format_tables_as_html(format_tables(pooled), _format_notes(pooled, True))


def format_tables_as_html(tables: Mapping[str, pd.DataFrame], notes: Sequence[str]) -> str:
    blocks = [
        f"<p><b>{escape(caption)}</b></p>{table.to_html(index=False, border=0)}"
        for caption, table in tables.items()
    ]
    return "".join([*blocks, *(f"<p>{escape(note)}</p>" for note in notes)])


def build_estimates_frame(pooled: PooledResult) -> pd.DataFrame:
    """Return the unrounded table with a `term` column, and the complete-case figures beside it."""
    table = pooled.table
    if complete_cases := pooled.complete_cases:
        figures = complete_cases.table.drop(index=list(complete_cases.separated_terms))[COMPLETE_CASE_COLUMNS]
        table = table.join(figures.assign(rows=complete_cases.row_count).add_prefix("complete_case_"))
    return table.rename_axis("term").reset_index()


def _format_notes(pooled: PooledResult, includes_cautions: bool) -> list[str]:
    cautions = [f"Caution: {caution}" for caution in pooled.cautions] if includes_cautions else []
    return [" ".join(format_footnotes(pooled)), *cautions]


def _align_table(table: pd.DataFrame) -> str:
    """Align the labels to the left, and the figures to the right."""
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def _is_grouped(pooled: PooledResult) -> bool:
    table = pooled.table
    return isinstance(pooled, KaplanMeierResult) or (
        "group" in table and (table["group"] != OVERALL_GROUP).any()
    )


def _format_complete_case_heading(complete_cases: PooledResult) -> str:
    return f"Complete cases (n = {complete_cases.row_count:,})"


def format_results_table(pooled: PooledResult) -> pd.DataFrame:
    """Return the main table as rounded text, with the labels in the first column."""
    if isinstance(pooled, KaplanMeierResult):
        return _format_survival_table(pooled)
    if _is_grouped(pooled):
        return _format_grouped_table(pooled)
    if isinstance(pooled, MarginalMeansResult):
        means = _format_terms(pooled, pooled.means, pooled.mean_name if pooled.ratio_name else None)
        return means.drop(columns="p").rename(columns={"Term": "Group", "Estimate": "Mean"})
    table = pooled.table
    formatted = _format_terms(pooled, table, pooled.ratio_name)
    if "sd" in table:
        formatted["p"] = [format_rounded(sd, sd / 10) for sd in table["sd"]]
        formatted = formatted.rename(columns={"p": "SD", "Estimate": "Mean or share"})
    if "n" in table and table["n"].nunique() > 1:
        formatted.insert(1, "Rows", [f"{count:,.0f}" for count in table["n"]])
    return formatted


def _format_terms(pooled: PooledResult, table: pd.DataFrame, ratio_name: str | None) -> pd.DataFrame:
    """Return a row for each term of `table`, with the complete-case estimate beside the pooled one."""

    def format_term(result: PooledResult, term: str) -> tuple[str, str]:
        if term not in result.table.index or term in result.separated_terms:
            return "not estimable", ""
        row = result.table.loc[term]
        if np.isnan(row["estimate"]):
            return "not estimable", ""
        return format_interval(row[RATIO_COLUMNS], is_ratio=True) if ratio_name else _format_estimate(row)

    p_column, p_heading = "p_value", "p"
    if "p_adjusted" in table and (table["p_adjusted"] > table["p_value"]).any():
        p_column, p_heading = "p_adjusted", "Adjusted p"
    records = []
    for term, row in table.iterrows():
        estimate, interval = format_term(pooled, str(term))
        fmi = row["fmi"] * (row["between"] > 0)
        statistics = [format_p_value(row[p_column]), f"{fmi:.0%}"] if interval else ["", ""]
        records.append([pooled.labels[str(term)], estimate, interval, *statistics])
    heading = (ratio_name or "estimate").capitalize()
    formatted = pd.DataFrame(records, columns=["Term", heading, INTERVAL_HEADING, p_heading, FMI_HEADING])
    if complete_cases := pooled.complete_cases:
        formatted[_format_complete_case_heading(complete_cases)] = [
            " ".join(format_term(complete_cases, term)).strip() for term in table.index
        ]
    return formatted


def _format_tests(tests: Mapping[str, FTest], heading: str) -> pd.DataFrame:
    records = [
        [name, "cannot be tested", "", ""]
        if np.isnan(test.statistic)
        else [
            name,
            f"{test.statistic:.2f}",
            f"{test.df1}, {_format_df(test.df2)}",
            format_p_value(test.p_value),
        ]
        for name, test in tests.items()
    ]
    return pd.DataFrame(records, columns=[heading, "F", "Degrees of freedom", "p"])


def format_footnotes(pooled: PooledResult) -> list[str]:
    if isinstance(pooled, KaplanMeierResult):
        legend = "Cells are the percentages without the event, and their differences, with 95% intervals."
    elif _is_grouped(pooled):
        legend = (
            "Cells are means (SD) or percentages, and differences with their 95% intervals; p tests whether "
            "the groups differ."
        )
    else:
        legend = f"{FMI_HEADING} is the fraction of the uncertainty that is due to the missing values."
    size = (
        f"Pooled over {format_count(pooled.m, 'imputed dataset')} of {format_count(pooled.row_count, 'row')}."
    )
    failure = pooled.complete_case_failure
    return [size, *pooled.notes, legend, *([f"No complete-case result: {failure}"] if failure else [])]


def _format_survival_table(pooled: KaplanMeierResult) -> pd.DataFrame:
    table = pooled.table
    columns = [("Survival at", [f"{pooled.duration_name} = {time:g}" for time in table["time"].unique()])]
    for group, rows in table.groupby("group", sort=False):
        columns.append((str(group), [" ".join(_format_estimate(row)).strip() for _, row in rows.iterrows()]))
    return _build_frame(columns)


def _format_medians(pooled: KaplanMeierResult) -> pd.DataFrame:
    def format_time(time: float) -> str:
        return "not reached" if np.isnan(time) else format_rounded(time, time / 10)

    records = [
        [
            str(group),
            f"{row['n']:,.0f}",
            format_number_at_risk(row["events"]),
            format_time(row["median"]),
            ""
            if np.isnan(row["ci_low"])
            else f"({format_time(row['ci_low'])} to {format_time(row['ci_high'])})",
        ]
        for group, row in pooled.medians.iterrows()
    ]
    return pd.DataFrame(records, columns=["Group", "Rows", "Events", "Median", INTERVAL_HEADING])


def format_number_at_risk(count: float) -> str:
    """A suppressed count is NaN."""
    return "—" if np.isnan(count) else f"{count:,.0f}"


def _format_numbers_at_risk(pooled: KaplanMeierResult) -> pd.DataFrame:
    at_risk = pooled.at_risk
    counts = ((f"{time:g}", list(map(format_number_at_risk, at_risk[time]))) for time in at_risk.columns)
    return _build_frame([(pooled.duration_name, at_risk.index.tolist()), *counts])


def _build_frame(columns: list[tuple[str, list[str]]]) -> pd.DataFrame:
    headings, cells = zip(*columns, strict=True)
    return pd.DataFrame(dict(zip(make_unique_names(headings), cells, strict=True)))


def _format_grouped_table(pooled: PooledResult) -> pd.DataFrame:
    """Return a column for each group, one for each difference from the first group, and the joint p-value."""
    table = pooled.table[[*MAIN_COLUMNS, "variable", "row", "group", "share", "n", "group_n", "sd"]]
    overall_rows = table[table["group"] == OVERALL_GROUP]
    columns = [("Variable", overall_rows["row"].tolist())]
    for group, group_rows in table.groupby("group", sort=False):
        rows = [row for _, row in group_rows.iterrows()]
        is_difference = group_rows["n"].isna().all()
        if is_difference:
            columns.append((str(group), [" ".join(_format_estimate(row)).strip() for row in rows]))
        else:
            columns.append(
                (f"{group} (n = {group_rows['group_n'].max():,.0f})", list(map(_format_group_summary, rows)))
            )
    # A category has a row for each level, and its test goes in the first.
    tested_variables = overall_rows["variable"].mask(overall_rows["variable"].duplicated())
    p_values = [
        format_p_value(pooled.tests[name].p_value) if name in pooled.tests else ""
        for name in tested_variables
    ]
    return _build_frame([*columns, ("p", p_values)])


def _format_group_summary(row: pd.Series) -> str:
    """Format a mean with its SD, or a proportion; and its row count, if that is not the group's."""
    sd, size = row["sd"], f"n = {row['n']:,.0f}"
    if np.isnan(sd):
        summary = _format_estimate(row)[0]
    else:
        summary = f"{format_rounded(row['estimate'], sd / 10)} ({format_rounded(sd, sd / 10)})"
    return summary if round(row["n"]) == round(row["group_n"]) else ", ".join(filter(None, [summary, size]))


def _format_estimate(row: pd.Series) -> tuple[str, str]:
    """Format a mean, slope or difference, and its interval. A proportion is formatted as a percentage."""
    values = row[["estimate", "ci_low", "ci_high"]]
    if not row.get("share") or np.isnan(row["estimate"]):
        return format_interval(values)
    estimate, ci_low, ci_high = (f"{100 * value:z.1f}" for value in values)
    return f"{estimate}%", "" if np.isnan(row["ci_low"]) else f"({ci_low} to {ci_high})"


def format_interval(values: pd.Series, *, is_ratio: bool = False) -> tuple[str, str]:
    """Format an estimate and the two bounds of its interval with the same number of decimals."""
    _, ci_low, ci_high = values
    precision, min_decimals = (ci_high - ci_low) / 2, 0
    if is_ratio:
        # A ratio's interval is asymmetric, and its lower bound must not round to 0.
        precision, min_decimals = min(precision, 10 * ci_low), 2
    estimate_text, low_text, high_text = (format_rounded(value, precision, min_decimals) for value in values)
    return estimate_text, f"({low_text} to {high_text})" if low_text else ""


def format_rounded(value: float, precision: float, min_decimals: int = 0) -> str:
    """Format `value` with enough decimals to show two significant digits of `precision`."""
    if np.isnan(value):
        return ""
    decimals = 1 - int(np.floor(np.log10(precision))) if 0 < precision < np.inf else 2
    if decimals > MAX_DECIMALS or abs(value) >= 1e12:
        return f"{value:.3g}"
    return f"{value:z.{max(decimals, min_decimals)}f}"


def _format_df(df: float) -> str:
    return f"{df:.0f}" if df < 10_000 else ">10000"
