"""The operators and functions of the expression language, on arrays in which NaN means unknown.

A condition evaluates to 1, 0 or NaN. `and` and `or` follow Kleene's three-valued logic, as in SQL and R:
false and unknown is false.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

type Operation = Callable[..., Any]


class Arity(NamedTuple):
    minimum: int
    maximum: int | None


def _propagate_nan(operation: Operation) -> Operation:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, operation(left, right))


def _is_close(left: Any, right: Any) -> Any:
    """Equality up to floating-point error, so that 0.1 + 0.2 = 0.3."""
    return np.abs(left - right) <= 4 * np.finfo(float).eps * np.abs(right)


def _apply_and(left: Any, right: Any) -> Any:
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _apply_or(left: Any, right: Any) -> Any:
    return np.where((left == 1) | (right == 1), 1.0, left + right)


def _round_half_away(values: Any, digits: Any = 0.0) -> Any:
    """Round halves away from zero, as spreadsheets do."""
    scale = np.power(10.0, np.trunc(digits))
    return np.sign(values) * np.floor(np.round(np.abs(values) * scale, 9) + 0.5) / scale


def _count_periods_since_epoch(seconds: Any, unit: str) -> Any:
    is_representable = np.abs(seconds) < 1e15
    timestamps = np.floor(np.where(is_representable, seconds, 0)).astype("int64").astype("datetime64[s]")
    return np.where(is_representable, timestamps.astype(f"datetime64[{unit}]").astype("int64"), np.nan)


def select_values(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(condition == 1, if_true, np.where(condition == 0, if_false, np.nan))


COMPARISONS: dict[str, Operation] = {
    "==": _propagate_nan(_is_close),
    "!=": _propagate_nan(lambda left, right: ~_is_close(left, right)),
    "<": _propagate_nan(np.less),
    "<=": _propagate_nan(np.less_equal),
    ">": _propagate_nan(np.greater),
    ">=": _propagate_nan(np.greater_equal),
}
LOGICAL_OPERATORS: dict[str, Operation] = {
    "not": partial(np.subtract, 1),
    "and": lambda *operands: reduce(_apply_and, operands),
    "or": lambda *operands: reduce(_apply_or, operands),
}
ARITHMETIC_OPERATORS: dict[str, Operation] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "^": _propagate_nan(np.power),
    "negative": np.negative,
}
_UNARY_FUNCTIONS: dict[str, Operation] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "floor": np.floor,
    "ceil": np.ceil,
}
_VARIADIC_FUNCTIONS: dict[str, Operation] = {
    "min": lambda *arguments: reduce(np.minimum, arguments),
    "max": lambda *arguments: reduce(np.maximum, arguments),
    "sum": lambda *arguments: reduce(np.add, arguments),
    "mean": lambda *arguments: reduce(np.add, arguments) / len(arguments),
}
NUMERIC_FUNCTIONS: dict[str, Operation] = {
    **_UNARY_FUNCTIONS,
    **_VARIADIC_FUNCTIONS,
    "round": _round_half_away,
}
DATE_FUNCTIONS: dict[str, Operation] = {
    "year": lambda seconds: _count_periods_since_epoch(seconds, "Y") + 1970,
    "month": lambda seconds: _count_periods_since_epoch(seconds, "M") % 12 + 1,
}
FUNCTION_ARITIES = {
    **dict.fromkeys([*_UNARY_FUNCTIONS, *DATE_FUNCTIONS, "missing"], Arity(1, 1)),
    **dict.fromkeys(_VARIADIC_FUNCTIONS, Arity(2, None)),
    "round": Arity(1, 2),
    "if": Arity(3, 3),
}
FUNCTION_ALIASES = {"ln": "log", "ceiling": "ceil", "average": "mean", "ifelse": "if", "is.na": "missing"}
