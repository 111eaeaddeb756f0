"""Numbers, counts, lists and options as they are written in messages."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OptionStyle = Callable[[str, object], str]


def number(value: float, digits: int = 4) -> str:
    """A few significant digits, with thousands grouped and no exponent in the everyday range."""
    if math.isfinite(value) and 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def percent(share: float) -> str:
    """To a tenth of a point, but never rounded to nothing or to everything."""
    text = f"{100 * share:,.1f}"
    return (
        "<0.1%"
        if text == "0.0" and share > 0
        else ">99.9%"
        if text == "100.0" and share < 1 - 1e-9
        else f"{text}%"
    )


def count(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], most: int = 6, total: int = 0) -> str:
    """Quoted items in a phrase. Quoting by `repr` also keeps control characters off a terminal.

    `total` is how many there are in all, when `items` holds only the first few.
    """
    every = list(items)
    shown = [repr(str(item)) for item in every[:most]]
    if (more := max(total, len(every)) - len(shown)) > 0:
        shown.append(f"{more:,} more")
    return joined(shown)


def joined(phrases: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def alternatives(names: Iterable[str]) -> str:
    """Our own words, as in "a, b or c"."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def _as_keyword(name: str, value: object) -> str:
    if value is None:
        return name
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={'' if value is ... else value}"


_option_style: ContextVar[OptionStyle] = ContextVar("option_style", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """An option as its user types it: alpha="cv" in Python, and --alpha cv on the command line.

    A message that the command line can show names its options through this. `...` stands for any value.
    """
    return _option_style.get()(name, value)


@contextmanager
def options_written(style: OptionStyle) -> Iterator[None]:
    """Within this block, and in this thread, `option` writes in another style."""
    token = _option_style.set(style)
    try:
        yield
    finally:
        _option_style.reset(token)
