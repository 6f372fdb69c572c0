"""Formatting of names, counts and numbers for messages and reports."""

from collections.abc import Iterable
from itertools import islice
from math import isnan

lazy import numpy as np


def format_names(names: Iterable[object], max_items: int = 8) -> str:
    """Quote and join `names`, truncated to `max_items`: "'a', 'b' and 3 more"."""
    remaining = iter(names)
    text = ", ".join(f"'{name}'" for name in islice(remaining, max_items))
    omitted_count = sum(1 for _ in remaining)
    return f"{text} and {omitted_count:,} more" if omitted_count else text


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun: '1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(words: Iterable[str]) -> str:
    """Join `words` as in a sentence: 'a, b and c'."""
    *leading, last = [*words] or [""]
    return f"{', '.join(leading)} and {last}" if leading else last


def format_p_value(p_value: float) -> str:
    """Format a p-value as journals print it: '<0.001', '0.032', '0.45'. NaN gives ''."""
    if isnan(p_value):
        return ""
    if p_value < 0.001:
        return "<0.001"
    return f"{p_value:.3f}" if p_value < 0.1 else f"{p_value:.2f}"


def format_percent(proportion: float) -> str:
    """Format a proportion as a percentage that reads 0% or 100% only when it is exactly 0 or 1."""
    if proportion in (0, 1):
        return f"{proportion:.0%}"
    return "<0.1%" if proportion < 0.001 else ">99.9%" if proportion > 0.999 else f"{proportion:.1%}"


def format_number(value: float) -> str:
    """Format `value` to three significant digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")
