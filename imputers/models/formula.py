"""Model formulas, resolved against a schema and expanded into terms. User text never runs as code."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import assert_never

import numpy as np

from imputers.arrays import ColumnGetter, Vector
from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import compile_tree
from imputers.expressions.parser import Node, ParseError, add_error_context, create_node
from imputers.expressions.tokenizer import add_backticks, quote_name, quote_string
from imputers.models import formula_parser as syntax
from imputers.schema import SECONDS_PER_DAY, Kind, Role, Schema

MAX_TERMS = 500
_FORMULA_OPERATOR = re.compile(r"[+:~^=|,]")


@dataclass(frozen=True)
class _ColumnEvaluator:
    column_index: int
    unit: float

    def __call__(self, get_column: ColumnGetter) -> Vector:
        return get_column(self.column_index) / self.unit


class _ExpressionEvaluator:
    """A compiled expression that pickles as its syntax tree, so that a fitted imputer can hold a formula."""

    def __init__(self, tree: Node, text: str, schema: Schema) -> None:
        self.tree = tree
        self.expression = compile_tree(tree, text, schema)
        self._schema = schema

    def __call__(self, get_column: ColumnGetter) -> Vector:
        return self.expression.evaluate(get_column)

    def __reduce__(self) -> tuple[type, tuple[Node, str, Schema]]:
        return _ExpressionEvaluator, (self.tree, self.expression.text, self._schema)


@dataclass(frozen=True)
class Variable:
    """A column, or an expression of columns."""

    name: str
    columns: tuple[int, ...]
    evaluate: _ColumnEvaluator | _ExpressionEvaluator = field(compare=False)
    is_raw_column: bool = False
    is_categorical: bool = False
    reference: float | None = None
    """The stored value of the reference level; None selects the first level."""

    @property
    def is_condition(self) -> bool:
        evaluator = self.evaluate
        return isinstance(evaluator, _ExpressionEvaluator) and evaluator.expression.result_type == "condition"

    @property
    def label(self) -> str:
        """The name without backticks or an enclosing I()."""
        if self.is_raw_column:
            return self.name
        return (self.name[2:-1] if self.name.startswith("I(") else self.name).replace("`", "")


type Term = tuple[Variable, ...]
"""A product of variables. The empty product is the intercept."""


@dataclass(frozen=True)
class RandomEffect:
    """Correlated coefficients of `terms` that vary over the combinations of `group_columns`."""

    terms: tuple[Term, ...]
    group_columns: tuple[int, ...]


@dataclass(frozen=True)
class Formula:
    outcome: Variable
    """The duration, if the outcome is `Surv(duration, event)`."""
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]
    event: Variable | None = None
    strata: tuple[Variable, ...] = ()
    random_effects: tuple[RandomEffect, ...] = ()

    @property
    def variables(self) -> list[Variable]:
        """The distinct variables in `terms`."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def random_variables(self) -> list[Variable]:
        """The distinct variables that have a random slope."""
        terms = [term for effect in self.random_effects for term in effect.terms]
        return list(dict.fromkeys(variable for term in terms for variable in term))

    @property
    def columns(self) -> tuple[int, ...]:
        """The distinct columns that the formula reads, the outcome's first, other than `group_columns`."""
        outcomes = (self.outcome,) if self.event is None else (self.outcome, self.event)
        variables = (*outcomes, *self.variables, *self.offsets, *self.strata, *self.random_variables)
        return tuple(dict.fromkeys(index for variable in variables for index in variable.columns))

    @property
    def group_columns(self) -> tuple[int, ...]:
        """The distinct columns that define the groups of the random effects."""
        return tuple(dict.fromkeys(index for effect in self.random_effects for index in effect.group_columns))


def find_event_value(event: Variable, get_column: ColumnGetter, schema: Schema) -> float:
    """Return the value that marks an event: the higher of two. `get_column` must return whole columns."""
    if event.is_condition:
        return 1.0
    values = np.unique(event.evaluate(get_column))
    values = values[~np.isnan(values)]
    if len(values) > 2:
        example = schema.format_value(event.columns[0], values[-1])
        raise InvalidParameterError(
            f"The event '{event.name}' must have at most 2 distinct values; it has {len(values):,}. Name the "
            f"event with a condition, as in {quote_name(event.name)} == {quote_string(example)}."
        )
    # In a column of zeros, nothing is an event.
    return float(values.max(initial=1.0 if len(values) < 2 else -np.inf))


def evaluate_events(event: Variable, get_column: ColumnGetter, schema: Schema) -> Vector:
    """Return 1 for an event, 0 for a censored row, and NaN where `event` is empty."""
    values = event.evaluate(get_column)
    return np.where(np.isnan(values), np.nan, values == find_event_value(event, get_column, schema))


def format_term(term: Term) -> str:
    return ":".join(variable.name for variable in term) or "Intercept"


def format_term_label(term: Term) -> str:
    return " × ".join(variable.label for variable in term) or "Intercept"


