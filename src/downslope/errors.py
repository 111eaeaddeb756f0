"""The error for input that cannot be used, and the checks of options that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Data, a file or an option that cannot be used. The message names the column, row or option."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A hint for a mistyped name, to end a message with; empty when nothing is close."""
    by_folded = {str(each).casefold(): each for each in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{option} must be one of {allowed}, not {value!r}.{nearest(value, choices)}")


def check_number(
    option: str,
    value: object,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    most: float = math.inf,
    whole: bool = False,
) -> None:
    """Refuse anything but None or a finite number in range."""
    if value is None:
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        in_range = math.isfinite(number) and number > above and least <= number <= most
        if in_range and (isinstance(value, Integral) or not whole):
            return
    limits = {"above": above, "of at least": least, "of at most": most}
    wanted = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit))
    wanted = wanted.replace("and of", "and")
    noun = "whole number" if whole else "number"
    raise InputError(f"{option} must be a {f'{noun} {wanted}'.strip()}, not {value!r}.")
