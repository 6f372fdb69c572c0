"""Runs every method on every table in some directories, and checks the invariants of each result.

    python -m benchmarks.sweep DIRECTORY...

Prints each GaplensError, each failure, and each method's slowest table. Exits with 1 after any failure.
"""

import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import imputers
from benchmarks.options import create_parser, parse_name_list
from imputers.data.table import Table
from imputers.events import Topic
from imputers.method import Group
from imputers.result import Imputation

TABLE_SUFFIXES = (".csv", ".sav", ".dta", ".xpt", ".sas7bdat")
MODEL_BASED_GROUPS = (Group.RECOMMENDED, Group.REGRESSION, Group.DONORS, Group.TREES, Group.JOINT)


def read_tables(directories: Iterable[Path]) -> dict[str, Table]:
    paths = (path for directory in directories for path in directory.rglob("*"))
    return {path.name: imputers.read(path) for path in sorted(paths) if path.suffix in TABLE_SUFFIXES}


def check_invariants(table: Table, method: str, **settings: Any) -> None:
    """Impute `table`. A GaplensError is an acceptable outcome; any other exception is a bug."""
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = imputers.impute(table, method, **settings)
    values, observed_mask = result.get_completed_values(), ~np.isnan(result.original_values)
    assert np.array_equal(values[observed_mask], result.original_values[observed_mask]), (
        "an observed value changed"
    )
    assert not np.isinf(result.imputed_values).any(), "an imputed value is infinite"

    has_missing = np.isnan(values).any(axis=0)[result.retained_columns]
    incomplete_columns = set(result.schema.get_names(result.retained_columns[has_missing]))
    explained_columns = {event.column for event in result.get_events(Topic.LEFT_EMPTY)}
    assert incomplete_columns <= explained_columns, "a value is still missing, and no event explains it"

    if imputers.methods()[method].about.group in MODEL_BASED_GROUPS:
        _check_constant_imputations(result, values, observed_mask)


def _check_constant_imputations(result: Imputation, values: np.ndarray, observed_mask: np.ndarray) -> None:
    """A model that imputes a constant for a continuous column has fallen back, and must say so."""
    event_columns = {event.column for event in result.events}
    for column_index in np.flatnonzero(result.schema.is_numeric):
        column, name = values[:, column_index], result.schema.names[column_index]
        imputed_values = column[~observed_mask[:, column_index]]
        if len(imputed_values) >= 10 and np.ptp(imputed_values) == 0 and len(np.unique(column)) > 10:
            assert event_columns & {name, None}, (
                f"{name} was imputed with a constant, and no event explains it"
            )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("directories", type=Path, nargs="+", metavar="DIRECTORY")
    parser.add_argument("--methods", type=parse_name_list, default=list(imputers.methods()))
    args = parser.parse_args()
    tables, failure_count = read_tables(args.directories), 0
    for method in args.methods[:1] if args.quick else args.methods:
        cpu_seconds = {}
        for name, table in tables.items():
            start_time = time.process_time()
            try:
                check_invariants(table, method)
            except imputers.GaplensError as error:
                print(f"  {method} rejects {name}: {error}")
            except Exception as error:
                failure_count += 1
                print(f"  FAILURE in {method} on {name}: {error!r}")
            cpu_seconds[name] = time.process_time() - start_time
        slowest = max(cpu_seconds, key=cpu_seconds.__getitem__)
        print(
            f"{method}: {len(tables)} tables, slowest {slowest}, {cpu_seconds[slowest]:.1f} CPU s", flush=True
        )
    raise SystemExit(failure_count > 0)


if __name__ == "__main__":
    main()
