"""Inference of a column's kind and level order, shared by text files and typed sources."""

import re

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Vector
from imputers.schema import Column, Kind, format_label

MAX_EXACT_INTEGER = 2**53
"""Above this, float64 cannot distinguish consecutive integers."""
_KEY_PATTERN = re.compile(r"(?i:(^|[\W_])(id|identifier|uuid|seqn)$|^id[_ ])|[a-z]I[dD]$")
_NUMBER_PATTERN = re.compile(
    r"(?i:(number|nummer|num[eé]ro|nr\.?|[\W_](no\.?|num)|#)$|^(n[°º]|num[eé]ro|número)[\W_])|[a-z](No|Num)$"
)
"""Matches "customer number", but also "copy number", so the values must confirm it."""
_ROW_NUMBER_PATTERN = re.compile(r"column 1$|Unnamed: 0$")
_MAX_KEY_LEVELS = 50
"""A repeated key with more distinct values is an identifier, not a category."""


def infer_label_kind(levels: pd.Index, observed_count: int) -> Kind:
    """Labels are a category unless nearly all are distinct; then they are free text or identifiers."""
    min_distinct_fraction = 0.5 if len(levels) > 200 else 0.9
    if observed_count < 10 or len(levels) < min_distinct_fraction * observed_count:
        return Kind.CATEGORY
    is_multiword = np.mean([" " in str(level).strip() for level in levels[:200]]) > 0.5
    return Kind.TEXT if is_multiword else Kind.IDENTIFIER


def is_key_name(name: str) -> bool:
    """Return whether a column's name suggests that it identifies rows or groups."""
    # Substring tests come first: this runs for each of 100,000 columns.
    lowercase = name.lower()
    if not ("id" in lowercase or "n" in lowercase or "#" in name):
        return False
    return bool(_KEY_PATTERN.search(name) or _NUMBER_PATTERN.search(name) or _ROW_NUMBER_PATTERN.match(name))


def infer_key_kind(name: str, distinct: Vector, counts: Vector | Index) -> Kind | None:
    """Return the kind of integers that identify rows or groups (`id`, `site_id`); None for measurements."""
    if not is_key_name(name) or not distinct.size or (distinct % 1).any() or distinct.min() < 0:
        return None
    minimum, maximum, observed_count = distinct.min(), distinct.max(), counts.sum()
    if _ROW_NUMBER_PATTERN.match(name):
        is_row_number = minimum <= 1 and maximum - minimum + 1 == len(distinct) == observed_count > 2
        return Kind.IDENTIFIER if is_row_number else None
    if not _KEY_PATTERN.search(name):
        is_fixed_width = minimum >= 1000 and len(f"{minimum:.0f}") == len(f"{maximum:.0f}")
        is_serial = len(distinct) == observed_count >= 10 and maximum - minimum < 1.25 * len(distinct)
        return Kind.IDENTIFIER if is_fixed_width or is_serial else None
    is_nearly_unique = len(distinct) >= 0.9 * observed_count
    return Kind.IDENTIFIER if is_nearly_unique or len(distinct) > _MAX_KEY_LEVELS else Kind.CATEGORY


def find_out_of_range(values: Vector, declaration: Column) -> Mask:
    """Return the mask of `values` outside `declaration.valid`."""
    low, high = declaration.valid
    return (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))


def sort_levels(levels: pd.Index, codes: Index, declaration: Column) -> tuple[pd.Index, Index]:
    """Return `levels` in their declared order, with undeclared ones last, and `codes` recoded to match."""
    if not declaration.levels:
        return levels, codes
    ranks = {label: rank for rank, label in enumerate(declaration.levels)}
    order = np.argsort([ranks.get(format_label(level), len(ranks)) for level in levels], kind="stable")
    return levels[order], np.argsort(order)[codes]
