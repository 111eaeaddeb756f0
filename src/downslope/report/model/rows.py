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
from downslope.tables.encoding import Encoding
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.parts import Part
from downslope.tables.targets import weigh_classes

MOST_ROWS, FEWEST_ROWS = 5000, 200  # In one measure of the loss.
# Multiplications in one measure of the loss. More make a truer landscape, but a coarser one.
WORK = 600_000
# The rows that are scored, where that takes no more than these cells and multiplications.
SCORED_ROWS, SCORED_CELLS, SCORED_WORK = 100_000, 3_000_000, 2e9


@dataclass(frozen=True)
class Rows:
    """`block` holds some of the `total` rows that were given, and `source` the same before any formula.

    `slots` counts all the rows in each slot of the source. `factors` weigh the classes in the loss. `name`
    is that of `y`, and `target` is what the pictures call it.
    """

    block: Block
    source: Block
    total: int
    slots: np.ndarray
    name: str | None
    target: str
    factors: np.ndarray | None

    def some(self, most: int) -> np.ndarray:
        """The positions of the same random rows every time."""
        rows = len(self.block)
        return np.sort(np.random.default_rng(0).choice(rows, min(most, rows), replace=False))

    def at_most(self, most: int) -> Block:
        return self.block if len(self.block) <= most else self.block[self.some(most)]

    def level_counts(self, source: Encoding, position: int) -> np.ndarray:
        start = source.slot_starts[list(source.levels).index(position)]
        return self.slots[start : start + len(source.levels[position])]

    def note(self, used: Block, doing: str) -> str:
        """Ends the caption of a picture that leaves rows out."""
        return (
            f"{doing} a sample of {len(used):,} of the {self.total:,} rows." if len(used) < self.total else ""
        )


def read_rows(model: Model, whole: Part) -> Rows:
    """One pass over rows that may be in memory, on disk or on a cluster."""
    encoding, y = model.encoding, whole.y
    if y is None:
        raise InputError("The report needs y along with X. Give both, or neither.")
    if model.needs_offset and whole.offset is None:
        raise InputError("The model was fitted with an offset, so its report needs one too. Pass offset=.")
    cells = model.loss.outputs + min(len(encoding.names), SCORED_CELLS // MOST_ROWS)
    work = model.run.point.params.size if model.kind == "net" else 1
    most = max(MOST_ROWS, int(min(SCORED_ROWS, SCORED_CELLS / cells, SCORED_WORK / work)))
    draw = partial(_sample, replace(model.encoder, encoding=encoding.source), most)
    found = locate(model.given(whole.X, y, whole.weight, whole.offset))
    with Threads(model.options.get("n_jobs")) as threads:
        parts = [draw(found)] if isinstance(found, Part) else found.map_parts(draw, threads)
        drawn = reduce(partial(_merged, most), parts)
    if not len(drawn.block):
        raise InputError("X has no rows that count. Give the report some, or leave X and y out.")
    name = y if isinstance(y, str) else getattr(y, "name", None)
    name = str(name) if name and not hasattr(y, "numblocks") else None  # A Dask array's name is only a hash.
    block, factors = expanded(encoding, drawn.block), model.class_factors(drawn.totals)
    target = target_name(model, name, model.loss.has_dispersion and bool(model.origin))
    return Rows(block, drawn.block, drawn.rows, drawn.slots, name, target, factors)


def expanded(encoding: Encoding, block: Block) -> Block:
    """Rows of the encoding's source, as the model takes them."""
    return encoding.expand(block, strict=False) if isinstance(encoding, FormulaEncoding) else block


def target_name(model: Model, given: str | None, per_unit: bool) -> str:
    name, exposure = str(model.origin.get("target") or given or "target"), model.origin.get("exposure")
    if per_unit and model.needs_offset and model.loss.link.multiplies:
        return f"{name} per {exposure or 'unit of exposure'}"
    return name


def rows_to_measure(model: Model, rows: Rows) -> Block:
    """As many as a landscape can afford, weighted as they are in the loss."""
    block, outputs = rows.block, model.loss.outputs
    # A net multiplies whole matrices, about sixty times as fast for each number as a loss is taken.
    each = model.run.point.params.size / 60
    if model.kind == "linear":
        each = outputs * (10 + block.cells / len(block))
    block = rows.at_most(int(np.clip(WORK / each, FEWEST_ROWS, MOST_ROWS)))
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

    So the samples of two parts merge into a sample of both. `totals` and `slots` are of all the rows.
    """

    block: Block
    keys: np.ndarray
    rows: int
    totals: np.ndarray
    slots: np.ndarray


def _sample(encoder: Encoder, most: int, part: Part) -> _Sample:
    block = encoder(part)
    encoder.encoding.refuse_infinite(block)
    counted = np.arange(len(block)) if block.weight is None else np.flatnonzero(block.weight)
    keys = np.random.default_rng([part.first_row, len(block)]).random(len(counted))
    lowest, totals = _lowest(keys, most), encoder.loss.totals(block.target, block.weight)
    slots = np.bincount(block.codes[counted].ravel(), minlength=block.slots)
    return _Sample(block[counted[lowest]], keys[lowest], len(counted), totals, slots)


def _merged(most: int, one: _Sample, other: _Sample) -> _Sample:
    keys = np.concatenate([one.keys, other.keys])
    lowest, block = _lowest(keys, most), join_blocks([one.block, other.block])
    sums = one.rows + other.rows, one.totals + other.totals, one.slots + other.slots
    return _Sample(block[lowest], keys[lowest], *sums)


def _lowest(keys: np.ndarray, most: int) -> np.ndarray:
    return np.arange(len(keys)) if len(keys) <= most else np.sort(np.argpartition(keys, most)[:most])
