"""Recognises numbers that are not amounts: classification codes, multiple choices and censored values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Mask, Vector
from imputers.io.string_blocks import get_buffers, match_pattern

_CODE_NAME_REGEX = re.compile(
    r"(?i:(?<![a-z])(?<!of[ _])(icd[-_ ]?(9|10|11)?(cm)?\d*|naics|isco|nace|fips|drg|cpt|plz|postleitzahl"
    r"|(zip|post|postal|diagnosis|diag|dx|procedure)[-_ ]?code\d*)(?![a-z]))"
)
_GENERIC_CODE_NAME_REGEX = re.compile(
    r"(?i:(?<![a-z])(?<!of[ _])(code|dx|diag|diagnosis)[-_ ]?\d*$)|[a-z]Code$"
)
CODE_NAME_SCREEN = "(?i)code|dx|diag|icd|naics|isco|nace|fips|drg|cpt|plz|postl"
"""Every name that `is_code_name` accepts matches this."""
_CHOICE_LIST_PATTERN = r"^[1-9]\d?(,[1-9]\d?)*$"
_MAX_CHOICE_COUNT = 25
_STATUS_FLAG_PATTERN = r"( +[bcdefnprsuz]{1,3}| ?(\*{1,3}|[#†‡]|\([a-zA-Z]\)|\[[a-zA-Z]\]))$"
_FLAG_END_BYTES = [character.encode()[-1] for character in "bcdefnprsuz*#†‡)]"]
_UNAMBIGUOUS_FLAG_PATTERN = r"( [bep]|[*#†‡)\]])$"
_FULL_WIDTH_PATTERN = "[０-９]"


def is_code_name(name: str) -> bool:
    """Return whether the name suggests that the column's numbers may be the codes of a classification."""
    return bool(_CODE_NAME_REGEX.search(name) or _GENERIC_CODE_NAME_REGEX.search(name))


def is_classification(name: str, values: Vector) -> bool:
    """Return whether the name gives a coding system, or calls numbers with decimals codes."""
    has_decimals = bool((values % 1 > 0).any())
    return bool(_CODE_NAME_REGEX.search(name) or (has_decimals and _GENERIC_CODE_NAME_REGEX.search(name)))


def is_multiple_choice(cells: pa.Array) -> bool:
    """Return whether the distinct, observed `cells` list selected options, as "1,3" does."""
    if not len(cells) or not all(re.match(_CHOICE_LIST_PATTERN, cell) for cell in cells[:5].to_pylist()):
        return False
    if not match_pattern(cells, _CHOICE_LIST_PATTERN).all():
        return False
    selections = [
        list(map(int, cell.split(","))) for cell in cells.filter(pc.match_substring(cells, ",")).to_pylist()
    ]
    if not selections or max(map(max, selections)) > _MAX_CHOICE_COUNT:
        return False
    if max(map(len, selections)) > 2:
        return True
    # Decimals would not all exceed their integer parts, except on a scale of halves.
    is_increasing = all(first < second for first, second in selections)
    return is_increasing and len(selections) > 2 and len({second for _, second in selections}) > 1


def find_bottom_codes(cells: pa.Array, values: Vector) -> Mask:
    """Return the mask of cells such as 1939-, which among positive values of its size means "or less"."""
    mask = np.zeros(len(values), bool)
    is_negative = values < 0
    if not 0 < is_negative.sum() <= 2 or (values > 0).sum() < 2:
        return mask
    magnitudes, positives = -values[is_negative], values[values > 0]
    is_lowest = magnitudes.max() <= np.quantile(positives, 0.1)
    mask[is_negative] = is_lowest and match_pattern(cells.filter(is_negative), r"^[\d,.]+-$").all()
    return mask


def normalize_width(cells: pa.Array) -> pa.Array:
    """Convert full-width digits and punctuation to ASCII."""
    if pc.all(pc.string_is_ascii(cells)).as_py() or not match_pattern(cells, _FULL_WIDTH_PATTERN).any():
        return cells
    return pc.utf8_normalize(cells, "NFKC")


def find_status_flags(cells: pa.Array, is_observed: Mask) -> Mask:
    """Return the mask of the numbers with a status letter (4.6 p, provisional) or a footnote mark."""
    offsets, data = get_buffers(cells)
    mask = is_observed & np.isin(data.take(offsets[1:] - 1, mode="clip"), _FLAG_END_BYTES)
    if not mask.any() or not (mask := mask & match_pattern(cells, rf"\d{_STATUS_FLAG_PATTERN}")).any():
        return mask
    # A letter that follows every number is a unit, unless it is a common flag.
    is_unit = mask.sum() == is_observed.sum() and not match_pattern(cells, _UNAMBIGUOUS_FLAG_PATTERN).any()
    return mask & (not is_unit)


def strip_status_flags(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, _STATUS_FLAG_PATTERN, "")
