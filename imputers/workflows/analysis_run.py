"""The analysis workflow: select a method, impute, pool, and run a sensitivity analysis.

`run_analysis` runs every stage. Each stage is a module-level function, so that it can be a separate job.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from imputers.analysis.advice import get_default_candidates
from imputers.analysis.comparison import Comparison, compare
from imputers.analysis.pooled_comparison import PooledComparison, compare_pooled_results
from imputers.analysis.prediction_target import exclude_target
from imputers.analysis.sensitivity import Sensitivity, SensitivityCurve, sensitivity
from imputers.catalog import bind_recipe, create_method
from imputers.data.table import Table
from imputers.engine.api import run, run_for_analysis
from imputers.engine.compatibility import restore_cache
from imputers.errors import ImputationError, InvalidParameterError
from imputers.events import Progress
from imputers.models.pooling import Analysis
from imputers.recipe import DEFAULT_IMPUTATION_COUNT, Goal, Recipe
from imputers.result import Imputation


@dataclass(frozen=True, kw_only=True)
class MethodSearch:
    """The comparison of methods that precedes the imputation."""

    goal: Goal = "analysis"
    target: str | None = None
    method_names: tuple[str, ...] | None = None
    """None compares the default candidates and, unless `adopts_best`, the recipe's method."""
    adopts_best: bool = True
    """Whether the recommended method replaces the recipe's."""


@dataclass(frozen=True)
class SensitivityRequest:
    """The arguments of `sensitivity` that define the delta adjustment."""

    column: str
    level: str | None = None
    scale: bool = False
    amounts: tuple[float, ...] | None = None
    where: str | None = None
    other_columns: tuple[str, ...] = ()
    """Columns that are shifted together with `column`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisRequest:
    """The input of `run_analysis`. A stage whose field is None is skipped."""

    table: Table
    recipe: Recipe
    analysis: Analysis | None = None
    search: MethodSearch | None = None
    sensitivity: SensitivityRequest | None = None
    sensitivity_term: str | None = None
    """The only term whose tipping point is reported; None reports every main term's."""
    null_value: float | None = None
    """What that term is compared with, on the scale that it is printed on: a ratio for a logistic model."""
    chooses_imputation_count: bool = False
    """Whether the workflow replaces `recipe.m` with a default."""

    @property
    def substantive_model(self) -> Analysis | None:
        """The analysis that methods receive. None for prediction, where it could leak the target."""
        return None if self.search and self.search.target is not None else self.analysis

    def validate(self) -> None:
        """Raise the errors that can be detected before the slow stages, such as an unknown column."""
        if self.sensitivity is not None:
            if self.analysis is None:
                raise InvalidParameterError("`sensitivity` requires an `analysis`; got None.")
            self.table.schema.get_index(self.sensitivity.column)
        if self.analysis is not None:
            self.analysis.get_columns(self.table.schema)


