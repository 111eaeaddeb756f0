"""The calendar of a date that is given as days since 1970, in UTC.

Only arithmetic and `floor` are used, so that the same lines serve arrays, one number and an exported model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Floor = Callable[[Any], Any]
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


class Cycle(NamedTuple):
    """`of` runs from 0 to under `period`. Dates must span `least_days` to tell the cycle from a trend."""

    of: Callable[..., Any]
    period: int
    least_days: float


CYCLES = {"weekday": Cycle(weekday, 7, 13), "season": Cycle(season, 366, 450), "hour": Cycle(hour, 24, 1.5)}
