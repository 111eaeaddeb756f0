"""`partial_fit`: a linear model of rows that keep arriving, in bounded memory.

The rows so far are kept whole while they are few, and then as a weighted sample that stands for all of them.
The model is an ordinary fit to that sample, so the order in which rows arrive does not matter.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope.descent.run import Finding
from downslope.engines.engine import weighted_rows
from downslope.errors import InputError
from downslope.models.chunks import read_chunk
from downslope.models.linear.design.sampling import Sampler
from downslope.models.linear.design.table_stats import StatsPass
from downslope.models.linear.fitting import fit_linear
from downslope.models.linear.model import LinearModel
from downslope.models.linear.online.updating import update_linear
from downslope.models.linear.options import LinearOptions
from downslope.models.losses import Loss, log_loss
from downslope.models.problem import Problem, class_weight_findings
from downslope.tables.block import Block, join_blocks
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import Part
from downslope.tables.recoding import profile_of, recode, retype_empty_columns
from downslope.tables.targets import class_factors, weigh_classes
from downslope.words import count

# A sample of m rows for each coefficient leaves the loss about 1 / m above that of a fit to every row.
ROWS_EACH, LEAST_ROWS, MOST_CELLS = 1000, 100_000, 50_000_000
MOST_BLOCKS = 200


@dataclass(eq=False)
class RowBuffer:
    """`earlier` is a model that was fitted or loaded before these rows came.

    `row_weight` is the weight that a kept row stands for, on average; 0 while all rows are kept.
    """

    options: LinearOptions
    earlier: LinearModel | None = None
    classes: np.ndarray | None = None
    encoding: Encoding | None = None
    blocks: list[Block] = field(default_factory=list)
    seen: int = 0
    held: int = 0
    totals: Any = 0.0
    row_weight: float = 0.0
    draws: int = 0
    _model: LinearModel | None = None

    def __post_init__(self) -> None:
        if self.earlier is not None:
            if self.earlier.loss.has_corner:
                raise InputError(
                    f"A fitted {self.earlier.loss.name} model keeps too little of its rows to add more. "
                    "Fit all the rows again, or give every chunk to partial_fit."
                )
            self.encoding, self.classes = self.earlier.encoding, self.earlier.classes

    def add(self, part: Part, classes: Any = None) -> None:
        """Take in some rows. If they are refused, nothing changes."""
        part, encoding, blocks = part.gathered(), self.encoding, self.blocks
        self._check_offset(part.offset is not None)
        if encoding is not None and self.earlier is None:
            part = replace(part, X=read_inputs(part.X))
            encoding, blocks = retype_empty_columns(encoding, blocks, part.X)
        encoder, block = read_chunk(part, classes, self.options, encoding, self.classes, blocks)
        if encoding is not None:
            if not len(block):
                return
            if encoder.encoding is not encoding:
                blocks = [recode(each, encoding, encoder.encoding) for each in blocks]
        self.encoding, self.classes, loss = encoder.encoding, encoder.classes, encoder.loss
        self.blocks, self._model = blocks, None
        self.totals = self.totals + loss.totals(block.target, block.weight)
        self.seen += len(block)
        # Callers often fill the same buffer again, so the rows are copied.
        kept = self._thinned(loss, block) if self.row_weight else [block[np.arange(len(block))]]
        self.blocks += kept
        self.held += sum(map(len, kept))
        self._make_room(loss)

    def model(self) -> LinearModel:
        """The fit to the rows so far. It is made when first asked for, so chunks cost little until then."""
        if self._model is None:
            if self.earlier is None:
                model = fit_linear(self._problem(), self.options)
            else:
                model = (
                    update_linear(self.earlier, self._problem(), self.options) if self.held else self.earlier
                )
            if self.held < self.seen:
                model.run.settings.update(rows_arrived=self.seen, likelihood={})
                model.run.story.append(
                    f"Those rows are a weighted sample of the {count(self.seen, 'row')} that arrived."
                )
            model.run.warn_of_faults()
            self._model = model
        return self._model

    def _check_offset(self, is_given: bool) -> None:
        before = [block.offset is not None for block in self.blocks[:1]] or (
            [self.earlier.needs_offset] if self.earlier else []
        )
        if before and before[0] != is_given:
            raise InputError("Give an offset with every chunk, or with none.")

    def _make_room(self, loss: Loss) -> None:
        last = self.blocks[-1]
        coefficients = loss.outputs * (1 + last.numbers.shape[1] + last.slots)
        most = MOST_CELLS * (1 + len(last)) // (1 + last.cells)
        room = min(max(LEAST_ROWS, ROWS_EACH * coefficients), most)
        if self.held > 2 * room:
            self.row_weight = max(loss.total_weight(self.totals) / room, 1.2 * self.row_weight)
            self.blocks = [kept for block in self.blocks if len(block) for kept in self._thinned(loss, block)]
            self.held = sum(map(len, self.blocks))
        if len(self.blocks) > MOST_BLOCKS:
            self.blocks[MOST_BLOCKS // 2 :] = [join_blocks(self.blocks[MOST_BLOCKS // 2 :])]

    def _thinned(self, loss: Loss, block: Block) -> list[Block]:
        """About one row for each `row_weight` of weight, favouring those that tell most."""
        self.draws += 1
        compiled = self.options.compiles(self.seen * block.cells // (10 * len(block)), False)
        totals = np.maximum(self.totals, 1e-300)
        stats_pass = StatsPass(
            loss, totals, compiled, Sampler(loss, totals, 1 / self.row_weight, False, self.draws)
        )
        with np.errstate(all="ignore"):
            return stats_pass(block).sample

    def _problem(self) -> Problem:
        if self.encoding is None or not self.held:
            raise InputError("No rows with a weight above zero have arrived, so there is nothing to fit.")
        self.blocks = [block := join_blocks(self.blocks)]
        loss = self.options.regression_loss() or log_loss(len(self.classes))  # type: ignore[arg-type]
        findings: list[Finding] = []
        encoding = self.encoding
        if encoding.levels and self.earlier is None:
            census = profile_of(block, encoding, self.options.categories)
            encoding, findings = census.encoding()
            block = recode(block, self.encoding, encoding)
        if self.classes is not None and self.earlier is None:
            block = _with_every_class(block, loss)
        factors = self._class_factors(loss.totals(block.target, block.weight))
        if factors is not None:
            block = weighted_rows(replace(block, weight=weigh_classes(factors, block.target, block.weight)))
            findings += class_weight_findings(factors)
        totals = loss.totals(block.target, block.weight)
        if self.earlier is None:
            loss.check_totals(totals)
        return Problem(block, encoding, loss, self.classes, totals, findings, factors)

    def _class_factors(self, totals: np.ndarray) -> np.ndarray | None:
        """A few rows cannot tell how to balance the classes, so an earlier fit's factors stay."""
        if self.earlier is not None:
            return self.earlier.class_factors(totals)
        if self.classes is None or self.options.class_weight is None:
            return None
        return class_factors(self.options.class_weight, self.classes, totals)


def _with_every_class(block: Block, loss: Loss) -> Block:
    """A class that has not come yet gets a sliver of one row, which keeps its intercept finite."""
    absent = np.flatnonzero(loss.totals(block.target, block.weight) == 0)
    if not len(absent):
        return block
    slivers = block[np.zeros(len(absent), np.intp)]
    return join_blocks([block, replace(slivers, target=absent.astype(float), weight=slivers.weight / 1000)])