def parse_formula(text: str, schema: Schema) -> Formula:
    """Parse `text` and resolve its columns, or raise `InvalidParameterError`."""
    if not isinstance(text, str):
        raise InvalidParameterError(
            f"`formula` must be a string, such as 'Ozone ~ Wind + Temp'; got {type(text).__name__}."
        )
    with add_error_context("formula", text):
        tree = syntax.parse_formula_syntax(text, schema.names)
        return _FormulaBuilder(tree, schema).build_formula()


def compose_formula(
    schema: Schema,
    outcome: str,
    predictors: Iterable[str],
    *,
    event: str | None = None,
    references: Mapping[str, str] | None = None,
    squares: Iterable[str] = (),
    interactions: Iterable[tuple[str, str]] = (),
    duration: str | None = None,
    strata: Iterable[str] = (),
    groups: Sequence[str] = (),
    random_slopes: Iterable[str] = (),
) -> str:
    """Write the formula for the selected columns.

    `event` is the level of `outcome` that is coded as 1. With `duration`, `outcome` is the event column of a
    survival outcome. `groups` are nested, outermost first, and each gets a random intercept; the innermost
    also gets `random_slopes`.
    """
    # With a column named "a + b" or "a:b", adjacent unquoted names could spell that column.
    is_ambiguous = any(_FORMULA_OPERATOR.search(name) for name in schema.names)
    quote_column = add_backticks if is_ambiguous else quote_name

    def format_predictor(name: str) -> str:
        level = (references or {}).get(name)
        return quote_column(name) if level is None else f"C({quote_column(name)}, ref={quote_string(level)})"

    left_side = (
        format_predictor(outcome) if event is None else f"{quote_column(outcome)} == {quote_string(event)}"
    )
    if duration is not None:
        left_side = f"Surv({quote_column(duration)}, {left_side})"
    terms = [format_predictor(name) for name in predictors]
    terms += [f"{quote_column(name)}^2" for name in squares]
    terms += [f"{format_predictor(first)}:{format_predictor(second)}" for first, second in interactions]
    terms += [f"strata({quote_column(name)})" for name in strata]
    for depth in range(1, len(groups) + 1):
        effects = ["1", *map(quote_column, random_slopes if depth == len(groups) else ())]
        terms.append(f"({' + '.join(effects)} | {':'.join(map(quote_column, groups[:depth]))})")
    return f"{left_side} ~ {' + '.join(terms) or 1}"


def _deduplicate_terms(terms: Iterable[Term]) -> list[Term]:
    unique_terms: dict[frozenset[Variable], Term] = {}
    for term in terms:
        unique_terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(unique_terms) > MAX_TERMS:
            raise ParseError(f"it has more than {MAX_TERMS} terms. Use fewer")
    return list(unique_terms.values())


def _interact_terms(left_terms: list[Term], right_terms: list[Term]) -> list[Term]:
    return _deduplicate_terms(left + right for left, right in product(left_terms, right_terms))


