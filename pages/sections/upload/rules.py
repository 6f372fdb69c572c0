"""The active rules, the suggested rules, and a form to add one, each with a preview of its effect."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

import imputers
from imputers.data.table import Table
from imputers.questions import AddRule, Answer
from imputers.rule_types import Declaration, Rule
from imputers.rules.preview import Preview, preview_proposals
from imputers.rules.suggestions import Suggestion
from imputers.schema import DetectionKind
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown, format_subtitle, render_warning
from pages.components.widget_state import get_workspace
from pages.sections.upload.declarations import build_versioned_key, compute_grid_height, submit_changes
from pages.sections.upload.rule_forms import get_not_applicable_value, get_proposal, render_rule_form

type Proposal = Rule | Declaration


def render_rules(table: Table) -> None:
    st.caption("Rules deduce the missing values that they can, before any imputation method runs.")
    rules = get_workspace().recipe.rules
    declarations = _list_declarations(table)
    if rules or declarations:
        _render_active_rules(table, rules, declarations)

    suggestions = compute_rule_suggestions(table)
    if suggestions:
        suggestions = [suggestion for suggestion in suggestions if suggestion.proposal not in declarations]
    if suggestions:
        st.markdown("##### Suggested by this table")
        for suggestion in suggestions:
            _render_suggestion(table, suggestion)
    elif suggestions is not None:
        st.caption(f"The table suggests no {'further ' if rules or declarations else ''}rule.")

    st.markdown("##### Add a rule")
    form_area, preview_area = st.columns(2, gap="large")
    with form_area:
        render_rule_form(table)
        # It is always enabled, because a click may commit the text that completes the rule.
        st.button("Add this rule", type="primary", on_click=_add_entered_rule)
    proposal = get_proposal()
    with preview_area:
        if proposal is None:
            st.caption("Complete the rule to preview the cells that it affects.")
        elif proposal in rules or proposal in declarations:
            st.caption("This rule is in use.")
        elif preview := _compute_preview(table, proposal):
            st.markdown(escape_markdown(preview.summary))
            _render_preview_cells(preview)


def compute_rule_suggestions(table: Table) -> list[Suggestion] | None:
    rules = get_workspace().recipe.rules
    return compute_in_worker(
        ("rule_suggestions", rules), "Searching for rules", imputers.suggest_rules, table, rules
    )


def _list_declarations(table: Table) -> list[Declaration]:
    """List the user's formulas, and every condition in effect: a detected one can be given a value too."""
    return [
        Declaration(name, field, expression)
        for field in ("not_applicable", "derived")
        for name, column in (table.user_declarations if field == "derived" else table.schema.declared).items()
        if (expression := getattr(column, field))
    ]


def _render_suggestion(table: Table, suggestion: Suggestion) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(escape_markdown(suggestion.text) + format_subtitle(suggestion.evidence), width="stretch")
        show_cells = st.toggle("Show cells", key=f"upload.show_cells.{suggestion.text}")
        st.button(
            "Use it", key=f"upload.use.{suggestion.text}", on_click=_add_rule, args=(suggestion.proposal,)
        )
    if show_cells and (preview := _compute_preview(table, suggestion.proposal)):
        _render_preview_cells(preview)


def _render_active_rules(table: Table, rules: tuple[Rule, ...], declarations: list[Declaration]) -> None:
    st.markdown("##### Your rules")
    previews = _compute_previews(table, (*rules, *declarations))
    for index, rule in enumerate(rules):
        _render_active_rule(
            f"Rule {index + 1}: {rule}", previews[index] if previews else None, partial(_remove_rule, rule)
        )
    for index, declaration in enumerate(declarations, start=len(rules)):
        _render_active_declaration(table, declaration, previews[index] if previews else None)


def _render_active_declaration(table: Table, declaration: Declaration, preview: Preview | None) -> None:
    column_name = declaration.column
    if declaration.field == "derived":
        _render_active_rule(
            str(declaration), preview, partial(submit_changes, {column_name: {"derived": None}})
        )
        return
    column = table.schema.declared[column_name]
    value, skipped_kinds = column.not_applicable_value, {*column.skip_detection, DetectionKind.NOT_APPLICABLE}
    title = str(declaration) if value is None else f"{declaration}, and is {value} there"
    removal_edits = {
        column_name: {
            "not_applicable": None,
            "not_applicable_value": None,
            "skip_detection": sorted(skipped_kinds),
        }
    }
    with (
        _render_active_rule(title, preview, partial(submit_changes, removal_edits)),
        st.popover("Set a value", type="tertiary"),
        st.form(build_versioned_key(f"not_applicable_value.{column_name}"), border=False),
    ):
        new_value = st.text_input("These cells take the value", value, placeholder="None: they stay empty")
        if st.form_submit_button("Apply"):
            submit_changes(
                {
                    column_name: {
                        "not_applicable": column.not_applicable,
                        "not_applicable_value": new_value or None,
                    }
                }
            )
            st.rerun()


def _render_active_rule(title: str, preview: Preview | None, on_remove: Callable[[], None]) -> Any:
    """Render a rule's row, and return a container for additional controls."""
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        badge = " :orange-badge[Check it]" if preview and preview.cautions else ""
        subtitle = format_subtitle(preview.summary) if preview else ""
        st.markdown(f":green[:material/check:] {escape_markdown(title)}{badge}{subtitle}", width="stretch")
        if preview and (preview.count or preview.cautions):
            with st.popover("Show cells", type="tertiary"), st.container(width=560):
                _render_preview_cells(preview)
        control_area = st.container(width="content")
        # After an immediate removal, the second click of a double-click would land on the next rule.
        with st.popover("Remove", type="tertiary", key=f"upload.remove_prompt.{title}"):
            st.button("Remove this rule", key=f"upload.remove.{title}", on_click=on_remove, type="primary")
    return control_area


def _compute_previews(table: Table, proposals: tuple[Proposal, ...]) -> list[Preview] | None:
    return compute_in_worker(
        ("rule_previews", proposals), "Previewing the rule", preview_proposals, table, proposals
    )


def _compute_preview(table: Table, proposal: Proposal) -> Preview | None:
    preceding_rules = () if isinstance(proposal, Declaration) else get_workspace().recipe.rules
    previews = _compute_previews(table, (*preceding_rules, proposal))
    return previews[-1] if previews else None


def _render_preview_cells(preview: Preview) -> None:
    for caution in preview.cautions:
        render_warning(caution)
    if preview.count:
        st.dataframe(
            preview.cells.rename(columns=str.capitalize),
            hide_index=True,
            height=compute_grid_height(len(preview.cells), max_visible_rows=6),
        )


def _remove_rule(rule: Rule) -> None:
    workspace = get_workspace()
    workspace.update_recipe(rules=[other for other in workspace.recipe.rules if other != rule])


def _add_entered_rule() -> None:
    if proposal := get_proposal():
        _add_rule(proposal, get_not_applicable_value())
    else:
        st.toast("Complete the rule first.")


def _add_rule(proposal: Proposal, not_applicable_value: str | None = None) -> None:
    if isinstance(proposal, Declaration):
        fields: dict[str, str | None] = {proposal.field: proposal.text}
        if proposal.field == "not_applicable":
            fields["not_applicable_value"] = not_applicable_value
        submit_changes({proposal.column: fields})
    else:
        submit_changes(answers=[Answer("accept", "Use it", (AddRule(proposal),))])
