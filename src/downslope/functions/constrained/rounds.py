"""The method of multipliers (Hestenes, 1969; Powell, 1969), with safeguards, around the usual descent.

Each round descends the augmented Lagrangian, and takes the penalty's slope at its end for the next
multipliers. The breaches then shrink by about the stiffness each round, which is raised if they do not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from downslope.descent.point import FAR_AWAY, Stop, Vector
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.functions.constrained.feasibility import (
    HOLDS,
    ROUND_OFF,
    descend_quietly,
    holds,
    least_breach,
    project,
    worst_breach,
)
from downslope.functions.constrained.lagrangian import Lagrangian
from downslope.functions.constrained.scales import measure

# A stiffer penalty needs fewer rounds, and makes a narrower valley for each descent.
FIRST_STIFFNESS, EASY_STIFFNESS, TRUSTED_STIFFNESS, MOST_STIFFNESS = 30.0, 1e3, 1e7, 1e16
BRISK, SLOW, STUCK = 0.01, 0.2, 0.5  # Shares of the gaps that a round leaves.
EASY_EPOCHS = 50  # While rounds are shorter than this, the stiffness is raised until they are brisk.
NEARLY = 1e-6  # Gaps that the last step may close, if the rounds cannot.
ROUNDS = 60
FURTHEST = 1e5  # Sizes. A round that has gone this far needs new scales.
DOUBTS = 3  # How often a round that meets the constraints, but shows no bottom, is tried again with less.


@dataclass
class Rounds:
    """`visit` is told of each place on the path, and ends the descent by returning true.

    `findings` are those of the last round's descent.
    """

    lagrangian: Lagrangian
    params: Vector
    settings: Settings
    visit: Callable[[Vector], bool]
    count: int = 0
    story: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    _cut: Literal["visit", "breach", "distance"] | None = None  # What ended the latest round early.

    def __post_init__(self) -> None:
        constraints = self.lagrangian.constraints
        self._start, self._gaps = self.params, constraints.excess(constraints.values(self.params))
        self._doubts, self._has_searched = 0, False

    def run(self) -> Stop:
        while self.count < ROUNDS and self.lagrangian.stiffness <= MOST_STIFFNESS:
            self.count += 1
            if stop := self._round():
                return stop
        return "stalled"

    def _round(self) -> Stop | None:
        descent, end = self._descend()
        if self._cut == "visit":
            self.params = end
            return "interrupted"
        has_no_bottom = descent.stop == "unbounded" or np.abs(end).max() > FAR_AWAY
        if not (self._cut or has_no_bottom):
            return self._settle(descent, end)
        if self._cut == "breach" or self._runs_away(end, 0.0) or self._is_out_of_reach(end):
            self._stiffen(100)  # And once more from the same place.
            return self._if_stuck()
        if has_no_bottom:
            self.params = end
            return "unbounded"
        self._update(end)
        return None

    def _settle(self, descent: Run, end: Vector) -> Stop | None:
        """After a descent that ran to its end: finish, or choose the next round's stiffness."""
        used, before = self.lagrangian, self._gaps
        for part in used.constraints.parts if descent.stop == "stalled" else ():
            part.trace(self._start)
        self._gaps = self._update(end)
        gap, last = self._worst(self._gaps), self._worst(before)
        if self._are_closed(self._gaps, is_slow=gap > SLOW * last):
            is_plateau = any(finding.kind == "plateau" for finding in descent.findings)
            if (descent.converged or is_plateau) and not self._is_too_stiff(used):
                return self._finish(descent)
            self._doubts += 1
            self._stiffen(max(0.01, FIRST_STIFFNESS / used.stiffness))
            return "stalled" if self._doubts > DOUBTS else None
        is_easy = used.stiffness < EASY_STIFFNESS and descent.epochs < EASY_EPOCHS
        if self.count > 1 and gap > (BRISK if is_easy else SLOW) * last:
            self._stiffen(10)
        return self._if_stuck() if gap > STUCK * last else None

    def _if_stuck(self) -> Stop | None:
        """Once a stiff penalty has failed to close the breaches, find out whether anything can."""
        if self._has_searched or self.lagrangian.stiffness <= 100 * EASY_STIFFNESS:
            return None
        self._has_searched = True
        return "infeasible" if self._finds_clash([self.params, self._start]) else None

    def _descend(self) -> tuple[Run, Vector]:
        """One round's descent, and its end. It is cut if it leaves the constraints or its scales behind."""
        lagrangian, function = self.lagrangian, self.lagrangian.constraints.function
        box, start, back = lagrangian.black_box(self.params)
        breach = worst_breach(lagrangian.constraints, self.params, lagrangian.scales)

        def watch(run: Run) -> bool:
            params = back(run.history.points[run.epochs].params)
            if self._runs_away(params, 10 + 10 * breach):
                self._cut = "breach"
            elif self.visit(params):
                self._cut = "visit"
            elif self._distance(params) > FURTHEST:
                self._cut = "distance"
            return self._cut is not None

        self._cut = None
        run = descend_quietly(box, start, function, Settings(tol=self.settings.tol, callback=watch))
        return run, back((run.history.points[run.epochs] if self._cut else run.point).params)

    def _stiffen(self, factor: float) -> None:
        self.lagrangian = replace(self.lagrangian, stiffness=factor * self.lagrangian.stiffness)

    def _worst(self, gaps: Vector) -> float:
        return float(np.abs(gaps / self.lagrangian.scales.rows).max())

    def _are_closed(self, gaps: Vector, is_slow: bool) -> bool:
        """Whether the gaps are tiny beside their rows, and at their prices beside the loss.

        Where the descent's own precision slows them, a little more will do, if the last step can close it.
        """
        now = self.lagrangian
        share = max(self._worst(gaps), float(np.abs(now.multipliers) @ np.abs(gaps)) / now.scales.loss)
        if is_slow and HOLDS < share <= NEARLY:
            there = project(now.constraints, self.params, now.multipliers, now.scales)
            return there is not self.params and holds(now.constraints, there, now.scales, ROUND_OFF)
        return share <= HOLDS

    def _runs_away(self, params: Vector, allowed: float) -> bool:
        """Whether the loss outweighs the penalty. Far out along the constraints, round-off is no breach."""
        breach = worst_breach(self.lagrangian.constraints, params, self.lagrangian.scales)
        return breach > max(allowed, 1e-3 * self._distance(params))

    def _distance(self, params: Vector) -> float:
        return float(np.abs((params - self.params) / self.lagrangian.scales.sizes).max())

    def _update(self, end: Vector) -> Vector:
        """Go on from `end`. Returns each row's gap: its breach or, if it has a price, its slack."""
        old = self.lagrangian
        multipliers = old.next_multipliers(old.constraints.values(end))
        scales = measure(old.constraints, end, multipliers, old.scales)
        # After a long way, the old penalty times mere round-off can make a multiplier that is vast here.
        most = old.stiffness * scales.share / scales.rows
        self.params = end
        self.lagrangian = replace(old, multipliers=np.clip(multipliers, -most, most), scales=scales)
        return (multipliers - old.multipliers) / old.penalties

    def _is_too_stiff(self, used: Lagrangian) -> bool:
        """Whether the round's valley was too narrow, by the scales at its end, to trust its verdict."""
        now = self.lagrangian
        binds = (now.multipliers != 0) | (now.constraints.low == now.constraints.high)
        return bool((used.penalties / now.penalties * now.stiffness > TRUSTED_STIFFNESS)[binds].any())

    def _is_out_of_reach(self, end: Vector) -> bool:
        """Whether a row is broken further than it was, and has levelled off there, as `tanh` does."""
        old = self.lagrangian
        before, after = (
            np.abs(old.constraints.excess(old.constraints.values(at))) for at in (self.params, end)
        )
        rows = measure(old.constraints, end, old.multipliers, old.scales).rows
        return bool(((after > before) & (after >= rows)).any())

    def _finds_clash(self, places: list[Vector], share: float = HOLDS) -> bool:
        """Moves to where the rows all hold, or else to where they come nearest."""
        old = self.lagrangian
        if holds(old.constraints, self.params, old.scales, share):
            return False
        self.params, clashes = least_breach(
            old.constraints, places, old.scales, share, self.settings.random()
        )
        none = np.zeros(len(old.multipliers))
        scales = old.scales if clashes else measure(old.constraints, self.params, none, old.scales)
        self.lagrangian = replace(old, multipliers=none, scales=scales)
        return clashes

    def _finish(self, descent: Run) -> Stop:
        """Close the breaches that are left. If that cannot be done, they are a clash, however small."""
        lagrangian, constraints = self.lagrangian, self.lagrangian.constraints
        there = project(constraints, self.params, lagrangian.multipliers, lagrangian.scales)
        self.params = end = there if math.isfinite(lagrangian.box.loss(there)) else self.params
        if self._finds_clash([end], max(ROUND_OFF, worst_breach(constraints, end, lagrangian.scales) / 10)):
            return "infeasible"
        self.params, self.lagrangian, self.story, self.findings = (
            end,
            lagrangian,
            descent.story,
            descent.findings,
        )
        return descent.stop
