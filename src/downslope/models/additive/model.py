"""A fitted additive model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from downslope.descent.point import Layout, Vector
from downslope.engines.threads import Threads
from downslope.models.additive.axes import name_of, order_of, position_of
from downslope.models.additive.effect import Effect, effects_from_parts, effects_to_parts
from downslope.models.additive.grid import Grid, densified
from downslope.models.additive.tracing import trace_effects
from downslope.models.additive.trends import MOST_GROWTH, forecast_variance, is_trend
from downslope.models.export.graph import Node, Number, dot
from downslope.models.importance import mean_difference
from downslope.models.jit.thresholds import ADDITIVE_PREDICTION
from downslope.models.losses import Loss
from downslope.models.model import Arrays, Ends, Model
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding

PIECE_ROWS, PIECE_CELLS = 32_768, 100_000  # What the kernel and the array code take at a time.

# In degrees of freedom, by a term's axes. A curve's smoothness was chosen, and a pair was picked from many.
CHOICE_COSTS = {1: 1, 2: 4}


@dataclass(frozen=True)
class TermSizes:
    """A run follows the root mean square of each column's own term, since the coefficients come and go."""

    names: Sequence[str]

    def shape(self, flat: Vector) -> dict[str, float]:
        return dict(zip(self.names, flat.tolist(), strict=True))

    def name(self, position: int) -> str:
        return self.names[position]


@dataclass(eq=False, kw_only=True)
class AdditiveModel(Model):
    """The raw prediction is the `intercept` (outputs,) plus the `effects`, interpolated at the row."""

    kind = "additive"

    intercept: np.ndarray
    effects: list[Effect]

    @cached_property
    def names(self) -> list[str]:
        """Of the effects, as in "area", "day (weekday)" and "area:town"."""
        order = partial(order_of, self.encoding)
        sources = (sorted((axis.source for axis in each.axes), key=order) for each in self.effects)
        return [":".join(name_of(self.encoding, source) for source in each) for each in sources]

    def raw(self, block: Block) -> np.ndarray:
        grid, raw = self._grid, np.empty((self.loss.outputs, len(block)))
        is_compiled = raw.size * len(grid.strips) >= ADDITIVE_PREDICTION
        size = PIECE_ROWS if is_compiled else 1 + PIECE_CELLS // (len(raw) * len(grid.strips))

        def fill(first: int) -> None:
            positions = self._positions(
                block[first : first + size] if size < len(block) else block, is_compiled
            )
            raw[:, first : first + size] = (
                grid.gather(positions, self._values)
                if is_compiled
                else grid.by_strip(positions, self._values).sum(axis=1)
            )

        with Threads(self.options.get("n_jobs") if is_compiled else 1) as threads:
            list((threads.map if is_compiled else map)(fill, range(0, len(block), size)))
        return raw if block.offset is None else raw + block.offset

    def trace(self, numbers: list[Number], places: list[Node]) -> list[Node]:
        effects = trace_effects(self.effects, self.encoding, numbers, places)
        return [
            dot([each[output] for each in effects], 1.0, start) for output, start in enumerate(self.intercept)
        ]

    def term_effects(self, block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        block, terms = densified(block), {}
        self.encoding.refuse_infinite(block)
        for name, effect in zip(self.names, self.effects, strict=True):
            terms[name] = effect.at([axis.locate(axis.values(block)) for axis in effect.axes])
        return self.intercept, terms

    @cached_property
    def term_moves(self) -> np.ndarray:
        """How far each effect moves a raw prediction (see `importance`)."""
        return np.array(
            [np.mean([mean_difference(row, each.shares) for row in each.values]) for each in self.effects]
        )

    def measure_moves(self) -> np.ndarray:
        """Pure terms do not overlap, so a column's move is the root of the sum of its terms' squares."""
        squares = np.zeros(len(self.encoding.names))
        for effect, move in zip(self.effects, self.term_moves, strict=True):
            squares[[position_of(self.encoding, axis.source) for axis in effect.axes]] += move**2
        return np.sqrt(squares)

    def trial_predictions(self, sample: Block) -> tuple[np.ndarray, float]:
        """As in generalised cross-validation (Craven and Wahba, 1979), with what the fit's choices cost."""
        settings = self.run.settings
        choices = sum(CHOICE_COSTS[len(each.axes)] for each in self.effects if each.values.any())
        left = settings["rows"] - settings["freedom"]
        return self.raw(sample), settings["rows"] / max(left - choices, left / 2, 1.0)

    def intervals(self, level: float, name: str = "level") -> Ends:
        ends = super().intervals(level, name)
        trends = [each for each in self.effects if is_trend(each, self.encoding)]
        return partial(self._forecast_ends, ends, trends, level) if trends else ends

    def _forecast_ends(
        self, usual: Ends, trends: list[Effect], level: float, block: Block, raw: np.ndarray
    ) -> np.ndarray:
        """On each side, the noise and the trends' doubt add up as independent errors do."""
        ends, mean, sides = usual(block, raw), self.loss.mean(raw)[:, None], np.array([-1, 1])
        doubt = np.sqrt(sum(forecast_variance(each, block) for each in trends))
        doubt *= NormalDist().inv_cdf(0.5 + level / 2)
        if multiplies := self.loss.link.multiplies:
            doubt = doubt.clip(max=2 * MOST_GROWTH)
        moved = np.column_stack([self.loss.mean(raw + side * doubt) for side in sides])
        wider = ends + sides * (np.hypot(ends - mean, moved - mean) - np.abs(ends - mean))
        return np.maximum(wider, 0.0) if multiplies else wider

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        saved, arrays = effects_to_parts(self.effects)
        return {"effects": saved}, arrays | {"intercept": self.intercept}

    @classmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        effects = effects_from_parts(saved["effects"], arrays)
        own = [name_of(encoding, each.axes[0].source) for each in effects if len(each.axes) == 1]
        return {"intercept": arrays["intercept"], "effects": effects}, TermSizes(["intercept", *own])

    @cached_property
    def _grid(self) -> Grid:
        return Grid([(), *(each.axes for each in self.effects)])

    @cached_property
    def _values(self) -> np.ndarray:
        ends = self.intercept[:, None]
        return np.hstack([ends, *(each.values for each in self.effects), 0 * ends])

    def _positions(self, block: Block, is_compiled: bool) -> np.ndarray:
        block = densified(block)
        if np.isinf(block.dense).any():
            self.encoding.refuse_infinite(block)
        return self._grid.positions(block, np.float64, is_compiled)
