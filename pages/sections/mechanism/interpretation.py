"""What the diagnostics imply about each missingness mechanism."""

import streamlit as st

from imputers.diagnostics.mean_differences import Differences
from imputers.diagnostics.verdict import Conclusion, Verdict
from imputers.formatting import format_names
from pages.components.markdown import escape_markdown


def render_verdict(verdict: Verdict) -> None:
    render_message = (
        st.warning if verdict.conclusion in (Conclusion.REJECTED, Conclusion.IN_DOUBT) else st.info
    )
    render_message(f"**{verdict.headline}** {escape_markdown(verdict.explanation)}")


def render_interpretation(verdict: Verdict, differences: Differences) -> None:
    st.header("What it means for this table")
    mcar_conclusion = f"**{verdict.conclusion.capitalize()}.** {escape_markdown(verdict.explanation)}"
    mar_conclusion = "**A working assumption.** It assumes less than MCAR, so it is the safer one."
    if len(differences.clear):
        associated_names = escape_markdown(format_names(differences.clear.column.unique(), 4))
        mar_conclusion = (
            f"**A working assumption.** Imputation can adjust for the differences in {associated_names}."
        )
    mechanisms = [
        (
            "Missing completely at random (MCAR)",
            "Missingness is unrelated to any value, as with a dropped test tube.",
            mcar_conclusion,
        ),
        (
            "Missing at random (MAR)",
            "Missingness depends only on observed values, as when older people skip a question.",
            mar_conclusion,
        ),
        (
            "Missing not at random (MNAR)",
            "Missingness depends on the missing value, as when high earners withhold their income.",
            "**Cannot be ruled out.** No test distinguishes it from MAR: ask how the data were collected.",
        ),
    ]
    for card, (title, definition, conclusion) in zip(st.columns(3, border=True), mechanisms, strict=True):
        card.markdown(f"**{title}**")
        card.caption(definition)
        card.markdown(conclusion)
    st.markdown(
        "**What to do next.** Impute with a method that uses the other columns, and use multiple imputation "
        "if you will report confidence intervals. If missingness may depend on the missing values, use the "
        "sensitivity analysis on the Analyse page to see how far off the imputed values must be to change "
        "your conclusion."
    )
