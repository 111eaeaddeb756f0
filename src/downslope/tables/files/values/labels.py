"""Columns of words: which cells are missing, and one spelling for each label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import polars as pl

from downslope.descent.run import Finding
from downslope.tables.files.names import fold, tidy
from downslope.tables.files.values.spelling import Spelling
from downslope.words import listing

_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
NO_LABEL = frozenset({"", "na", "n/a", "n.a.", "<na>", "nan", "null", "(null)", "\\n", "?", *_ERRORS})
# Among words these can be real levels: a veneer of "None", or a test that came out "-".
NO_VALUE = NO_LABEL | {"none", "nil", "nat", "missing", "unknown", "-", "--", "---", "–", "—", ".", ".."}

TRUTHS = {"true": True, "false": False}
_LOOSE_TRUTHS = {word: word in ["t", "yes", "y", "1"] for word in ["t", "yes", "y", "1", "f", "no", "n", "0"]}
# Labels that never repeat identify rows. Past this many, they stay out of the model file.
_MOST_UNIQUE_LABELS = 100


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in NO_VALUE


def parse_truth(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().replace_strict(TRUTHS | _LOOSE_TRUTHS, default=None)


def read_labels(
    key: str, name: str, tally: Counter[str] | None, wanted: Spelling
) -> tuple[pl.Expr, tuple[str, ...], list[Finding]]:
    """A column under one spelling for each label, those labels, and what was merged.

    Without a tally, cells are only trimmed.
    """
    if tally is None:
        text = pl.col(key).str.strip_chars()
        return pl.when(~text.str.to_lowercase().is_in(NO_LABEL | wanted.absent)).then(text), wanted.labels, []
    meant = labels_meant(tally, wanted)
    changes = {cell: label for cell, label in meant.items() if label != cell}
    column = pl.col(key).replace(changes) if changes else pl.col(key)
    if wanted.labels:
        return column, wanted.labels, []
    labels = {label for label in meant.values() if label is not None}
    rows = sum(tally[cell] for cell, label in meant.items() if label is not None)
    merged = {tidy(cell)[:40]: label[:40] for cell, label in changes.items() if label and label != tidy(cell)}
    message = (
        f"In {name!r}, labels that differ only in letter case or form were merged: {listing(merged, 3)} with "
        f"{listing(merged.values(), 3)}. To keep them apart, give --keep-case."
    )
    kept = () if rows == len(labels) > _MOST_UNIQUE_LABELS else tuple(sorted(labels))
    return column, kept, [Finding("merged_labels", message)] if merged else []


def labels_meant(tally: Mapping[str, int], wanted: Spelling) -> dict[str, str | None]:
    """Each cell's label, as `wanted.labels` spells it or else as most cells do. None is a missing cell."""
    tidied = {cell: tidy(cell) for cell in tally}
    counts: Counter[str] = Counter()
    for cell, label in tidied.items():
        counts[label] += tally[cell]
    # A model from Python may have labels that a file would not give, such as "?" or " Private".
    known = {tidy(label): label for label in wanted.labels}
    real = {label.casefold() for label in known or ["NA"] * _are_country_codes(counts) if label}
    absent = (NO_LABEL - real) | set(map(fold, wanted.missing))
    identity = str if wanted.keep_case else _canonical
    chosen = {identity(plain): label for plain, label in known.items()}
    by_value = _by_value(wanted.labels)
    spelt: dict[str, str | None] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        if label.casefold() in absent:
            spelt[label] = None
        else:
            fallback = by_value.get(_value(label), label) if by_value else label
            spelt[label] = chosen.setdefault(identity(label), fallback)
    right = set(wanted.labels)
    return {
        cell: spelt[label] and (cell if cell in right else spelt[label]) for cell, label in tidied.items()
    }


def _canonical(label: str) -> str:
    """What a label says, apart from its letter case, full-width letters and a full stop at its end."""
    plain = label if label.isascii() else unicodedata.normalize("NFKC", label)
    return plain.casefold().removesuffix(".") or plain


def _are_country_codes(counts: Counter[str]) -> bool:
    """Among EU and AS, or DE and FR, NA is North America or Namibia."""
    return len(counts) > 3 and all(re.fullmatch("([A-Z]{2})?", label) for label in counts)


def _value(label: str) -> float | None:
    if label.lower() in TRUTHS:  # Python's True is the level "1".
        return float(TRUTHS[label.lower()])
    with suppress(ValueError):
        if len(label) < 16:  # Longer codes can differ past the digits that a float keeps.
            return float(label.replace(",", "."))
    return None


def _by_value(labels: tuple[str, ...]) -> dict[float | None, str]:
    """The labels that a number points to: a spreadsheet that opens "01" saves it as 1."""
    values = {label: _value(label) for label in labels}
    repeats = Counter(values.values())
    return {value: label for label, value in values.items() if value is not None and repeats[value] == 1}
