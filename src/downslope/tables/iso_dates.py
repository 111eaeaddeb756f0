"""Dates and date-times as ISO 8601 text, which is how `pandas.read_csv` and JSON deliver them."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np

from downslope.tables.cells import Labels, Numbers, label_text

# `fromisoformat` alone would also take codes such as 20240101 and 2024-W01.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?", re.ASCII)
_EPOCH, _EPOCH_IN_UTC, _DAY = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC), timedelta(1)


def days(text: str) -> float | None:
    """Days since 1970, in UTC. NaN for a blank, and None for any other text."""
    if not _ISO.fullmatch(text := text.strip()):
        return None if text else math.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)) / _DAY


def first_non_date(texts: Iterable[str]) -> str | None:
    """The first text that is neither a date nor blank."""
    return next((text for text in texts if days(text) is None), None)


def read_dates(labels: Labels) -> Numbers | str:
    """The cells as dates; or the first text among them that is none."""
    values = np.full(len(labels.distinct) + 1, np.nan)
    for code in np.bincount(labels.codes[labels.codes >= 0]).nonzero()[0].tolist():
        if (value := days(text := label_text(labels.distinct[code]))) is None:
            return text
        values[code] = value
    return Numbers(values[labels.codes], are_dates=True)
