"""A fitted linear model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Layout, Vector
from downslope.engines.threads import Threads
from downslope.models.additive.effect import Effect, effects_from_parts, effects_to_parts
from downslope.models.export.graph import Node, Number, dot, lookup
from downslope.models.linear.design.constraints import column_bounds
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.importance import linear_moves
from downslope.models.linear.interactions import transfers
from downslope.models.linear.online.expansion import Expansion
from downslope.models.linear.optimism import used_freedom
from downslope.models.losses import Loss
from downslope.models.model import Arrays, Model
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.parts import Part
from downslope.tables.sparse import SparseRows

PIECE_CELLS = 250_000  # Of rows that must be converted or filled in before they are multiplied.
THREADED_PIECES = 16  # Fewer do not repay starting a pool.


@dataclass(eq=False, kw_only=True)
class LinearModel(Model):
    """`table` (outputs, 1 + coefficients) has the intercept and the coefficients, in the user's units.

    The other arrays have one entry for each of its columns: the `mean` and `scale` at the fit, whether the
    coefficient was `free`, and whether it was `penalised`, with the strength `alpha`. `bases` lists the
    design's column of each category's base level. Where some rows are separated, `limit` is the table of the
    fit without them, with the runaway coefficients far out.
    """

    kind = "linear"

    layout: ColumnLayout
    table: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    free: np.ndarray
    penalised: np.ndarray
    alpha: float
    bases: np.ndarray
    limit: np.ndarray | None = None
    expansion: Expansion | None = None
    curves: Sequence[Effect] = ()  # Of a formula's `s(x)`, with their bands.
    inverse: Any = None  # See `covariance.inverse_at_hand`. It is not saved.
    differences: np.ndarray | None = None  # Each column's mean difference, until the moves are in a file.

    def at(self, params: Vector) -> Self:
        """The same model at another point of `run.history.points`."""
        return replace(self, table=params.reshape(self.table.shape))

    def raw(self, block: Block) -> np.ndarray:
        numbers, (intercept, coef, _, slots, _) = block.numbers, self._parts
        with np.errstate(all="ignore"):
            if isinstance(numbers, SparseRows):
                raw = np.ascontiguousarray((numbers.to_scipy() @ coef.T).T)
            elif numbers.dtype == np.float64 and numbers.flags.forc:
                raw = coef @ numbers.T
            else:
                raw = np.hstack([coef @ piece.numbers.T for piece in _pieces(block)])
            if not np.isfinite(raw).all():  # A missing or infinite cell shows here, at no cost to clean rows.
                self.encoding.refuse_infinite(block)
                raw = np.hstack([self._filled_in(piece.dense) for piece in _pieces(block)])
        raw += intercept
        for codes in block.codes.T:
            raw += slots.take(codes, axis=1)
        return raw if block.offset is None else raw + block.offset

    def _answer_part(self, finish: Callable[[np.ndarray], np.ndarray], part: Part) -> np.ndarray:
        """The range check costs as much as the product, unless it finds each piece still in cache."""
        is_large = math.prod(getattr(part.X, "shape", ())) > 2 * PIECE_CELLS
        if not (is_large and self.ranges) or self.encoding.source is not self.encoding:
            return super()._answer_part(finish, part)
        block = replace(self.encoder, ranges=None)(part)
        if not isinstance(block.numbers, np.ndarray):
            return finish(self.raw(block))
        raw, ranges, pieces = np.empty((self.loss.outputs, len(block))), self.ranges, list(_pieces(block))

        def fill(piece: Any) -> bool:
            first = piece.first_row - block.first_row
            raw[:, first : first + len(piece)] = self.raw(piece)
            return ranges.has_far(piece.numbers)

        with Threads(self.options.get("n_jobs")) as threads:
            is_far = sum((threads.map if len(pieces) >= THREADED_PIECES else map)(fill, pieces)) > 0
        if is_far and (tell := self.encoder.on_unseen):
            list(map(tell, self.ranges.far_values(block, self.encoding)))
        return finish(raw)

    def trace(self, numbers: list[Number], places: list[Node]) -> list[Node]:
        layout, (*_, fill) = self.layout, self._parts
        columns = [each.filled(usual) for each, usual in zip(numbers, fill, strict=True)]
        columns += [numbers[at].or_else(0.0, 1.0) for at in layout.flags.flagged]
        categories, raw = list(zip(layout.categories, places, strict=True)), []
        for coef in self.design_table():
            effects = [lookup(coef[each.span.start : each.end], place) for each, place in categories]
            raw.append(dot(columns + effects, [*coef[1 : layout.flags.end], *[1.0] * len(effects)], coef[0]))
        return raw

    def term_effects(self, block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A number's flag for missing cells counts with that number."""
        self.encoding.refuse_infinite(block)
        layout, coef, mean = self.layout, self.design_table(), self.layout.spread_out(self.mean)
        numbers = block.numbers.to_dense() if isinstance(block.numbers, SparseRows) else block.numbers
        flags = dict(zip(layout.flags.flagged.tolist(), layout.flags.columns.tolist(), strict=True))
        effects: dict[int, np.ndarray] = {}
        for at, position in enumerate(self.encoding.number_positions):
            column, missing = 1 + at, np.isnan(numbers[:, at])
            effects[position] = coef[:, [column]] * np.where(missing, 0, numbers[:, at] - mean[column])
            if at in flags:
                effects[position] += coef[:, [flags[at]]] * (missing - mean[flags[at]])
        for each, codes in zip(layout.categories, block.codes.T, strict=True):
            usual = coef[:, each.span] @ mean[each.span, None]
            effects[each.position] = coef[:, layout.slots].take(codes, axis=1) - usual
        for position, change in transfers(layout, coef, mean, replace(block, numbers=numbers)):
            effects[position] += change
        intercept = coef[:, 0] + coef[:, 1:] @ mean[1:]
        terms: dict[str, np.ndarray] = {}
        for position in sorted(effects):
            term = self.encoding.term_of(position)
            terms[term] = terms.get(term, 0.0) + effects[position]
        return intercept, terms

    def measure_moves(self) -> np.ndarray | None:
        return linear_moves(self) if self.encoding.source is self.encoding else super().measure_moves()

    def trial_predictions(self, sample: Block) -> tuple[np.ndarray, float]:
        """As in generalised cross-validation (Craven and Wahba, 1979)."""
        raw, rows = self.raw(sample), self.run.settings["rows"]
        return raw, np.divide(rows, max(rows - used_freedom(self, sample, raw), 0))

    def design_table(self) -> np.ndarray:
        """The table in the design's order, where a level that the fit never saw gets the mean effect."""
        coef, mean = self.layout.spread_out(self.table), self.layout.spread_out(self.mean)
        for each in self.layout.categories:
            each.complete(coef, mean)
        return coef

    def penalty(self, params: Vector) -> float:
        """What the fit added to the mean loss, at a point of `run.history.points`."""
        if not (self.alpha and self.penalised.any()):
            return 0.0
        unit = self.penalised * (self.scale if self.options.get("standardize", True) else 1.0)
        layout, ratio = self.layout, self.options.get("l1_ratio") or 0.0
        coef, penalised = (
            layout.spread_out(params.reshape(self.table.shape)),
            layout.spread_out(self.penalised),
        )
        # A category that was penalised throughout was shrunk towards its mean, and its base then moved to 0.
        is_loose = np.isin(layout.category_of, layout.category_of[self.bases[penalised[self.bases]]])
        coef -= layout.mean_levels(coef, penalised, is_loose)
        if self.limit is not None:
            coef -= layout.mean_levels(coef, layout.spread_out(self.mean), ~penalised)
        sizes = coef[:, layout.shown] * unit
        size = (1 - ratio) / 2 * np.vdot(sizes, sizes) + (ratio and ratio * np.abs(sizes).sum())
        return self.loss.shown * self.alpha * float(size)

    def at_bounds(self) -> np.ndarray:
        """Which of the table's columns were stopped by a bound."""
        bounds = column_bounds(self.options.get("bounds"), self.layout)
        if bounds is None:
            return np.zeros(len(self.free), bool)
        low, high = (side[self.layout.shown] for side in bounds)
        return (np.isclose(self.table, low, 1e-12, 0) | np.isclose(self.table, high, 1e-12, 0)).any(axis=0)

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        arrays |= self.expansion.arrays() if self.expansion else {}
        curves, of_curves = effects_to_parts(self.curves)
        saved = {"alpha": self.alpha} | ({"effects": curves} if curves else {})
        return saved, arrays | of_curves | {"gappy": self.layout.flags.flagged.astype(np.int64)}

    @classmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        layout = ColumnLayout.of(encoding, arrays["gappy"], classes)
        if "bases" not in arrays:  # In format version 1, a base is always the level with the most weight.
            arrays = arrays | {"bases": layout.largest_levels(layout.spread_out(arrays["mean"]))}
        own = {name: arrays[name] for name in _ARRAYS if name in arrays}
        return own | {
            "layout": layout,
            "alpha": saved["alpha"],
            "expansion": Expansion.restore(arrays),
            "curves": effects_from_parts(saved.get("effects", []), arrays),
        }, layout

    @cached_property
    def _parts(self) -> tuple[np.ndarray, ...]:
        """The intercept, the coefficients of numbers, flags and slots, and what fills a missing number."""
        layout, coef = self.layout, self.design_table()
        parts = (
            np.ascontiguousarray(coef[:, span])
            for span in (slice(1), layout.numbers.span, layout.flags.span, layout.slots)
        )
        return *parts, layout.spread_out(self.mean)[layout.numbers.span]

    def _filled_in(self, numbers: np.ndarray) -> np.ndarray:
        (_, coef, flags, _, fill), missing = self._parts, np.isnan(numbers)
        return coef @ np.where(missing, fill, numbers).T + flags @ missing[:, self.layout.flags.flagged].T


_ARRAYS = ("table", "mean", "scale", "free", "penalised", "bases", "limit")


def _pieces(block: Block) -> Any:
    return block.pieces(1 + PIECE_CELLS // (1 + block.numbers.shape[1]))
