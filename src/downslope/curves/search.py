"""The search for a start: guess the nonlinear parameters, descend from the best guesses, and vary the ends.

It works on a sample of the readings, and goes on for longer while the best fit leaves a pattern in them.
"""

import math
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from downslope.curves.guesses import Guesses
from downslope.curves.problem import Problem, Undefined
from downslope.curves.projection import Projection
from downslope.curves.sampling import spread_rows, telling_rows, with_pointwise_checked
from downslope.curves.survey import axes_of, deviations, has_pattern
from downslope.curves.swarm import descend_together
from downslope.curves.twins import distinct, plainest, roughness, smoothest
from downslope.descent.bounds import clip
from downslope.descent.point import Vector, inner
from downslope.words import number

# These trade time for the chance of missing the bottom. The first three count for each nonlinear parameter.
GUESSES = 250  # Sets that a round draws.
DESCENTS = 8  # The best of them, from which it descends.
VARIATIONS = 40  # Tries at bettering each of the best ends so far.
FINALISTS = 6
JUDGED = 2**15  # The most readings on which they are ranked.
ALIAS = 30  # A curve with more `roughness` is one.
CONTENDING = 30  # In variances: a fit that is worse than the best by more has no chance on other readings.
WEAK = 0.2  # A fit that takes away a smaller share of a flat line's loss is little better than one.
CHANCE = 100  # In variances: a weak fit that takes away less may have followed a sample's noise.


@dataclass(frozen=True)
class Effort:
    """How many readings are `surveyed` for peaks and patterns, and how many of those are `searched` on.

    A pattern that is left is given up after `patience` rounds without a gain.
    """

    surveyed: int
    searched: int
    patience: int


EFFORTS = (Effort(2**12, 200, 8), Effort(2**15, 1000, 1), Effort(2**20, 2000, 1))


@dataclass(frozen=True, eq=False)
class Found:
    """`starts` lie at or near distinct bottoms, the best first. Its `linear` parameters were solved for.

    `guess` is where the descent to it began, and `sample` an even sample of the readings.
    """

    starts: Vector
    linear: tuple[int, ...]
    guess: Vector
    sample: Problem


def search(problem: Problem, known: Vector, random: np.random.Generator, near: Vector) -> Found:
    """`known` holds the values to start from, and NaN for those to guess. Of twins, that `near` is taken."""
    known = np.where(problem.bounds.free, known, problem.bounds.low)
    starts, guess = None, None
    for effort in EFFORTS:
        stage, is_first = _Stage(problem, effort, known, random, starts), starts is None
        ends, first = stage.rounds()
        starts, guess = stage.judge(ends, near), first if guess is None else guess
        seen = stage.projection.problem if is_first else stage.surveyed
        if not stage.unknown or len(seen.y) == len(problem.y) or not stage.doubts(starts[0], is_first):
            break
    assert starts is not None
    assert guess is not None
    return Found(
        starts, stage.projection.linear, plainest(stage.projection, guess, starts[0]), stage.surveyed
    )


