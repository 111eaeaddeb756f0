"""The terms of a linear model. Each owns a span of the design's columns, and knows what they stand for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.tables.block import Block
from downslope.tables.encoding import Encoding, Level, level_name
from downslope.tables.formula.recipes import Cross

ABSENT = -1


@dataclass(frozen=True, eq=False)
class Term(ABC):
    span: slice

    @property
    def columns(self) -> np.ndarray:
        return np.arange(self.span.start, self.span.stop)

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    @property
    def end(self) -> int:
        """Where the next term starts."""
        return self.span.stop

    @abstractmethod
    def label(self, at: int) -> str:
        """The user's name for one of its coefficients."""

    @abstractmethod
    def ranks(self) -> np.ndarray:
        """For each coefficient, a key that sorts all terms' coefficients into the order that users see."""

    def sources(self, earlier: Self) -> np.ndarray:
        """For each of its columns, the one that stood for it in an earlier fit's term, or `ABSENT`."""
        return earlier.columns


class Intercept(Term):
    def label(self, at: int) -> str:
        return "intercept"

    def ranks(self) -> np.ndarray:
        return np.array([-np.inf])


@dataclass(frozen=True, eq=False)
class Numbers(Term):
    """All the table's columns of numbers, as one term: a sparse matrix may have millions."""

    encoding: Encoding

    def label(self, at: int) -> str:
        return self.encoding.number_name(at)

    def ranks(self) -> np.ndarray:
        return np.asarray(self.encoding.number_positions)


@dataclass(frozen=True, eq=False)
class MissingFlags(Term):
    """A 0/1 column for each of the `flagged` numbers, which is 1 where its cell is missing."""

    encoding: Encoding
    flagged: np.ndarray

    def label(self, at: int) -> str:
        return f"{self.encoding.number_name(self.flagged[at])} (missing)"

    def ranks(self) -> np.ndarray:
        return np.full(self.size, np.inf)

    def sources(self, earlier: Self) -> np.ndarray:
        places = earlier.span.start + np.searchsorted(earlier.flagged, self.flagged)
        return np.where(np.isin(self.flagged, earlier.flagged), places, ABSENT)


@dataclass(frozen=True, eq=False)
class Category(Term):
    """A 0/1 column for each level. One more follows the span, for levels that the fit never saw."""

    name: str
    position: int
    levels: Sequence[Level]
    place: int  # Its column of `Block.codes`.
    first_slot: int

    def codes(self, block: Block) -> np.ndarray:
        """Each row's level, counted from 0. One with no coefficient comes after the others."""
        return block.codes[:, self.place] - self.first_slot

    @property
    def end(self) -> int:
        return self.span.stop + 1

    def label(self, at: int) -> str:
        return level_name(self.name, self.levels[at])

    def complete(self, coef: np.ndarray, share: np.ndarray) -> None:
        """In place, give the levels that the fit never saw the mean effect. Both go by column."""
        unseen = self.span.start + np.flatnonzero(share[self.span.start : self.span.stop + 1] == 0)
        coef[:, unseen] = coef[:, self.span] @ share[self.span, None]

    def ranks(self) -> np.ndarray:
        return np.full(self.size, self.position)

    def sources(self, earlier: Self) -> np.ndarray:
        """A new level was an unseen one."""
        known, unseen = dict(zip(earlier.levels, earlier.columns.tolist(), strict=True)), earlier.span.stop
        return np.array([*(known.get(level, unseen) for level in self.levels), unseen])


@dataclass(frozen=True, eq=False)
class Interaction(Category):
    """Crossed categories, whose levels are cells. Those that have no coefficient follow the span."""

    cross: Cross

    @property
    def end(self) -> int:
        return self.span.start + self.cross.slots

    def label(self, at: int) -> str:
        return str(self.levels[at])

    def complete(self, coef: np.ndarray, share: np.ndarray) -> None:
        """An empty cell stays at 0 if other terms carry it, as they do a cell with a base level."""
        if all(base is None for base in self.cross.left_out):
            super().complete(coef, share)
        if self.cross.shares:
            self.cross.fill_unseen(coef[:, self.span.start : self.end])
