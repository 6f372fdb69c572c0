"""The numbers in which SPSS, Stata and SAS store dates, as a column's display format identifies them."""

import re
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Vector
from imputers.schema import SECONDS_PER_DAY

_SPSS_EPOCH = float(np.datetime64("1582-10-14", "s").astype(int))
_EPOCH_1960 = float(np.datetime64("1960-01-01", "s").astype(int))
_SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
_STATA_WEEKS_PER_YEAR = 52
_SPSS_DATE_REGEX = re.compile(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*")
_SAS_DATETIME_REGEX = re.compile(
    r"(DATETIME|DATEAMPM|DT[A-Z]+|([BE]|IS)8601D[TNXZ]|MDYAMPM|NLDATM[A-Z]*)[\d.]*"
)
_SAS_DATE_REGEX = re.compile(
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|WEEKDAT[EX]|WORDDAT[EX]|JULIAN|YEAR"
    r"|([BE]|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|MONNAME|DOWNAME|WEEK[UVW])[\d.]*"
)
_STATA_FORMAT_REGEX = re.compile(r"%-?(?:t(?P<unit>[cCdwmqh])|d)(?P<details>.*)")
_STATA_CALENDAR_FIELD_REGEX = re.compile(r"(?i)cc|yy|jjj|mon|nn|dd|day|ww")


@dataclass(frozen=True)
class DateEncoding:
    """Converts between a file's numbers and seconds since 1970."""

    epoch: float
    """The time of the number 0, in seconds since 1970."""
    unit_seconds: float = 1.0
    periods_per_year: int | None = None
    """For numbers that count calendar weeks, months, quarters or half-years from 1960."""

    def decode(self, numbers: Vector) -> Vector:
        if self.periods_per_year is None:
            return numbers * self.unit_seconds + self.epoch
        years, periods = np.divmod(
            np.clip(np.nan_to_num(numbers), -1e7, 1e7).astype(int), self.periods_per_year
        )
        is_weekly = self.periods_per_year == _STATA_WEEKS_PER_YEAR
        months = (years - 10) * 12 + (0 if is_weekly else periods * (12 // self.periods_per_year))
        seconds = months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        return np.where(np.isnan(numbers), np.nan, seconds + is_weekly * periods * _SECONDS_PER_WEEK)

    def encode(self, seconds: Vector) -> Vector:
        if self.periods_per_year is None:
            return (seconds - self.epoch) / self.unit_seconds
        timestamps = np.nan_to_num(seconds).astype("datetime64[s]")
        years, months = np.divmod(timestamps.astype("datetime64[M]").astype(int), 12)
        if self.periods_per_year == _STATA_WEEKS_PER_YEAR:
            weeks = (timestamps - timestamps.astype("datetime64[Y]")).astype(int) // _SECONDS_PER_WEEK
            periods = np.minimum(weeks, _STATA_WEEKS_PER_YEAR - 1)
        else:
            periods = months // (12 // self.periods_per_year)
        return np.where(np.isnan(seconds), np.nan, (years + 10) * self.periods_per_year + periods)


def get_date_encoding(suffix: str, display_format: str) -> DateEncoding | None:
    """Return the encoding of a date format. Durations and times of day have none: they stay numbers."""
    if suffix == ".dta":
        return _get_stata_encoding(display_format)
    if suffix in (".sav", ".zsav"):
        return DateEncoding(_SPSS_EPOCH) if _SPSS_DATE_REGEX.fullmatch(display_format) else None
    if _SAS_DATETIME_REGEX.fullmatch(display_format.upper()):
        return DateEncoding(_EPOCH_1960)
    return (
        DateEncoding(_EPOCH_1960, SECONDS_PER_DAY)
        if _SAS_DATE_REGEX.fullmatch(display_format.upper())
        else None
    )


def _get_stata_encoding(display_format: str) -> DateEncoding | None:
    if not (match := _STATA_FORMAT_REGEX.fullmatch(display_format)):
        return None
    if match["unit"] in ("c", "C"):
        is_duration = match["details"] and not _STATA_CALENDAR_FIELD_REGEX.search(match["details"])
        return None if is_duration else DateEncoding(_EPOCH_1960, 1e-3)
    periods_per_year = {"w": _STATA_WEEKS_PER_YEAR, "m": 12, "q": 4, "h": 2}.get(match["unit"])
    return DateEncoding(_EPOCH_1960, SECONDS_PER_DAY, periods_per_year)
