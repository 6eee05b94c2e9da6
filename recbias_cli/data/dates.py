"""A log's times as dates, for people. The times themselves only order the rows, whatever their unit."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd

from recbias_cli.numerics import Array

DAY = 86_400  # seconds
TICKS = (1, 1e3, 1e6, 1e9)  # in a second
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def date_of(time: float) -> str | None:
    """From seconds since 1970 or any thousandth of them, or from a number such as 20240131. None for a mere counter.

    >>> date_of(1706659200), date_of(1706659200000), date_of(20240131), date_of(17), date_of(20241399)
    ('2024-01-31', '2024-01-31', '2024-01-31', None, None)
    """
    if 19000101 <= time <= 20991231:
        with suppress(ValueError):
            return date.fromisoformat(str(int(time))).isoformat()
    if ticks := ticks_per_second(time):
        return (EPOCH + timedelta(seconds=float(time / ticks))).date().isoformat()
    return None


def ticks_per_second(time: float) -> float | None:
    """The unit in which this is a moment between 1973 and 2286, if any."""
    return next((ticks for ticks in TICKS if 1e8 <= time / ticks < 1e10), None)


def in_one_unit(times: Array) -> Array:
    """As seconds if they are spelt as 2024013109 is, or if some are in seconds and others in thousandths."""
    low = times.min()
    high = times.max()
    for digits in (10, 12, 14):
        if 1990 <= low // 10 ** (digits - 4) <= high // 10 ** (digits - 4) <= 2099:
            moments, codes = np.unique(times, return_inverse=True)
            texts = pd.Series(moments.astype(np.int64) * 10 ** (14 - digits)).astype(str)
            dates = pd.to_datetime(texts, format="%Y%m%d%H%M%S", errors="coerce")
            if dates.notna().all():
                return np.asarray((dates - pd.Timestamp(0)).dt.total_seconds())[codes]
    if ticks_per_second(low) == ticks_per_second(high):
        return times
    units = np.select([(times >= 1e8 * ticks) & (times < 1e10 * ticks) for ticks in TICKS], TICKS)
    return times / units if units.all() else times


def seconds_of(times: Array) -> Array:
    """Since 1970, for times in any one of those forms; NaN for any that is not a date."""
    first = float(times[0]) if len(times) else 0
    if 19000101 <= first <= 20991231:
        days, codes = np.unique(times, return_inverse=True)
        dates = np.array([date_of(day) for day in days], "datetime64[s]")
        return np.asarray((dates - np.datetime64(0, "s")) / np.timedelta64(1, "s"))[codes]
    seconds = times / (ticks_per_second(first) or 1)
    return np.where((seconds >= 1e8) & (seconds < 1e10), seconds, np.nan)
