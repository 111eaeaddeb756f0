"""Choosing alpha by cross-validation: the path is followed on each fold, and scored on the rows held out."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.descent.point import Vector
from downslope.descent.progress import Progress
from downslope.descent.run import Finding, Run
from downslope.engines.engine import Engine, Sums, add_up
from downslope.engines.memory import MemoryEngine
from downslope.engines.subsets import SomeRows, some_rows
from downslope.errors import InputError
from downslope.models.linear.backends.objective import LinearObjective
from downslope.models.linear.design.matrix import Design, pieces
from downslope.models.linear.penalty import Penalty
from downslope.models.linear.selection.path import SMALL_PRECISION, SMALL_ROWS, choose_path
from downslope.models.linear.setup import Setup
from downslope.models.losses import Loss
from downslope.models.splits import Fold, engine_folds
from downslope.tables.block import Block
from downslope.tables.devices import to_host
from downslope.words import count, number

# The share of a fold's loss that may be left. The choice of folds moves a held-out loss far more.
PRECISION, CORNER_PRECISION = 1e-7, 3e-6
SCORED_NUMBERS = 5_000_000  # Coefficients of a path that wait to be scored in one pass.


@dataclass(frozen=True, eq=False)
class Choice:
    """The mean loss over all held-out rows at each of `alphas`, and whether all folds settled there."""

    alphas: np.ndarray
    losses: np.ndarray
    settled: np.ndarray
    folds: int

    @property
    def best(self) -> int:
        """The strongest of the penalties that tie."""
        return int(np.argmax(self.losses <= self.losses.min() + 1e-12 * abs(self.losses.min())))

    def tell(self, run: Run) -> None:
        alphas, best = self.alphas, self.best
        losses = [loss if np.isfinite(loss) else None for loss in self.losses.tolist()]
        run.settings.update(
            alpha=float(alphas[best]), alphas=alphas.tolist(), cv_loss=losses, folds=self.folds
        )
        sentence = (
            f"Cross-validation on {count(self.folds, 'fold')} tried {count(len(alphas), 'value')} of alpha, "
            f"from {number(alphas[0])} to {number(alphas[-1])}. The held-out loss was lowest, "
            f"{number(self.losses[best])}, at {number(alphas[best])}."
        )
        if len(alphas) > 1 and best == 0:
            sentence += " That is the strongest tried, so the columns may tell little about the target."
        elif len(alphas) > 1 and best == len(alphas) - 1:
            sentence += " That is the weakest tried, so the fit may need no penalty."
        run.story.insert(1, sentence)
        if not self.settled[best]:
            message = (
                f"At the chosen alpha, {number(alphas[best])}, the fit to some fold reached no bottom, so "
                "another value may be better. Give larger alphas."
            )
            run.findings.append(Finding("stalled", message, fault=True))


def cross_validate(setup: Setup, penalty: Penalty) -> Choice:
    folds = engine_folds(setup.options.cv, setup.problem, setup.engine, setup.options.random())
    path, whole = choose_path(setup, penalty), setup.objective(penalty)
    precision = SMALL_PRECISION if setup.engine.rows <= SMALL_ROWS else PRECISION
    precision = CORNER_PRECISION if whole.loss.has_corner else precision
    sums, weight, settled = np.zeros(len(path.alphas)), 0.0, np.ones(len(path.alphas), bool)
    with Progress(setup.options.progress, len(folds) * len(sums)) as bar:
        for done, fold in enumerate(folds):
            held_out = SomeRows(setup.engine, fold.held_out, setup.engine.rows, setup.engine.cells)
            waiting: list[tuple[Loss, Vector]] = []
            fits = path.follow(*_training(setup, whole, fold), precision)
            for at, (point, loss, is_bottom) in enumerate(fits):
                settled[at] &= is_bottom
                waiting.append((loss, point.params))
                bar.update(done * len(sums) + at + 1, point.loss)
                if at + 1 == len(sums) or len(waiting) * whole.size > SCORED_NUMBERS:
                    losses, held_weight = _score(whole, held_out, waiting)
                    sums[at + 1 - len(waiting) : at + 1] += losses
                    waiting = []
            weight += held_weight
    return Choice(path.alphas, np.where(np.isfinite(sums), sums / weight, np.inf), settled, len(folds))


def _training(setup: Setup, whole: LinearObjective, fold: Fold) -> tuple[Setup, LinearObjective]:
    """The sample, which only shapes the steps, and the columns' spreads stay those of all rows."""
    engine, loss, sample = some_rows(setup.engine, fold.training), whole.loss, setup.sample
    totals, constant = add_up(engine.map(partial(_totals, loss)))
    if loss.can_separate and not totals.all():
        lack = "some class" if loss.has_classes else "events"
        raise InputError(f"The training rows of a fold in cv lack {lack}. Give cv as a number of folds.")
    weight = loss.total_weight(totals)
    if isinstance(sample, MemoryEngine):
        blocks = [replace(each, weight=each.weight * (weight / whole.total_weight)) for each in sample.blocks]
        sample = MemoryEngine.of(blocks, sample.threads)
    objective = replace(whole, engine=engine, total_weight=weight, constant=constant / weight)
    return replace(setup, engine=engine, sample=sample), objective


def _totals(loss: Loss, block: Block) -> tuple[np.ndarray, float]:
    target, weight = to_host(block.target), to_host(block.weights)
    return loss.totals(target, weight), loss.total_constant(target, weight)


def _score(
    objective: LinearObjective, engine: Engine, path: list[tuple[Loss, Vector]]
) -> tuple[np.ndarray, float]:
    """The summed loss at each vector of `path`, and the weight of the rows."""
    fits = [(loss, objective.space.design_coef(params)) for loss, params in path]
    losses, totals = add_up(engine.map(partial(_losses, objective.space.design, fits)))
    return objective.loss.shown * losses, objective.loss.total_weight(totals)


def _losses(design: Design, fits: list[tuple[Loss, np.ndarray]], block: Block) -> Sums:
    """Each piece of the rows is predicted by all the fits at once."""
    (loss, _), coef, sums = fits[0], np.concatenate([coef for _, coef in fits]), np.zeros(len(fits))
    shapes = {each: _totals(each, block) for each in {each for each, _ in fits}}
    for piece in pieces(block, max(1.0, len(coef) * len(block) / block.cells), least=256):
        raw = design.raw(piece, design.dense_columns(piece), coef).reshape(len(fits), loss.outputs, -1)
        if len(shapes) > 1:
            losses = np.stack(
                [each.on_rows(one, piece.target)[0] for (each, _), one in zip(fits, raw, strict=True)]
            )
        else:
            losses = loss.on_rows(raw.transpose(1, 0, 2), piece.target)[0]
        sums += to_host(losses @ piece.weights)
    return sums + np.array([shapes[each][1] for each, _ in fits]), shapes[loss][0]
