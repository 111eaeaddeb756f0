"""Schema inference: each column's type (number, date, category or ignored), and a category's levels.

Each part of a table gives a `TableProfile`. Profiles merge, and that of all rows gives the `Encoding`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, islice
from numbers import Integral
from typing import Any, Self

import numpy as np

from downslope.descent.run import Finding
from downslope.errors import InputError, nearest
from downslope.tables.cells import Labels, Numbers, category_labels
from downslope.tables.encoding import Encoding, Level
from downslope.tables.inputs import Inputs
from downslope.tables.iso_dates import days, first_non_date
from downslope.words import count

MOST_LEVELS = 1_000_000
MOST_COLUMNS = 20_000_000
# A text column with more than this many labels for each filled cell only identifies rows.
ID_SHARE = 0.9
# With fewer filled cells than this, the empty ones count too: a rare remark is not an identifier.
ID_CELLS = 20
DECIMAL = re.compile(r"\s*[-+]?\d+[.,]\d+\s*")
SAMPLED_LABELS = 30  # Labels of a column that are tried for decimals and dates.


class _WholeTally(Mapping[Level, int]):
    """A tally of whole numbers from 0 up, in order. A million of them would be slow to hash and to sort."""

    def __init__(self, levels: list[Any], counts: list[int]) -> None:
        self.levels, self.counts = levels, counts

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Level]:
        return iter(self.levels)

    def __getitem__(self, level: Level) -> int:
        return self._by_level[level]

    @cached_property
    def _by_level(self) -> dict[Level, int]:
        return dict(zip(self.levels, self.counts, strict=True))

    def total(self) -> int:
        return sum(self.counts)


Tally = Counter[Level] | _WholeTally


@dataclass
class TableProfile:
    """What some rows show of their columns, which go by position.

    `codes` are the columns that are categories by the user's word, or by their dtype. `tallies` counts the
    rows of each level, for those and for the columns of text. `text_dates` are columns of text that have held
    only ISO dates so far. `ignored` are the columns that only identify rows. `orders` lists the
    levels of each category whose dtype has an order. `zones` has each date's time zone, if it has one.
    """

    names: Sequence[str]
    named: bool
    codes: set[int]
    rows: int
    tallies: dict[int, Tally] = field(default_factory=dict)
    dates: set[int] = field(default_factory=set)
    text_dates: set[int] = field(default_factory=set)
    ignored: dict[int, Finding] = field(default_factory=dict)
    orders: dict[int, list[Level]] = field(default_factory=dict)
    zones: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def take(
        cls, inputs: Inputs, categories: Iterable[Any] | None = None, weight: np.ndarray | None = None
    ) -> Self:
        """The profile of `inputs`, without its rows of weight 0."""
        if len(inputs.names) > MOST_COLUMNS:
            raise InputError(f"X has {len(inputs.names):,} columns; the limit is {MOST_COLUMNS:,}.")
        counted = slice(None) if weight is None or weight.all() else weight > 0
        rows = inputs.rows if weight is None else int(np.count_nonzero(weight))
        profile = cls(inputs.names, inputs.named, category_positions(inputs.names, categories), rows)
        for position in sorted(profile.codes.union(inputs.unknown)):
            cells = inputs.cells(position)
            if not isinstance(cells, Numbers) or position in profile.codes:
                labels = category_labels(inputs.names[position], cells)
                tally = np.bincount(np.add(labels.codes[counted], 1, dtype=np.intp))[1:].tolist()
                found = profile.tallies[position] = _tally(labels, tally)
                if labels.ordered:
                    profile.orders[position] = [*labels.texts]
                if labels.declared:
                    profile.codes.add(position)
                elif position not in profile.codes and _are_dates(found):
                    profile.text_dates.add(position)
            elif cells.are_dates:
                profile.dates.add(position)
                profile.zones |= {position: cells.zone} if cells.zone else {}
        return profile

    def merge(self, other: "TableProfile") -> "TableProfile":
        """Count the rows of another part too."""
        if other.names != self.names:
            raise InputError("The parts of the table do not all have the same columns.")
        self.rows += other.rows
        self.dates |= other.dates
        self.codes |= other.codes
        self.orders |= other.orders
        self.zones |= other.zones
        self.text_dates = (self.text_dates | other.text_dates) - self._not_dates() - other._not_dates()
        for position in other.tallies.keys() - self.ignored.keys():
            if not isinstance(tally := self.tallies.get(position), Counter):
                tally = self.tallies[position] = Counter(tally)
            if len(tally) <= MOST_LEVELS:  # Dates are counted only in case other text comes.
                tally.update(other.tallies[position])
            if len(tally) > MOST_LEVELS and position not in self.text_dates:
                self._check_levels(position)  # Now, before it fills the memory.
        return self

    def encoding(self) -> tuple[Encoding, list[Finding]]:
        levels, findings = {}, []
        for position in sorted(self.tallies.keys() - self.text_dates):
            findings += self._values_as_text(position)
            self._check_levels(position)
            if position in self.tallies:
                tally = self.tallies[position]
                levels[position] = ordered_levels([*tally, None] if tally.total() < self.rows else tally)
        dates, ignored = frozenset((self.dates | self.text_dates) - levels.keys()), frozenset(self.ignored)
        findings += [self.ignored[at] for at in sorted(ignored)]
        present = {
            at: [each for each in order if each in self.tallies[at]] for at, order in self.orders.items()
        }
        bases = {at: order[0] for at, order in present.items() if order}
        declared = frozenset(self.codes)
        encoding = Encoding(
            self.names, self.named, levels, dates, ignored, declared, bases=bases, zones=self.zones
        )
        return encoding, findings

    def _not_dates(self) -> set[int]:
        texts = self.tallies.keys() - self.text_dates
        return {at for at in texts if any(map(_is_filled, self.tallies[at]))} | self.ignored.keys()

    def _values_as_text(self, position: int) -> list[Finding]:
        """Warn of decimals or dates that are stored as text. Whole numbers may well be meant as labels."""
        labels = self.tallies[position]
        if position in self.codes or len(labels) < SAMPLED_LABELS:
            return []
        name, some = self.names[position], list(filter(None, islice(labels, SAMPLED_LABELS)))
        is_dated = sum(days(label) is not None for label in some) >= 0.8 * SAMPLED_LABELS
        if is_dated and (stray := first_non_date(filter(None, labels))):
            message = (
                f"Column {name!r} holds dates, but also text such as {stray!r}, so it was not read as dates. "
                "Empty those cells; or, if the dates are levels, name it in categories."
            )
            return [Finding("dates_as_text", message, fault=True)]
        first = list(filter(DECIMAL.fullmatch, some))
        if len(first) < 0.8 * SAMPLED_LABELS:
            return []
        message = (
            f"Column {name!r} holds numbers as text, such as {first[0]!r}, so their sizes "
            "were not used. Convert it to numbers; or, if they are codes, name it in categories."
        )
        return [Finding("numbers_as_text", message, fault=True)]

    def _check_levels(self, position: int) -> None:
        """Ignore the column if it only identifies rows, and refuse it if it has too many levels."""
        name, tally = self.names[position], self.tallies[position]
        labels, filled = len(tally), tally.total()
        most = max(2, ID_SHARE * (filled if filled >= ID_CELLS else self.rows))
        if position not in self.codes and labels > most:
            message = (
                f"Column {name!r} has {labels:,} different labels in {count(filled, 'row')}, "
                "so it only identifies them. It was ignored."
            )
            self.ignored[position] = Finding("id_column", message)
            del self.tallies[position]
        elif labels > MOST_LEVELS:
            raise InputError(
                f"Column {name!r} has {labels:,} levels; the limit is {MOST_LEVELS:,}. Drop or group them."
            )


def _tally(labels: Labels, counts: list[int]) -> Tally:
    """Without the levels that have no rows."""
    distinct = labels.distinct
    is_whole = isinstance(distinct, np.ndarray) and distinct.dtype.kind in "iu"
    if is_whole and len(counts) == len(distinct) and all(counts) and len(counts) and distinct[0] >= 0:
        return _WholeTally(labels.texts, counts)
    found: Counter[Level] = Counter()
    dict.update(found, compress(zip(labels.texts, counts, strict=False), counts))
    if found.total() < sum(counts):  # Two labels are spelt alike, as 7 and "7" are.
        found.clear()
        for text, times in compress(zip(labels.texts, counts, strict=False), counts):
            found[text] += times
    return found


def _is_filled(level: Level) -> bool:
    return bool(level and level.strip())


def _are_dates(levels: Tally) -> bool:
    return any(map(_is_filled, levels)) and first_non_date(filter(None, levels)) is None


def ordered_levels(levels: Iterable[Level]) -> list[Level]:
    """Distinct levels, in an order that the order of the rows cannot change."""
    if isinstance(levels, _WholeTally):
        return levels.levels
    every = list(levels)
    texts = sorted([level for level in every if level is not None])
    if all(map(str.isdecimal, texts)):
        texts.sort(key=len)
    return [*texts, None] if len(texts) < len(every) else [*texts]


def category_positions(names: Sequence[str], categories: Iterable[Any] | None) -> set[int]:
    if categories is None:
        return set()
    positions = set()
    for column in [categories] if isinstance(categories, str | Integral) else categories:
        if (
            isinstance(column, Integral)
            and not isinstance(column, bool)
            and -len(names) <= int(column) < len(names)
        ):
            positions.add(int(column) % len(names))
        elif isinstance(column, str) and column in names:
            positions.add(names.index(column))
        else:
            raise InputError(f"categories names {column!r}, which is no column of X.{nearest(column, names)}")
    return positions
