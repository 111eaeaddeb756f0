"""`partial_fit`: a net that learns from rows as they arrive, in bounded memory.

Each call is one pass over its rows. The default net also keeps a random sample of earlier rows, and mixes
some into each pass, so that it does not forget them when the stream drifts or is sorted.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope.descent.history import History
from downslope.descent.point import Point
from downslope.descent.run import Run
from downslope.descent.schedules import multipliers
from downslope.engines.engine import weighted_rows
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.losses import log_loss
from downslope.models.net.course import Course, has_overflowed
from downslope.models.net.diagnosis import overflow_finding
from downslope.models.net.learner import Learner
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.recipe import ARRIVING_ROWS, choose_batch_size, for_arriving_rows
from downslope.models.net.survey import with_new_levels
from downslope.models.problem import Problem, read_rows
from downslope.tables.block import Block, join_blocks
from downslope.tables.encoding import Encoding
from downslope.tables.parts import Part
from downslope.tables.recoding import recode, slot_map, widen
from downslope.tables.targets import class_factors, known_classes

KEPT_ROWS, KEPT_CELLS = 20_000, 1_000_000
REPLAYED = 2  # Earlier rows for each new one. More forgets less, and takes longer.
# Until this many rows have come, the scales are learnt anew at each doubling, and the passes redone.
SETTLED_ROWS = 1000
WARMING_STEPS, LASSO_STEPS = 20, 1000  # The rate rises over the first, and the lasso halves over the second.


@dataclass(eq=False)
class Arrivals:
    """`model` may start as one that was fitted or loaded. `kept` holds the rows with the lowest `draws`."""

    options: NetOptions
    model: NetModel | None = None
    learner: Learner | None = None
    kept: Block | None = None
    draws: np.ndarray = field(default_factory=lambda: np.empty(0))
    early: list[Block] = field(default_factory=list)
    scaled_from: float = 0

    def __post_init__(self) -> None:
        if self.options.schedule == "cosine":
            raise InputError("The cosine schedule needs an end, which partial_fit does not know.")
        self.random = self.options.random()
        self.scaled_from = math.inf if self.model else 0

    def add(self, part: Part, classes: Any = None) -> NetModel:
        """Learn from some rows. If they are refused, nothing changes."""
        encoder, block = self._encode(part.gathered(), classes)
        if self.model is None or (len(block) and self._is_unsettled(block)):
            return self._restart(encoder, block)
        if len(block):
            if self.learner is None:
                self._adopt(Learner.resume(self.model, self.options, ARRIVING_ROWS, block.weight.mean()))
            self._learn(encoder.encoding, block)
        return self.model

    def _encode(self, part: Part, classes: Any) -> tuple[Encoder, Block]:
        model, options, inputs = self.model, self.options, read_rows(part.X)
        if part.y is None:
            raise InputError("partial_fit requires y to be passed, but the target y is None.")
        if model and model.needs_offset:
            raise InputError("The model was fitted with an offset, which partial_fit does not take.")
        known = factors = None
        if options.loss == "log":
            known = known_classes(classes, model.classes if model else None)
            if isinstance(options.class_weight, str):
                raise InputError("partial_fit cannot know the classes' shares: give class_weight as a dict.")
            if options.class_weight is not None:
                factors = class_factors(options.class_weight, known, np.ones(len(known)))
        loss = model.loss if model else options.regression_loss() or log_loss(len(known))  # type: ignore[arg-type]
        encoder = Encoder(
            widen(model.encoding if model else None, inputs, options.categories), loss, known, factors
        )
        block = encoder(replace(part, X=inputs))
        encoder.encoding.refuse_infinite(block)
        if self.kept is not None and type(block.numbers) is not type(self.kept.numbers):
            raise InputError("The chunks given to partial_fit must be all dense, or all sparse with no NaN.")
        # Callers often fill the same buffer again, so the rows are copied.
        return encoder, weighted_rows(replace(block, weight=block.weights)[np.arange(len(block))])

    def _is_unsettled(self, block: Block) -> bool:
        if self.scaled_from >= SETTLED_ROWS:
            return False
        return sum(map(len, self.early)) + len(block) >= 2 * self.scaled_from

    def _restart(self, encoder: Encoder, block: Block) -> NetModel:
        if not len(block):
            raise InputError("sample_weight is zero in every row, so there is nothing to fit.")
        encoding, loss = encoder.encoding, self.options.regression_loss() or encoder.loss
        self._recode(encoding)
        chunks = [*self.early, block]
        sample = join_blocks(chunks)
        totals = loss.totals(sample.target, sample.weight) + loss.has_classes * sample.weight.mean()
        problem = Problem(sample, encoding, loss, encoder.classes, totals, [])
        self.random, rows = self.options.random(), max(ARRIVING_ROWS, len(sample) + 1)
        self._adopt(Learner.begin(problem, self.options, sample, rows, False, self.random))
        self.model, self.kept, self.draws, self.early, self.scaled_from = (
            None,
            None,
            np.empty(0),
            [],
            len(sample),
        )
        for chunk in chunks:
            model = self._learn(encoding, chunk)
        return model

    def _adopt(self, learner: Learner) -> None:
        self.learner, training = learner, learner.training
        training.recipe = for_arriving_rows(training.recipe)

    def _recode(self, encoding: Encoding) -> None:
        """Keep the rows that are held in step with an encoding that has gained levels."""
        if self.model and encoding is not self.model.encoding:
            self.early = [recode(each, self.model.encoding, encoding) for each in self.early]
            self.kept = self.kept and recode(self.kept, self.model.encoding, encoding)

    def _learn(self, encoding: Encoding, block: Block) -> NetModel:
        learner = self.learner
        assert learner is not None
        if encoding is not learner.encoding:
            self._recode(encoding)
            moves = slot_map(learner.encoding, encoding)
            learner.training.widen(with_new_levels(learner.training.scaler, moves, encoding))
            learner.encoding = encoding
        with Threads(self.options.n_jobs) as threads, np.errstate(all="ignore"):
            run = self._pass(learner, self._mixed(block), threads)
        self.model = learner.model(run, learner.training.loss)
        self.early = [*self.early, block] if self.scaled_from < SETTLED_ROWS else []
        self._keep_some(block)
        return self.model

    def _pass(self, learner: Learner, block: Block, threads: Threads) -> Run:
        """The run so far, with one more epoch. A pass that overflows is undone."""
        training, fold = learner.training, learner.fold(block)
        size = choose_batch_size(self.options, len(block))
        recipe = training.recipe = replace(training.recipe, batch_size=size)
        course = Course(training, fold, None, learner.loss_factor, threads, self.random)
        here, history = self._so_far(course)
        steps = training.steps + np.arange(math.ceil(len(block) / recipe.batch_size))
        shares = _shares(recipe.schedule, len(history) - 1, steps)
        shares *= 1.0 if recipe.is_textbook else np.minimum(1, (steps + 1) / WARMING_STEPS)
        first, done = max(history.loss), training.steps / (training.steps + LASSO_STEPS)
        there = course.epoch(fold, shares, recipe.lasso_at(done, here.loss / first if first else 0.0))
        if has_overflowed(there, first, learner.loss_factor):
            training.start_from(here.params.reshape(recipe.members, -1))
            run = Run(history, here, len(history) - 1, "diverged")
            run.findings.append(overflow_finding(run, recipe))
            return run
        history.add(there)
        return Run(history, there, len(history) - 1)

    def _so_far(self, course: Course) -> tuple[Point, History]:
        """The present point, and a copy of the history. New levels make the earlier weights meaningless."""
        architecture = course.training.architecture
        past = self.model.run.history if self.model else History(architecture)
        if self.model and self.model.architecture == architecture:
            copy = History(
                architecture, [*past.loss], [], [*past.slope_size], dict(past.points), past.spacing
            )
            return self.model.run.point, copy
        here, history = course.measured(), History(architecture, past.loss[:-1], [], past.slope_size[:-1])
        history.add(here)
        return here, history

    def _mixed(self, block: Block) -> Block:
        if self.kept is None or self.options.is_plain:
            return block
        count = min(len(self.kept), REPLAYED * len(block))
        return join_blocks([block, self.kept[self.random.choice(len(self.kept), count, replace=False)]])

    def _keep_some(self, block: Block) -> None:
        room = 1 if self.options.is_plain else max(1, min(KEPT_ROWS, KEPT_CELLS * len(block) // block.cells))
        draws = np.concatenate([self.draws, self.random.random(len(block))])
        chosen = np.argpartition(draws, min(room, len(draws)) - 1)[:room]
        self.kept, self.draws = (
            join_blocks([self.kept, block] if self.kept else [block])[chosen],
            draws[chosen],
        )


def _shares(schedule: Any, epoch: int, steps: np.ndarray) -> np.ndarray:
    if callable(schedule):
        return multipliers(lambda step: schedule(int(steps[step])), 0, 1, len(steps))
    return multipliers(schedule, epoch, 1, len(steps))
