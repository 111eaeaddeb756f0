"""The calendar of a date that is given as days since 1970. A `Clock` turns those of UTC into local ones.

Only arithmetic and `floor` are used, so that the same lines serve arrays, one number and an exported model.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

Floor = Callable[[Any], Any]
DAY = 86_400  # Seconds.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def weekday(days: Any, floor: Floor = np.floor) -> Any:
    """0 for Monday to 6 for Sunday."""
    return _remainder(floor(days) + 3, 7, floor)


def season(days: Any, floor: Floor = np.floor) -> Any:
    """The day of a leap year, from 0 to 365, so that a holiday has the same number in every year.

    The Gregorian calendar repeats every 146,097 days, and is simplest in years that start in March
    (Howard Hinnant, "chrono-compatible low-level date algorithms").
    """
    day = _remainder(floor(days) + 719_468, 146_097, floor)
    year = floor((day - floor(day / 1460) + floor(day / 36_524) - floor(day / 146_096)) / 365)
    return _remainder(day - 365 * year - floor(year / 4) + floor(year / 100) + 60, 366, floor)


def hour(days: Any, floor: Floor = np.floor) -> Any:
    """From 0 to under 24, with the minutes as a fraction."""
    return (days - floor(days)) * 24


def _remainder(value: Any, divisor: int, floor: Floor) -> Any:
    return value - divisor * floor(value / divisor)


class Clock(NamedTuple):
    """A time zone as data: how far it is `ahead` of UTC, between some `days`. Both are in days."""

    days: tuple[float, ...]
    ahead: tuple[float, ...]

    @classmethod
    def of(cls, zone: Any, first: float, last: float) -> "Clock":
        """From ten years before the day `first` to thirty after `last`, within the years 1900 to 2200."""
        from zoneinfo import ZoneInfo

        zone, epoch = ZoneInfo(zone) if isinstance(zone, str) else zone, datetime(1970, 1, 1, tzinfo=UTC)

        def ahead(second: int) -> float:
            return ((epoch + timedelta(0, second)).astimezone(zone).utcoffset() or timedelta()) / timedelta(1)

        start, stop = (int(day) * DAY for day in np.clip([first - 3653, last + 10_958], -25_567, 84_000))
        steps, week = [(float(start), ahead(start))], 7 * DAY
        for second in range(start, stop, week):
            if ahead(second + week) != (before := steps[-1][1]):
                seconds = range(second, second + week + 1)
                change = second + bisect_left(seconds, True, key=lambda each: ahead(each) != before)
                steps += [(change - 0.2, before), (change - 0.1, ahead(second + week))]
        # A little more, so that round-off never leaves a midnight in the day before.
        return cls(tuple(at / DAY for at, _ in steps), tuple(shift + 1e-9 for _, shift in steps))


class Cycle(NamedTuple):
    """`of` runs from 0 to under `period`. Dates must span `least_days` to tell the cycle from a trend."""

    of: Callable[..., Any]
    period: int
    least_days: float


CYCLES = {"weekday": Cycle(weekday, 7, 13), "season": Cycle(season, 366, 450), "hour": Cycle(hour, 24, 1.5)}
