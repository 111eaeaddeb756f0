"""The constraints as rows, `low <= value <= high`, with their values and slopes at the free parameters.

Slopes come from a matrix, a checked formula, autodiff or central differences. A descent needs only their
weighted sum, the *pull*, which autodiff gives in one pass however many rows there are.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from downslope.descent.blackbox.objective import BlackBox
from downslope.descent.bounds import Mask, clip, moved, room
from downslope.descent.finite_differences import PROBE, inward
from downslope.descent.point import Point, Vector
from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.functions.autodiff.libraries import differentiate, to_numpy
from downslope.functions.constrained.forms import Form
from downslope.functions.domain import OFF_DOMAIN
from downslope.functions.function import Function
from downslope.functions.slope_check import find_mismatch, nearby
from downslope.functions.slopes import MANY
from downslope.words import count, listing

ONCE = 1_000  # Up to this many parameters, a linear constraint is nudged.
MOST_KEPT = 1_000_000  # Entries of a Jacobian.
LONG = 1e-2  # A linear row's nudge, as a share of the size.
LINEAR = 1e-9  # The share of its change by which a linear row may be missed.
Pull = Callable[[Vector, Vector], Vector]  # From the parameters and a weight for each row.


class Constraint:
    """The rows of one form. `exact` gives their pull, unless they are nudged."""

    def __init__(self, form: Form, function: Function, start: Vector) -> None:
        self.form, self.function = form, function
        first = self._ask(start)  # At the start every error is the user's to see.
        self.size = len(first)
        if not np.isfinite(first).all():
            at = int(np.argmin(np.isfinite(first)))
            raise InputError(f"{self.name(at)!r} is {first[at]} at the start. Start where it is defined.")
        self.low, self.high = self._ends(form.low), self._ends(form.high)
        if (empty := (self.low > self.high) | (self.low == np.inf) | (self.high == -np.inf)).any():
            at = int(np.argmax(empty))
            raise InputError(f"{self.name(at)!r} leaves no room: from {self.low[at]} to {self.high[at]}.")
        self.findings: list[Finding] = []
        self._is_linear = 0 < len(start) * self.size <= MOST_KEPT and self._is_straight(start)
        self._jacobian = np.full((self.size, len(start)) if self._is_linear else 0, np.nan)
        self.exact = self._choose_pull(start) if len(start) and self.size else None

    def name(self, row: int) -> str:
        return self.form.name if self.size == 1 else f"{self.form.name}[{row}]"

    def values(self, params: Vector) -> Vector:
        """NaN outside the function's domain."""
        try:
            values = self._ask(params)
        except OFF_DOMAIN as error:
            if isinstance(error, InputError):
                raise
            self.function.error = error
            return np.full(self.size, np.nan)
        if len(values) != self.size:
            raise InputError(
                f"{self.form.name!r} gave {count(self.size, 'number')} at the start, "
                f"and {len(values):,} later."
            )
        return values

    def pull(self, params: Vector, weights: Vector, sizes: Vector) -> Vector:
        pull = self.exact(params, weights) if self.exact else None
        if pull is None or not math.isfinite(pull.sum()):
            return weights @ self._nudged(params, sizes)
        return pull

    def jacobian(self, params: Vector, rows: Mask, sizes: Vector) -> Vector:
        """The slopes of the `rows` that are marked."""
        if not self.exact:
            return self._nudged(params, sizes)[rows]
        every = np.arange(self.size)
        return np.array([self.pull(params, 1.0 * (every == row), sizes) for row in every[rows]])

    def trace(self, params: Vector) -> None:
        """Change from nudging to autodiff, if that works: nudges blur a corner, as of `abs` or `max`."""
        if self.size and not self.exact and not self._wrong_positions(self._by_autodiff, params):
            self.exact = self._by_autodiff

    def _ask(self, params: Vector) -> Vector:
        form = self.form
        if form.matrix is not None:
            return form.matrix @ self.function.widen(params)
        answer = self.function.ask(lambda shaped, *_: form.fun(shaped, *form.args), params)
        if isinstance(answer, float):
            return np.array([answer])
        if type(answer) is np.ndarray and answer.dtype == float:
            return answer.flatten()
        arrays = [to_numpy(part) for part in _parts(answer)]
        if any(array.dtype.kind not in "fiuc" for array in arrays):
            hint = " Is its return missing?" if answer is None else ""
            if any(array.dtype.kind == "b" for array in arrays):
                hint = " For a >= b, return a - b."
            raise InputError(f"{form.name!r} must give numbers, but returned {answer!r:.60}.{hint}")
        values = np.concatenate([np.empty(0), *arrays], axis=None)
        return np.where(values.imag == 0, values.real, np.nan) if values.dtype.kind == "c" else values

    def _ends(self, given: Any) -> Vector:
        ends = to_numpy(given).ravel()
        if ends.dtype.kind not in "fiu" or ends.size not in (1, self.size) or np.isnan(ends).any():
            raise InputError(
                f"{self.form.name!r} gives {count(self.size, 'number')}, so its lb and ub must each be one "
                f"number or as many, with np.inf for an open side, not {given!r:.60}."
            )
        return np.zeros(self.size) + ends

    def _choose_pull(self, start: Vector) -> Pull | None:
        function = self.function
        if self.form.matrix is not None:
            transposed = self.form.matrix.T
            return lambda _, weights: function.narrow(transposed @ weights)
        if self.form.jac:
            self._by_formula(start, np.ones(self.size))  # Errors here are the user's.
            if not (wrong := self._wrong_positions(self._by_formula, start)):
                return self._by_formula
            message = (
                f"The jac of {self.form.name!r} is wrong for {listing(map(function.name, wrong))}. "
                "It was set aside. Fix it, or leave it out."
            )
            self.findings.append(Finding("wrong_gradient", message, fault=True))
        # Nudging is quicker than tracing with few parameters, or if it need be done only once.
        is_cheap = len(start) <= MANY or (len(start) <= ONCE and self._is_linear and not function.library)
        if not is_cheap and not self._wrong_positions(self._by_autodiff, start):
            return self._by_autodiff
        return None

    def _is_straight(self, start: Vector) -> bool:
        place = self._nearby(start)
        near, middle, far = (self.values(each) for each in (start, (start + place) / 2, place))
        return bool((np.abs(near + far - 2 * middle) <= 1e-7 * np.abs(far - near)).all())

    def _nearby(self, start: Vector) -> Vector:
        return nearby(BlackBox(lambda params: self.values(params).sum(), self.function.bounds), start)

    def _wrong_positions(self, pull: Pull, start: Vector) -> list[int]:
        """Where `pull` disagrees with the values near the start. Each row gets a like share in the check."""
        place = self._nearby(start)
        values = self.values(place)
        spans = np.abs(values - self.values(start)) + 1e-6 * np.abs(values)
        weights = np.linspace(1, 1.7, self.size) / np.where(spans > 0, spans, np.inf if spans.any() else 1)
        box = BlackBox(lambda params: float(weights @ self.values(params)), self.function.bounds)
        mismatch = find_mismatch(box, Point(place, box.loss(place), pull(place, weights)))
        return mismatch.positions if mismatch else []

    def _by_formula(self, params: Vector, weights: Vector) -> Vector:
        form, function, size = self.form, self.function, len(self.function.widen(params))
        answer = function.ask(lambda shaped, *_: form.jac and form.jac(shaped, *form.args), params)
        if isinstance(answer, dict) and self.size == 1:
            answer = function.shape.flatten(answer, f"The jac of {form.name!r}")
        matrix = answer if hasattr(answer, "tocsr") else to_numpy(answer)
        if min(self.size, size) == 1 and math.prod(matrix.shape) == self.size * size:
            matrix = matrix.reshape(self.size, size)
        if matrix.shape != (self.size, size) or matrix.dtype.kind not in "fiu":
            raise InputError(
                f"The jac of {form.name!r} must give numbers in the shape {(self.size, size)}, a row for "
                f"each value and a column for each parameter, but gave the shape {matrix.shape}."
            )
        return function.narrow(np.asarray(matrix.T @ weights).ravel())

    def _by_autodiff(self, params: Vector, weights: Vector) -> Vector:
        function, total = self.function, partial(self._weighted, weights)
        try:
            slope = differentiate(total, function.widen(params), function.library, False, False)[1]
        except Exception:  # Any code at all may refuse a traced array, with any error at all.
            return np.full(len(params), np.nan)
        return function.narrow(slope)

    def _weighted(self, weights: Vector, whole: Any) -> Any:
        library, total, first = self.function.library, 0.0, 0
        for part in _parts(self.form.fun(self.function.shape.build(whole), *self.form.args)):
            shape = getattr(part, "shape", ())
            own = weights[first : first + math.prod(shape)].reshape(shape)
            total, first = total + (part * (library.array(own) if library else own)).sum(), first + own.size
        return total

    def _nudged(self, params: Vector, sizes: Vector) -> Vector:
        """The Jacobian. That of linear rows is measured once, with long nudges, and kept while it fits."""
        sizes = np.maximum(sizes, 1e-3 * np.abs(params))
        if self._is_linear and not self._foretells(params, sizes):
            self._jacobian = self._differences(params, LONG * sizes)
            self._is_linear = self._foretells(params, sizes)
        return self._jacobian if self._is_linear else self._differences(params, PROBE / 2 * sizes)

    def _foretells(self, params: Vector, sizes: Vector) -> bool:
        """Whether the kept Jacobian is right about a move of all the parameters."""
        move, bounds = LONG * sizes * np.cos(np.arange(len(params))), self.function.bounds
        ahead = clip(params + np.where(clip(params + move, bounds) == params + move, move, -move), bounds)
        missed = self.values(ahead) - self.values(params) - self._jacobian @ (ahead - params)
        return bool((np.abs(missed) <= LINEAR * np.abs(self._jacobian) @ np.abs(move)).all())

    def _differences(self, params: Vector, nudges: Vector) -> Vector:
        """The Jacobian by central differences; one-sided where a bound or a NaN is in the way."""
        bounds, jacobian, level = self.function.bounds, np.empty((self.size, len(params))), None

        def at_nudge(at: int, nudge: float) -> Vector:
            return self.values(moved(params, at, params[at] + nudge, bounds))

        for at, nudge in enumerate(nudges.tolist()):
            if nudge <= min(room(params, at, bounds)):
                ahead = at_nudge(at, nudge)
                jacobian[:, at] = (ahead - at_nudge(at, -nudge)) / (2 * nudge)
                if math.isfinite(jacobian[:, at].sum()):
                    continue
                nudge = nudge if math.isfinite(ahead.sum()) else -nudge
            else:
                nudge = inward(params, at, 2 * nudge, bounds) / 2
            level = self.values(params) if level is None else level
            jacobian[:, at] = (4 * at_nudge(at, nudge) - at_nudge(at, 2 * nudge) - 3 * level) / (2 * nudge)
        return jacobian


