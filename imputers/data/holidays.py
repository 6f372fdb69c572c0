"""Tells the holidays of a business or trading calendar from days whose rows were lost."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from pandas.tseries import holiday

from imputers.arrays import Mask

type Days = NDArray[np.datetime64]

MIN_CLOSED_FRACTION = 0.75
"""A holiday applies to a calendar that lacks this fraction of its occurrences on working days."""
MAX_CHANCE_DATE_COUNT = 0.2
MONDAY = 0


def find_holidays(absent_days: Days, recorded_days: Days) -> Mask:
    """Mark the `absent_days` that have no row because of a holiday. Both arguments have the unit of days."""
    recorded = pd.DatetimeIndex(np.unique(recorded_days))
    empty = pd.DatetimeIndex(np.setdiff1d(absent_days, recorded_days))
    if empty.empty:
        return np.zeros(len(absent_days), dtype=bool)
    is_holiday = _is_closed_every_year(empty, recorded)
    if 2 <= recorded.day_of_week.nunique() < 7:
        for rule in _list_public_holidays():
            dates = rule.dates(recorded[0], recorded[-1])
            is_closed = empty.isin(dates)
            if is_closed.sum() >= MIN_CLOSED_FRACTION * (is_closed.sum() + recorded.isin(dates).sum()):
                is_holiday |= is_closed
    return np.isin(absent_days, empty[is_holiday].to_numpy("datetime64[D]"))


def _is_closed_every_year(empty: pd.DatetimeIndex, recorded: pd.DatetimeIndex) -> Mask:
    """Mark the dates that are never recorded, in more years than chance explains."""
    dates, recorded_dates = (np.asarray(100 * days.month + days.day) for days in (empty, recorded))
    year_counts, empty_fraction = np.bincount(dates)[dates], len(empty) / (len(empty) + len(recorded))
    is_recurring = (year_counts > 1) & (366 * empty_fraction**year_counts < MAX_CHANCE_DATE_COUNT)
    return is_recurring & ~np.isin(dates, recorded_dates)


def _list_public_holidays() -> list[holiday.Holiday]:
    """The days on which American, British and most European markets close."""

    def create_rule(month: int, day: int, **shift: object) -> holiday.Holiday:
        return holiday.Holiday(f"{month}-{day}", month=month, day=day, **shift)

    return [
        holiday.USMartinLutherKingJr,
        holiday.USPresidentsDay,
        holiday.GoodFriday,
        holiday.EasterMonday,
        holiday.USMemorialDay,
        holiday.USLaborDay,
        holiday.USColumbusDay,
        holiday.USThanksgivingDay,
        *(create_rule(*date) for date in ((1, 2), (5, 1), (12, 24), (12, 26), (12, 31))),
        *(create_rule(*date, observance=holiday.nearest_workday) for date in ((7, 4), (11, 11), (12, 25))),
        *(create_rule(*date, observance=holiday.next_monday) for date in ((1, 1), (12, 25))),
        create_rule(6, 19, observance=holiday.nearest_workday, start_date="2022-01-01"),
        create_rule(12, 26, observance=holiday.next_monday_or_tuesday),
        # The first Monday of May, and the last of August.
        *(create_rule(*date, offset=pd.DateOffset(weekday=MONDAY)) for date in ((5, 1), (8, 25))),
    ]
