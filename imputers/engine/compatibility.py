"""Decides whether a result's imputations suit an analysis, and makes ones that do."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec
import numpy as np

from imputers.catalog import create_method
from imputers.catalog._model_terms import (
    expand_derived_columns,
    find_missing_slopes,
    find_missing_terms,
    has_same_response,
)
from imputers.data.table import Table
from imputers.errors import GaplensError
from imputers.events.compatibility import (
    AnalysisEvent,
    CompatibilityFailed,
    ImputedForAnalysis,
    ImputedForOtherModel,
    TermsOmitted,
)
from imputers.method import Method
from imputers.recipe import Recipe, Step
from imputers.result import Imputation
from imputers.schema import Column, Schema, Structure
lazy from imputers.engine.analysis_terms import resolve_analysis
lazy from imputers.models.formula import format_term, parse_formula
lazy from imputers.models.kaplan_meier import KaplanMeier
lazy from imputers.models.pooling import Analysis

MAX_CACHED_RESULTS = 4

type Runner = Callable[[Table, Recipe], Imputation]


def make_compatible(
    run: Runner, result: Imputation, analysis: Analysis, *, is_repeat: bool = True
) -> Imputation:
    """Return `result` if it suits `analysis`, or else the result of `run` with a recipe that does."""
    if result.unpoolable_reason or not result.imputed_count:
        return result
    analysis = resolve_analysis(result, analysis)
    regression = analysis.regression
    omitted_terms = find_omitted_terms(result, analysis)
    declarations, omitted_columns = _declare_omitted_predictors(result, analysis)
    survival_columns = find_survival_columns(result.schema, analysis)
    recipe = _bind_steps(result, analysis, is_nonlinear=bool(omitted_terms or survival_columns))
    if any(method.is_default for method in _get_column_methods(result, analysis).values()):
        for name, structure in survival_columns.items():
            # Every model then has the cumulative hazard among its predictors.
            if structure and not len(result.schema.get_structure_columns(structure)):
                declaration = declarations.get(name, recipe.columns.get(name, Column()))
                declarations[name] = msgspec.structs.replace(declaration, structure=structure)
    previous_formula = next(iter(_get_formulas(result.recipe)), None)
    if recipe is result.recipe and not declarations:
        if omitted_terms:
            return _append_event(result, TermsOmitted(omitted_terms))
        if previous_formula not in (None, regression and regression.formula):
            return _append_event(result, ImputedForOtherModel(str(previous_formula)))
        return result

    recipe = recipe.replace(columns=recipe.columns | declarations, record=result.recipe.record)
    cache, key = result.compatible_results, _compute_cache_key(recipe)
    if key not in cache:
        outcome_names = [f"Surv({', '.join(survival_columns)})"] if survival_columns else []
        omitted_names = (*outcome_names, *omitted_terms, *omitted_columns)
        event = ImputedForAnalysis(omitted_names, previous_formula, is_repeat)
        try:
            compatible = run(result.table, recipe)
        except GaplensError as error:
            return _append_event(result, CompatibilityFailed(str(error)))
        # A column with a method that the user named may still lack the terms.
        remaining_terms = find_omitted_terms(compatible, analysis)
        remaining_events = (TermsOmitted(remaining_terms),) if remaining_terms else ()
        if len(cache) >= MAX_CACHED_RESULTS:
            del cache[next(iter(cache))]
        cache[key] = replace(compatible, events=(*compatible.events, event, *remaining_events))
    return cache[key]


def restore_cache(result: Imputation, compatible_results: Iterable[Imputation]) -> None:
    """Give `result` what `for_analysis` made from a copy of it, as in another process."""
    result.compatible_results.update(
        {_compute_cache_key(other.recipe): other for other in compatible_results}
    )


def _compute_cache_key(recipe: Recipe) -> str:
    return msgspec.structs.replace(recipe, record=None, detected=None).to_json()


def has_nonlinear_model(schema: Schema, analysis: Analysis) -> bool:
    """Whether `analysis` has a survival outcome or a nonlinear term, which default imputations lack."""
    regression = analysis.regression
    has_terms = regression is not None and find_missing_terms(parse_formula(regression.formula, schema), None)
    return bool(has_terms or find_survival_columns(schema, analysis))


def find_omitted_terms(result: Imputation, analysis: Analysis) -> tuple[str, ...]:
    """Return the nonlinear terms and random slopes of `analysis` that an imputed column's model lacks."""
    if (regression := analysis.regression) is None:
        return ()
    schema, methods = result.schema, _get_column_methods(result, analysis)
    formula, names = parse_formula(regression.formula, schema), list[str]()
    for text in dict.fromkeys(method.analysis_formula for method in methods.values()):
        other = parse_formula(text, schema) if text else None
        # Any imputed column matters: even a term of complete columns belongs among its predictors.
        names += map(format_term, find_missing_terms(formula, other))
        for term, group_column in find_missing_slopes(formula, other):
            inputs = expand_derived_columns((column for part in term for column in part.columns), schema)
            if any(methods[column].analysis_formula == text for column in inputs & methods.keys()):
                names.append(f"({format_term(term)} | {schema.names[group_column]})")
    return tuple(dict.fromkeys(names))


