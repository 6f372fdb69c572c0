"""Type-checks a syntax tree against a schema and compiles it to closures. User text never runs as code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from imputers.arrays import ColumnGetter, Vector
from imputers.expressions import operations
from imputers.expressions.operations import Operation
from imputers.expressions.parser import Node, ParseError, add_error_context, parse_expression
from imputers.formatting import format_names
from imputers.schema import SECONDS_PER_DAY, Kind, Schema, format_label

type ResultType = Literal["number", "condition", "date", "label"]


@dataclass(frozen=True)
class Expression:
    text: str
    columns: tuple[int, ...]
    """The columns that it reads, in order of first use."""
    result_type: ResultType
    summed_columns: tuple[int, ...]
    """The addends, if the expression is a sum of distinct numeric columns."""
    _compute: Callable[[ColumnGetter], Any]
    _root: Node
    _schema: Schema

    def __reduce__(self) -> tuple[Callable[..., Expression], tuple[Node, str, Schema]]:
        """Closures cannot be pickled, so a fitted model compiles its expressions again when it is loaded."""
        return compile_tree, (self._root, self.text, self._schema)

    def evaluate(self, get_column: ColumnGetter) -> Vector:
        """Return one value per row, NaN if it is unknown. A condition gives 1 or 0."""
        with np.errstate(all="ignore"):
            return np.array(self._compute(get_column), dtype=np.float64)


def compile_expression(text: str, schema: Schema) -> Expression:
    """Compile a formula or a condition, or raise `InvalidParameterError`."""
    with add_error_context("expression", text):
        return compile_tree(parse_expression(text), text, schema)


def compile_condition(text: str, schema: Schema) -> Expression:
    """Like `compile_expression`, but reject an expression that is not boolean."""
    with add_error_context("condition", text):
        return compile_tree(parse_expression(text), text, schema, requires_condition=True)


def compile_tree(root: Node, text: str, schema: Schema, *, requires_condition: bool = False) -> Expression:
    """Compile the syntax tree of `text`."""
    compiler = _Compiler(schema)
    compiled = compiler.compile_boolean(root) if requires_condition else compiler.compile_value(root)
    columns = tuple(compiler.used_columns)
    if not columns:
        raise ParseError("it names no column")
    is_sum = (
        len(columns) > 1 and _count_addends(root) == len(columns) and schema.is_numeric[list(columns)].all()
    )
    return Expression(
        text, columns, compiled.result_type, columns if is_sum else (), compiled.compute, root, schema
    )


def _count_addends(node: Node) -> float:
    """Count the columns in a sum; NaN if the tree has any other operation or a constant."""
    if node.kind == "+" or (node.kind, node.text) == ("call", "sum"):
        return sum(map(_count_addends, node.operands))
    return 1 if node.kind in ("name", "column") else np.nan


@dataclass(frozen=True)
class _CompiledNode:
    result_type: ResultType
    compute: Callable[[ColumnGetter], Any]
    column_index: int = -1
    """Set only for a reference to a column."""


def _create_constant(result_type: ResultType, value: float) -> _CompiledNode:
    return _CompiledNode(result_type, lambda _: np.float64(value))


def _apply_operation(
    result_type: ResultType, operation: Operation, *operands: _CompiledNode
) -> _CompiledNode:
    def compute_finite(get_column: ColumnGetter) -> Any:
        values = operation(*[operand.compute(get_column) for operand in operands])
        return np.where(np.isfinite(values), values, np.nan)

    return _CompiledNode(result_type, compute_finite)


def _recode_levels(result_type: ResultType, operand: _CompiledNode, level_values: Any) -> _CompiledNode:
    lookup = np.append(np.asarray(level_values, dtype=np.float64), np.nan)
    return _apply_operation(
        result_type, lambda codes: lookup[np.where(np.isnan(codes), -1, codes).astype(np.intp)], operand
    )


def _require_number(operand: _CompiledNode) -> _CompiledNode:
    if operand.result_type == "date":
        raise ParseError("a date can only be compared, have days added, or be subtracted from another date")
    return operand


def _require_compatible(left: _CompiledNode, right: _CompiledNode) -> tuple[_CompiledNode, _CompiledNode]:
    if (left.result_type == "date") != (right.result_type == "date"):
        raise ParseError('a date can only be paired with a date. Write one in quotes, as in "2024-03-31"')
    return left, right


def _compile_arithmetic(operator: str, operands: list[_CompiledNode]) -> _CompiledNode:
    operation = operations.ARITHMETIC_OPERATORS[operator]
    match operator, [operand.result_type == "date" for operand in operands]:
        case "-", [True, True]:
            return _apply_operation("number", lambda end, start: (end - start) / SECONDS_PER_DAY, *operands)
        case "+" | "-", [True, False]:
            return _apply_operation(
                "date", lambda date, days: operation(date, days * SECONDS_PER_DAY), *operands
            )
        case "+", [False, True]:
            return _compile_arithmetic(operator, operands[::-1])
    return _apply_operation("number", operation, *map(_require_number, operands))


def _check_arity(function_name: str, argument_count: int) -> None:
    if function_name not in operations.FUNCTION_ARITIES:
        function_names = ", ".join(sorted(operations.FUNCTION_ARITIES))
        raise ParseError(f"there is no function '{function_name}'. The functions are {function_names}")
    minimum, maximum = operations.FUNCTION_ARITIES[function_name]
    if argument_count < minimum or (maximum is not None and argument_count > maximum):
        expected = minimum if maximum == minimum else f"{minimum} or {maximum or 'more'}"
        raise ParseError(
            f"the number of arguments of {function_name}() must be {expected}; got {argument_count}"
        )


def _parse_string_literal(text: str, is_date: bool) -> float:
    """Parse a quoted date or number. Dates must be ISO 8601, because 03/04/2025 is ambiguous."""
    try:
        value = pd.to_datetime(text, format="ISO8601").timestamp() if is_date else float(text)
    except ValueError, OverflowError:
        value = np.nan
    if not np.isfinite(value):
        expected = 'a date written year first, as in "2024-03-31"' if is_date else "a number"
        raise ParseError(f"'{text}' is not {expected}")
    return value


class _Compiler:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.used_columns: dict[int, None] = {}

    def compile_value(self, node: Node) -> _CompiledNode:
        """Compile `node` to anything but a label."""
        return self._coerce_label(self._compile_node(node))

    def compile_boolean(self, node: Node) -> _CompiledNode:
        compiled = self.compile_value(node)
        if compiled.result_type != "condition":
            raise ParseError(
                f"a condition is expected in place of a {compiled.result_type}. Compare it, as in age < 18"
            )
        return compiled

    def _compile_node(self, node: Node) -> _CompiledNode:
        match node.kind:
            case "number":
                if not np.isfinite(float(node.text)):
                    raise ParseError(f"the number {node.text} is too large")
                return _create_constant("number", float(node.text))
            case "boolean":
                return _create_constant("condition", node.text.lower() == "true")
            case "string":
                raise ParseError(
                    f"'{node.text}' is in quotes, so it is a label or a date, and can only be compared with "
                    "a column. Put a column name in `backticks`"
                )
            case "name" | "column":
                return self._compile_column(node.text)
            case "call":
                return self._compile_call(
                    operations.FUNCTION_ALIASES.get(node.text, node.text), node.operands
                )
            case operator if operator in operations.LOGICAL_OPERATORS:
                conditions = map(self.compile_boolean, node.operands)
                return _apply_operation("condition", operations.LOGICAL_OPERATORS[operator], *conditions)
            case operator if operator in operations.COMPARISONS:
                sides = self._compile_comparison_sides(operator, *node.operands)
                return _apply_operation("condition", operations.COMPARISONS[operator], *sides)
        return _compile_arithmetic(node.kind, [self.compile_value(operand) for operand in node.operands])

    def _compile_column(self, name: str) -> _CompiledNode:
        column_index = self._schema.get_index(name)
        self.used_columns[column_index] = None
        result_type: ResultType = "number"
        if column_index in self._schema.levels:
            result_type = "label"
        elif self._schema.kinds[column_index] == Kind.DATE:
            result_type = "date"
        return _CompiledNode(result_type, lambda get_column: get_column(column_index), column_index)

    def _compile_call(self, name: str, argument_nodes: tuple[Node, ...]) -> _CompiledNode:
        _check_arity(name, len(argument_nodes))
        if name == "missing":
            argument = self._compile_node(argument_nodes[0])
            return _apply_operation("condition", lambda values: np.isnan(values) * 1.0, argument)
        if name == "if":
            condition = self.compile_boolean(argument_nodes[0])
            if_true, if_false = _require_compatible(*map(self.compile_value, argument_nodes[1:]))
            result_type = if_true.result_type if if_true.result_type == if_false.result_type else "number"
            return _apply_operation(result_type, operations.select_values, condition, if_true, if_false)
        arguments = [self.compile_value(node) for node in argument_nodes]
        if name in operations.NUMERIC_FUNCTIONS:
            return _apply_operation(
                "number", operations.NUMERIC_FUNCTIONS[name], *map(_require_number, arguments)
            )
        if arguments[0].result_type != "date":
            raise ParseError(f"the argument of {name}() must be a date; got a {arguments[0].result_type}")
        return _apply_operation("number", operations.DATE_FUNCTIONS[name], *arguments)

    def _compile_comparison_sides(
        self, operator: str, left_node: Node, right_node: Node
    ) -> tuple[_CompiledNode, _CompiledNode]:
        """Compile both sides to a common scale: level codes, seconds or numbers."""
        if self._is_literal(left_node) and not self._is_literal(right_node):
            return self._compile_comparison_sides(operator, right_node, left_node)[::-1]
        left = self._compile_node(left_node)
        is_equality = operator in ("==", "!=")
        compares_codes = left.result_type == "label" and (
            is_equality or self._schema.kinds[left.column_index] == Kind.ORDERED
        )
        if compares_codes and self._is_literal(right_node):
            return left, _create_constant("number", self._find_level_code(left, right_node))
        if right_node.kind == "string":
            coerced_left = self._coerce_label(left)
            value = _parse_string_literal(right_node.text, is_date=left.result_type == "date")
            return coerced_left, _create_constant(left.result_type, value)
        right = self._compile_node(right_node)
        if compares_codes and right.result_type == "label":
            left_codes = self._get_labels(left).get_indexer(self._get_labels(right))
            if is_equality or (left_codes >= 0).all():
                return left, _recode_levels("number", right, left_codes)
        return _require_compatible(self._coerce_label(left), self._coerce_label(right))

    def _coerce_label(self, operand: _CompiledNode) -> _CompiledNode:
        """Convert a category to a condition if its levels are booleans, or else to a number."""
        if operand.result_type != "label":
            return operand
        labels = self._get_labels(operand)
        lowercase_labels = labels.str.lower()
        if lowercase_labels.isin(["true", "false", "yes", "no"]).all():
            return _recode_levels("condition", operand, lowercase_labels.isin(["true", "yes"]))
        numbers = pd.to_numeric(labels, errors="coerce")
        if numbers.isna().any():
            raise ParseError(
                f"'{self._schema.names[operand.column_index]}' holds labels, not numbers. Compare it, by = "
                f"or !=, with one of {format_names(labels)}"
            )
        return _recode_levels("number", operand, numbers)

    def _get_labels(self, operand: _CompiledNode) -> pd.Index:
        levels = self._schema.levels[operand.column_index]
        return pd.Index([format_label(level) for level in levels], dtype=object)

    def _is_literal(self, node: Node) -> bool:
        """An unquoted word that names no column is a label, as in sex = male."""
        is_unquoted_label = node.kind == "name" and node.text not in self._schema
        return is_unquoted_label or node.kind in ("number", "string", "boolean")

    def _find_level_code(self, operand: _CompiledNode, literal: Node) -> float:
        labels = self._get_labels(operand)
        matches = labels == literal.text
        if not matches.any():
            matches = labels.str.lower() == literal.text.lower()
        if not matches.any() and literal.kind == "number":
            matches = pd.to_numeric(labels, errors="coerce") == float(literal.text)
        if matches.sum() == 1:
            return float(matches.argmax())
        return self._schema.parse_value(operand.column_index, literal.text)
