"""Command-line parsing and Markdown output that the benchmarks share."""

import argparse


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a smoke test on tiny inputs")
    return parser


def parse_name_list(text: str) -> list[str]:
    return text.split(",")


def format_table_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def print_table_row(*cells: object) -> None:
    print(format_table_row(*cells), flush=True)


def print_table_header(*headings: str) -> None:
    print_table_row(*headings)
    print("|---" * len(headings) + "|")
