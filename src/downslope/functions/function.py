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
from downslope.functions.answers import Residuals, crossed_size, read_loss, sum_of_squares
from downslope.functions.autodiff.compiled import Compiled
from downslope.functions.autodiff.libraries import differentiate
from downslope.functions.domain import OFF_DOMAIN
from downslope.functions.options import take_rows
from downslope.functions.shapes import Shape


class Function:
    """Fills in the held parameters, calls the function, counts the calls, and keeps the lowest loss seen.

    Once the function has worked at the start, an error of its domain reads as a loss of NaN, from which a
    descent backs away. `error` keeps the last one. `squares` says that the function returns residuals,
    and `varies` that it has answered differently at one place.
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
        self.reader, self._all_rows = Residuals(), data
        self.crossed: int | None = None
        self.varies = False
        self.compiled: Compiled | None = None
        self.lowest: tuple[float, Vector | None] = (math.inf, None)
        self._lowest_residuals: tuple[Vector | None, Vector] = (None, np.empty(0))
        self.error: Exception | None = None

    def narrow(self, whole: Vector) -> Vector:
        """The free positions of a whole vector."""
        return whole if self.free is None else whole[self.free]

    def widen(self, free: np.ndarray, rest: Vector | float | None = None) -> Vector:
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
            if self.compiled and call is self.call:
                answer = self.compiled.answer(whole.astype(self.library.dtype), self.data)
                if answer is not None:
                    return answer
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
            self.reader, self.crossed = Residuals.like(answer), crossed_size(answer)
            residuals = self._read_residuals(answer)
            self.residual_count, loss = len(residuals), inner(residuals, residuals)
            self._lowest_residuals = params, residuals.copy()
        else:
            loss = read_loss(answer, is_start=True)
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
            loss = float(loss) if isinstance(loss, float) else read_loss(loss)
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
            return self._total(self._answer(whole, *self.data))

        self.calls += 1
        whole = self.widen(params)
        if self.compiled and self.library:
            with self.library.precision():
                if found := self.compiled.with_slope(whole.astype(self.library.dtype), self.data):
                    return Point(params, float(found[0]), self.narrow(np.array(found[1], dtype=float)))
        loss, slope = differentiate(total, whole, self.library, at_any_cost, converts)
        return Point(params, loss, self.narrow(slope))

    def compile(self) -> None:
        """From now on, use a compiled form of a JAX function, where it has one."""
        if self.library and self.library.name == "jax" and not self.compiled:
            self.compiled = Compiled(self._answer, self._total, self.data)

    def _answer(self, whole: Any, *data: Any) -> Any:
        return self.call(self.shape.build(whole), *data)

    def _total(self, answer: Any) -> Any:
        return sum_of_squares(answer, self.reader.is_complex) if self.squares else answer

    def _read_residuals(self, answer: Any) -> Vector:
        return self.reader.read(answer, is_batch=self.data is not self._all_rows)

    def is_crossed(self, params: Vector) -> bool:
        """Whether the residuals set a column against a row, both at the start and here."""
        if self.crossed is None:
            return False
        self.calls += 1
        return crossed_size(self.ask(self.call, params)) is not None
