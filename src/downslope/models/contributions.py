"""A prediction taken apart into what each term adds."""

from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.models.importance import centred
from downslope.models.model import Model, likeliest
from downslope.tables.block import Block
from downslope.words import option

MOST_CELLS = 200_000_000  # Of the result, at 8 bytes each.
MOST_COLUMNS, PIECE_CELLS = 5000, 2_000_000  # For reasons, which are found a piece at a time.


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


def main_reasons(model: Model, block: Block, raw: np.ndarray, most: int) -> pl.DataFrame:
    """`reason_1`, `effect_1` and so on: the largest of `Model.shifts`, past two classes for the likeliest."""
    if (width := block.numbers.shape[1] + block.codes.shape[1]) > MOST_COLUMNS:
        raise InputError(
            f"{option('reasons')} takes up to {MOST_COLUMNS:,} columns, but the model has {width:,}."
        )
    tables = []
    for piece in block.pieces(1 + PIECE_CELLS // (1 + width * len(raw))):
        shifts, rows = model.shifts(piece), np.arange(len(piece))
        output = likeliest(raw[:, rows + piece.first_row - block.first_row]) if len(raw) > 1 else 0
        effects = np.reshape([centred(each)[output, rows] for each in shifts.values()], (-1, len(piece)))
        names, columns = pl.Series(list(shifts), dtype=pl.String), {}
        for rank, terms in enumerate(np.argsort(-np.abs(effects), axis=0, kind="stable")[:most], start=1):
            idle = np.flatnonzero((effect := effects[terms, rows]) == 0)
            columns[f"reason_{rank}"] = names.gather(terms).scatter(idle, None)
            columns[f"effect_{rank}"] = pl.Series(effect).scatter(idle, None)
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)
