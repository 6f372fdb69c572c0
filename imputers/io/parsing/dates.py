"""Parsing of dates in common formats, and formatting of values in the format of their column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from imputers.arrays import Index, Mask, Vector
from imputers.errors import InvalidParameterError
from imputers.schema import SECONDS_PER_DAY

DATE_LIKE_PATTERN = (
    r"(?i)^.{0,22}(\d[-/.]\d+[-/.]\d|\d{4}[-/]\d\d$|^\d\d/\d{4}$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*\d)"
)
_DATE_PATTERNS = (
    *(separator.join(order) for separator in "-/." for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%y", "%m-%d-%y", "%d.%m.%y"),
    *(
        pattern.replace("%b", month_directive)
        for month_directive in ("%b", "%B")
        for pattern in (
            *("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d. %b %Y", "%d %b, %Y", "%d-%b-%y", "%d %b %y"),
            *("%b %d, %Y", "%b %d %Y", "%b. %d, %Y", "%Y-%b-%d", "%b %Y", "%b-%Y", "%b-%y"),
            *("%a, %d %b %Y", "%A, %d %b %Y", "%a, %b %d, %Y", "%A, %b %d, %Y", "%a %d %b %Y"),
        )
    ),
    *("%Y-%m", "%Y/%m", "%m/%Y"),
)
_SEPARATORS = frozenset("-/.,")
_TIME_REGEX = re.compile(
    r"(?P<separator>T|,? +)\d\d?:\d\d(?P<seconds>:\d\d)?(?P<fraction>[.,]\d+)?(?P<meridiem> ?[AaPp][Mm])?"
    r"(?P<zone> ?(Z|UTC|GMT|[+-]\d\d:?\d\d|[+-]\d\d))?"
    r"(?P<zone_name> ([A-Z]{1,4}T|(GMT|UTC)[+-]\d\d?(:\d\d)?))?$"
)
"""A `zone_name`, such as CET or GMT+1, is matched literally, so its times stay local."""
_UNPADDED_FIELD_PATTERN = r"(?:^|[-/. ])\d[-/., ]"
_MAX_PATTERNS_PER_COLUMN = 6
_PATTERN_SAMPLE_SIZE = 20
_PADDING_SAMPLE_SIZE = 500
_EPOCH = datetime(1970, 1, 1)
SERIAL_PATTERN = "serial"
"""The `DateFormat.pattern` of Excel's day numbers."""
SERIAL_RANGE = (10_959, 54_788)
"""The day numbers of 1930 to 2049."""
_SERIAL_OF_EPOCH = 25_569
_COMPACT_PATTERNS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MIN_UNNAMED_COMPACT_DATES = 8
_DATE_NAME_REGEX = re.compile(
    r"(?i:(?<![a-z])(date|datetime|timestamp|day|dt|dob|born|month|period|fecha|yyyymm(dd)?)(?![a-z])"
    r"|(birth|start|end|visit|order|ship|due|hire)da(te|y)|datum)|[a-z]Date|日付|日期|年月"
)
_BIRTH_NAME_REGEX = re.compile(
    r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geb(urt|oren|oorte)|naissance|nacimiento|nascita"
)
_FUTURE_NAME_REGEX = re.compile(r"(?i)expir|matur|due|until|retire|forecast|fällig|ablauf")
_MAX_YEARS_AHEAD = 10
_PIVOT_YEAR = 1969


@dataclass(frozen=True)
class DateFormat:
    pattern: str = "%Y-%m-%d"
    """A strftime pattern."""
    example: str = ""
    """A cell of the column. It gives what `pattern` cannot: the time zone and the number of decimals."""
    is_zero_padded: bool = True
    has_proven_order: bool = False
    """Whether `pattern` starts with the day or the month, and a day above 12 shows which."""

    def format_values(self, values: Vector) -> pa.StringArray:
        """Format seconds since 1970, rounded to the resolution of `pattern`."""
        if self.pattern == SERIAL_PATTERN:
            days = values / SECONDS_PER_DAY + _SERIAL_OF_EPOCH
            return pa.array(np.round(days, 0 if self.example.isdecimal() else 6)).cast(pa.string())
        time_match = _TIME_REGEX.search(self.example)
        pattern, utc_offset_seconds = self.pattern, 0.0
        if time_match and time_match["zone"]:
            pattern = pattern.replace("%z", time_match["zone"].strip())
            utc_offset = pd.Timestamp(f"2000-01-01 00:00{time_match['zone']}").utcoffset() or timedelta()
            utc_offset_seconds = utc_offset.total_seconds()
        decimal_places = len(time_match["fraction"]) - 1 if time_match and time_match["fraction"] else 6
        resolution = _get_resolution_seconds(pattern, decimal_places)
        cells = []
        for seconds in np.rint((values + utc_offset_seconds) / resolution) * resolution:
            timestamp = _EPOCH + timedelta(seconds=seconds)
            fraction = f"{timestamp.microsecond:06}".ljust(decimal_places, "0")[:decimal_places]
            cell_pattern = pattern.replace("%f", fraction)
            if not self.is_zero_padded:
                cell_pattern = cell_pattern.replace("%d", str(timestamp.day))
                cell_pattern = cell_pattern.replace("%m", str(timestamp.month))
            cells.append(timestamp.strftime(cell_pattern))
        return pa.array(cells, pa.string())


