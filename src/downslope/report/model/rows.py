"""A bounded sample of the user's rows, and the model's loss on it."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from downslope.descent.point import Vector
from downslope.engines.dispatch import locate
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.model import Model
from downslope.tables.block import Block, join_blocks
from downslope.tables.parts import Part
from downslope.tables.targets import weigh_classes

MOST_ROWS, FEWEST_ROWS = 5000, 200
# Multiplications in one measure of the loss. More make a truer landscape, but a coarser one.
WORK = 600_000


@dataclass(frozen=True)
class Rows:
    """`block` holds some of the `total` rows that were given. `factors` weigh the classes in the loss."""

    block: Block
    total: int
    target: str
    factors: np.ndarray | None

    def at_most(self, most: int) -> Block:
        """The same random rows every time."""
        if len(self.block) <= most:
            return self.block
        return self.block[np.sort(np.random.default_rng(0).choice(len(self.block), most, replace=False))]

    def note(self, used: Block, doing: str) -> str:
        """Ends the caption of a picture that leaves rows out."""
        return (
            f"{doing} a sample of {len(used):,} of the {self.total:,} rows." if len(used) < self.total else ""
        )


def read_rows(model: Model, whole: Part) -> Rows:
    """One pass over rows that may be in memory, on disk or on a cluster."""
    if whole.y is None:
        raise InputError("The report needs y along with X. Give both, or neither.")
    if model.needs_offset and whole.offset is None:
        raise InputError("The model was fitted with an offset, so its report needs one too. Pass offset=.")
    found, draw = locate(whole), partial(_sample, model.encoder)
    with Threads(model.options.get("n_jobs")) as threads:
        drawn = draw(found) if isinstance(found, Part) else reduce(_merged, found.map_parts(draw, threads))
    block, factors = drawn.block, model.class_factors(drawn.totals)
    if not len(block):
        raise InputError("X has no rows that count. Give the report some, or leave X and y out.")
    name = whole.y if isinstance(whole.y, str) else getattr(whole.y, "name", None)
    name = None if hasattr(whole.y, "numblocks") else name  # A Dask array's name is only a hash.
    return Rows(block, drawn.rows, target_name(model, name), factors)


def target_name(model: Model, given: object = None) -> str:
    name, exposure = str(model.origin.get("target") or given or "target"), model.origin.get("exposure")
    return f"{name} per {exposure}" if exposure and model.loss.has_dispersion else name


def rows_to_measure(model: Model, rows: Rows) -> Block:
    """As many as a landscape can afford, weighted as they are in the loss."""
    block, outputs = rows.block, model.loss.outputs
    # A net multiplies whole matrices, about sixty times as fast for each number as a loss is taken.
    each = model.run.point.params.size / 60
    if model.kind == "linear":
        each = outputs * (10 + block.cells / len(block))
    block = rows.at_most(max(FEWEST_ROWS, int(WORK / each)))
    if rows.factors is None:
        return block
    return replace(block, weight=weigh_classes(rows.factors, block.target, block.weight))


def mean_loss(model: Any, block: Block, params: Vector) -> float:
    """The loss as a run shows it, without any penalty."""
    loss = model.loss
    each = loss.on_rows(model.at(params).raw(block), block.target)[0] + loss.constant(block.target)
    return loss.shown * float(
        each.mean() if block.weight is None else each @ block.weight / block.weight.sum()
    )


@dataclass(frozen=True)
class _Sample:
    """A bottom-k sample of some `rows`: each draws a random key, and those with the lowest `keys` are kept.

    So the samples of two parts merge into a sample of both. `totals` are of all the rows.
    """

    block: Block
    keys: np.ndarray
    rows: int
    totals: np.ndarray


def _sample(encoder: Encoder, part: Part) -> _Sample:
    block = encoder(part)
    encoder.encoding.refuse_infinite(block)
    counted = np.arange(len(block)) if block.weight is None else np.flatnonzero(block.weight)
    keys = np.random.default_rng([part.first_row, len(block)]).random(len(counted))
    lowest = _lowest(keys)
    return _Sample(
        block[counted[lowest]], keys[lowest], len(counted), encoder.loss.totals(block.target, block.weight)
    )


def _merged(one: _Sample, other: _Sample) -> _Sample:
    keys = np.concatenate([one.keys, other.keys])
    lowest, block = _lowest(keys), join_blocks([one.block, other.block])
    return _Sample(block[lowest], keys[lowest], one.rows + other.rows, one.totals + other.totals)


def _lowest(keys: np.ndarray) -> np.ndarray:
    if len(keys) <= MOST_ROWS:
        return np.arange(len(keys))
    return np.sort(np.argpartition(keys, MOST_ROWS)[:MOST_ROWS])
