"""Applying edits and answers to the table, and helpers for the widgets that make them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import streamlit as st

from imputers.arrays import Mask
from imputers.data.table import Table
from imputers.questions import Answer
from imputers.rule_types import Rule
from imputers.schema import ColumnEdits
from imputers.workflows.loading import answer_questions
from pages.components.job_progress import INLINE_WAIT_SECONDS, is_job_active, submit_update_job
from pages.components.widget_state import get_workspace

type ValueRange = tuple[float | None, float | None]

EDIT_JOB_NAME = "upload.edit"
MAX_COLUMN_OPTIONS = 2000
GRID_ROW_HEIGHT = 33
_PENDING_CHANGES_KEY = "upload.pending_changes"
_EDIT_COUNT_KEY = "upload.edit_count"


def submit_changes(edits: ColumnEdits | None = None, answers: Sequence[Answer] = ()) -> None:
    """Apply column edits and answers to the table in a worker.

    The new job cancels an unfinished one, so it includes that job's changes.
    """
    workspace = get_workspace()
    page_state = workspace.page_state
    pending_edits: dict[str, dict[str, Any]] = {}
    pending_answers: tuple[Answer, ...] = ()
    if is_job_active(EDIT_JOB_NAME):
        pending_edits, pending_answers = page_state[_PENDING_CHANGES_KEY]
    all_edits = pending_edits | {
        name: {**pending_edits.get(name, {}), **fields} for name, fields in (edits or {}).items()
    }
    all_answers = (*pending_answers, *answers)
    page_state[_PENDING_CHANGES_KEY] = all_edits, all_answers
    page_state[_EDIT_COUNT_KEY] = page_state.get(_EDIT_COUNT_KEY, 0) + 1
    initial_rules = workspace.recipe.rules

    def update_workspace(output: tuple[Table, tuple[Rule, ...]]) -> None:
        table, rules = output
        workspace.replace_table(table)
        if rules != initial_rules:
            workspace.update_recipe(rules=rules)

    assert workspace.table is not None
    call = partial(answer_questions, workspace.table, initial_rules, all_answers, all_edits)
    submit_update_job(EDIT_JOB_NAME, "Applying the change", call, update_workspace).wait(INLINE_WAIT_SECONDS)


def build_versioned_key(name: str) -> str:
    """Return a widget key that changes with every edit, accepted or rejected, which resets the widget."""
    workspace = get_workspace()
    return f"upload.{name}.{workspace.table_version[:12]}.{workspace.page_state.get(_EDIT_COUNT_KEY, 0)}"


def build_column_widget_options(table: Table, column_mask: Mask | None = None) -> dict[str, Any]:
    """Return keyword arguments for a column selector. Columns beyond MAX_COLUMN_OPTIONS can be typed."""
    schema = table.schema
    if column_mask is None:
        column_names: Sequence[str] = schema.names
    else:
        column_names = schema.get_names(np.flatnonzero(column_mask)[: MAX_COLUMN_OPTIONS + 1])
    is_truncated = len(column_names) > MAX_COLUMN_OPTIONS
    return {
        "options": column_names[:MAX_COLUMN_OPTIONS],
        "accept_new_options": is_truncated,
        "placeholder": "Select, or type any column's name" if is_truncated else "Select",
    }


def render_range_inputs(key: str, initial_range: ValueRange, min_label: str, max_label: str) -> ValueRange:
    minimum, maximum = (
        container.number_input(
            label, value=value, format="%g", placeholder="No limit", key=build_versioned_key(f"{key}.{label}")
        )
        for container, label, value in zip(st.columns(2), (min_label, max_label), initial_range, strict=True)
    )
    return minimum, maximum


def compute_grid_height(row_count: int, max_visible_rows: int) -> int | Literal["content"]:
    return "content" if row_count <= max_visible_rows else GRID_ROW_HEIGHT * (max_visible_rows + 1)
