"""Summaries that several pages need, cached per table version."""

import numpy as np

from imputers.analysis.fairness import get_group_columns
from imputers.data.absent_rows import find_absent_rows
from imputers.data.table import Table
from imputers.diagnostics.patterns import Missingness, missingness
from imputers.models import column_options
from imputers.profiling.column_profile import Profile, profile
from imputers.schema import Kind
from pages.components.job_progress import compute_in_worker
from pages.components.widget_state import get_workspace

PROFILE_KEY = "profile"


def count_missing_values(table: Table) -> int:
    return get_workspace().get_or_compute("missing_count", lambda: int(table.missing.sum()))


def count_absent_rows(table: Table) -> int:
    return get_workspace().get_or_compute("absent_row_count", lambda: len(find_absent_rows(table)))


def has_cells_to_impute(table: Table) -> bool:
    return bool(count_missing_values(table) or count_absent_rows(table))


def get_incomplete_column_names(table: Table) -> list[str]:
    """Return the columns with missing values, in descending order of missing count."""
    return get_workspace().get_or_compute(
        "incomplete_columns", lambda: table.schema.get_names(table.get_incomplete_columns())
    )


def get_comparable_column_names(table: Table) -> list[str]:
    """Return the numeric and categorical columns."""
    schema = table.schema
    return get_workspace().get_or_compute(
        "comparable_columns",
        lambda: schema.get_names(np.flatnonzero(schema.is_categorical | (schema.kinds == Kind.NUMBER))),
    )


def get_group_column_names(table: Table) -> list[str]:
    return get_workspace().get_or_compute("group_columns", lambda: get_group_columns(table))


def get_missingness(table: Table) -> Missingness:
    return get_workspace().get_or_compute("missingness", lambda: missingness(table))


def get_column_options(table: Table, column_name: str) -> column_options.ColumnOptions:
    return get_workspace().get_or_compute(
        ("column_options", column_name), lambda: column_options.get_column_options(table, column_name)
    )


def compute_profile(table: Table) -> Profile | None:
    """Return the table's profile, or render a progress bar and return None while a worker computes it."""
    return compute_in_worker(PROFILE_KEY, "Profiling the columns", profile, table)
