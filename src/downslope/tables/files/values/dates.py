"""Dates as people write them. Each shape of cell in a column gets a format, and Polars does the parsing."""

import re
from collections.abc import Iterable

import polars as pl

from downslope.tables.files.values.spelling import Spelling

COMPACT = r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
DATE = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- /]?{_MONTH}\.?,?[- /]?(?:\d\d){{1,2}}|{_MONTH}\.?[- ]\d\d?,?[- ](?:\d\d){{1,2}}"
    rf"|\d{{4}}[- ]{_MONTH}[- ]\d\d?|{_MONTH}[- ]\d{{4}}|\d{{4}}[-/]\d\d|\d\d?/\d{{4}}"
    r"|\d{4}年\d\d?月\d\d?日)"
    r"(?:(?P<gap>T|,? +)\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?(?P<half> ?[ap]m)?"
    r"(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?",
    re.IGNORECASE,
)
_SHAPE = str.maketrans("012345678", "9" * 9)
# Each format is a pass over the column. The most common are kept, and cells in any other are strays.
_MOST_FORMATS = 8
# Polars reads the year 55 as 2055, but in a table it is far more often a year of birth.
_LAST_SHORT_YEAR = 2049


def candidates(cells: Iterable[str], are_dates: bool, order: str | None) -> list[Spelling]:
    """The spellings that may read these cells: none, one, or one for each order of day and month.

    `are_dates` says that the column is known to hold dates, whatever these cells look like.
    """
    shapes = dict.fromkeys("\n".join(cells).translate(_SHAPE).split("\n"))
    matches = [match for shape in shapes if (match := DATE.fullmatch(shape))]
    compact = ["%Y%m%d"] if "9" * 8 in shapes and (are_dates or not matches) else []
    spellings = {}
    for each in ["ymd"] if order == "ymd" else ["dmy", "mdy"]:
        formats = tuple(dict.fromkeys([*(_format(match, each) for match in matches), *compact]))
        spellings[each] = formats[:_MOST_FORMATS]
    if spellings.get("dmy", 0) == spellings.get("mdy"):
        return [Spelling("date", formats=spellings["dmy"])] if spellings["dmy"] or are_dates else []
    return [Spelling("date", date_order=each, formats=formats) for each, formats in spellings.items()]


def _format(match: re.Match[str], order: str) -> str:
    fields = re.findall(r"9+|[A-Za-z]+", match["day"])
    if len(fields[0]) == 4 and fields[0].isdigit():
        order = "ymd"
    elif len(fields) == 2:
        order = "my"
    elif not all(field.isdigit() for field in fields):
        order = "dmy" if fields[0].isdigit() else "mdy"
    codes = iter(
        "%B" if field.isalpha() else "%Y" if len(field) == 4 else f"%{role}"
        for field, role in zip(fields, order, strict=False)
    )
    text = re.sub("[A-Za-z]+", "%A", match["weekday"] or "")
    text += re.sub(r"9+|[A-Za-z]+", lambda _: next(codes), match["day"])
    if match["gap"]:
        text += (
            match["gap"] + ("%I:%M" if match["half"] else "%H:%M") + (":%S%.f" if match["seconds"] else "")
        )
        text += re.sub(r"\S+", "%p", match["half"] or "") + re.sub(r"[-+].*", "%#z", match["zone"] or "")
    return text


def parse(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """The moment in each trimmed cell, or null. A time with a zone is given in UTC."""
    timed = any("%M" in each for each in spelling.formats)
    if any("%B" in each for each in spelling.formats):
        text = text.str.replace(r"(?i)sept(\b|\d)", "sep$1")
    moments = []
    for each in spelling.formats or ["%Y-%m-%d"]:
        moment = text.str.to_datetime(each, time_unit="us", strict=False, cache=False)
        moment = moment.dt.replace_time_zone(None)
        if "%y" in each:
            moment = moment.dt.offset_by(
                pl.when(moment.dt.year() > _LAST_SHORT_YEAR).then(pl.lit("-100y")).otherwise(pl.lit("0y"))
            )
        moments.append(pl.when(moment.dt.year() >= 1000).then(moment))  # %Y would take "20" as the year 20.
    return pl.coalesce(moments) if timed else pl.coalesce(moments).dt.date()
