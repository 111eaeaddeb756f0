"""The groups of `evaluate --by`: a column's labels, or bins of its numbers or dates."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from downslope.cli.data.rows import BY, Rows, row_uniform
from downslope.errors import InputError
from downslope.tables.cells import label_text
from downslope.words import number

MOST_GROUPS = 1000
MOST_VALUES, BINS = 50, 10  # Numbers or dates with more values than the first are cut into the second.
CUT_ROWS = 1_000_000  # The cuts are taken from about this many.


@dataclass(frozen=True)
class Grouping:
    """`place` gives each row's position in `names`, whose last is None, for a missing cell."""

    names: list[str | None]
    place: pl.Expr

    @classmethod
    def of(cls, rows: Rows, is_category: bool) -> Self:
        """A column that `is_category` in the model is never cut, though its labels are numbers."""
        column, dtype = pl.col(BY), rows.dtype(BY)
        values = rows.query.select(column.drop_nulls().unique().sort().head(MOST_GROUPS + 1)).collect()[BY]
        if len(values) > MOST_VALUES and (dtype.is_numeric() or dtype.is_temporal()) and not is_category:
            some = rows.query.filter(row_uniform(0) < CUT_ROWS / rows.parsed.rows)
            known = some.select(column.drop_nulls().sort()).collect()[BY]
            values = known.gather(np.arange(1, BINS) * len(known) // BINS).unique().sort()
            values = values.filter(values > known[0]) if values[-1] > known[0] else known.unique().sort()[1:2]
            cuts = _apart(values.to_list(), number if dtype.is_numeric() else _moment)
            names = [
                f"under {cuts[0]}",
                *(f"{a} to under {b}" for a, b in pairwise(cuts)),
                f"{cuts[-1]} and over",
            ]
            place: Any = pl.sum_horizontal(column >= pl.lit(each, dtype) for each in values)
        elif len(values) > MOST_GROUPS:
            raise InputError(
                f"--by {rows.roles[BY]!r} has over {MOST_GROUPS:,} labels. Name a column with fewer."
            )
        else:
            names = list(map(_moment if dtype.is_temporal() or dtype == pl.Boolean else label_text, values))
            place = column.replace_strict(values, range(len(values)), default=0) if names else pl.lit(0)
        return cls([*names, None], pl.when(column.is_null()).then(len(names)).otherwise(place))

    def positions(self, chunk: Rows) -> np.ndarray:
        return chunk.query.select(self.place).collect().to_series().to_numpy()


def _apart(values: list[Any], write: Callable[..., str]) -> list[str]:
    """In short, unless two would then look alike."""
    short = list(map(write, values))
    return short if len(set(short)) == len(short) else list(map(str, values))


def _moment(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00")
