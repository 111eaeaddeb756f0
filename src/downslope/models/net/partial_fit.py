"""`partial_fit`: online training in bounded memory. Each call is one epoch over new and replayed rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope.descent.history import History
from downslope.descent.point import Point
from downslope.descent.run import Run
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.chunks import read_chunk
from downslope.models.encoder import Encoder
from downslope.models.model import TELLING_ROWS
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import STREAM_ROWS, for_stream
from downslope.models.net.scaling.column_stats import with_new_levels
from downslope.models.net.scaling.constant_columns import ConstantColumns
from downslope.models.net.scaling.dates import with_calendar
from downslope.models.net.training.diagnosis import overflow_finding
from downslope.models.net.training.epochs import EpochLoop, has_overflowed
from downslope.models.net.training.learner import Learner, with_class_weights
from downslope.models.net.training.replay import Replay
from downslope.models.net.training.story import rows_learnt
from downslope.models.problem import Problem
from downslope.tables.block import Block, join_blocks
from downslope.tables.encoding import Encoding
from downslope.tables.parts import Part
from downslope.tables.recoding import recode, slot_map

# Until this many rows have come, the scales are learnt anew at each doubling, and training restarts.
SETTLED_ROWS = 1000
LASSO_STEPS = 1000  # After this many steps, the group lasso has faded to 1/sqrt(2) of its strength.


@dataclass(eq=False)
class Stream:
    """The state between calls. `model` may start as one that was fitted or loaded, whose scales then stay.

    Otherwise the scales come from the first `scaled_from` rows. While those are few, `early` keeps every
    chunk, so that training can restart with better scales. `only_target` is set while a numeric target has
    had just one value, which gives it no scale: training restarts when a second value comes.
    `seen` rows have come here, and `fitted_rows` went into the model before that.
    """

    options: NetOptions
    model: NetModel | None = None
    learner: Learner | None = None
    replay: Replay = field(default_factory=Replay)
    early: list[Block] = field(default_factory=list)
    scaled_from: int = SETTLED_ROWS
    only_target: float | None = None
    constant_columns: ConstantColumns | None = None
    seen: int = 0
    fitted_rows: int = 0
    random: Any = None
    resumed: bool = field(init=False)

    def __post_init__(self) -> None:
        options, model = self.options, self.model
        if options.schedule == "cosine":
            raise InputError("The cosine schedule needs an end, which partial_fit does not know.")
        if isinstance(options.class_weight, str):
            raise InputError("partial_fit cannot know the classes' shares: give class_weight as a dict.")
        if model and model.needs_offset:
            raise InputError("The model was fitted with an offset, which partial_fit does not take.")
        if model and model.loss.name != options.loss:
            raise InputError(
                f"The net was fitted with the {model.loss.name} loss, so partial_fit cannot go on with the "
                f"{options.loss} loss. Call fit, or make a new estimator."
            )
        self.random, self.resumed = self.random or options.random(), model is not None

    def add(self, part: Part, classes: Any = None) -> NetModel:
        """Learn from some rows. If they are refused, nothing changes."""
        model, held = self.model, self.early or self.replay.blocks
        encoding, known = (model.encoding, model.classes) if model else (None, None)
        encoder, block = read_chunk(part, classes, self.options, encoding, known, held)
        block = with_class_weights(block, self.options.class_weight, encoder)
        if not len(block):
            if model is None:
                raise InputError("sample_weight is zero in every row, so there is nothing to fit.")
            return model
        if model is None or self._outgrows_scales(block):
            return self._restart(encoder, block)
        if self.learner is None:
            self.fitted_rows = rows_learnt(model.run) - self.seen
            self.learner = Learner.resume(model, self.options, STREAM_ROWS, block.weight.mean())
        if encoder.encoding is not encoding:
            self._widen(self.learner, encoder.encoding)
        if self.constant_columns and len(self.constant_columns.places):
            trainer, dated = self.learner.trainer, with_calendar(block, self.learner.dates)
            self.constant_columns, trainer.scaler = self.constant_columns.after(dated, trainer.scaler)
        return self._learn(self.learner, block)

    def _outgrows_scales(self, block: Block) -> bool:
        """Whether the target varies at last, or the few rows behind the scales have doubled."""
        if self.only_target is not None and (block.target != self.only_target).any():
            return True
        return bool(self.early) and self.seen + len(block) >= 2 * self.scaled_from

    def _restart(self, encoder: Encoder, block: Block) -> NetModel:
        """Learn the scales from all the rows that are kept, and train a new net on them."""
        encoding, loss = encoder.encoding, encoder.loss
        chunks = [*self._recoded(self.early or self.replay.blocks, encoding), block]
        sample, random = join_blocks(chunks), self.options.random()
        # A class that has not come yet counts as one row.
        totals = loss.totals(sample.target, sample.weight) + loss.has_classes * sample.weight.mean()
        problem = Problem(sample, encoding, loss, encoder.classes, totals, [])
        rows = max(STREAM_ROWS, len(sample) + 1)
        self.learner = Learner.begin(problem, self.options, sample, rows, False, random, is_stream=True)
        self.model, self.random, self.scaled_from = None, random, len(sample)
        self.replay, self.early, self.seen = Replay(), [], 0
        self.only_target = None if loss.has_classes or np.ptp(sample.target) else float(sample.target[0])
        self.constant_columns = ConstantColumns.of(
            with_calendar(sample, self.learner.dates), self.learner.trainer.scaler
        )
        for chunk in chunks:
            model = self._learn(self.learner, chunk)
        return model

    def _widen(self, learner: Learner, encoding: Encoding) -> None:
        """Take on an encoding that has gained levels."""
        self.early = self._recoded(self.early, encoding)
        self.replay.blocks = self._recoded(self.replay.blocks, encoding)
        moves = slot_map(learner.encoding, encoding)
        learner.trainer.widen(with_new_levels(learner.trainer.scaler, moves, encoding))
        learner.encoding = encoding

    def _recoded(self, blocks: list[Block], encoding: Encoding) -> list[Block]:
        return [recode(block, self.model.encoding, encoding) for block in blocks] if self.model else []

    def _learn(self, learner: Learner, block: Block) -> NetModel:
        replays, self.seen = not self.options.is_plain, self.seen + len(block)
        with Threads(self.options.n_jobs) as threads, np.errstate(all="ignore"):
            run = self._pass(
                learner, self.replay.mixed_into(block, self.random) if replays else block, threads
            )
        run.settings["rows"] = self.fitted_rows + self.seen
        earlier, self.model = self.model, learner.model(run, learner.trainer.loss)
        if self.scaled_from < SETTLED_ROWS:  # A copy, since callers often fill the same buffer again.
            self.early.append(block[np.arange(len(block))])
        if replays and run.stop != "diverged":  # Such rows would spoil each later pass that drew them.
            self.replay.add(block, self.random)
        self.model.remember(block, earlier)
        if earlier and self.resumed and self.seen < TELLING_ROWS:
            self.model.keep_noise_of(earlier)
            self.model.moves = earlier.settled_moves()
        else:
            self.model.sample = self.replay.blocks[0] if self.replay.blocks else block[np.arange(len(block))]
            self.model.noise = self.model.sample if self.model.classes is None else None
        return self.model

    def _pass(self, learner: Learner, block: Block, threads: Threads) -> Run:
        """The run so far, with one more epoch. A pass that overflows is undone."""
        trainer, fold = learner.trainer, learner.fold(block)
        recipe = trainer.recipe = for_stream(
            trainer.recipe, self.options, len(block), self.seen, self.fitted_rows
        )
        loop = EpochLoop(trainer, fold, None, learner.loss_factor, threads, self.random)
        here, history = self._so_far(loop)
        steps = math.ceil(len(block) / recipe.batch_size)
        shares = recipe.stream_multipliers(len(history) - 1, trainer.steps, steps)
        first, left = max(history.loss), math.sqrt(LASSO_STEPS / (trainer.steps + LASSO_STEPS))
        there = loop.epoch(fold, shares, recipe.lasso_at(left, here.loss / first if first else 0.0))
        if has_overflowed(there, first, learner.loss_factor):
            trainer.start_from(here.params)
            run = Run(history, here, len(history) - 1, "diverged")
            run.findings.append(overflow_finding(run, recipe))
            return run
        history.add(there)
        return Run(history, there, len(history) - 1)

    def _so_far(self, loop: EpochLoop) -> tuple[Point, History]:
        """The present point, and a copy of the history. New levels make the earlier weights meaningless."""
        architecture = loop.trainer.architecture
        past = self.model.run.history if self.model else History(architecture)
        if self.model and self.model.architecture == architecture:
            lists: Any = {"loss": [*past.loss], "validation_loss": [], "slope_size": [*past.slope_size]}
            return self.model.run.point, replace(past, points=dict(past.points), **lists)
        here, history = loop.measured(), History(architecture, past.loss[:-1], [], past.slope_size[:-1])
        history.add(here)
        return here, history
