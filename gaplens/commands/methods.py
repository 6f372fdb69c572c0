"""`gaplens methods`: list the imputation methods, or describe one."""

import argparse
import textwrap
from collections.abc import Iterable
from dataclasses import asdict
from itertools import groupby

from gaplens.commands import output
from imputers.catalog import create_method, methods
from imputers.method import Method

TERM_WIDTH = 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="describe this method in full")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run_command(args: argparse.Namespace) -> None:
    method_classes = [type(create_method(args.name))] if args.name else list(methods().values())
    if args.json:
        output.print_json([_build_json(method) for method in method_classes])
    elif args.name:
        _print_details(method_classes[0])
    else:
        _print_catalog(method_classes)


def _build_json(method: type[Method]) -> dict[str, object]:
    settings = [
        {"name": setting.name, "default": setting.default, "doc": setting.doc}
        for setting in method.settings().values()
    ]
    return {
        "name": method.name,
        "summary": method.get_summary(),
        **asdict(method.about),
        "settings": settings,
    }


def _print_catalog(method_classes: Iterable[type[Method]]) -> None:
    for group, group_methods in groupby(method_classes, key=lambda method: method.about.group):
        print(group)
        for method in group_methods:
            _print_definition(method.name, method.get_summary())
    print("\n'gaplens methods NAME' gives a method's assumptions and settings.")


def _print_details(method: type[Method]) -> None:
    about = method.about
    print(f"{method.name}: {about.title}\n{textwrap.fill(method.get_summary(), output.LINE_WIDTH)}\n")
    _print_definition("Assumes", about.assumes)
    _print_definition("Variance", about.variance)
    _print_definition("Categories", about.categories)
    _print_definition("Use", about.use)
    _print_definition("Source", about.source)
    if method.settings():
        print("\nSettings (--set KEY=VALUE)")
    for setting in method.settings().values():
        _print_definition(setting.name, f"{setting.doc} Default: {setting.default}.")


def _print_definition(term: str, text: str) -> None:
    prefix = f"  {term:<{TERM_WIDTH}} "
    indent = " " * (TERM_WIDTH + 3)
    print(textwrap.fill(text, output.LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent))