class _FormulaBuilder:
    """Expands a syntax tree into terms, and collects what applies to the whole formula."""

    def __init__(self, tree: syntax.FormulaNode, schema: Schema) -> None:
        self._tree = tree
        self._schema = schema
        self._offsets: list[Variable] = []
        self._strata: list[Variable] = []
        self._random_effects: list[RandomEffect] = []
        self._categories: dict[str, Variable] = {}
        self._has_intercept = True
        self._has_other_columns = False
        self._event: Variable | None = None
        match tree.outcome:
            case syntax.SurvivalNode(duration, event):
                self._outcome, self._event = self._resolve_variable(duration), self._resolve_variable(event)
            case syntax.CategoryNode():
                self._outcome = self._resolve_category(tree.outcome)
            case _:
                self._outcome = self._resolve_variable(tree.outcome)
        self._outcome_columns = self._outcome.columns + (self._event.columns if self._event else ())

    def build_formula(self) -> Formula:
        expanded_terms = self._expand_sum(self._tree.terms)
        # C() and its reference level, given once, apply wherever the column appears.
        terms = _deduplicate_terms(
            tuple(self._categories.get(variable.name, variable) for variable in term)
            for term in expanded_terms
        )
        if any(variable.name == self._outcome.name for term in terms for variable in term):
            raise ParseError(f"'{self._outcome.name}' appears on both sides. Remove it from the right side")
        if self._strata and self._event is None:
            raise ParseError("strata() needs a survival outcome, as in Surv(years, died) ~ age + strata(sex)")
        if self._has_other_columns:
            # `.` must not repeat a column that has another use in the formula.
            reserved_columns = {index for variable in self._strata for index in variable.columns}
            reserved_columns.update(*(effect.group_columns for effect in self._random_effects))
            terms = [term for term in terms if len(term) > 1 or not reserved_columns >= {*term[0].columns}]
        terms.sort(key=len)
        # The baseline hazard takes the place of an intercept, and cannot be removed.
        if self._has_intercept or self._event is not None:
            terms.insert(0, ())
        if not terms:
            raise ParseError("it has nothing to estimate. Add a predictor")
        return Formula(
            self._outcome,
            tuple(terms),
            tuple(self._offsets),
            self._event,
            tuple(dict.fromkeys(self._strata)),
            tuple(dict.fromkeys(self._random_effects)),
        )

    def _expand_node(self, node: syntax.TermNode) -> list[Term]:
        match node:
            case syntax.ColumnNode() | syntax.ExpressionNode():
                return [(self._resolve_variable(node),)]
            case syntax.CategoryNode():
                return [(self._resolve_category(node),)]
            case syntax.OffsetNode(variable):
                self._offsets.append(self._resolve_variable(variable))
                return []
            case syntax.StrataNode(columns):
                self._strata += map(self._resolve_variable, columns)
                return []
            case syntax.RandomEffectNode():
                self._random_effects += self._expand_random_effect(node)
                return []
            case syntax.OtherColumnsNode():
                self._has_other_columns = True
                indices = np.flatnonzero(self._schema.roles != Role.PASSTHROUGH).tolist()
                return [
                    (self._resolve_column(index),) for index in indices if index not in self._outcome_columns
                ]
            case syntax.SumNode():
                return self._expand_sum(node)
            case syntax.CrossingNode(operands):
                terms = self._expand_node(operands[0])
                for next_terms in map(self._expand_node, operands[1:]):
                    terms = _deduplicate_terms(terms + next_terms + _interact_terms(terms, next_terms))
                return terms
            case syntax.InteractionNode(operands):
                terms = self._expand_node(operands[0])
                for next_terms in map(self._expand_node, operands[1:]):
                    terms = _interact_terms(terms, next_terms)
                return terms
            case syntax.PowerNode(base, degree):
                return self._expand_power(self._expand_node(base), degree)
            case _:
                assert_never(node)

    def _expand_sum(self, node: syntax.SumNode) -> list[Term]:
        terms: list[Term] = []
        for operand in node.operands:
            match operand:
                case syntax.InterceptNode(is_present):
                    self._has_intercept = is_present
                case syntax.RemovalNode():
                    removed_terms = {frozenset(term) for term in self._expand_node(operand.operand)}
                    terms = [term for term in terms if frozenset(term) not in removed_terms]
                case _:
                    terms = _deduplicate_terms(terms + self._expand_node(operand))
        return terms

    def _expand_random_effect(self, node: syntax.RandomEffectNode) -> list[RandomEffect]:
        has_fixed_intercept, self._has_intercept = self._has_intercept, True
        slopes = sorted(self._expand_sum(node.terms), key=len)
        terms = ((), *slopes) if self._has_intercept else tuple(slopes)
        self._has_intercept = has_fixed_intercept
        if not terms:
            raise ParseError("a random effect has no term. Write a random intercept as (1 | group)")
        term_sets = [terms] if node.is_correlated else [(term,) for term in terms]
        return [
            RandomEffect(term_set, tuple(self._schema.get_index(column.name) for column in grouping))
            for grouping in node.groupings
            for term_set in term_sets
        ]

    def _expand_power(self, base_terms: list[Term], degree: int) -> list[Term]:
        if len(base_terms) == 1 and len(base_terms[0]) == 1:  # R would silently read x^2 as x
            (base,) = base_terms[0]
            evaluator = base.evaluate
            base_tree = (
                evaluator.tree if isinstance(evaluator, _ExpressionEvaluator) else Node("column", base.name)
            )
            power_tree = create_node("^", base_tree, Node("number", str(degree)))
            return [(self._resolve_expression(f"I({base.name}^{degree})", power_tree),)]
        terms = base_terms
        for _ in range(degree - 1):
            terms = _deduplicate_terms(terms + _interact_terms(terms, base_terms))
        return terms

    def _resolve_variable(self, node: syntax.VariableNode) -> Variable:
        if isinstance(node, syntax.ColumnNode):
            return self._resolve_column(self._schema.get_index(node.name))
        return self._resolve_expression(node.text, node.tree)

    def _resolve_category(self, node: syntax.CategoryNode) -> Variable:
        variable = replace(self._resolve_variable(node.column), is_categorical=True)
        if node.reference_level is not None:
            reference = self._schema.parse_value(variable.columns[0], node.reference_level)
            self._categories[variable.name] = replace(variable, reference=reference)
        return self._categories.setdefault(variable.name, variable)

    def _resolve_column(self, column_index: int) -> Variable:
        name, kind = self._schema.names[column_index], self._schema.get_kind(column_index)
        if kind in (Kind.TEXT, Kind.IDENTIFIER):
            raise ParseError(f"'{name}' is of kind {kind}. Declare it a number or a category to analyse it")
        evaluator = _ColumnEvaluator(column_index, unit=SECONDS_PER_DAY if kind == Kind.DATE else 1.0)
        is_categorical = bool(self._schema.is_categorical[column_index])
        return Variable(name, (column_index,), evaluator, is_raw_column=True, is_categorical=is_categorical)

    def _resolve_expression(self, name: str, tree: Node) -> Variable:
        evaluator = _ExpressionEvaluator(tree, name, self._schema)
        result_type = evaluator.expression.result_type
        if result_type not in ("number", "condition"):
            raise ParseError(f"'{name}' is a {result_type}, where a number or a condition is expected")
        return Variable(name, evaluator.expression.columns, evaluator)