def find_survival_columns(schema: Schema, analysis: Analysis) -> dict[str, Structure | None]:
    """Return the names of a survival outcome's two parts, with their structure if both are columns."""
    if isinstance(analysis, KaplanMeier):
        formula = analysis.parse_outcome(schema)
    elif analysis.regression:
        formula = parse_formula(analysis.regression.formula, schema)
    else:
        return {}
    if not formula.event:
        return {}
    if formula.outcome.is_raw_column and formula.event.is_raw_column:
        return {formula.outcome.name: Structure.DURATION, formula.event.name: Structure.EVENT}
    return dict.fromkeys([formula.outcome.name, formula.event.name])


def _get_column_methods(result: Imputation, analysis: Analysis) -> dict[int, Method]:
    """Return the recipe's method for each imputed column that `analysis` reads, directly or by a formula."""
    schema = result.schema
    steps = {
        column: result.recipe.get_step(schema.names[column])
        for column in sorted(expand_derived_columns(analysis.get_columns(schema), schema))
        if schema.names[column] in result.methods
        and not np.isnan(result.imputed_values[0, result.missing_index.get_slice(column)]).all()
    }
    for column in steps:
        # A method that imputes along the rows takes no formula, even when `auto` delegates to it.
        if create_method(delegate_name := result.methods[schema.names[column]]).follows_row_order:
            steps[column] = Step(delegate_name)
    return {column: create_method(step.method, step.params) for column, step in steps.items()}


def _is_suited(method: Method, analysis: Analysis, schema: Schema) -> bool:
    """Whether `method` has the formula of a model that contains `analysis`."""
    if method.analysis_formula is None:
        return False
    formula = parse_formula(method.analysis_formula, schema)
    if (regression := analysis.regression) is None:
        # An outcome such as `health == "Poor"` hides the other levels' relations from the imputation.
        return formula.outcome.is_raw_column
    analysis_formula = parse_formula(regression.formula, schema)
    is_same_family = method.get_params().get("family") == regression.family or formula.event is not None
    is_same_model = is_same_family and has_same_response(analysis_formula, formula)
    return is_same_model and not (
        find_missing_terms(analysis_formula, formula) or find_missing_slopes(analysis_formula, formula)
    )


def _get_formulas(recipe: Recipe) -> Iterable[str]:
    return filter(None, (create_method(step.method, step.params).analysis_formula for step in recipe.steps))


def _bind_steps(result: Imputation, analysis: Analysis, *, is_nonlinear: bool) -> Recipe:
    """Give `analysis` to each step that accepts one and does not suit it. Returns the recipe if none does."""
    recipe, used_methods = result.recipe, set(_get_column_methods(result, analysis).values())

    def bind_step(step: Step) -> Step:
        method = create_method(step.method, step.params)
        if not (method.is_default or method.accepts_analysis) or _is_suited(method, analysis, result.schema):
            return step
        is_needed = is_nonlinear or method.accepts_analysis
        if method not in used_methods or not (is_needed or method.analysis_formula):
            return step
        if is_needed and (regression := analysis.regression):
            return Step(
                step.method, step.params | {"formula": regression.formula, "family": regression.family}
            )
        return Step(step.method, step.params | {"formula": ""}) if method.analysis_formula else step

    main_step, *column_steps = steps = list(map(bind_step, recipe.steps))
    if steps == recipe.steps:
        return recipe
    per_column = dict(zip(recipe.per_column, column_steps, strict=True))
    return recipe.replace(params=main_step.params, per_column=per_column)


def _declare_omitted_predictors(
    result: Imputation, analysis: Analysis
) -> tuple[dict[str, Column], list[str]]:
    """Add the analysis's columns to the automatic shortlists that lack them. Also return their names."""
    schema, declarations, omitted_columns = result.schema, {}, set()
    required_columns = {
        column
        for column in expand_derived_columns(analysis.get_columns(schema), schema)
        if schema.is_predictor[column]
        and not schema.get_column(column).derived
        and schema.names[column] not in result.recipe.by
    }
    for column, method in _get_column_methods(result, analysis).items():
        shortlist, name = result.shortlists.get(column), schema.names[column]
        if shortlist is None or not method.is_adaptive or schema.get_column(column).predictors is not None:
            continue
        if omitted := required_columns - {column, *shortlist.tolist()}:
            omitted_columns |= omitted
            predictors = tuple(schema.get_names(sorted({*omitted, *shortlist.tolist()})))
            declaration = result.recipe.columns.get(name, Column())
            declarations[name] = msgspec.structs.replace(declaration, predictors=predictors)
    return declarations, schema.get_names(sorted(omitted_columns))


def _append_event(result: Imputation, event: AnalysisEvent) -> Imputation:
    if event in result.events:
        return result
    return replace(result, events=(*result.events, event))
