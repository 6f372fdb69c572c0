"""What the terms of an analysis formula require of an imputation model."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from imputers.arrays import ColumnGetter, Matrix, Vector
from imputers.data.structure import RowStructure
from imputers.numerics.multilevel.cluster_sums import is_constant_within_clusters
from imputers.schema import Schema
lazy from imputers.expressions.compiler import compile_expression
lazy from imputers.models.formula import Formula, Term, parse_formula
lazy from imputers.models.model_matrix import ModelMatrixSpec

FamilyName = Literal["gaussian", "binomial", "poisson", "negative_binomial", "ordinal", "multinomial", "cox"]
FAMILY_DOC = "The family of that regression."


def expand_derived_columns(columns: Iterable[int], schema: Schema) -> set[int]:
    """Return `columns` and every column from which one of them is derived, directly or not."""
    expanded, pending = set(), list(columns)
    while pending:
        if (column := pending.pop()) not in expanded:
            expanded.add(column)
            if text := schema.get_column(column).derived:
                pending += compile_expression(text, schema).columns
    return expanded


def get_formula_columns(formula_text: str | None, schema: Schema) -> set[int]:
    """Return the columns that a formula reads, directly or through derived columns."""
    return (
        expand_derived_columns(parse_formula(formula_text, schema).columns, schema) if formula_text else set()
    )


class RandomSlope(NamedTuple):
    term: Term
    group_column: int


def get_random_slopes(formula: Formula) -> list[RandomSlope]:
    """Return the fixed terms whose slopes vary over the first single grouping column that has any."""
    slopes = [
        RandomSlope(term, effect.group_columns[0])
        for effect in formula.random_effects
        for term in effect.terms
        if term and term in formula.terms and len(effect.group_columns) == 1
    ]
    return [slope for slope in slopes if slope.group_column == slopes[0].group_column]


def get_nonlinear_inputs(formula_text: str, schema: Schema) -> set[int]:
    """Return the columns that enter a nonlinear term or a random slope; in a Cox model, any term."""
    formula = parse_formula(formula_text, schema)
    terms = list(formula.terms if formula.event else filter(is_nonlinear_term, formula.terms))
    terms += [slope.term for slope in get_random_slopes(formula)]
    return expand_derived_columns(
        (column for term in terms for part in term for column in part.columns), schema
    )


def varies_within_clusters(values: Vector, structure: RowStructure) -> bool:
    """Whether a column has a value of its own in each row, as every column has if there are no clusters."""
    return structure.clusters is None or not is_constant_within_clusters(values, structure.clusters)


def make_observed_getter(values: Matrix, schema: Schema) -> ColumnGetter:
    """Return a getter of the observed values, with derived values computed where their inputs allow."""

    def get_observed(column: int) -> Vector:
        observed = values[:, column]
        if not (text := schema.get_column(column).derived):
            return observed
        return np.where(np.isnan(observed), compile_expression(text, schema).evaluate(get_observed), observed)

    return get_observed


def find_distinct_values(values: Vector) -> Vector:
    return np.unique(values[~np.isnan(values)])


def build_matrix_spec(formula: Formula, schema: Schema, get_observed: ColumnGetter) -> ModelMatrixSpec:
    """Code each categorical variable with every level that an imputed value can have."""
    levels = {
        variable: np.arange(float(len(schema.levels[column])))
        if column in schema.levels
        else find_distinct_values(get_observed(column))
        for variable in formula.variables
        if variable.is_categorical
        for column in variable.columns
    }
    return ModelMatrixSpec.from_formula(formula, schema, levels)


def is_nonlinear_term(term: Term) -> bool:
    return len(term) > 1 or not all(variable.is_raw_column for variable in term)


def find_missing_terms(formula: Formula, other: Formula | None) -> list[Term]:
    """Return the nonlinear terms of `formula` that an imputation for the model `other` does not preserve."""
    # The table's other columns enter any imputation as linear terms.
    terms = list(filter(is_nonlinear_term, formula.terms))
    if other is None or not has_same_response(formula, other):
        return terms
    included_terms = set(map(_normalize_term, other.terms))
    return [term for term in terms if _normalize_term(term) not in included_terms]


def find_missing_slopes(formula: Formula, other: Formula | None) -> list[RandomSlope]:
    """Return the random slopes of `formula` that an imputation for the model `other` does not preserve."""
    included_slopes = get_random_slopes(other) if other and has_same_response(formula, other) else []
    return [slope for slope in get_random_slopes(formula) if slope not in included_slopes]


def has_same_response(formula: Formula, other: Formula) -> bool:
    """Whether two models have the same outcome, event, offsets and strata."""
    first, second = (
        _normalize_term((model.outcome, model.event or model.outcome, *model.offsets, *model.strata))
        for model in (formula, other)
    )
    return first == second


def _normalize_term(term: Term) -> frozenset[str]:
    return frozenset(variable.name.replace(" ", "").replace("**", "^") for variable in term)
