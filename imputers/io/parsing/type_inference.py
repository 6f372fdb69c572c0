"""Infers the kind of a text column, parses its values, and identifies its missing values.

Everything here works on a column's distinct cells: each mask and array has one item per distinct cell.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index, Mask, Vector
from imputers.data.kind_inference import (
    MAX_EXACT_INTEGER,
    find_out_of_range,
    infer_key_kind,
    infer_label_kind,
    is_key_name,
    sort_levels,
)
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.io.parsing.codes import (
    CODE_NAME_SCREEN,
    find_bottom_codes,
    find_status_flags,
    is_classification,
    is_code_name,
    is_multiple_choice,
    normalize_width,
    strip_status_flags,
)
from imputers.io.parsing.dates import (
    DATE_LIKE_PATTERN,
    DateFormat,
    convert_to_years,
    detect_compact_pattern,
    parse_dates,
    resolve_century,
    select_numeric_pattern,
)
from imputers.io.parsing.numbers import NumberFormat, detect_decimal_mark, get_opposite_mark, parse_numbers
from imputers.io.string_blocks import match_pattern, match_values, unquote_cells
from imputers.schema import Column, Kind

DEFAULT_MISSING_MARKERS = ("na", "n/a", "nan", "null", "#n/a", ".", "?", "-", ":", "\\n")
"""Cells that are missing values in a column of numbers or dates, in any letter case."""
_MAX_REPORTED_UNPARSED_CELLS = 50
_FLAGGED_MARKER_PATTERN = r"^: +[a-z]{1,3}$"
_DATABASE_NULL = "\\N"
_MAX_COMPARED_LEVELS = 5000
_DECIMAL_MARK_SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class ParseConventions:
    """File-wide conventions that apply to every column."""

    has_quotes: bool = False
    decimal_mark: str = "."
    is_decimal_declared: bool = False
    """The user set `decimal_mark`, so no column overrides it."""
    is_decimal_known: bool = False
    """`decimal_mark` was declared or detected, and is not a default."""
    day_first: bool = False
    is_date_order_declared: bool = False
    is_date_order_known: bool = False
    """`day_first` was declared or inherited, and is not a default."""
    unquoted_na_is_missing: bool = False
    """A column of numbers or dates uses NA, so an unquoted NA is missing in text columns too."""
    year_ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """By column name, the declared or inherited first and last year that two-digit years stand for."""


@dataclass
class ParsedColumn:
    kind: Kind
    values: Vector
    cells: pa.Array
    """Trimmed and unquoted."""
    is_declared_missing: Mask
    """Missing because of a declared marker or valid range."""
    levels: pd.Index | None = None
    value_format: NumberFormat | DateFormat | None = None
    unparsed_indices: Index = field(default_factory=lambda: np.empty(0, np.intp))
    """The cells that prevent the column from being numbers or dates, most frequent first."""
    alternative_date_pattern: str | None = None
    ambiguous_number: str | None = None
    """A cell such as 1,250, if nothing in the file determines the decimal mark."""
    similar_labels: tuple[str, ...] = ()
    assumed_years: tuple[int, int] | None = None
    """The first and last year, if the years have two digits and some were placed before 2000."""
    flagged_cell: str | None = None
    """An example of a number with a status flag."""


def find_name_dependent_columns(names: Sequence[str]) -> Mask:
    """Return the mask of the names under which plain numbers may be keys or codes."""
    # One search over all names excludes most, which matters with 100,000 columns.
    name_array = pa.array(names, pa.string())
    mask = match_pattern(name_array, CODE_NAME_SCREEN)
    mask[mask] = [is_code_name(name) for name in name_array.filter(mask).to_pylist()]
    return mask | np.fromiter(map(is_key_name, names), bool, len(names))


def parse_column(
    raw_cells: pa.Array, counts: Vector, name: str, declaration: Column, conventions: ParseConventions
) -> ParsedColumn:
    """Parse a column from its distinct `raw_cells` and the `counts` of their occurrences."""
    cells = pc.utf8_trim_whitespace(raw_cells)
    is_unquoted_na = match_values(cells, ["NA"])
    if conventions.has_quotes:
        cells = pc.utf8_trim_whitespace(unquote_cells(cells))
    is_empty = match_values(cells, [""])
    is_kept = match_values(cells, declaration.keep)
    is_declared_missing = match_values(cells, [marker.strip() for marker in declaration.missing]) & ~is_empty
    is_default_marker = match_values(pc.utf8_lower(cells), DEFAULT_MISSING_MARKERS)
    if pc.any(pc.starts_with(cells, ": ")).as_py():
        is_default_marker |= match_pattern(cells, _FLAGGED_MARKER_PATTERN)
    is_default_marker &= ~is_kept
    is_observed = ~(is_empty | is_declared_missing | is_default_marker)

    parsed = ParsedColumn(Kind.NUMBER, np.full(len(cells), np.nan), cells, is_declared_missing)
    if not is_observed.any() and declaration.kind in (None, Kind.NUMBER, Kind.DATE):
        parsed.kind = declaration.kind or Kind.NUMBER
        return parsed

    if _try_parse_quantities(parsed, is_observed, counts, declaration, conventions, name):
        is_observed &= ~parsed.is_declared_missing
        parsed.values[~is_observed] = np.nan
        _resolve_quantitative_kind(parsed, is_observed, counts, name, declaration)
        return parsed

    # Among labels the default markers are ordinary values, apart from an unquoted NA and \N.
    if is_observed.any():
        is_missing_na = is_unquoted_na & conventions.unquoted_na_is_missing & ~is_kept
        is_null = match_values(cells, [_DATABASE_NULL]) & ~is_kept
        is_observed = ~(is_empty | is_declared_missing | is_missing_na | is_null)
    levels = _encode_labels(parsed, is_observed, declaration, sort_values=None)
    parsed.levels = levels
    parsed.kind = declaration.kind or infer_label_kind(levels, round(counts[is_observed].sum()))
    if parsed.kind == Kind.CATEGORY and not declaration.kind:
        parsed.similar_labels = _find_similar_labels(levels)
    return parsed


def _try_parse_quantities(
    parsed: ParsedColumn,
    is_observed: Mask,
    counts: Vector,
    declaration: Column,
    conventions: ParseConventions,
    name: str,
) -> bool:
    """Store the cells in `parsed` as numbers or dates and return True, or return False if they are labels."""
    observed_cells = parsed.cells.filter(is_observed)
    if declaration.kind not in (Kind.NUMBER, Kind.DATE) and not declaration.date_format:
        if not match_pattern(observed_cells, "[0-9０-９]").any():
            return False
        has_decimal_commas = conventions.is_decimal_known and conventions.decimal_mark == ","
        if is_multiple_choice(observed_cells) and not (
            has_decimal_commas and conventions.is_decimal_declared
        ):
            return False
        is_digit_string = (
            len(observed_cells) and len(text := observed_cells[0].as_py()) > 5 and text.isdecimal()
        )
        if is_digit_string and not declaration.kind and not is_key_name(name):
            pattern = detect_compact_pattern(pd.Index(observed_cells.to_pandas()), name)
            declaration = msgspec.structs.replace(declaration, date_format=pattern)
    arguments = (parsed, is_observed, counts, declaration, conventions)
    return _try_parse_numbers(*arguments) or _try_parse_dates(*arguments, name)


def _try_parse_numbers(
    parsed: ParsedColumn,
    is_observed: Mask,
    counts: Vector,
    declaration: Column,
    conventions: ParseConventions,
) -> bool:
    """Store the cells in `parsed` as numbers and return True, or return False and leave it unchanged."""
    if declaration.kind == Kind.DATE or declaration.date_format:
        return False
    cells = normalize_width(parsed.cells)
    may_be_number = ~match_pattern(cells, r"\d[-/:]\d")
    if declaration.kind != Kind.NUMBER and not _is_mostly_parsed(may_be_number, is_observed, counts):
        return False
    if (has_flag := find_status_flags(cells, is_observed)).any():
        cells = pc.if_else(has_flag, strip_status_flags(cells), cells)
    if conventions.is_decimal_declared:
        column_mark: str | None = conventions.decimal_mark
    else:
        column_mark = detect_decimal_mark(cells.filter(is_observed)[:_DECIMAL_MARK_SAMPLE_SIZE])
    is_mark_known = bool(column_mark) or conventions.is_decimal_known
    decimal_mark = column_mark or conventions.decimal_mark
    if not is_mark_known and not match_pattern(cells, ",").any():
        decimal_mark = "."

    values, number_format = parse_numbers(pc.if_else(is_observed, cells, ""), decimal_mark)
    values[match_values(cells, set(declaration.keep) & {"-"})] = 0  # accounting formats write zero as a dash
    values[find_bottom_codes(cells, values)] = np.nan
    if declaration.kind != Kind.NUMBER and not _is_mostly_parsed(~np.isnan(values), is_observed, counts):
        return False

    if declaration.missing:
        marker_values = _parse_numeric_markers(declaration.missing, number_format)
        parsed.is_declared_missing = parsed.is_declared_missing | np.isin(values, marker_values)
    parsed.is_declared_missing = parsed.is_declared_missing | find_out_of_range(values, declaration)
    parsed.values, parsed.value_format = values, number_format
    if has_flag.any():
        parsed.flagged_cell = parsed.cells.filter(has_flag)[0].as_py()
    if not is_mark_known and "," in (decimal_mark, number_format.group_separator, conventions.decimal_mark):
        ambiguous_cells = cells.filter(match_pattern(cells, r"\d[.,]\d{3}") & ~np.isnan(values))
        parsed.ambiguous_number = ambiguous_cells[0].as_py() if len(ambiguous_cells) else None
    return True


def _parse_numeric_markers(markers: tuple[str, ...], number_format: NumberFormat) -> Vector:
    """Parse declared markers, with either decimal mark if the column has no digit groups."""
    cells = pa.array([marker.strip() for marker in markers])
    values, _ = parse_numbers(cells, number_format.decimal_mark)
    if number_format.group_separator:
        return values
    fallback_values, _ = parse_numbers(cells, get_opposite_mark(number_format.decimal_mark))
    return np.where(np.isnan(values), fallback_values, values)


def _try_parse_dates(
    parsed: ParsedColumn,
    is_observed: Mask,
    counts: Vector,
    declaration: Column,
    conventions: ParseConventions,
    name: str,
) -> bool:
    """Store the cells in `parsed` as dates and return True, or return False and leave it unchanged."""
    if declaration.kind == Kind.NUMBER:
        return False
    is_declared = declaration.kind == Kind.DATE or bool(declaration.date_format)
    cells = normalize_width(parsed.cells)
    is_candidate = is_observed if is_declared else is_observed & match_pattern(cells, DATE_LIKE_PATTERN)
    if not is_declared and not _is_mostly_parsed(is_candidate, is_observed, counts):
        return False

    candidates = pd.Index(cells.filter(is_candidate).to_pylist(), dtype=object)
    numeric_pattern = select_numeric_pattern(candidates) if is_declared else None
    dates = parse_dates(candidates, declaration.date_format or numeric_pattern, conventions.day_first)
    values = np.full(len(is_observed), np.nan)
    values[is_candidate] = dates.values
    if not is_declared and not _is_mostly_parsed(~np.isnan(values), is_observed, counts):
        return False

    if declaration.missing:
        markers = pd.Index(declaration.missing, dtype=object)
        marker_values = parse_dates(markers, dates.date_format.pattern, conventions.day_first).values
        parsed.is_declared_missing = parsed.is_declared_missing | np.isin(values, marker_values)
    if "%y" in dates.date_format.pattern and (is_date := ~np.isnan(values)).any():
        values = resolve_century(values, name, conventions.year_ranges.get(name))
        years = convert_to_years(values[is_date])
        parsed.assumed_years = (int(years.min()), int(years.max())) if years.min() < 2000 else None
    parsed.kind, parsed.values, parsed.value_format = Kind.DATE, values, dates.date_format
    if not conventions.is_date_order_known:
        parsed.alternative_date_pattern = dates.alternative_pattern
    return True


def _is_mostly_parsed(is_parsed: Mask, is_observed: Mask, counts: Vector) -> bool:
    """Return whether the unparsed cells are exceptions, as <5 is among measurements."""
    is_unparsed = is_observed & ~is_parsed
    unparsed_fraction = counts[is_unparsed].sum() / counts[is_observed].sum()
    distinct_parsed_count, distinct_unparsed_count = (is_parsed & is_observed).sum(), is_unparsed.sum()
    return bool(
        unparsed_fraction <= 0.1
        or (distinct_parsed_count > distinct_unparsed_count and unparsed_fraction <= 0.5)
        or (distinct_parsed_count > 10 and distinct_unparsed_count <= 3)
    )


def _resolve_quantitative_kind(
    parsed: ParsedColumn, is_observed: Mask, counts: Vector, name: str, declaration: Column
) -> None:
    """Convert numbers or dates to labels if they are codes, keys, declared so, or partly unparsed."""
    unparsed_indices = np.flatnonzero(is_observed & np.isnan(parsed.values))
    unparsed_indices = unparsed_indices[np.argsort(-counts[unparsed_indices], kind="stable")]
    has_unparsed = unparsed_indices.size > 0
    if declaration.kind in (Kind.NUMBER, Kind.DATE):
        if has_unparsed:
            raise InvalidParameterError(
                f"'{name}' cannot be read as {declaration.kind}s, because of "
                f"{format_names(parsed.cells.take(unparsed_indices).to_pylist())}. Declare such cells "
                "missing, or give the column another kind."
            )
        return

    is_code, key_kind = False, None
    if parsed.kind == Kind.NUMBER:
        is_code = _is_digit_code(parsed.cells.filter(is_observed & ~np.isnan(parsed.values)), parsed.values)
        is_code = is_code or is_classification(name, parsed.values)
        if not has_unparsed:
            key_kind = infer_key_kind(name, parsed.values[is_observed], counts[is_observed])
    if not (declaration.kind or is_code or key_kind or has_unparsed):
        return

    sort_by_value = not (is_code or has_unparsed)
    levels = _encode_labels(parsed, is_observed, declaration, parsed.values if sort_by_value else None)
    if key_kind and sort_by_value and levels.str.isdecimal().all():
        levels = levels.astype("int64")
    parsed.levels = levels
    if declaration.kind:
        parsed.kind = declaration.kind
    elif has_unparsed and not is_code:
        parsed.kind = Kind.TEXT
        parsed.unparsed_indices = unparsed_indices[:_MAX_REPORTED_UNPARSED_CELLS]
    elif is_code and match_pattern(parsed.cells, r"^\d{16}").any():
        parsed.kind = Kind.IDENTIFIER
    else:
        parsed.kind = key_kind or infer_label_kind(levels, round(counts[is_observed].sum()))


def _is_digit_code(cells: pa.Array, values: Vector) -> bool:
    """Return whether the cells are integers that would lose leading zeros or precision as floats."""
    if not match_pattern(cells, r"^[-+]?\d+$").all():
        return False
    has_leading_zeros = match_pattern(cells, r"^0\d").any()
    return bool(has_leading_zeros or np.nanmax(np.abs(values), initial=0) >= MAX_EXACT_INTEGER)


def _encode_labels(
    parsed: ParsedColumn, is_observed: Mask, declaration: Column, sort_values: Vector | None
) -> pd.Index:
    """Replace `parsed.values` by level codes, and return the levels.

    With `sort_values`, levels compare numerically: 2 precedes 10, and 2.0 is the same level as 2.
    """
    labels = parsed.cells.filter(is_observed)
    sort_keys = _rank_labels(labels) if sort_values is None else sort_values[is_observed]
    _, first_indices, codes = np.unique(sort_keys, return_index=True, return_inverse=True)
    levels, codes = sort_levels(pd.Index(pd.array(labels.take(first_indices), "str")), codes, declaration)
    parsed.values = np.full(len(is_observed), np.nan)
    parsed.values[is_observed] = codes
    parsed.value_format = parsed.alternative_date_pattern = parsed.ambiguous_number = None
    parsed.assumed_years = parsed.flagged_cell = None
    return levels


def _rank_labels(labels: pa.Array) -> Index:
    if not pc.all(pc.string_is_ascii(labels)).as_py():  # é may be stored as one code point or as two
        labels = pa.array([normalize("NFC", label) for label in labels.to_pylist()], labels.type)
    return pc.rank(labels, tiebreaker="dense").to_numpy()


def _find_similar_labels(levels: pd.Index) -> tuple[str, ...]:
    levels_by_normal_form = defaultdict(list)
    for level in levels[:_MAX_COMPARED_LEVELS].tolist():
        if len(level) > 2:  # short codes are case-sensitive: Aa is not AA
            normal_form = " ".join(normalize("NFKC", level).casefold().rstrip(".").split())
            levels_by_normal_form[normal_form].append(level)
    return tuple(level for group in levels_by_normal_form.values() if len(group) > 1 for level in group)
