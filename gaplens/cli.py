"""The `gaplens` command. Only the requested subcommand's module is imported, so that --help is fast."""

import argparse
import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any, NoReturn
lazy from importlib.metadata import PackageNotFoundError, version

from gaplens.commands.terminal import terminal, write_text
from imputers.errors import GaplensError
lazy from gaplens.launcher import launch_dashboard

COMMAND_SUMMARIES = {
    "profile": "list each column's kind and missing values, and values that may be missing in disguise",
    "test": "run Little's test of whether values are missing completely at random (MCAR)",
    "impute": "impute the missing values and write the completed data",
    "compare": "score imputation methods on this table and recommend one",
    "pool": "impute, fit a model to each imputed dataset, and pool the estimates",
    "report": "write a self-contained HTML report",
    "methods": "list the imputation methods and their settings",
}


class _TerminationSignal(KeyboardInterrupt):
    """Unwinds the stack as Ctrl-C does, so that temporary files are removed. Its argument is the signal."""


class _VersionAction(argparse.Action):
    """Looks the version up only if it is requested, since that takes longer than the rest of --help."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        try:
            print(f"gaplens {version('gaplens')}")
        except PackageNotFoundError:
            print("gaplens (a checkout that is not installed)")
        parser.exit()


def build_parser(command_name: str | None) -> argparse.ArgumentParser:
    """Build a parser that lists every subcommand, but has the arguments of `command_name` only."""
    parser = argparse.ArgumentParser(
        prog="gaplens",
        description=(
            "Visualise, test and impute the missing values in a table. With no command, opens the dashboard."
        ),
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version and exit")
    parser.add_argument("--port", type=int, default=8501, help="the dashboard's port (default: 8501)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: this machine only)"
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMAND_SUMMARIES.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name == command_name:
            module = import_module(f"gaplens.commands.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, or the dashboard if there is none, and return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(argv[0] if argv else None)
    args = parser.parse_args(argv)
    if args.command and argv[0] != args.command:
        parser.error("--port and --host apply only to the dashboard; omit them before a command")
    try:
        if args.command:
            _run_command(args)
        else:
            launch_dashboard(args.host, args.port)
    except (GaplensError, OSError) as error:
        terminal.print_message(f"gaplens: {error}")
        return 1
    except MemoryError:
        terminal.print_message("gaplens: Out of memory. Lower --m, or impute a directory of partitions.")
        return 1
    except KeyboardInterrupt as interrupt:
        signal_number = interrupt.args[0] if isinstance(interrupt, _TerminationSignal) else signal.SIGINT
        terminal.print_message(f"gaplens: Interrupted by {signal.Signals(signal_number).name}.")
        return 128 + signal_number
    return 0


def _run_command(args: argparse.Namespace) -> None:
    """Standard output is written last, so that neither a closed pipe nor the progress line disturbs it."""
    terminal.is_verbose = getattr(args, "verbose", False)
    with _unwind_on_termination(), terminal.show_progress(), redirect_stdout(io.StringIO()) as results:
        args.run_command(args)
    write_text(sys.stdout, results.getvalue())


@contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """Raise `_TerminationSignal` on SIGTERM and SIGHUP, unless they are ignored, as under nohup."""

    def raise_termination(signal_number: int, _: object) -> NoReturn:
        raise _TerminationSignal(signal_number)

    signal_numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in signal_numbers:
        signal.signal(number, raise_termination)
    try:
        yield
    finally:
        for number in signal_numbers:
            signal.signal(number, signal.SIG_DFL)
