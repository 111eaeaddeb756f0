"""Numbers as people write them: grouped, with a decimal comma, a currency, a unit or brackets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import polars as pl

from downslope.tables.files.values.spelling import Spelling

CLOCK = "seconds (h:mm:ss)"

# Only money stands before a number. Other letters there make a code, as in Q3 or A12.
_CURRENCY = r"[a-z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:usd|eur|gbp|chf|cad|aud|jpy|inr|rs|kr)\.?"
NUMBER = re.compile(
    rf"[-+−–(]? ?(?P<before>{_CURRENCY})?\s*[-+−–(]?"
    r"(?P<digits>[.,]?\d+(?:[.,'’]\d+|\s\d{3})*\.?)(?:e[-+]?\d+)?\)?\s?"
    r"(?P<after>(?:[^\W\d_]|[%‰°$€£¥₹₽\"])(?:[^\W\d_]|[%°$€/.]| (?=[^\W\d_]{1,2}\b)|[23]$){0,11})?[-)]?",
    re.IGNORECASE,
)
# Without seconds the hours are few, since 1990:01 is a month.
_CLOCK = r"^-?(?:[0-9]{1,3}:[0-5][0-9]|[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?)$"
_POWERS = {"k": "e3", "m": "e6", "mn": "e6", "b": "e9", "bn": "e9"}
_NOT_UNITS = {"st", "nd", "rd", "th", "am", "pm"}
_DIGITS = {
    mark: rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{2}})*[{group} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+"
    for mark, group in (".,", ",.")
}


def looks_numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or re.match(_CLOCK, cell))


def candidates(sample: list[str], earlier: Spelling | None) -> list[Spelling]:
    """The spellings that may read these cells: none, one, or one for each decimal mark."""
    mostly_clocks = 2 * sum(bool(re.match(_CLOCK, cell)) for cell in sample) > len(sample)
    if earlier.unit == CLOCK if earlier else mostly_clocks:
        return [Spelling("number", unit=CLOCK)]
    matches = [match for cell in sample if (match := NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)))]
    if not earlier and not matches:
        return []
    spelling = earlier or _with_units(matches)
    fits = [{mark for mark in _DIGITS if re.fullmatch(_DIGITS[mark], match["digits"])} for match in matches]
    marks = [mark for mark in _DIGITS if {mark} in fits] or list(_DIGITS)
    return [replace(spelling, decimal=mark) for mark in marks]


def _with_units(matches: list[re.Match[str]]) -> Spelling:
    before = Counter(match["before"].lower() for match in matches if match["before"])
    currency = max(before, key=before.__getitem__, default="")
    after = [match["after"] for match in matches if match["after"]]
    powers = [text for text in after if text.lower() in _POWERS]
    # A lone "m" is metres, and a lone "4B" among plain numbers is a typo.
    if powers and (currency or {"K", "k"} & set(powers) or 2 * powers.count("M") > len(matches)):
        return Spelling("number", currency=currency, scaled=True)
    units = Counter(re.sub(r"(?<=..)s?\.?$", "", text.lower()) for text in after)
    unit = max(units, key=units.__getitem__, default="")
    shared = 2 * units[unit] > len(matches) and unit not in _NOT_UNITS
    return Spelling("number", currency=currency, unit=unit if shared else "")


def among(texts: Iterable[str]) -> Iterator[float]:
    """The values of the texts that are numbers, since --missing -999 also means -999.0."""
    for text in texts:
        with suppress(ValueError):
            yield float(text)


def without(values: pl.Expr, missing: Iterable[str]) -> pl.Expr:
    """`values`, with null for the numbers among the `missing` texts."""
    for number in among(missing):
        values = pl.when(values != number).then(values)
    return values


def are_whole(values: pl.Expr) -> pl.Expr:
    return ((values == values.floor()) & (values.abs() < 2**53)).all()


def cast(text: pl.Expr, decimal: str | None, dtype: type[pl.DataType]) -> pl.Expr:
    """The value of each cell that is a bare number, or null."""
    if decimal == ",":
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return text.cast(dtype, strict=False)


def parse(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """The value of each trimmed cell, or null."""
    if spelling.unit == CLOCK:
        parts = text.str.extract(_CLOCK, 0).str.split_exact(":", 2).struct
        hours, minutes, seconds = (parts[at].cast(pl.Float64) for at in range(3))
        size = 3600 * hours.abs() + 60 * minutes + seconds.fill_null(0)
        return pl.when(text.str.starts_with("-")).then(-size).otherwise(size)
    plain = cast(text, spelling.decimal, pl.Float64)
    value = pl.coalesce(plain, _parse_formatted(pl.when(plain.is_null()).then(text), spelling))
    if spelling.unit == "%":  # Without its sign, 0.45 may be 45% as a spreadsheet stores it.
        return pl.when(plain.is_null() | (plain == 0) | (plain.abs() > 1)).then(value)
    return value


def _parse_formatted(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """Numbers with grouping, a currency, a unit, a suffix such as K, or an accountant's brackets."""
    mark = spelling.decimal or "."
    currency = f"(?:{pl.escape_regex(spelling.currency)} *)?" if spelling.currency else ""
    unit = f"(?: *{pl.escape_regex(spelling.unit)}s?\\.?)?" if spelling.unit else ""
    power = f" ?(?:{'|'.join(_POWERS)})|" if spelling.scaled else ""
    size = f"(?:{_DIGITS[mark]})(?:{power}e[-+]?[0-9]+)?"
    # Each form captures its sign and its size. Any other text matches the last, and so becomes empty.
    forms = [
        f"([-+])? ?{currency}([-+])?({size}){unit}",
        rf"(\(){currency}({size}){unit}\)",
        rf"{currency}(\()({size})\){unit}",
        f"{currency}({size}){unit}(-){unit}",
        "(?s:.*)",
    ]
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_many({"−": "-", "–": "-"})
    if re.fullmatch(_CURRENCY, money := spelling.currency or spelling.unit):
        sign = pl.escape_regex(money)
        text = text.str.replace(f"^(?:{sign} *-|- *{sign})$", "0")  # A spreadsheet's accounting format.
    signed = text.str.replace(f"^(?:{'|'.join(forms)})$", "$1$2$3$4$5$6$7$9$8")
    changes = dict.fromkeys(".,'’ ", "") | {mark: ".", "(": "-"} | (_POWERS if spelling.scaled else {})
    longest_first = dict(sorted(changes.items(), reverse=True))
    return signed.str.replace_many(longest_first, leftmost=True).cast(pl.Float64, strict=False)
