"""A prediction taken apart into what each term adds."""

from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.models.model import Model

MOST_CELLS = 200_000_000  # Of the result, at 8 bytes each.


def contributions(model: Model, X: Any, offset: Any = None) -> pl.DataFrame:
    """`Model.term_effects` as a table. A term named like one of the other columns gets a suffix."""
    block, outputs = model.encode(X, offset=offset), model.loss.outputs
    if (cells := len(block) * outputs * (block.numbers.shape[1] + block.codes.shape[1])) > MOST_CELLS:
        raise InputError(
            f"The contributions would fill {cells:,} cells, and the limit is {MOST_CELLS:,}. Pass fewer rows."
        )
    intercept, terms = model.term_effects(block)
    first: dict[str, Any] = {"intercept": np.tile(intercept, len(block))}
    if outputs > 1:
        first = {"class": np.asarray(model.classes).tolist() * len(block)} | first
    last = {} if block.offset is None else {"offset": block.offset}
    named = {
        name + " (term)" * (name in first or name in last): each.T.ravel() for name, each in terms.items()
    }
    return pl.DataFrame(first | named | last)