class _Stage:
    """A search with one `Effort`, which goes on from the ends of an `earlier` one."""

    def __init__(
        self,
        problem: Problem,
        effort: Effort,
        known: Vector,
        random: np.random.Generator,
        earlier: Vector | None,
    ) -> None:
        self.effort, self.random, self.earlier = effort, random, earlier
        rows = spread_rows(len(problem.y), effort.surveyed, random)
        self.surveyed = problem.on(rows)
        self.axes, signal = axes_of(self.surveyed), deviations(self.surveyed)
        self.guesses = Guesses(self.surveyed, self.axes, signal, random)
        probes = self.guesses.sets(np.where(problem.bounds.free, np.nan, known), 96)
        probes[::2] = np.where(
            np.isnan(known), probes[::2], known * random.uniform(0.999, 1, (48, len(known)))
        )
        probes = clip(probes, problem.bounds)
        self.surveyed = with_pointwise_checked(problem, probes, random).on(rows)
        signals = [signal] if earlier is None else [signal, self._residuals(earlier[0])]
        searched = self.surveyed.on(telling_rows(self.axes[0], signals, effort.searched, random))
        self.judged = self.surveyed.on(telling_rows(self.axes[0], signals, JUDGED, random))
        self.projection = Projection.probed(searched, probes)
        self.unknown = [at for at in self.projection.others if math.isnan(known[at])]
        self.known = known.copy()
        self.known[list(self.projection.linear)] = 0.0

    def rounds(self) -> tuple[Vector, Vector]:
        """The ends of all descents that have a finite loss, and the guess that led to the lowest."""
        projection, patience, guesses = self.projection, self.effort.patience, self.guesses
        ends, losses = np.empty((0, len(self.known))), np.empty(0)
        if self.earlier is not None:
            ends, losses = projection.scored(self.earlier)
            guesses = Guesses(self.surveyed, self.axes, self._residuals(self.earlier[0]), self.random)
        lowest, idle, searched, guess = math.inf, 0, projection.problem, self.known
        for _ in range(3 * patience):
            starts = self._fresh() if self.unknown else self.known[None]
            if self.unknown and len(ends):
                starts = np.vstack([starts, self._varied(guesses, ends[_unlike(losses, 3)])])
            solved = descend_together(projection, starts, 40, 1e-6, lowest)
            ends, losses = np.vstack([ends, solved.sets]), np.append(losses, solved.losses)
            idle = 0 if losses.min() < lowest * (1 - 1e-3) else idle + 1
            if not idle and solved.losses.min() < lowest:
                guess = projection.solve(starts[[solved.losses.argmin()]]).sets[0]
            lowest = losses.min()
            if not self.unknown or lowest <= searched.round_off or idle >= patience:
                break
            if lowest < math.inf:
                best, agreeing = ends[losses.argmin()], (losses <= lowest * (1 + 1e-4)).sum()
                if idle >= self._proof(agreeing) and not has_pattern(
                    axes_of(searched), searched.residuals(best)
                ):
                    break
                guesses = Guesses(self.surveyed, self.axes, self._residuals(best), self.random)
        if lowest == math.inf:
            self._give_up(ends[0])
        return ends[np.isfinite(losses)], guess

    def judge(self, ends: Vector, near: Vector) -> Vector:
        """Rank the ends on more readings, descend to the bottom from the best, and drop their twins."""
        projection, judged = self.projection, self.judged
        judge = replace(projection, problem=judged)
        solved = projection.solve(ends)
        freedom = max(1, len(solved.residuals[0]) - len(self.known))
        solved = solved[solved.losses <= solved.losses.min() * (1 + CONTENDING / freedom) + judged.round_off]
        is_tame = roughness(projection, solved.sets) < ALIAS
        groups = distinct(projection.problem, solved[is_tame] if is_tame.any() else solved)[: 2 * FINALISTS]
        sets, losses = judge.scored(np.array([smoothest(projection, group) for group in groups]))
        solved = descend_together(judge, sets[np.argsort(losses)[:FINALISTS]], 100, 1e-5 / len(judged.y))
        if (lowest := solved.losses.min()) == math.inf:
            self._give_up(sets[0])
        freedom = max(1, len(judged.target) - len(self.known))
        solved = solved[solved.losses <= lowest * (1 + CONTENDING / freedom) + judged.round_off]
        starts = [plainest(projection, smoothest(judge, group), near) for group in distinct(judged, solved)]
        return judge.solve(np.array(starts)).sets

    def doubts(self, best: Vector, by_pattern: bool) -> bool:
        """Whether more readings might show a better fit."""
        residuals, surveyed = self._residuals(best), self.surveyed
        if (loss := inner(residuals, residuals)) <= surveyed.round_off:
            return False
        is_chance = loss > (1 - min(WEAK, CHANCE / len(surveyed.y))) * surveyed.flat_loss
        return is_chance or (by_pattern and has_pattern(self.axes, residuals))

    def _proof(self, agreeing: int) -> int:
        """The rounds without a gain that vouch for a bottom which so many descents have reached."""
        unknown = len(self.unknown)
        return (0 if unknown == 1 else 1 if unknown < 5 else 3) + (0 if agreeing >= 3 else 2)

    def _fresh(self) -> Vector:
        """The best of many guesses, each then bettered one or two parameters at a time."""
        size, tries = min(len(self.unknown), 5), 12
        sets, losses = self.projection.scored(self.guesses.sets(self.known, GUESSES * min(size, 3)))
        kept = _unlike(losses, DESCENTS * size)
        sets, losses = sets[kept], losses[kept]
        for _ in range(size - 1):
            changed = self.random.choice(self.unknown, (len(sets), tries))
            varied, theirs = self._best_variations(self.guesses, sets, changed)
            better = theirs < losses
            sets[better], losses[better] = varied[better], theirs[better]
        return sets

    def _varied(self, guesses: Guesses, parents: Vector) -> Vector:
        """For each parent and each parameter, the best set in which that parameter is guessed anew."""
        changed = np.repeat(np.tile(self.unknown, len(parents))[:, None], VARIATIONS, axis=1)
        varied = self._best_variations(guesses, np.repeat(parents, len(self.unknown), axis=0), changed)[0]
        # Two parts that have merged, as peaks do, come apart only if several parameters move at once.
        shaken = np.repeat(parents[:1], 2 * len(self.unknown), axis=0)
        shaken[:, self.unknown] *= np.exp(0.2 * self.random.normal(size=(len(shaken), len(self.unknown))))
        return np.vstack([varied, clip(shaken, guesses.bounds)])

    def _best_variations(self, guesses: Guesses, sets: Vector, changed: np.ndarray) -> tuple[Vector, Vector]:
        """Each set is varied once for each position in its row of `changed`."""
        tries = changed.shape[1]
        varied = guesses.varied(np.repeat(sets, tries, axis=0), self.unknown, changed.ravel())
        varied, losses = self.projection.scored(varied)
        best = losses.reshape(-1, tries).argmin(axis=1) + tries * np.arange(len(sets))
        return varied[best], losses[best]

    def _residuals(self, params: Vector) -> Vector:
        return np.nan_to_num(self.surveyed.residuals(params), posinf=0.0, neginf=0.0)

    def _give_up(self, params: Vector) -> NoReturn:
        # If the curve raises, its error tells the most.
        defined = np.isfinite(self.surveyed.values(np.nan_to_num(params, nan=1.0)))
        place = ", ".join(number(column[defined.argmin()]) for column in self.surveyed.places.columns)
        example = "" if defined.all() else f", such as that at {place},"
        raise Undefined(
            f"The curve is NaN or infinite at some reading{example} for every start that was tried. Look for "
            "a log of 0 or a division by 0 in it, or give a start at which it is defined."
        )


def _unlike(losses: Vector, amount: int) -> np.ndarray:
    """The positions of the lowest losses, without those that repeat a lower one."""
    order = np.argsort(losses)
    ranked = losses[order]
    return order[np.append(True, ranked[1:] > ranked[:-1] * (1 + 1e-4))][:amount]
