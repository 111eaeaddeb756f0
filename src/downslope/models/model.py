"""What every fitted model can do, whatever its kind."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from downslope.descent.point import Layout
from downslope.descent.run import Run
from downslope.engines.dispatch import for_each_row
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.export.graph import Node, Number
from downslope.models.importance import moves_by_swapping
from downslope.models.intervals.noise import Noise, keep_rows
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.devices import to_host
from downslope.tables.encoding import Encoding
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.parts import Part, given_or_named
from downslope.tables.ranges import Ranges
from downslope.tables.recoding import slot_map
from downslope.tables.targets import class_factors
from downslope.words import option

Arrays = dict[str, np.ndarray]
Ends = Callable[[Block, np.ndarray], np.ndarray]  # From rows and their raw predictions to lows and highs.
TELLING_ROWS = 500  # Until this many new rows have come, an updated model keeps what was measured before.


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    """`options` are the estimator's parameters. `origin` is what the command line knew of its file.

    `moves` are what `measure_moves` found. They are measured when first needed, so a fit pays nothing for
    them. Until then `sample` may hold some of the fitted rows, which never go into a file or a pickle.
    """

    kind: ClassVar[str]

    encoding: Encoding
    loss: Loss
    classes: np.ndarray | None
    run: Run
    needs_offset: bool = False
    offset_name: str | None = None  # If the fit took the offset from a column of its table;
    weight_name: str | None = None  # and the weights.
    options: dict[str, Any] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    moves: np.ndarray | None = None
    sample: Block | None = None
    ranges: Ranges | None = None
    noise: Noise | Block | None = None  # Some fitted rows, until `measured_noise` replaces them.

    @abstractmethod
    def raw(self, block: Block) -> np.ndarray:
        """Predictions before the link, as float64 (outputs, rows), with the offset. Refuses infinities."""

    @abstractmethod
    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """What this kind adds to the model file: JSON values and arrays."""

    @classmethod
    @abstractmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        """From `parts`: the fields that this kind adds, and the layout of its run."""

    def trace(self, numbers: list[Number], places: list[Node]) -> list[Node]:
        """`raw` as a graph, without the offset. A level's place is its slot less its category's first."""
        raise InputError(f"A model of the kind {self.kind!r} cannot be exported.")

    def term_effects(self, block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The intercept (outputs,), and by name what each term adds to it (outputs, rows).

        With the offset they add up to `raw`. Each term has a mean of 0 over the fitted rows.
        """
        raise InputError(f"A {self.kind} is no sum of terms. Fit a linear or an additive model for those.")

    def shifts(self, block: Block) -> dict[str, np.ndarray]:
        """By name, how far each term or column moves the raw predictions (outputs, rows) from the usual."""
        return self.term_effects(block)[1]

    def measure_moves(self) -> np.ndarray | None:
        """How far each input column moves the raw predictions (see `importance`), if that can be known.

        A kind of model either sets `sample` with `draw_sample`, or works the same out from its own terms.
        With a formula, the sample is of the raw columns: `Problem.raw_sample`.
        """
        if self.sample is None:
            return None
        if not isinstance(encoding := self.encoding, FormulaEncoding):
            return moves_by_swapping(self.raw, encoding, self.sample)
        expand, source = partial(encoding.expand, strict=False), encoding.source
        moves = moves_by_swapping(lambda rows: self.raw(expand(rows)), source, self.sample)
        return np.bincount(np.array(list(map(encoding.input_names.index, source.names)), int), moves)

    def settled_moves(self) -> np.ndarray | None:
        if self.moves is None:
            with np.errstate(all="ignore"):
                self.moves, self.sample = self.measure_moves(), None
        return self.moves

    def importances(self) -> np.ndarray | None:
        """Each input column's share of all the moves. A diverged model's are 0, as are a constant one's."""
        if (moves := self.settled_moves()) is None:
            return None
        return moves / total if 0 < (total := moves.sum()) < np.inf else np.zeros(len(moves))

    def trial_predictions(self, sample: Block) -> tuple[np.ndarray, float]:
        """Raw predictions of the rows in `noise`, and how many times as large new rows' errors will be."""
        return self.raw(sample), 1.0

    def remember(self, rows: Block, earlier: "Model | None" = None) -> None:
        """Keep what intervals and range warnings need of the fitted `rows`, which may update `earlier`."""
        self.ranges, self.noise = Ranges.of(rows), keep_rows(rows, 1) if self.classes is None else None
        if earlier is not None:
            self.ranges = earlier.ranges and self.ranges and earlier.ranges.merge(self.ranges)

    def keep_noise_of(self, earlier: "Model") -> None:
        noise, slots = earlier.measured_noise(), slot_map(earlier.encoding, self.encoding)
        self.noise = noise and noise.recoded(slots, len(self.encoding.number_positions))

    def measured_noise(self) -> Noise | None:
        """It is measured when first needed, so that a fit pays only for a copy of some rows."""
        if isinstance(rows := self.noise, Block):
            sample = rows.moved(to_host)
            with np.errstate(all="ignore"):
                self.noise = Noise.measure(self.loss, sample, *self.trial_predictions(sample))
        return self.noise if isinstance(self.noise, Noise) else None

    def __getstate__(self) -> dict[str, Any]:
        if self.sample is not None:
            self.settled_moves()
        self.measured_noise()
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def raw_ranges(self) -> Ranges | None:
        """With a formula, `ranges` are the design's, where a log would hide a wrong unit."""
        return self.encoding.ranges if isinstance(self.encoding, FormulaEncoding) else self.ranges

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.encoding, self.loss, self.classes, ranges=self.raw_ranges)

    @property
    def likelihood(self) -> dict[str, float]:
        """Of the fitted rows: whichever of `deviance`, `log_likelihood` and `aic` the fit found."""
        return self.run.settings.get("likelihood", {})

    def class_factors(self, totals: np.ndarray) -> np.ndarray | None:
        """What the fit multiplied each class by. If it kept no record, the classes' `totals` tell."""
        if self.classes is None or (class_weight := self.options.get("class_weight")) is None:
            return None
        if "class_factors" in self.run.settings:
            return np.array(self.run.settings["class_factors"])
        return class_factors(class_weight, self.classes, totals + (totals == 0))

    def encode(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Block:
        """New rows, checked and encoded as the fitted ones were."""
        return self.encoder(self.given(X, y, sample_weight, offset).gathered())

    def expect(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected target (rows,); for classes, their probabilities (rows, classes)."""
        return self.answer(self.loss.mean, X, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected target, or the likeliest class."""
        return self.answer(self.loss.mean if self.classes is None else self._likeliest_class, X, offset)

    def answer(self, finish: Callable[[np.ndarray], np.ndarray], X: Any, offset: Any = None) -> np.ndarray:
        """`finish` of the raw predictions, a part at a time where X is on disk or on a cluster."""
        offset = given_or_named(offset, self.offset_name, X)
        if type(X) is dict and (raw := self._one_row(X, offset)) is not None:
            return finish(raw)
        work, whole = partial(self._answer_part, finish), self.given(X, None, None, offset)
        return for_each_row(work, whole, lambda: finish(np.empty((self.loss.outputs, 0))))

    @cached_property
    def _one_row(self) -> Callable[[dict[str, Any], Any], np.ndarray | None]:
        from downslope.models.export.one_row import one_row_scorer

        return one_row_scorer(self)

    def _answer_part(self, finish: Callable[[np.ndarray], np.ndarray], part: Part) -> np.ndarray:
        return finish(self.raw(self.encoder(part)))

    def interval(self, X: Any, level: float, offset: Any = None) -> np.ndarray:
        """Lows and highs (rows, 2), between which a share `level` of new targets lie."""
        ends = partial(self._interval_part, self.intervals(level))
        return for_each_row(ends, self.given(X, None, None, offset), lambda: np.empty((0, 2)))

    def intervals(self, level: float, name: str = "level") -> Ends:
        """`name` is that of the user's option for the level."""
        if self.classes is not None:
            raise InputError("Intervals are for a target of numbers. Classes have their probabilities.")
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"{option(name)} must be a number between 0 and 1, such as 0.9, not {level!r}.")
        if (noise := self.measured_noise()) is None:
            raise InputError(
                "The model has no residuals to make intervals from: it diverged, has a coefficient for every "
                "row, or comes from an older file. Fit it again, with more rows if they were few."
            )
        return partial(noise.interval, self.loss, level=float(level))

    def _interval_part(self, ends: Ends, part: Part) -> np.ndarray:
        return ends(block := self.encoder(part), self.raw(block))

    def _likeliest_class(self, raw: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes)[likeliest(raw)]

    def given(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Part:
        if type(X) is list and not X:  # A list of no dicts has every column.
            source = self.encoding.source
            X = dict.fromkeys(source.names, np.empty(0)) if source.named else np.empty((0, len(source.names)))
            offset = 0.0 if self.needs_offset else None
        offset = given_or_named(offset, self.offset_name, X)
        if self.needs_offset and offset is None:
            column = f", or give X the column {self.offset_name!r}" if self.offset_name else ""
            raise InputError(
                f"The model was fitted with an offset, so it needs one here too. Pass offset={column}."
            )
        whole = Part(X, y, sample_weight, offset)
        return whole.keeping_columns() if isinstance(self.encoding, FormulaEncoding) else whole

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        are_fitted: bool = False,
    ) -> None:
        """Write the fit as one HTML file. With a Polars LazyFrame as `X`, the others may be column names.

        `are_fitted` says that the rows are a sample of the fit's, which their number would hide.
        """
        from downslope.report.model.writing import write_report

        write_report(self, path, Part(X, y, sample_weight, offset), are_fitted)


def likeliest(raw: np.ndarray) -> np.ndarray:
    """The position of each row's likeliest class."""
    return raw.argmax(axis=0) if len(raw) > 1 else (raw[0] > 0).astype(np.intp)
