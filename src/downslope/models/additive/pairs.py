"""Which pairs of columns join the model, round by round."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.models.additive.axes import Axis, Source, find_source, name_of
from downslope.models.additive.iteration import Iteration
from downslope.models.additive.screening import Screen
from downslope.models.additive.smoothing import Smoothing
from downslope.models.additive.survey import Column
from downslope.tables.encoding import Encoding
from downslope.words import option

ROUNDS, EACH_ROUND = 3, 20
MOST_NODES = 9000  # Of all pairs, for one output. The Hessian's time grows with the square.
MOST_COLUMNS = 80  # That are screened, for one output: those whose own terms have the most freedom.
LEAST_EVIDENCE = 2.0  # Besides the log of the number of pairs that were tried.


class PairSearch:
    """`wanted` is the option `pairs`. The `barred` columns are in no pair."""

    def __init__(
        self, wanted: Any, columns: Sequence[Column], barred: set[Source], encoding: Encoding
    ) -> None:
        self.columns = [each for each in columns if each.axis.source not in barred]
        self.is_automatic, self.listed = isinstance(wanted, str), list[list[Source]]()
        if not isinstance(wanted, str | Real):
            self.listed = [_sources(names, columns, barred, encoding) for names in wanted]
            self.columns = [each for each in columns if any(each.axis.source in two for two in self.listed)]
        self.most = ROUNDS * EACH_ROUND if self.is_automatic else len(self.listed) or int(wanted or 0)
        self._screen: Screen | None = None
        self._found: dict[tuple[int, int], tuple[tuple[Axis, ...], tuple[int, int]]] = {}

    def add_to(self, fit: Iteration, rounds_left: int) -> bool:
        """Add the best new pairs, refine old ones that need it, and drop idle ones. False if none is new."""
        if not self.most or len(self.columns) < 2:
            return False
        screen = self._screen = self._screen or Screen(self._screened(fit), fit.engine, fit.loss.outputs)
        terms, outputs = fit.design.terms, fit.loss.outputs
        pairs = {term.axes: at for at, term in enumerate(terms) if len(term.axes) == 2}
        kept = {
            axes: at
            for axes, at in pairs.items()
            if fit.smoothing[at].variances.any() or not self.is_automatic
        }
        allowed, new = self._allowed(screen), list[Any]()
        # Once several pairs have proved real, the next is likely to be so too.
        odds = np.triu(allowed, 1).sum() / (1 + len(kept)) ** 3
        least = LEAST_EVIDENCE + np.log(odds) if self.is_automatic else -np.inf
        room = -(-(self.most - len(kept)) // rounds_left) if not self.listed else self.most - len(kept)
        for candidate in screen.rank(fit.passes, fit.dispersion, fit.survey.row_weight, least, allowed):
            nodes = sum(a.nodes * b.nodes for a, b in (*kept, *(term.axes for term, _ in new)))
            if self.is_automatic and (
                len(new) >= EACH_ROUND / np.sqrt(outputs) or nodes > MOST_NODES / outputs
            ):
                break
            grid, variances = screen.grid_for(candidate), np.full(2, candidate.strength * fit.squared_error)
            if candidate.columns in self._found:
                axes, before = self._found[candidate.columns]
                grid = max(grid[0], before[0]), max(grid[1], before[1])
                if grid == before or axes not in kept:
                    continue
                variances += fit.smoothing[kept.pop(axes)].variances
            elif (room := room - 1) < 0:
                break
            new.append((screen.term(candidate, grid), Smoothing(variances)))
            self._found[candidate.columns] = new[-1][0].axes, grid
        if new:
            fit.change_terms(
                [at for at, term in enumerate(terms) if len(term.axes) < 2 or term.axes in kept], new
            )
        return bool(new)

    def _screened(self, fit: Iteration) -> list[Column]:
        most = len(self.columns) if self.listed else int(MOST_COLUMNS / np.sqrt(fit.loss.outputs))
        each = zip(fit.design.terms, fit.design.spans, strict=True)
        sizes = {term.axes: np.square(fit.coef[:, span]).sum() for term, span in each}
        largest = sorted(self.columns, key=lambda column: -sizes[column.axis,])[:most]
        return [column for column in self.columns if column in largest]

    def _allowed(self, screen: Screen) -> np.ndarray:
        sources = [column.axis.source for column in screen.columns]
        if not self.listed:
            return np.ones((len(sources),) * 2, bool)
        return np.array([[[a, b] in self.listed or [b, a] in self.listed for a in sources] for b in sources])


def _sources(names: Any, columns: Sequence[Column], barred: set[Source], encoding: Encoding) -> list[Source]:
    two = [find_source(encoding, name, [each.axis.source for each in columns]) for name in names]
    if two[0] == two[1]:
        raise InputError(f"A pair needs two columns, but {option('pairs')} has {names[0]!r} with itself.")
    for source in barred.intersection(two):
        raise InputError(f"Column {name_of(encoding, source)!r} is monotone, which a pair would undo.")
    return two