class ParsedDates(NamedTuple):
    values: Vector
    """Seconds since 1970; NaN where a cell is not a date."""
    date_format: DateFormat
    """The format of the most cells."""
    alternative_pattern: str | None
    """A pattern with day and month swapped that parses the same cells."""


def parse_dates(cells: pd.Index, declared_pattern: str | None, day_first: bool) -> ParsedDates:
    """Parse cells of mixed formats. Each pass parses those formatted like the first unparsed one."""
    values = np.full(len(cells), np.nan)
    date_format, alternative_pattern, max_parsed_count = DateFormat(), None, 0
    unparsed_indices = np.arange(len(cells))
    for attempt in range(_MAX_PATTERNS_PER_COLUMN):
        unparsed_cells = cells[unparsed_indices]
        if declared_pattern and attempt == 0:
            patterns = [declared_pattern]
        else:
            patterns = _find_candidate_patterns(unparsed_cells, day_first)
        if not patterns:
            break
        candidates = [(pattern, _parse_seconds(unparsed_cells, pattern)) for pattern in patterns]
        candidates.sort(key=lambda candidate: np.isnan(candidate[1]).sum())
        (pattern, seconds), *other_candidates = candidates
        is_parsed = ~np.isnan(seconds)
        has_order = pattern.startswith(("%d", "%m")) and "%d" in pattern and "%m" in pattern
        if has_order:
            alternative_pattern = alternative_pattern or _find_conflicting_pattern(seconds, other_candidates)
            day_first = pattern.startswith("%d")
        if is_parsed.sum() > max_parsed_count:
            max_parsed_count = int(is_parsed.sum())
            examples = unparsed_cells[is_parsed][:_PADDING_SAMPLE_SIZE]
            is_zero_padded = not examples.str.contains(_UNPADDED_FIELD_PATTERN).any()
            has_proven_order = has_order and bool(
                (pd.DatetimeIndex(seconds[is_parsed].astype("datetime64[s]")).day > 12).any()
            )
            date_format = DateFormat(pattern, examples[0], is_zero_padded, has_proven_order)
        values[unparsed_indices[is_parsed]] = seconds[is_parsed]
        unparsed_indices = unparsed_indices[~is_parsed]
    return ParsedDates(values, date_format, alternative_pattern)


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME_REGEX.search(name))


def is_compact_date_range(minimums: Vector, maximums: Vector) -> Mask:
    """Return the mask of the ranges that lie within the years 1800 to 2099, written like 20240131."""
    scales = 10.0 ** (np.array(list(_COMPACT_PATTERNS))[:, None] - 4)
    return np.asarray(((minimums >= 1800 * scales) & (maximums < 2100 * scales)).any(axis=0))


def detect_compact_pattern(cells: pd.Index, name: str) -> str | None:
    """Return the pattern of distinct `cells` if all are dates without separators, such as 20240131."""
    pattern = _COMPACT_PATTERNS.get(len(cells[0]))
    if not pattern or not cells.str.fullmatch(rf"(18|19|20)[0-9]{{{len(cells[0]) - 2}}}").all():
        return None
    # Consecutive numbers, such as 202401 to 202412, are valid by chance more often than scattered ones.
    has_evidence = (
        len(cells) >= _MIN_UNNAMED_COMPACT_DATES and len(cells[0]) > 6 and cells.str[:6].nunique() > 1
    )
    is_valid = not np.isnan(_parse_seconds(cells, pattern)).any()
    return pattern if is_valid and (has_evidence or is_date_name(name)) else None


def select_numeric_pattern(cells: pd.Index) -> str | None:
    """Return the pattern of cells that are declared to be dates, if they are numbers."""
    if cells.str.fullmatch(r"[0-9]{5}([.,][0-9]+)?").any():
        return SERIAL_PATTERN
    lengths = cells[cells.str.fullmatch(r"[0-9]+")].str.len()
    return _COMPACT_PATTERNS.get(lengths[0]) if len(lengths) else None


def convert_to_years(seconds: Vector) -> Index:
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.intp) + 1970


