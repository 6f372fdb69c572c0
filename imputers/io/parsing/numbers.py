"""Parsing of localized numbers, such as 1.234,50 € or (12%), and formatting of values in the same format."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index, Mask, Vector
from imputers.data.table import Table
from imputers.io.string_blocks import concatenate_strings, convert_to_mask, match_pattern, match_values

FLOAT_LITERAL_PATTERN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACES = " \u00a0\u202f\u2009"
_GROUP_SEPARATORS = f"'’{_SPACES}"
CURRENCY_PATTERN = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|INR|CNY|kr\.?|zł|Kč"
_PHYSICAL_UNITS = (
    *("mm", "cm", "m", "km", "mg", "g", "kg", "lb", "lbs", "oz"),
    *("ml", "mL", "°C", "°F", "kWh", "mmHg", "bpm"),
)
_MIN_DISTINCT_MEASUREMENTS = 11
"""Fewer values with a physical unit are labels, such as the doses of a trial."""
_NUMBER_PATTERN = (
    rf"^(?P<opening>\(?)(?P<leading_sign>[-+−–]?)(?P<prefix>(?:(?:{CURRENCY_PATTERN})[{_SPACES}]?)?)"
    rf"(?P<inner_sign>[-−]?)(?P<digits>[.,]?\d(?:[\d.,{_GROUP_SEPARATORS}]*[\d.])?(?:[eE][-+]?\d+)?)"
    rf"(?P<trailing_sign>-?)(?P<suffix>(?:[{_SPACES}]?(?:%|‰|{CURRENCY_PATTERN}|{'|'.join(_PHYSICAL_UNITS)}))?)"
    r"(?P<closing>\)?)$"
)
_POINT_LITERAL_PATTERN = r"^-?\d+\.(\d\d?|\d{4,})$|^-?0\.\d+$"
_PROBE_CELL_COUNT = 2000
_POSITIVE_TEMPLATE = "{prefix}{}{suffix}"
_DEFAULT_NEGATIVE_TEMPLATE = "-{prefix}{}{suffix}"
_DISPLAY_SIGNIFICANT_DIGITS = 6
_MAX_PADDED_DECIMAL_PLACES = 9


@dataclass(frozen=True)
class NumberFormat:
    decimal_mark: str = "."
    min_decimal_places: int = 0
    """2 for prices such as 1.50."""
    group_separator: str = ""
    prefix: str = ""
    suffix: str = ""
    negative_template: str = _DEFAULT_NEGATIVE_TEMPLATE

    @property
    def is_decorated(self) -> bool:
        """Whether the format has digit groups, a unit or a nonstandard minus sign."""
        has_symbols = bool(self.group_separator or self.prefix or self.suffix)
        return has_symbols or self.negative_template != _DEFAULT_NEGATIVE_TEMPLATE

    def format_values(self, values: Vector) -> pa.StringArray:
        """Format finite values: at full precision, or rounded for display if the format is decorated."""
        cells = format_positional(np.abs(self.round_values(values)) if self.is_decorated else values)
        if self.min_decimal_places:
            cells = self._pad_decimals(cells)
        if self.decimal_mark != ".":
            cells = pc.replace_substring(cells, ".", self.decimal_mark)
        if not self.is_decorated:
            return cells
        decorated_cells = map(self._decorate_digits, cells.to_pylist(), values < 0, strict=True)
        return pa.array(list(decorated_cells), pa.string())

    def round_values(self, values: Vector) -> Vector:
        """Round to 6 significant digits or `min_decimal_places`, except values of at most 12 digits.

        An amount of money has the decimals of its column.
        """
        return np.array([self._round_value(value) for value in values.tolist()])

    @cached_property
    def _is_money(self) -> bool:
        unit = (self.prefix + self.suffix).strip(_SPACES)
        return self.min_decimal_places >= 2 and unit not in ("", "%", "‰", *_PHYSICAL_UNITS)

    def _round_value(self, value: float) -> float:
        if self._is_money:
            return round(value, self.min_decimal_places)
        if float(f"{value:.12g}") == value:
            return value
        exponent = math.floor(math.log10(abs(value)))
        return round(value, max(self.min_decimal_places, _DISPLAY_SIGNIFICANT_DIGITS - 1 - exponent))

    def _pad_decimals(self, cells: pa.StringArray) -> pa.StringArray:
        point_positions = pc.find_substring(cells, ".").to_numpy()
        # An integer counts as -1 places, which selects the last padding: the one with a decimal point.
        lengths = pc.binary_length(cells).to_numpy()
        decimal_places = np.where(point_positions < 0, -1, lengths - point_positions - 1)
        paddings = ["0" * count for count in range(self.min_decimal_places + 1)]
        paddings.append("." + "0" * self.min_decimal_places)
        padding_indices = np.maximum(self.min_decimal_places - decimal_places, 0)
        return concatenate_strings(cells, pa.array(paddings).take(padding_indices))

    def _decorate_digits(self, digits: str, is_negative: bool) -> str:
        integer_part, mark, fraction = digits.partition(self.decimal_mark)
        if integer_part.isdecimal():
            integer_part = f"{int(integer_part):,}".replace(",", self.group_separator)
        template = self.negative_template if is_negative else _POSITIVE_TEMPLATE
        return template.format(integer_part + mark + fraction, prefix=self.prefix, suffix=self.suffix)


def round_for_display(table: Table, column: int, values: Vector) -> Vector:
    """Round `values` by the number format of `column`. Dates are returned unchanged."""
    value_format = table.parse_metadata.formats.get(column, NumberFormat())
    return value_format.round_values(values) if isinstance(value_format, NumberFormat) else values


def format_positional(values: Vector) -> pa.StringArray:
    """Return the shortest round-trip representations, with an exponent only outside (1e-10, 1e21)."""
    cells = pa.array(values + 0.0).cast(pa.string())  # adding zero normalizes -0.0
    magnitudes = np.abs(values)
    has_exponent = ((magnitudes >= 1e10) & (magnitudes < 1e21)) | ((magnitudes < 1e-6) & (magnitudes > 1e-10))
    if not has_exponent.any():
        return cells
    expanded = [np.format_float_positional(value, trim="-") for value in values[has_exponent]]
    return pc.replace_with_mask(cells, pa.array(has_exponent), pa.array(expanded))


def get_opposite_mark(decimal_mark: str) -> str:
    return "," if decimal_mark == "." else "."


def detect_decimal_mark(cells: pa.Array) -> Literal[".", ","] | None:
    """Return the decimal mark that more cells require. 0,612 requires a comma; 1,250 allows both."""
    has_comma = convert_to_mask(pc.match_substring(cells, ","))
    # Most files have no comma, and a plain literal such as 12.5 that requires the point.
    if not has_comma.any() and match_pattern(cells[:_PROBE_CELL_COUNT], _POINT_LITERAL_PATTERN).any():
        return "."
    cells = cells.filter(has_comma | convert_to_mask(pc.match_substring(cells, ".")))
    if not len(cells):
        return None
    digits = pc.struct_field(pc.extract_regex(cells, _NUMBER_PATTERN), "digits").drop_null()
    allows_point = match_pattern(digits, _build_digits_pattern("."))
    allows_comma = match_pattern(digits, _build_digits_pattern(","))
    point_count, comma_count = np.sum(allows_point & ~allows_comma), np.sum(allows_comma & ~allows_point)
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def parse_numbers(cells: pa.Array, decimal_mark: str) -> tuple[Vector, NumberFormat]:
    """Parse trimmed cells. A cell that is not a number, or has a minority unit, becomes NaN."""
    values = np.full(len(cells), np.nan)
    matches = pc.extract_regex(cells, _NUMBER_PATTERN)
    matched_indices = np.flatnonzero(convert_to_mask(matches.is_valid()))
    group_names = (field.name for field in matches.type)
    groups = dict(zip(group_names, matches.take(matched_indices).flatten(), strict=True))

    is_parenthesized = match_values(groups["opening"], ["("])
    negative_masks = {
        _DEFAULT_NEGATIVE_TEMPLATE: match_values(groups["leading_sign"], "-"),
        "−{prefix}{}{suffix}": match_values(groups["leading_sign"], "−–"),
        "{prefix}-{}{suffix}": match_values(groups["inner_sign"], "-−"),
        "{prefix}{}-{suffix}": match_values(groups["trailing_sign"], "-"),
        "({prefix}{}{suffix})": is_parenthesized,
    }
    minus_counts = np.sum(list(negative_masks.values()), axis=0)
    is_valid = match_pattern(groups["digits"], _build_digits_pattern(decimal_mark))
    is_valid &= is_parenthesized == match_values(groups["closing"], [")"])
    is_valid &= minus_counts < 2
    if not is_valid.any():
        return values, NumberFormat(decimal_mark)

    prefix = _find_most_common(groups["prefix"].filter(is_valid))
    suffix = _find_most_common(groups["suffix"].filter(is_valid))
    is_valid &= _match_majority_unit(groups, is_valid)
    if suffix.strip(_SPACES) in _PHYSICAL_UNITS and is_valid.sum() < _MIN_DISTINCT_MEASUREMENTS:
        return values, NumberFormat(decimal_mark)
    digits, group_separator = _normalize_digits(groups["digits"].filter(is_valid), decimal_mark)
    signs = np.where(minus_counts[is_valid], -1, 1)
    values[matched_indices[is_valid]] = digits.cast(pa.float64()).to_numpy() * signs
    values[np.isinf(values)] = np.nan

    min_decimal_places = int(count_decimal_places(digits, match_pattern(digits, "[eE]")).min())
    negative_template = max(negative_masks, key=lambda template: np.sum(negative_masks[template] & is_valid))
    return values, NumberFormat(
        decimal_mark,
        get_padded_places(min_decimal_places),
        group_separator,
        prefix,
        suffix,
        negative_template,
    )


def count_decimal_places(literals: pa.Array, has_exponent: Mask) -> Index:
    """Count the digits after the point of each float literal. One with an exponent counts as 0."""
    point_positions = pc.find_substring(literals, ".").to_numpy()
    lengths = pc.binary_length(literals).to_numpy()
    return np.where((point_positions < 0) | has_exponent, 0, lengths - point_positions - 1)


def get_padded_places(min_decimal_places: int) -> int:
    """Return the places to pad to. Very many places come from full-precision floats, not from padding."""
    return min_decimal_places if min_decimal_places <= _MAX_PADDED_DECIMAL_PLACES else 0


def _build_digits_pattern(decimal_mark: str) -> str:
    """Return the pattern of unsigned numbers. It accepts the two-digit groups of Indian notation too."""
    grouped = rf"[1-9]\d{{0,2}}(,\d\d)*([{get_opposite_mark(decimal_mark)}{_GROUP_SEPARATORS}]\d{{3}})+"
    return rf"^((\d+|{grouped})([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][-+]?\d+)?$"


def _match_majority_unit(groups: dict[str, pa.Array], is_valid: Mask) -> Mask:
    units = pc.utf8_trim(concatenate_strings(groups["prefix"], groups["suffix"]), _SPACES)
    majority_unit = _find_most_common(units.filter(is_valid & ~match_values(units, [""])))
    # A unitless 12 among prices is a price; among percentages it could also be a proportion.
    if majority_unit in ("%", "‰"):
        is_zero = match_values(groups["digits"], ["0"])
        return match_values(units, [_find_most_common(units.filter(is_valid))]) | is_zero
    return match_values(units, [majority_unit, ""])


def _normalize_digits(digits: pa.Array, decimal_mark: str) -> tuple[pa.Array, str]:
    """Return `digits` as float literals, and the most common group separator that was removed."""
    separator_pattern = f"[{get_opposite_mark(decimal_mark)}{_GROUP_SEPARATORS}]"
    separators = pc.extract_regex(digits, f"(?P<separator>{separator_pattern})").drop_null()
    group_separator = _find_most_common(separators.field("separator"))
    if group_separator:
        digits = pc.replace_substring_regex(digits, separator_pattern, "")
    return pc.replace_substring(digits, decimal_mark, "."), group_separator


def _find_most_common(strings: pa.Array) -> str:
    counts = Counter({entry["values"]: entry["counts"] for entry in strings.value_counts().to_pylist()})
    return counts.most_common(1)[0][0] if counts else ""
