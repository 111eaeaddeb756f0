"""The error for input that cannot be used, and the checks of options that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

from downslope.words import count, option


class InputError(ValueError):
    """Data, a file or an option that cannot be used. The message names the column, row or option.

    It is a `ValueError`.

    Examples
    --------
    >>> from downslope import InputError, minimize
    >>> try:
    ...     minimize(abs, 1, learning_rate=-1)
    ... except InputError as error:
    ...     print(error)
    learning_rate must be a number above 0, not -1.
    """


class RowError(InputError):
    """A `problem` that first shows in `row`, counting from 0. `rows` is how many have it, if that is known.

    Code that knows where the rows came from shifts `row` (`counting_from`), or names it in its own way
    (`at`).
    """

    def __init__(self, problem: str, row: int, rows: int | None = None, advice: str = "") -> None:
        super().__init__(problem, row, rows, advice)  # So that it pickles, as it must to leave a worker.
        self.problem, self.row, self.rows, self.advice = problem, row, rows, advice
        self.is_from_part = False

    def __str__(self) -> str:
        return self.at(f"row {self.row:,} (counting from 0)")

    def at(self, place: str) -> str:
        """The message, with `place` for the row."""
        if self.rows is not None:
            place = f"{'at least ' * self.is_from_part}{count(self.rows, 'row')}, first in {place}"
        return f"{self.problem} in {place}.{self.advice}"


class MissingColumnError(InputError):
    """A file has no `column` of the name that was asked for."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class FormulaError(InputError):
    """A `problem` with the characters of a formula's `text`, from `start` up to `end`."""

    def __init__(self, problem: str, text: str, start: int, end: int) -> None:
        super().__init__(problem, text, start, end)
        self.problem, self.text, self.start, self.end = problem, text, start, end

    def __str__(self) -> str:
        return f"In the formula, at character {self.start + 1}: {self.problem}"


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """For work on a part of a table, so that an error names a row by its position in the whole."""
    try:
        yield
    except RowError as error:
        error.row, error.is_from_part = error.row + first_row, True
        raise


def nearest(name: object, known: Iterable[object]) -> str:
    """A hint for a mistyped name, to end a message with; empty when nothing is close."""
    by_folded = {str(each).casefold(): each for each in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        allowed = ", ".join(map(repr, choices))
        raise InputError(
            f"{_subject(name)} must be one of {allowed}, not {value!r}.{nearest(value, choices)}"
        )


def check_number(
    name: str,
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
    raise InputError(f"{_subject(name)} must be a {f'{noun} {wanted}'.strip()}, not {value!r}.")


def _subject(name: str) -> str:
    """The checks take the name of an option, or a phrase that is ready to show."""
    return option(name) if name.isidentifier() else name
