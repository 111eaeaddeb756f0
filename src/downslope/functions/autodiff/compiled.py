"""A JAX function and its slope under `jax.jit`, for as long as that gives what the function itself gives.

Compiling freezes whatever the function reads from outside, such as a weight that a callback changes. So the
function itself is asked as well, at calls ever further apart, and whenever `distrust` says that it is due.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

# Plain calls that take about as long as compiling. A descent that needs fewer is quicker without it.
PLAIN_SLOPES, PLAIN_ANSWERS = 30, 300
SAME = 1e-5  # The share by which fused 32-bit arithmetic may change a loss.


class Compiled:
    """`answer(flat, *data)` is what the user's function returns, and `total` makes one number of that.

    Each method gives None where the plain function is to be called. `failure` says why, if that is for good.
    """

    def __init__(
        self, answer: Callable[..., Any], total: Callable[[Any], Any], data: tuple[Any, ...]
    ) -> None:
        jax = import_module("jax")
        # Arrays are arguments, so that each batch needs no compilation. Anything else is a constant.
        self._places = [
            at
            for at, part in enumerate(data)
            if isinstance(part, np.ndarray | jax.Array) and part.dtype.kind in "fiubc"
        ]
        self._constants = {at: part for at, part in enumerate(data) if at not in self._places}

        def of_arrays(flat: Any, arrays: dict[int, Any]) -> Any:
            parts = self._constants | arrays
            return answer(flat, *(parts[at] for at in range(len(data))))

        self._plain, self._total, self._answer = answer, total, jax.jit(of_arrays)
        self._slope = jax.jit(jax.value_and_grad(lambda flat, arrays: total(of_arrays(flat, arrays)).sum()))
        self._as_array = jax.numpy.asarray
        self._calls, self._due, self._blur = 0, 1, math.nan
        self._plain_left = {self._slope: PLAIN_SLOPES, self._answer: PLAIN_ANSWERS}
        self.failure: str | None = None

    @property
    def story(self) -> list[str]:
        if self.failure:
            return [f"The function ran without jax.jit, because {self.failure}."]
        return ["The function was compiled by jax.jit."] if self._calls else []

    def answer(self, flat: Any, data: tuple[Any, ...]) -> Any:
        return self._call(self._answer, self._total, flat, data)

    def with_slope(self, flat: Any, data: tuple[Any, ...]) -> Any:
        return self._call(self._slope, lambda pair: pair[0], flat, data)

    def distrust(self) -> None:
        self._due = 0

    def _call(
        self, compiled: Callable[..., Any], loss_of: Callable[[Any], Any], flat: Any, data: tuple[Any, ...]
    ) -> Any:
        self._plain_left[compiled] -= 1
        if self.failure or self._plain_left[compiled] >= 0:
            return None
        if any(data[at] is not part for at, part in self._constants.items()):  # A batch of a table.
            return None
        try:
            result = compiled(flat, {at: data[at] for at in self._places})
        except Exception as error:  # If the fault is the function's own, the plain call meets it again.
            self.failure = f"tracing it raised {type(error).__name__}"
            return None
        self._calls += 1
        if self._calls >= self._due:
            self._due = 4 * self._calls
            found, true = (
                np.sum(each)
                for each in (loss_of(result), self._total(self._plain(self._as_array(flat), *data)))
            )
            if math.isnan(self._blur):
                self._blur = 100 * float(np.finfo(flat.dtype).eps * abs(true))
            if not np.isclose(found, true, rtol=SAME, atol=self._blur, equal_nan=True):
                self.failure = "it reads something that changes between calls"
                return None
        return result
