"""Curves that only rise or only fall: linear inequalities on the coefficients, kept by projection."""

from collections.abc import Callable, Mapping

import numpy as np

from downslope.descent.point import Vector
from downslope.errors import InputError
from downslope.models.additive.axes import Source, find_source
from downslope.models.additive.design import Design
from downslope.models.additive.survey import Survey
from downslope.models.problem import Problem
from downslope.words import option


def directions(monotone: Mapping | None, problem: Problem, survey: Survey) -> dict[Source, float]:
    """1 for each curve that may only rise, and -1 for each that may only fall."""
    signs = {}
    for name, way in (monotone or {}).items():
        source = find_source(problem.encoding, name, [column.axis.source for column in survey.columns])
        if source[0] != "number":
            raise InputError(
                f"{option('monotone')} needs a column of numbers or dates, and {name!r} is none."
            )
        if problem.loss.outputs > 1:
            raise InputError(f"{option('monotone')} needs two classes, not {problem.loss.outputs}.")
        signs[source] = 1.0 if way == "up" else -1.0
    return signs


def rises(design: Design, signs: Mapping[Source, float]) -> np.ndarray | None:
    """A matrix whose product with the coefficients gives the signed step from each knot to the next."""
    rows = []
    for term, span in zip(design.terms, design.spans, strict=True):
        if len(term.axes) == 1 and term.basis is not None and term.axes[0].source in signs:
            steps = signs[term.axes[0].source] * np.diff(term.basis[:-1], axis=0)
            rows.append(np.pad(steps, [(0, 0), (span.start, design.size - span.stop)]))
    return np.vstack(rows) if rows else None


class Projection:
    """Onto `rises @ params >= 0`, in the metric whose inverse is `solve`. The dual problem is NNLS."""

    def __init__(self, rises: np.ndarray, solve: Callable[[Vector], Vector]) -> None:
        self.rises, self.moves = rises, np.array([solve(row) for row in rises]).reshape(rises.shape)
        sizes, turn = np.linalg.eigh(self.moves @ rises.T)
        is_kept = sizes > 1e-12 * sizes.max(initial=0.0)
        self._root, self._back = (turn[:, is_kept] * sizes[is_kept] ** power for power in (0.5, -0.5))

    def __call__(self, params: Vector) -> Vector:
        from scipy.optimize import nnls

        if (steps := self.rises @ params).min(initial=0.0) >= 0 or not self._root.size:
            return params
        return params + nnls(self._root.T, -steps @ self._back, maxiter=50 * len(steps))[0] @ self.moves
