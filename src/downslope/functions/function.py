"""The user's function, asked about a flat vector of the free parameters."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from downslope.descent.bounds import Bounds
from downslope.descent.first_order.batches import Rows
from downslope.descent.point import Point, Vector, inner
from downslope.errors import InputError
from downslope.functions.autodiff.libraries import differentiate, to_numpy
from downslope.functions.domain import OFF_DOMAIN
from downslope.functions.options import take_rows
from downslope.functions.shapes import Shape


class Function:
    """Fills in the held parameters, calls the function, counts the calls, and keeps the lowest loss seen.

    Once the function has worked at the start, an error of its domain reads as a loss of NaN, from which a
    descent backs away. `error` keeps the last one. `squares` says that the function returns residuals.
    """

    def __init__(
        self,
        call: Callable[..., Any],
        shape: Shape,
        bounds: Bounds | None,
        data: tuple[Any, ...],
        squares: bool,
    ) -> None:
        self.call, self.shape, self.data, self.squares = call, shape, data, squares
        self.library = shape.library
        self.free = None if bounds is None or bounds.free.all() else np.flatnonzero(bounds.free)
        self.held = None if bounds is None else bounds.low
        self.bounds = bounds and Bounds(self.narrow(bounds.low), self.narrow(bounds.high))
        if self.bounds and not (np.isfinite(self.bounds.low).any() or np.isfinite(self.bounds.high).any()):
            self.bounds = None
        self.calls, self.residual_count = 0, 0
        self.lowest: tuple[float, Vector | None] = (math.inf, None)
        self._lowest_residuals: tuple[Vector | None, Vector] = (None, np.empty(0))
        self.error: Exception | None = None

    def narrow(self, whole: Vector) -> Vector:
        """The free positions of a whole vector."""
        return whole if self.free is None else whole[self.free]

    def widen(self, free: Vector, rest: Vector | float | None = None) -> Vector:
        """The whole vector, with `rest` (by default the held values) at the positions that are not free."""
        if self.free is None or self.held is None:
            return free
        whole = self.held.copy() if rest is None else np.zeros(len(self.held)) + rest
        whole[self.free] = free
        return whole

    def widen_point(self, point: Point) -> Point:
        return Point(self.widen(point.params), point.loss, self.widen(point.slope, 0.0))

    def name(self, position: int) -> str:
        return self.shape.name(position if self.free is None else int(self.free[position]))

    def ask(self, call: Callable[..., Any], params: Vector) -> Any:
        """Call one of the user's functions. It gets its own copy of the parameters, which it may write to."""
        whole = params.copy() if self.free is None else self.widen(params)
        if self.library is None:
            return call(self.shape.build(whole), *self.data)
        with self.library.precision():
            return call(self.shape.build(self.library.array(whole)), *self.data)

    @contextmanager
    def on_rows(self, rows: Rows) -> Iterator[None]:
        """Meanwhile the user's functions get only these rows of the data."""
        data, self.data = self.data, take_rows(self.data, rows)
        try:
            yield
        finally:
            self.data = data

    def first_loss(self, params: Vector) -> float:
        """The loss at the start, where every error is the user's to see."""
        self.calls, self.error = self.calls + 1, None
        try:
            answer = self._ask_precisely(params)
        except TypeError:
            self._check_arguments()
            raise
        if self.squares:
            residuals = self._read_residuals(answer)
            self.residual_count, loss = len(residuals), inner(residuals, residuals)
            self._lowest_residuals = params, residuals.copy()
        else:
            loss = self._read_loss(answer)
        if not math.isfinite(loss):
            raise InputError(self._not_finite(params, loss))
        self.lowest = loss, params
        return loss

    def _check_arguments(self) -> None:
        try:
            inspect.signature(self.call).bind(None, *self.data)
        except ValueError:  # Some compiled functions have no signature.
            return
        except TypeError as error:
            raise InputError(
                f"The function is called as {'loss(params, *data)' if self.data else 'loss(params)'}, with "
                f"all the parameters in its first argument, but that does not fit: {error}. Unpack "
                "params inside it, and give any other arguments with data=."
            ) from None

    def _not_finite(self, params: Vector, loss: float) -> str:
        bounds = self.bounds
        on_bounds = (
            np.flatnonzero((params == bounds.low) | (params == bounds.high)).tolist() if bounds else []
        )
        where = f", where {self.name(on_bounds[0])!r} is on a bound" if on_bounds else ""
        return (
            f"The loss is {'NaN' if math.isnan(loss) else loss} at the start{where}. Look for a NaN or an "
            "infinity in the data behind it, or start where it is defined."
        )

    def _ask_precisely(self, params: Vector) -> Any:
        """Use 64 bits where a JAX or torch function allows it, whatever the type of the start."""
        own = self.shape.library
        if own is not None and own != own.doubled():
            self.library = own.doubled()
            try:
                return self.ask(self.call, params)
            except (RuntimeError, TypeError):
                self.library = own
        return self.ask(self.call, params)

    def loss(self, params: Vector) -> float:
        if self.squares:
            residuals = self._ask_for_residuals(params)
            loss = inner(residuals, residuals)
            if loss < self.lowest[0]:
                self._lowest_residuals = params, residuals.copy()
        else:
            self.calls += 1
            try:
                loss = self.ask(self.call, params)
            except OFF_DOMAIN as error:
                self.error = error
                return math.nan
            loss = float(loss) if isinstance(loss, float) else self._read_loss(loss)
        if loss < self.lowest[0]:
            self.lowest = loss, params
        return loss

    def residuals(self, params: Vector) -> Vector:
        """Those of the lowest place are known already. Any others may be overwritten by the next call.

        Where their number differs from that place's, they cannot be compared with them, and read as NaN.
        """
        place, known = self._lowest_residuals
        found = known if params is place else self._ask_for_residuals(params)
        return found if len(found) == len(known) else known * np.nan

    def _ask_for_residuals(self, params: Vector) -> Vector:
        self.calls += 1
        try:
            answer = self.ask(self.call, params)
        except OFF_DOMAIN as error:
            self.error = error
            return np.full(self.residual_count, np.nan)
        return self._read_residuals(answer)

    def by_autodiff(self, params: Vector, at_any_cost: bool, converts: bool) -> Point:
        def total(whole: Any) -> Any:
            answer = self.call(self.shape.build(whole), *self.data)
            if not self.squares:
                return answer
            if isinstance(answer, list | tuple):
                return sum(
                    np.sum(each * each) if self.library is None else (each * each).sum() for each in answer
                )
            return (answer * answer).sum()

        self.calls += 1
        loss, slope = differentiate(total, self.widen(params), self.library, at_any_cost, converts)
        return Point(params, loss, self.narrow(slope))

    def _read_loss(self, answer: Any) -> float:
        if isinstance(answer, tuple) and len(answer) > 1:
            raise InputError(
                f"The loss must be one number, but the function returned {len(answer)} things. Give a slope "
                "as a function of its own, with gradient=, or pass residuals=True if they are residuals."
            )
        array = _real(answer, "The loss must be a number")
        if array.size != 1:
            raise InputError(
                f"The loss must be one number, but has the shape {array.shape}. Add it up, or pass "
                "residuals=True to minimise the sum of its squares."
            )
        return float(array.item())

    def _read_residuals(self, answer: Any) -> Vector:
        if type(answer) is np.ndarray and answer.dtype == float:
            return answer.ravel()
        rule = "With residuals=True the function must return an array of numbers"
        if isinstance(answer, list | tuple) and not all(isinstance(each, float) for each in answer):
            return np.concatenate([_real(each, rule) for each in answer], axis=None)
        return _real(answer, rule).ravel()


def _real(answer: Any, rule: str) -> Vector:
    array = to_numpy(answer)
    if array.dtype.kind == "c":  # Python answers a root of a negative number with a complex one.
        return np.where(array.imag == 0, array.real, np.nan)
    if array.dtype.kind not in "fiub" and not (
        array.dtype.kind == "O" and all(hasattr(each, "__float__") for each in array.flat)
    ):
        hint = " Is its return missing?" if answer is None else ""
        raise InputError(f"{rule}, but the function returned {answer!r:.60}.{hint}")
    return array.astype(float, copy=False)
