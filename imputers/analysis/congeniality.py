"""Checks whether an imputation is congenial with an analysis, and proposes a recipe that is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from msgspec.structs import replace
from scipy import special

from imputers.analysis.convergence import convergence
from imputers.arrays import Vector
from imputers.catalog import DEFAULT_METHOD_NAME, MODEL_COMPATIBLE_METHOD_NAME, create_method, methods
from imputers.encoding import Encoding
from imputers.engine.compatibility import find_omitted_terms
from imputers.events.compatibility import TermsOmitted
from imputers.formatting import format_count, format_names
from imputers.models.pooling import Analysis, PooledResult
from imputers.models.regression import Regression
from imputers.numerics.linear.least_squares import LeastSquares, Moments
from imputers.recipe import DEFAULT_IMPUTATION_COUNT, Recipe, Step
from imputers.result import Imputation
from imputers.schema import Kind, Role

type MethodNames = Mapping[int, str]
"""The method that imputed each incomplete column of the analysis, by column index."""

DONOR_COUNT = 5
MIN_EXTRAPOLATED_FRACTION = 0.1
"""The fraction of a column's missing values that must lie beyond its extreme donors for a warning."""
EXTRAPOLATION_P_VALUE = 0.002
MIN_MISSING_FRACTION = 0.02
"""With fewer missing values, an unconverged chain cannot change an estimate."""
MAX_SAMPLED_CELLS = 2_000_000
MAX_IMPUTATION_COUNT = 200
DEFAULT_METHOD_REMEDY = f"Impute with {DEFAULT_METHOD_NAME}"


class WarningType(StrEnum):
    OMITTED_TERMS = "omitted terms"
    IMPROPER_DRAWS = "improper draws"
    OMITTED_PREDICTORS = "omitted predictors"
    UNIMPUTED_COLUMNS = "unimputed columns"
    DONOR_RANGE = "donor range"
    UNCONVERGED = "unconverged"
    IMPUTATION_COUNT = "imputation count"


@dataclass(frozen=True)
class AnalysisWarning:
    """A possible source of bias or error in an analysis, and its remedy if there is one."""

    message: str
    remedy_label: str | None = None
    remedy_recipe: Recipe | None = None
    type: WarningType | None = None
    subjects: tuple[str, ...] = ()
    """The names of the columns or terms that cause it."""


def check_congeniality(result: Imputation, analysis: Analysis) -> list[AnalysisWarning]:
    """Find the properties of an imputation that could bias an analysis.

    Parameters
    ----------
    result : Imputation
        It is checked as it is. `result.for_analysis(analysis)` is the one that is pooled.
    analysis : Regression, Descriptives or Correlations

    Returns
    -------
    list of AnalysisWarning
        Each has a `type`, a `message` and, if imputing again would help, a `remedy_recipe`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path), m=2)
    >>> warning = check_congeniality(result, imputers.Regression("Ozone ~ Wind * Temp"))[0]
    >>> warning.subjects, warning.remedy_recipe.method
    (('Wind:Temp',), 'smcfcs')
    """
    columns, names = analysis.get_columns(result.schema), result.schema.names
    method_names = {
        column: result.methods[names[column]] for column in columns if names[column] in result.methods
    }
    return [
        *(_check_terms(result, analysis.regression) if analysis.regression else ()),
        *_check_draws(result, method_names),
        *_check_predictors(result, columns, method_names),
        *_check_donor_range(result, method_names),
        *_check_convergence(result, method_names),
    ]