class Constraints:
    """The rows of all the forms, one after another."""

    def __init__(self, forms: list[Form], function: Function, start: Vector) -> None:
        self.function, self.parts = function, [Constraint(form, function, start) for form in forms]
        ends = list(accumulate((part.size for part in self.parts), initial=0))
        self.spans = [slice(first, last) for first, last in pairwise(ends)]
        self.low = np.concatenate([part.low for part in self.parts])
        self.high = np.concatenate([part.high for part in self.parts])
        self.names = [part.name(row) for part in self.parts for row in range(part.size)]

    def values(self, params: Vector) -> Vector:
        return np.concatenate([part.values(params) for part in self.parts])

    def value(self, row: int, params: Vector) -> float:
        return float(self.values(params)[row])

    def excess(self, values: Vector) -> Vector:
        """How far each value lies above its range or, if negative, below it."""
        return values - np.minimum(np.maximum(values, self.low), self.high)

    def distances(self, values: Vector) -> Vector:
        """How far each value lies from its nearer end."""
        return np.minimum(np.abs(values - self.low), np.abs(values - self.high))

    def violation(self, params: Vector) -> float:
        return float(np.abs(self.excess(self.values(params))).max(initial=0.0))

    def pull(self, params: Vector, weights: Vector, sizes: Vector) -> Vector:
        """The slope of `weights @ values`. `sizes` are the parameters', for nudging."""
        total = np.zeros(len(params))
        for part, span in zip(self.parts, self.spans, strict=True):
            if weights[span].any():
                total += part.pull(params, weights[span], sizes)
        return total

    def jacobian(self, params: Vector, rows: Mask, sizes: Vector) -> Vector:
        """The slopes of the rows that the mask `rows` marks."""
        pairs = zip(self.parts, self.spans, strict=True)
        blocks = [part.jacobian(params, rows[span], sizes) for part, span in pairs if rows[span].any()]
        return np.vstack([np.empty((0, len(params))), *blocks])


def _parts(answer: Any) -> Any:
    return answer if isinstance(answer, list | tuple) else [answer]
