"""Groups of command-line options that several subcommands share."""

import argparse
from pathlib import Path
from typing import Any

from imputers.partitioned.dataset import DEFAULT_SAMPLE_SIZE
from imputers.schema import DetectionKind, Kind, Role, Structure

DECLARATION_HELP = {
    "kind": f"declare a column's kind: {', '.join(Kind)}",
    "role": f"declare a column's role: {', '.join(Role)}",
    "structure": f"declare a column's part in the study design: {', '.join(Structure)}",
    "derived": "declare the formula that computes a column, as in bmi='wgt / (hgt / 100)^2'",
    "not_applicable": "declare when a column does not apply, as in pregnant='sex == \"male\"'",
    "bounds": "keep a column's imputed values within LOW:HIGH; either may be omitted",
}
"""The fields of `Column` that have an option of the same name."""
ACCUMULATING_DECLARATION_HELP = {
    "missing": "treat this value as missing in this column",
    "keep": "treat this value as observed in this column, although it looks like a missing-value code",
    "skip_detection": "turn one kind of detection off for this column; see --detect",
}
"""Likewise, for the fields that hold several values."""
BY_HELP = "impute each group of this column separately"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Add FILE, --recipe, the read options and the column declarations."""
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV, Excel, Parquet, JSON Lines, SPSS, Stata or SAS"
    )
    parser.add_argument(
        "--recipe", type=Path, metavar="R.json", help="start from a recipe; other options override it"
    )
    parser.add_argument(
        "--detect",
        type=_parse_detection_kinds,
        metavar="A,B",
        help=f"what to detect and act on: none, or any of {', '.join(DetectionKind)} (default: all)",
    )
    parser.add_argument(
        "--rule", action="append", default=[], metavar="JSON", help="add a rule, as a question prints it"
    )
    parser.add_argument("--verbose", action="store_true", help="print every event, not a summary")

    group = parser.add_argument_group("read options (detected from the file unless given)")
    group.add_argument("--encoding", help="such as utf-8 or cp1252")
    group.add_argument("--separator", help="such as ';', tab or whitespace")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument("--header-row", type=int, metavar="N", help="the line of the column names; 0 for none")
    group.add_argument(
        "--label-rows", type=int, metavar="N", help="the number of rows of units or labels under the header"
    )
    group.add_argument("--dates", choices=["day-first", "month-first"], help="how to read 03/04/2025")
    group.add_argument("--sheet", help="the sheet of a workbook")
    group.add_argument(
        "--empty-rows", choices=["keep", "skip"], help="whether an empty row is a record of missing values"
    )

    group = parser.add_argument_group("column declarations (each may be repeated)")
    repeatable: dict[str, Any] = {
        "action": "append",
        "default": [],
        "type": _validate_assignment,
        "metavar": "COLUMN=VALUE",
    }
    for field, help_text in (ACCUMULATING_DECLARATION_HELP | DECLARATION_HELP).items():
        group.add_argument(f"--{field.replace('_', '-')}", help=help_text, **repeatable)


def add_imputation_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("imputation")
    group.add_argument("--method", metavar="NAME", help="see 'gaplens methods' (default: auto)")
    group.add_argument(
        "--set",
        action="append",
        default=[],
        type=_validate_assignment,
        metavar="KEY=VALUE",
        help="a setting of the method",
    )
    group.add_argument("--m", type=int, metavar="N", help="the number of imputed datasets")
    group.add_argument("--seed", type=int, metavar="N", help="the random seed (default: 0)")
    group.add_argument(
        "--iterations", type=int, metavar="N", help="chained-equation iterations (default: until converged)"
    )
    group.add_argument("--by", action="append", metavar="COLUMN", help=BY_HELP)
    group.add_argument(
        "--plausible",
        action=argparse.BooleanOptionalAction,
        help="round and clip imputed values to what the column can hold (default: yes)",
    )
    group.add_argument(
        "--constrained",
        action=argparse.BooleanOptionalAction,
        help="draw imputed values under bounds, censoring limits and observed totals (default: yes)",
    )
    group.add_argument(
        "--absent-rows",
        choices=["add", "ignore"],
        help=(
            "whether to add a row for each missed visit or skipped time step (default: add if --m exceeds 1)"
        ),
    )


def add_dask_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "when FILE is a directory of Parquet or CSV partitions (needs the dask extra)"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler (default: workers on this machine)"
    )
    group.add_argument(
        "--workers",
        type=_parse_positive_integer,
        metavar="N",
        help="the number of local workers (default: one per core)",
    )
    group.add_argument(
        "--worker-memory", default="auto", metavar="SIZE", help="each local worker's limit, such as 2GB"
    )
    group.add_argument(
        "--sample",
        type=_parse_positive_integer,
        default=DEFAULT_SAMPLE_SIZE,
        metavar="ROWS",
        help="the number of rows to fit on (default: %(default)s)",
    )


def _validate_assignment(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE; got '{text}'")
    return text


def _parse_detection_kinds(text: str) -> tuple[str, ...]:
    if text == "all":
        return tuple(DetectionKind)
    return () if text in ("none", "") else tuple(kind.strip().replace("-", "_") for kind in text.split(","))


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer; got '{text}'")
    return int(text)
