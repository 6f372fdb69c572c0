"""The forms of regressions: the outcome, the model and the terms, with no formula to type."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, islice

import streamlit as st

from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.models.formula import Formula, compose_formula, parse_formula
from imputers.models.marginal_means import ADJUSTMENTS, MARGINAL_MEAN_FAMILIES, MarginalMeans
from imputers.models.regression import Regression
from imputers.models.regression_models import MODELS
from imputers.schema import Structure
from pages.components.cached_summaries import get_column_options
from pages.components.markdown import escape_markdown
from pages.components.widget_state import get_widget_value, render_persistent_widget, set_widget_value
from pages.sections.analyse.shared_inputs import render_structure_selector, render_survival_outcome

MODEL_LABELS = {
    "gaussian": "Linear (a measurement)",
    "gaussian clustered": "Linear mixed (clusters or repeats)",
    "binomial": "Logistic (yes or no)",
    "binomial clustered": "Logistic GEE (clusters or repeats)",
    "poisson": "Poisson (a count)",
    "poisson clustered": "Poisson GEE (clusters or repeats)",
    "negative_binomial": "Negative binomial (a count)",
    "ordinal": "Ordinal (ordered levels)",
    "multinomial": "Multinomial (unordered levels)",
    "cox": "Cox (time to an event)",
}
"""Each key is a family, with a suffix if the model has a term for the clusters."""
CLUSTERED_SUFFIX = " clustered"
MODEL_KEY = "analyse.model"
CHOSEN_MODEL_KEY = "analyse.chosen_model"
"""The model that the user chose since they last chose an outcome, as opposed to a default."""
FORMULA_KEY = "analyse.formula"
MAX_INTERACTION_OPTIONS = 300
REFERENCE_SELECTORS_PER_ROW = 3


@dataclass(frozen=True, kw_only=True)
class _ModelSelection:
    """What the inputs above the predictors specify."""

    outcome: str | None
    family: str
    event_level: str | None = None
    references: dict[str, str] = field(default_factory=dict)
    duration: str | None = None
    is_clustered: bool = False


def render_regression_form(table: Table, column_names: list[str]) -> Regression | None:
    selection = _render_outcome_inputs(table, column_names, list(MODELS))
    return _render_terms(table, column_names, selection, FORMULA_KEY)


def render_cox_form(table: Table, column_names: list[str]) -> Regression | None:
    duration, event, event_level = render_survival_outcome(table, column_names)
    outcome = None if duration is None else event
    selection = _ModelSelection(outcome=outcome, family="cox", event_level=event_level, duration=duration)
    return _render_terms(table, column_names, selection, "analyse.cox_formula")


def render_marginal_means_form(table: Table, column_names: list[str]) -> MarginalMeans | None:
    selection = _render_outcome_inputs(table, column_names, list(MARGINAL_MEAN_FAMILIES))
    if (regression := _render_terms(table, column_names, selection, FORMULA_KEY)) is None:
        return None
    try:
        variables = parse_formula(regression.formula, table.schema).variables
    except InvalidParameterError as error:
        st.error(escape_markdown(str(error)))
        return None
    predictors = dict.fromkeys(
        table.schema.names[index] for variable in variables for index in variable.columns
    )
    options = [name for name in predictors if get_column_options(table, name).is_groupable]
    left, right = st.columns([2, 1])
    group_names = render_persistent_widget(
        left.multiselect,
        "Means by",
        options,
        key="analyse.means_by",
        placeholder=options[0] if options else "Add a category to the predictors",
        help="The first column's levels are compared, within each level of any others.",
    )
    adjustment = render_persistent_widget(
        right.selectbox,
        "Multiplicity adjustment",
        list(ADJUSTMENTS),
        key="analyse.adjustment",
        format_func=str.capitalize,
        help="Keeps the chance of any false positive among the pairwise contrasts at 5%.",
    )
    if not options:
        return None
    return MarginalMeans(regression.formula, group_names or options[0], regression.family, adjustment)


def _parse_typed_formula(table: Table) -> Formula | None:
    try:
        return parse_formula(get_widget_value(FORMULA_KEY) or "", table.schema)
    except InvalidParameterError:
        return None  # the analysis reports the error


def _list_models(table: Table, outcome: str | None, families: list[str]) -> tuple[list[str], str]:
    """Return the models to offer, and the default. A typed formula replaces `outcome`."""
    if not (get_widget_value(FORMULA_KEY) or "").strip():
        suitable = get_column_options(table, outcome).families if outcome else tuple(families)
        models = [
            model
            for family in suitable
            for model in (family, family + CLUSTERED_SUFFIX)
            if family in families and family != "cox" and model in MODEL_LABELS
        ]
        return models, models[0]
    formula, suitable = _parse_typed_formula(table), ()
    if formula and formula.event and "cox" in families:
        return ["cox"], "cox"
    if formula and formula.outcome.is_raw_column:
        suitable = get_column_options(table, formula.outcome.name).families
    elif formula and formula.outcome.is_condition:
        suitable = ("binomial",)
    models = [family for family in families if family != "cox"]
    return models, next((family for family in suitable if family in models), models[0])


def _render_outcome_inputs(table: Table, column_names: list[str], families: list[str]) -> _ModelSelection:
    left, middle, right = st.columns(3)
    is_typed = bool((get_widget_value(FORMULA_KEY) or "").strip())
    outcome = render_persistent_widget(
        left.selectbox,
        "Outcome",
        column_names,
        key="analyse.outcome",
        index=None,
        placeholder="The column to explain",
        disabled=is_typed,
        on_change=set_widget_value,
        args=(CHOSEN_MODEL_KEY, None),
    )
    models, default_model = _list_models(table, outcome, families)
    chosen_model = get_widget_value(CHOSEN_MODEL_KEY) or default_model
    candidates = (chosen_model, chosen_model.removesuffix(CLUSTERED_SUFFIX), default_model)
    set_widget_value(MODEL_KEY, next(model for model in candidates if model in models))
    model = render_persistent_widget(
        middle.selectbox,
        "Model",
        models,
        key=MODEL_KEY,
        format_func=MODEL_LABELS.get,
        on_change=lambda: set_widget_value(CHOSEN_MODEL_KEY, get_widget_value(MODEL_KEY)),
        help=(
            "A mixed model gives each cluster its own intercept or slope. GEE (generalised estimating "
            "equations) estimates the average effect over the clusters."
        ),
    )
    family = model.removesuffix(CLUSTERED_SUFFIX)
    selection = _ModelSelection(outcome=outcome, family=family, is_clustered=model != family)
    if outcome is None or is_typed:
        return selection
    options = get_column_options(table, outcome)
    if family == "multinomial":
        levels = options.levels or options.values
        reference = render_persistent_widget(
            right.selectbox,
            "Reference level",
            levels,
            key=f"analyse.baseline.{outcome}",
            format_func=partial(table.schema.describe_level, outcome),
            index=levels.index(options.reference or levels[0]),
            help="Each other level of the outcome is compared with this one.",
        )
        return replace(selection, references={outcome: reference})
    if family != "binomial" or not options.levels:
        return selection
    event_level = render_persistent_widget(
        right.selectbox,
        "Event (counts as yes)",
        options.levels,
        key=f"analyse.event.{outcome}",
        format_func=partial(table.schema.describe_level, outcome),
        index=len(options.levels) - 1,
    )
    is_default_level = options.levels[1:] == (event_level,)
    return selection if is_default_level else replace(selection, event_level=event_level)


def _render_terms(
    table: Table, column_names: list[str], selection: _ModelSelection, formula_key: str
) -> Regression | None:
    is_typed = bool((get_widget_value(formula_key) or "").strip())
    selected_names = render_persistent_widget(
        st.multiselect,
        "Predictors",
        column_names,
        key="analyse.predictors",
        placeholder="The columns that may explain it",
        disabled=is_typed,
    )
    predictors = [name for name in selected_names if name not in (selection.outcome, selection.duration)]
    groups, random_slopes = (
        _render_clusters(table, selection, predictors) if selection.is_clustered else ([], [])
    )
    strata = []
    if selection.duration is not None:
        strata = render_persistent_widget(
            st.multiselect,
            "Strata",
            [name for name in table.schema.names if name not in (selection.outcome, selection.duration)],
            key="analyse.strata",
            placeholder="None",
            disabled=is_typed,
            help=(
                "Each stratum has its own baseline hazard. Use it for a category whose hazards are not "
                "proportional."
            ),
        )
        predictors = [name for name in predictors if name not in strata]

    with st.expander("Reference levels, squares, interactions, or a formula"):
        reference_levels = _render_reference_levels(table, predictors)
        squares, interactions = _render_nonlinear_terms(table, predictors)
        joint_terms = render_persistent_widget(
            st.multiselect,
            "Test together",
            predictors,
            key="analyse.joint",
            help=(
                "One joint test of whether any of them matters. A category's levels are always tested "
                "jointly."
            ),
        )
        composed_formula = ""
        if selection.outcome is not None and (groups if selection.is_clustered else predictors):
            composed_formula = compose_formula(
                table.schema,
                selection.outcome,
                predictors,
                event=selection.event_level,
                references=reference_levels | selection.references,
                squares=squares,
                interactions=interactions,
                duration=selection.duration,
                strata=strata,
                groups=groups,
                random_slopes=random_slopes,
            )
        typed_formula = render_persistent_widget(
            st.text_input,
            "Or type a formula",
            key=formula_key,
            placeholder=composed_formula
            or ("Surv(years, died) ~ x" if selection.family == "cox" else "y ~ x + z"),
            help=(
                "Replaces the outcome and the predictors. Join columns with + or *. Also: log(x), I(x^2), "
                "C(x), offset(log(t)), (1 + x | school), Surv(years, died), strata(sex)."
            ),
        ).strip()

    if typed_formula:
        st.caption(f"Fitting the typed formula: {escape_markdown(typed_formula)}")
        return Regression(typed_formula, selection.family)
    if not composed_formula:
        required = "the clusters" if selection.is_clustered else "at least one predictor"
        st.caption(f"Select an outcome and {required}, and the pooled result appears below.")
        return None
    return Regression(composed_formula, selection.family, joint=joint_terms)


def _render_clusters(
    table: Table, selection: _ModelSelection, predictors: list[str]
) -> tuple[list[str], list[str]]:
    """Return the nested grouping columns, outermost first, and the predictors that get a random slope."""
    names, (left, right) = table.schema.names, st.columns(2)
    if selection.family != "gaussian":
        group = render_structure_selector(left, "Clusters", table, list(names), Structure.CLUSTER)
        return [] if group is None else [group], []
    groups = render_persistent_widget(
        left.multiselect,
        "Random intercept for each",
        names,
        key="analyse.groups",
        default=table.schema.get_names(table.structure.cluster_columns),
        max_selections=3,
        placeholder="A school, a patient",
        help="The column that identifies the clusters. For nested clusters, select the outermost first.",
    )
    random_slopes = render_persistent_widget(
        right.multiselect,
        "Random slopes",
        predictors,
        key="analyse.random_slopes",
        placeholder="None",
        help="Allows a predictor's effect to differ between the innermost clusters.",
    )
    return groups, random_slopes


def _render_reference_levels(table: Table, predictors: list[str]) -> dict[str, str]:
    """Return the reference level of each predictor whose coding is not the default one."""
    all_options = {name: get_column_options(table, name) for name in predictors}
    coded_names = [
        name for name, options in all_options.items() if len(options.values) > 2 and not options.levels
    ]
    if coded_names:
        coded_names = render_persistent_widget(
            st.multiselect,
            "Treat as categories",
            coded_names,
            key="analyse.categories",
            placeholder="None: each number gets one slope",
            help="For a number that is a code, such as a visit or a site.",
        )
    options_by_name = {
        name: options for name, options in all_options.items() if options.levels or name in coded_names
    }
    containers = st.columns(REFERENCE_SELECTORS_PER_ROW) if options_by_name else []
    reference_levels = {}
    for index, (name, options) in enumerate(options_by_name.items()):
        levels = options.levels or options.values
        level = render_persistent_widget(
            containers[index % REFERENCE_SELECTORS_PER_ROW].selectbox,
            f"Reference level of {escape_markdown(name)}",
            levels,
            key=f"analyse.reference.{name}",
            format_func=partial(table.schema.describe_level, name),
            index=levels.index(options.reference or levels[0]),
        )
        if level != levels[0] or name in coded_names:
            reference_levels[name] = level
    return reference_levels


def _render_nonlinear_terms(table: Table, predictors: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the predictors to square and the pairs that interact."""
    left, right = st.columns(2)
    continuous_names = [
        name for name in predictors if "binomial" not in get_column_options(table, name).families
    ]
    squares = render_persistent_widget(
        left.multiselect,
        "Squares",
        continuous_names,
        key="analyse.squares",
        help="Allows a curved relationship.",
    )
    pairs_by_label = {
        " × ".join(pair): pair for pair in islice(combinations(predictors, 2), MAX_INTERACTION_OPTIONS)
    }
    interaction_labels = render_persistent_widget(
        right.multiselect,
        "Interactions",
        list(pairs_by_label),
        key="analyse.interactions",
        help="Allows the effect of one column to depend on another.",
    )
    return squares, [pairs_by_label[label] for label in interaction_labels]
