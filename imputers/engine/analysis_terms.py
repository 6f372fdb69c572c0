"""The regression that imputations must suit, where an analysis implies more than its formula states."""

from dataclasses import replace

from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import compile_condition
from imputers.expressions.tokenizer import quote_name
from imputers.models.estimate_pooling import CustomAnalysis
from imputers.models.formula import Variable, parse_formula
from imputers.models.pooling import Analysis
from imputers.models.regression import Regression
from imputers.result import Imputation

_FAMILY_BY_STATSMODELS_CLASS = {
    **dict.fromkeys(["OLS", "WLS", "GLS", "RLM", "QuantReg", "MixedLM", "Gaussian"], "gaussian"),
    **dict.fromkeys(["Logit", "Probit", "Binomial"], "binomial"),
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
    "OrderedModel": "ordinal",
    "MNLogit": "multinomial",
}


def resolve_analysis(result: Imputation, analysis: Analysis) -> Analysis:
    """Return a regression with every term that `analysis` needs, or `analysis` if it implies no other."""
    if isinstance(analysis, CustomAnalysis):
        analysis = _infer_regression(result, analysis) or analysis
    return _add_subgroup_terms(result, analysis)


def _infer_regression(result: Imputation, analysis: CustomAnalysis) -> Regression | None:
    """Read the formula and family of the statsmodels fit that the function returns, if it has them."""
    frame = result.completed()
    if analysis.where is not None:
        frame = frame[
            compile_condition(analysis.where, result.schema).evaluate(result.get_completed_column) == 1
        ]
    model = getattr(analysis.function(frame), "model", None) if len(frame) else None
    family = _FAMILY_BY_STATSMODELS_CLASS.get(type(getattr(model, "family", model)).__name__)
    formula = getattr(model, "formula", None)
    if family is None or not isinstance(formula, str):
        return None
    regression = Regression(formula.replace("np.", ""), family, where=analysis.where)
    try:
        regression.get_columns(result.schema)
    except InvalidParameterError:  # it reads a column that the function made, or calls Python code
        return None
    return regression


def _add_subgroup_terms(result: Imputation, analysis: Analysis) -> Analysis:
    """A regression within a subgroup has its own coefficients, so each term interacts with the condition."""
    schema, regression = result.schema, analysis.regression
    if regression is None or analysis.where is None:
        return analysis
    formula, columns = parse_formula(regression.formula, schema), set(analysis.get_condition_columns(schema))
    outcome_columns = {*formula.outcome.columns, *(formula.event.columns if formula.event else ())}
    # The methods for structured tables model each visit or cluster, and `by` imputes each group separately.
    if not columns.isdisjoint([*outcome_columns, *result.structure.columns]) or columns <= set(
        schema.get_indices(result.recipe.by).tolist()
    ):
        return analysis
    indicator = f"I({analysis.where})"
    terms = [":".join([*map(_format_variable, term), indicator]) for term in formula.terms if term]
    if not terms:
        return analysis
    return replace(
        regression, formula=" + ".join([regression.formula, indicator, *terms]), where=analysis.where
    )


def _format_variable(variable: Variable) -> str:
    if not variable.is_raw_column:
        return variable.name
    return f"C({quote_name(variable.name)})" if variable.is_categorical else quote_name(variable.name)