@dataclass(frozen=True, eq=False)
class RecipeSelection:
    """The recipe to impute with, and the comparison behind it."""

    recipe: Recipe
    comparison: Comparison | None = None
    comparison_failure: str | None = None
    """Why the requested comparison could not be made."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisRun:
    """The output of every stage; None for a stage that was skipped."""

    result: Imputation
    comparison: Comparison | None
    comparison_failure: str | None
    pooled_comparison: PooledComparison | None
    sensitivity: Sensitivity | None
    sensitivity_term: str | None = None
    null_value: float | None = None

    @property
    def sensitivity_curves(self) -> dict[str, SensitivityCurve]:
        """The curve of each main term."""
        if self.sensitivity is None or self.pooled_comparison is None:
            return {}
        terms = [self.sensitivity_term] if self.sensitivity_term else self.pooled_comparison.main_terms
        return {term: self._build_curve(self.sensitivity, term) for term in terms}

    def _build_curve(self, sensitivity: Sensitivity, term: str) -> SensitivityCurve:
        against = self.null_value
        if against is not None and sensitivity.pooled[0].ratio_name:
            if against <= 0:
                raise InvalidParameterError(f"A ratio is compared with a positive value; got {against:g}.")
            against = math.log(against)
        return sensitivity.curve(term, against)

    @property
    def main_sensitivity_curve(self) -> SensitivityCurve | None:
        """The curve of the term that is most relevant to the adjusted column."""
        if self.sensitivity is None or self.pooled_comparison is None:
            return None
        ranked_terms = self.pooled_comparison.rank_terms(self.sensitivity.adjustment.columns[0])
        return self._build_curve(self.sensitivity, self.sensitivity_term or ranked_terms[0])


def run_analysis(request: AnalysisRequest, progress: Progress | None = None) -> AnalysisRun:
    """Run the stages that `request` asks for. `progress` restarts from 0 at each stage."""
    request.validate()
    selection = select_recipe(request, progress)
    result = impute_for_analysis(request.table, selection.recipe, request.substantive_model, progress)
    pooled_comparison = sensitivity_result = None
    if request.analysis is not None:
        label = selection.recipe.method
        pooled_comparison = pool_analysis(request.analysis, {label: result}, label, progress)
        if request.sensitivity is not None:
            sensitivity_result = run_sensitivity(result, request.analysis, request.sensitivity, progress)
    return AnalysisRun(
        result=result,
        comparison=selection.comparison,
        comparison_failure=selection.comparison_failure,
        pooled_comparison=pooled_comparison,
        sensitivity=sensitivity_result,
        sensitivity_term=request.sensitivity_term,
        null_value=request.null_value,
    )


def select_recipe(request: AnalysisRequest, progress: Progress | None = None) -> RecipeSelection:
    """Stage 1: compare methods if `request.search` is set, and resolve the method and m."""
    table, recipe, search = request.table, request.recipe, request.search
    if search is None:
        if request.chooses_imputation_count:
            recipe = recipe.replace(m=DEFAULT_IMPUTATION_COUNT, record=recipe.record)
        return RecipeSelection(recipe)

    default_names, default_imputation_count = get_default_candidates(table, search.goal)
    candidates = _build_candidates(request, search, default_names)
    comparison = comparison_failure = None
    try:
        comparison = compare(
            table, candidates, search.goal, target=search.target, recipe=recipe, progress=progress
        )
    except ImputationError as error:
        comparison_failure = str(error)

    if search.adopts_best:
        best_name = comparison.best if comparison else default_names[0]
        recipe = recipe.replace(method=best_name, params=recipe.params if best_name == recipe.method else {})
    if request.chooses_imputation_count and create_method(recipe.method, recipe.params).draws:
        recipe = recipe.replace(m=default_imputation_count)
    if search.target is not None:
        recipe = exclude_target(table.schema, recipe, search.target)
    return RecipeSelection(recipe, comparison, comparison_failure)


def impute_for_analysis(
    table: Table, recipe: Recipe, analysis: Analysis | None, progress: Progress | None = None
) -> Imputation:
    """Stage 2: impute, compatibly with `analysis` unless the recipe names a method that cannot."""
    recipe = _bind_analysis(recipe, analysis)
    if analysis is not None and (compatible := run_for_analysis(table, recipe, analysis, progress)):
        return compatible
    result = run(table, recipe, progress=progress)
    compatible = result if analysis is None else result.for_analysis(analysis)
    # If the cells are the same, pooling reports the reason.
    return result if compatible.recipe == result.recipe else compatible


def pool_analysis(
    analysis: Analysis,
    results: Mapping[str, Imputation],
    selected_label: str,
    progress: Progress | None = None,
    compatible_results: Sequence[Imputation] = (),
) -> PooledComparison:
    """Stage 3: pool `analysis` on the selected result, and on the other results for comparison.

    `compatible_results` were made from the selected result by earlier jobs, and are reused if they suit.
    """
    restore_cache(results[selected_label], compatible_results)
    if progress:
        progress(0.0, "Pooling")
    comparison = compare_pooled_results(analysis, results, selected_label)
    # A caution that a warning repeats is shown once, with the warning's remedy.
    warning_messages = {warning.message for warning in comparison.warnings}
    cautions = tuple(caution for caution in comparison.pooled.cautions if caution not in warning_messages)
    return replace(comparison, pooled=replace(comparison.pooled, cautions=cautions))


def run_sensitivity(
    result: Imputation, analysis: Analysis, request: SensitivityRequest, progress: Progress | None = None
) -> Sensitivity:
    """Stage 4: shift the imputed values and pool again under each delta adjustment."""
    return sensitivity(
        result,
        analysis,
        (request.column, *request.other_columns),
        request.amounts,
        level=request.level,
        scale=request.scale,
        where=request.where,
        progress=progress,
    )


def _bind_analysis(recipe: Recipe, analysis: Analysis | None) -> Recipe:
    return recipe if analysis is None else bind_recipe(recipe, analysis)


def _build_candidates(
    request: AnalysisRequest, search: MethodSearch, default_names: tuple[str, ...]
) -> dict[str, Mapping[str, object]]:
    """Map each method to compare to the parameters that it would be imputed with."""
    recipe, names = request.recipe, search.method_names
    if names is None:
        names = default_names if search.adopts_best else (recipe.method, *default_names)
    candidates: dict[str, Mapping[str, object]] = {}
    for name in names:
        candidate = Recipe(method=name, params=recipe.params if name == recipe.method else {})
        candidates[name] = _bind_analysis(candidate, request.substantive_model).params
    return candidates