def check_imputation_count(result: Imputation, pooled: PooledResult) -> AnalysisWarning | None:
    required_count = pooled.imputations_needed
    if required_count <= result.m:
        return None
    message = (
        f"With another seed, some standard errors could change by more than 5%. About {required_count} "
        f"imputed datasets would stabilise them; there are {result.m}."
    )
    m = min(-(-required_count // 10) * 10, MAX_IMPUTATION_COUNT)
    if m <= result.m:
        return AnalysisWarning(message, type=WarningType.IMPUTATION_COUNT)
    return AnalysisWarning(
        message, f"Impute {m} datasets", result.recipe.replace(m=m), WarningType.IMPUTATION_COUNT
    )


def make_poolable_recipe(recipe: Recipe) -> Recipe:
    """Return the closest recipe whose result can be pooled."""
    stochastic_steps = {
        name: step
        for name, step in recipe.per_column.items()
        if create_method(step.method, step.params).draws
    }
    recipe = recipe.replace(m=max(recipe.m, DEFAULT_IMPUTATION_COUNT), per_column=stochastic_steps)
    if create_method(recipe.method, recipe.params).draws:
        return recipe
    return recipe.replace(method=DEFAULT_METHOD_NAME, params={})


def assign_default_method(recipe: Recipe, column_names: list[str]) -> Recipe:
    """Use the default method for `column_names`, or for all columns if the recipe has a single method."""
    if not recipe.per_column:
        return recipe.replace(method=DEFAULT_METHOD_NAME, params={})
    return recipe.replace(
        per_column=recipe.per_column | dict.fromkeys(column_names, Step(DEFAULT_METHOD_NAME))
    )


def _check_convergence(result: Imputation, method_names: MethodNames) -> Iterator[AnalysisWarning]:
    diagnosis, missing_index = convergence(result), result.missing_index
    min_missing_count = MIN_MISSING_FRACTION * missing_index.row_count
    names = result.schema.get_names(
        column for column in method_names if missing_index.counts[column] >= min_missing_count
    )
    if diagnosis.table is not None:
        names = [name for name in names if not diagnosis.table["settled"].get(name, True)]
    if names and not diagnosis.is_converged and diagnosis.traces:
        iteration_count = diagnosis.suggested_iteration_count
        yield AnalysisWarning(
            f"The imputation of {format_names(names)} may not have converged in "
            f"{format_count(diagnosis.traces.iteration_count, 'iteration')}.",
            f"Run {iteration_count} iterations",
            result.recipe.replace(iterations=iteration_count),
            WarningType.UNCONVERGED,
            tuple(names),
        )


def _check_terms(result: Imputation, analysis: Regression) -> Iterator[AnalysisWarning]:
    """Warn of interactions and transformed terms that the imputation model lacks."""
    if not (term_names := find_omitted_terms(result, analysis)):
        return
    recipe, model_names = result.recipe, result.schema.get_names(analysis.get_columns(result.schema))
    remedy_recipe = recipe.replace(
        # The default method keeps the multilevel model of a clustered table.
        method=DEFAULT_METHOD_NAME
        if result.table.structure.cluster_columns
        else MODEL_COMPATIBLE_METHOD_NAME,
        params={"formula": analysis.formula, "family": analysis.family},
        per_column={name: step for name, step in recipe.per_column.items() if name not in model_names},
    )
    yield AnalysisWarning(
        TermsOmitted(term_names).message,
        "Impute to fit this model",
        remedy_recipe,
        WarningType.OMITTED_TERMS,
        term_names,
    )


def _check_draws(result: Imputation, method_names: MethodNames) -> Iterator[AnalysisWarning]:
    """Warn of stochastic methods whose draws are improper."""
    for method_name in sorted(set(method_names.values())):
        names = result.schema.get_names(
            column for column, name in method_names.items() if name == method_name
        )
        steps = [step for step in map(result.recipe.get_step, names) if step.method == method_name]
        if not steps:
            continue  # the engine's fallback, which has an event of its own
        method = create_method(method_name, steps[0].params)
        if method.draws and method.ignores_predictors:
            defect = "ignores every other column and so weakens each relation in this analysis"
        elif method.draws and method.has_fixed_parameters:
            defect = "ignores the uncertainty of its fitted model and so makes these intervals too narrow"
        else:
            continue
        yield AnalysisWarning(
            f"{format_names(names)} was imputed by {method_name}, which {defect}.",
            DEFAULT_METHOD_REMEDY,
            assign_default_method(result.recipe, names),
            WarningType.IMPROPER_DRAWS,
            tuple(names),
        )


def _check_predictors(
    result: Imputation, columns: tuple[int, ...], method_names: MethodNames
) -> Iterator[AnalysisWarning]:
    """Warn of columns of the analysis that were not imputed, or not used as predictors."""
    schema, recipe = result.schema, result.recipe
    required_predictors = [
        column
        for column in columns
        if not schema.get_column(column).derived and schema.names[column] not in recipe.by
    ]
    unimputed_columns = [
        column
        for column in columns
        if schema.roles[column] != Role.FILL and result.table.missing[:, column].any()
    ]
    passthrough_columns = [
        column for column in required_predictors if method_names and not schema.is_predictor[column]
    ]
    declarations = {
        column: replace(schema.get_column(column), role=Role.FILL)
        for column in (*passthrough_columns, *unimputed_columns)
    }
    omitted_predictors = dict.fromkeys(passthrough_columns)
    for column, method_name in method_names.items():
        declaration = schema.get_column(column)
        declared_predictors = (
            None if declaration.predictors is None else schema.get_indices(declaration.predictors)
        )
        predictors = result.shortlists.get(column, declared_predictors)
        if predictors is None or methods()[method_name].accepts_analysis:
            continue
        if omitted := [other for other in required_predictors if other != column and other not in predictors]:
            omitted_predictors |= dict.fromkeys(omitted)
            declarations[column] = replace(
                declaration, predictors=tuple(schema.get_names([*omitted, *predictors]))
            )
    if not declarations or any(
        schema.kinds[column] in (Kind.TEXT, Kind.IDENTIFIER) for column in declarations
    ):
        return

    if omitted_predictors:
        warning_type, subjects = WarningType.OMITTED_PREDICTORS, schema.get_names(omitted_predictors)
        imputed_names = schema.get_names(
            column for column in method_names if passthrough_columns or column in declarations
        )
        message = (
            f"The imputation of {format_names(imputed_names)} ran without {format_names(subjects)} among its "
            "predictors, which biases their relations in this analysis towards zero."
        )
    else:
        warning_type, subjects = WarningType.UNIMPUTED_COLUMNS, schema.get_names(unimputed_columns)
        message = (
            f"The missing values of {format_names(subjects)} were not imputed, so those rows are excluded."
        )
    changed_columns = {schema.names[column]: declaration for column, declaration in declarations.items()}
    remedy_recipe = recipe.replace(columns=recipe.columns | changed_columns)
    yield AnalysisWarning(message, "Impute with these columns", remedy_recipe, warning_type, tuple(subjects))


def _check_donor_range(result: Imputation, method_names: MethodNames) -> Iterator[AnalysisWarning]:
    """Warn of donor methods in columns whose missing values are predicted outside the donors' range."""
    schema = result.schema
    columns = [
        column
        for column, name in method_names.items()
        if methods()[name].uses_donors and schema.is_numeric[column]
    ]
    for column, fraction in _find_extrapolated_columns(result, columns):
        name = schema.names[column]
        message = (
            f"For {fraction:.0%} of the missing values of '{name}', the other columns predict a value beyond "
            f"nearly all observed ones. {method_names[column]} only copies observed values, so those imputed "
            "values are not extreme enough."
        )
        if methods()[result.recipe.get_step(name).method].is_adaptive:
            message += " A sensitivity analysis shows how much that matters."
            yield AnalysisWarning(message, type=WarningType.DONOR_RANGE, subjects=(name,))
        else:
            remedy_recipe = assign_default_method(result.recipe, [name])
            yield AnalysisWarning(
                message, DEFAULT_METHOD_REMEDY, remedy_recipe, WarningType.DONOR_RANGE, (name,)
            )


def _find_extrapolated_columns(result: Imputation, columns: list[int]) -> Iterator[tuple[int, float]]:
    """Yield each column with many missing values predicted beyond its extreme donors, and their fraction."""
    if not columns:
        return
    sampled_rows = slice(None, None, max(1, result.original_values.size // MAX_SAMPLED_CELLS))
    values = result.get_completed_values(0)[sampled_rows]
    predictors = np.flatnonzero(result.schema.is_predictor & ~np.isnan(values).all(axis=0))
    encoding = Encoding.fit(values, result.schema, predictors, include_reference_level=False)
    features = np.nan_to_num(encoding.encode(values))
    for column in columns:
        observed_mask = ~np.isnan(result.original_values[sampled_rows, column])
        imputed_mask = ~observed_mask & ~np.isnan(values[:, column])
        y = values[observed_mask, column]
        if len(y) <= 2 * DONOR_COUNT or not imputed_mask.any() or len(np.unique(y)) <= 2:
            continue
        x = features[:, encoding.source_column != column]
        regression = LeastSquares(Moments.from_rows(x[observed_mask], y), x.shape[1] / len(y))
        predictions = x @ regression.model.slopes
        fraction = _compute_extrapolated_fraction(predictions[observed_mask], predictions[imputed_mask])
        if fraction >= MIN_EXTRAPOLATED_FRACTION:
            yield column, fraction


def _compute_extrapolated_fraction(donor_predictions: Vector, recipient_predictions: Vector) -> float:
    """Return the fraction of recipients beyond the extreme donors on one side; 0 if chance explains it."""
    low, high = np.sort(donor_predictions)[[DONOR_COUNT - 1, -DONOR_COUNT]]
    extreme_count = max(int((recipient_predictions < low).sum()), int((recipient_predictions > high).sum()))
    if not extreme_count:
        return 0.0
    # If recipients and donors had one distribution, the recipients among the extreme rows would be binomial.
    recipient_fraction = len(recipient_predictions) / (len(recipient_predictions) + len(donor_predictions))
    p_value = special.bdtrc(extreme_count - 1, extreme_count + DONOR_COUNT - 1, recipient_fraction)
    return extreme_count / len(recipient_predictions) if p_value < EXTRAPOLATION_P_VALUE else 0.0