def resolve_century(values: Vector, name: str, year_range: tuple[int, int] | None) -> Vector:
    """Correct the century that strptime's fixed pivot, 1969, gives to two-digit years.

    A date takes the one century that puts it in `year_range`. Any other moves back by 100 years if it lies
    in the future, and the column holds past events.
    """
    now, is_date = pd.Timestamp.now(), ~np.isnan(values)
    years = convert_to_years(values[is_date])
    is_past_event = _holds_past_events(np.append(years, year_range or ()), name, now.year)
    shifts = np.where(is_past_event & (values[is_date] > now.timestamp()), -100, 0)
    if year_range:
        first_year, last_year = year_range
        earliest_years = first_year + (years - first_year) % 100
        is_unique = (earliest_years <= last_year) & (last_year < earliest_years + 100)
        shifts = np.where(is_unique, earliest_years - years, shifts)
    dates = pd.Series(pd.to_datetime(np.rint(values[is_date] * 1e6).astype("datetime64[us]")))
    for shift in set(shifts.tolist()) - {0}:
        dates[shifts == shift] += pd.DateOffset(years=shift)
    values = values.copy()
    values[is_date] = dates.to_numpy("datetime64[us]").astype(np.int64) / 1e6
    return values


def _holds_past_events(years: Index, name: str, current_year: int) -> bool:
    is_distant = years > current_year + _MAX_YEARS_AHEAD
    is_implausible = is_distant.all() or (is_distant.any() and (years < 2000).any())
    is_past = is_implausible or (years < _PIVOT_YEAR).any() or _BIRTH_NAME_REGEX.search(name)
    return bool(is_past) and not _FUTURE_NAME_REGEX.search(name)


def _get_resolution_seconds(pattern: str, decimal_places: int) -> float:
    if "%f" in pattern:
        return 10.0**-decimal_places
    if "%S" in pattern:
        return 1
    if "%M" in pattern:
        return 60
    return 3600 if "%H" in pattern else SECONDS_PER_DAY


def _find_conflicting_pattern(seconds: Vector, candidates: list[tuple[str, Vector]]) -> str | None:
    """Return the first candidate that parses exactly the cells parsed in `seconds`, to different dates."""
    is_parsed = ~np.isnan(seconds)
    for pattern, candidate_seconds in candidates:
        parses_same_cells = np.array_equal(~np.isnan(candidate_seconds), is_parsed)
        if parses_same_cells and (candidate_seconds != seconds)[is_parsed].any():
            return pattern
    return None


def _find_candidate_patterns(cells: pd.Index, day_first: bool) -> list[str]:
    """Return the patterns that match the first parsable cell, those in the preferred order first."""
    for cell in cells[:_PATTERN_SAMPLE_SIZE]:
        if patterns := list(_iter_matching_patterns(cell)):
            disfavored_prefix = "%m" if day_first or "%d.%m" in patterns[0] else "%d"
            return sorted(patterns, key=lambda pattern: pattern.startswith(disfavored_prefix))
    return []


def _iter_matching_patterns(cell: str) -> Iterator[str]:
    time_match = _TIME_REGEX.search(cell)
    date_text = cell[: time_match.start()] if time_match else cell
    time_pattern = _build_time_pattern(time_match) if time_match else ""
    has_month_name, separators = any(map(str.isalpha, date_text)), set(date_text) & _SEPARATORS
    for date_pattern in _DATE_PATTERNS:
        # strptime caches five patterns, and compiles any other again.
        if ("%b" in date_pattern.lower()) != has_month_name or set(date_pattern) & _SEPARATORS != separators:
            continue
        if date_pattern == "%d.%m.%y" and len(date_text) < 8:  # 1.2.10 is a version or a section number
            continue
        try:
            datetime.strptime(date_text, date_pattern)
        except ValueError:
            continue
        yield date_pattern + time_pattern


def _build_time_pattern(time_match: re.Match[str]) -> str:
    fields = (
        time_match["separator"],
        "%I:%M" if time_match["meridiem"] else "%H:%M",
        ":%S" if time_match["seconds"] else "",
        f"{time_match['fraction'][0]}%f" if time_match["fraction"] else "",
        re.sub(r"\S+", "%p", time_match["meridiem"] or ""),
        re.sub(r"[-+Z]\S*", "%z", time_match["zone"] or ""),
        time_match["zone_name"] or "",
    )
    return "".join(fields)


def _parse_seconds(cells: pd.Index, pattern: str) -> Vector:
    if pattern == SERIAL_PATTERN:
        days = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(float)
        return np.where(
            (days > 0) & (days < 1e6), np.rint((days - _SERIAL_OF_EPOCH) * SECONDS_PER_DAY), np.nan
        )
    try:
        timestamps = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InvalidParameterError(
            f"`date_format` must be a strftime pattern such as %d/%m/%Y; got '{pattern}' ({error})."
        ) from None
    return np.where(timestamps.isna(), np.nan, timestamps.as_unit("us").asi8 / 1e6)
