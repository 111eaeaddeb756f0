"""The tape of a traced function, and the backward pass through it.

autograd knows every operation's slope, but applying its rule costs ten times the arithmetic on a small array.
So the few operations that make up most of any loss have a `Shortcut` here. Both kinds of record have
`parents`, and a `vjp` that turns the slope by the result into the slopes by those.
"""

import operator
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from autograd.core import VJPNode, add_outgrads
from autograd.numpy.numpy_vjps import unbroadcast
from autograd.util import toposort

from downslope.functions.autodiff.errors import CannotFollow

Vjp = Callable[
    [Any], Any
]  # A vector-Jacobian product: from the slope by a result to the slope by one operand.


def _always(*operands: Any) -> bool:
    return True


class Shortcut(NamedTuple):
    """`vjps` has a maker for each operand, of the result `z` and the operands `x` and `y`.

    A product holds only the arrays that it needs, so that the others can be freed.
    """

    compute: Callable[..., Any]
    vjps: tuple[Callable[..., Vjp], ...]
    applies: Callable[..., bool] = _always


def _same(*_: Any) -> Vjp:
    return lambda g: g


def _opposite(*_: Any) -> Vjp:
    return operator.neg


def _broadcast(shape: tuple[int, ...], count: int) -> Vjp:
    return lambda g: np.full(shape, g / count)


_PRODUCT = Shortcut(
    operator.matmul,
    (
        lambda z, x, y: lambda g: np.multiply.outer(g, y) if y.ndim == 1 else g @ y.T,
        lambda z, x, y: lambda g: np.multiply.outer(x, g) if x.ndim == 1 else x.T @ g,
    ),
    lambda x, y: getattr(x, "ndim", 0) in (1, 2) and getattr(y, "ndim", 0) in (1, 2),
)
SHORTCUTS: dict[Any, Shortcut] = {
    np.add: Shortcut(operator.add, (_same, _same)),
    np.subtract: Shortcut(operator.sub, (_same, _opposite)),
    np.multiply: Shortcut(operator.mul, (lambda z, x, y: lambda g: g * y, lambda z, x, y: lambda g: g * x)),
    np.divide: Shortcut(
        operator.truediv, (lambda z, x, y: lambda g: g / y, lambda z, x, y: lambda g: -g * z / y)
    ),
    np.power: Shortcut(
        operator.pow,
        (lambda z, x, y: lambda g: g * y * (x if y == 2 else x ** (y - 1)),),
        lambda x, y: type(y) in (int, float) and y != 0,
    ),
    np.logaddexp: Shortcut(
        np.logaddexp,
        (lambda z, x, y: lambda g: g * np.exp(x - z), lambda z, x, y: lambda g: g * np.exp(y - z)),
    ),
    np.negative: Shortcut(operator.neg, (_opposite,)),
    np.exp: Shortcut(np.exp, (lambda z, x: lambda g: g * z,)),
    np.log: Shortcut(np.log, (lambda z, x: lambda g: g / x,)),
    np.sum: Shortcut(lambda x: x.sum(), (lambda z, x: _broadcast(x.shape, 1),)),
    np.mean: Shortcut(lambda x: x.mean(), (lambda z, x: _broadcast(x.shape, x.size),)),
    np.matmul: _PRODUCT,
    np.dot: _PRODUCT,
}


@dataclass(slots=True)
class Tape:
    """One trace: the operations that it may still spend, its arrays, and the one that became a float."""

    operations: float
    converts: bool  # Whether NumPy may make new arrays of traced ones.
    arrays: list[weakref.ref[Any]] = field(default_factory=list)
    floated: Any = None


class Operation(VJPNode):
    """autograd makes these, as it makes every record of the same type as its parents."""

    __slots__ = ("tape",)

    def __init__(self, *arguments: Any) -> None:
        VJPNode.__init__(self, *arguments)
        self._count()

    @classmethod
    def of(cls, parents: list["Operation"], vjp: Callable[[Any], Any]) -> "Operation":
        made = cls.__new__(cls)
        made.parents, made.vjp = parents, vjp  # type: ignore[misc]
        made._count()
        return made

    def _count(self) -> None:
        tape = self.tape = self.parents[0].tape
        tape.operations -= 1
        if tape.operations < 0:
            raise CannotFollow("it takes so many small steps that nudging is quicker")
        if self.parents[-1].tape is not tape:
            raise CannotFollow("it mixes the parameters of two descents")


class SparseSlope(NamedTuple):
    """A slope that is zero but for `part` at `index`, which names no place twice."""

    shape: tuple[int, ...]
    index: Any
    part: Any


def summed_to(slope: Any, shape: tuple[int, ...]) -> Any:
    """The slope by an operand of this shape, which NumPy had broadcast."""
    if getattr(slope, "shape", ()) == shape:
        return slope
    return unbroadcast(slope, (shape, len(shape), float, False)) if shape else slope.sum()


def backward(end: Operation, slope: Any) -> Any:
    """The slope by the parameters. Each total is held with whether it may be added to in place."""
    totals = {end: (slope, False)}
    for operation in toposort(end):
        slope = totals.pop(operation)[0]
        for parent, part in zip(operation.parents, operation.vjp(slope), strict=False):
            before = totals.get(parent)
            if type(part) is SparseSlope:
                total = (
                    np.zeros(part.shape) if before is None else before[0] if before[1] else before[0] * 1.0
                )
                total[part.index] += part.part
                totals[parent] = total, True
            elif before and isinstance(part, np.ndarray | float):
                totals[parent] = before[0] + part, True
            else:
                totals[parent] = add_outgrads(before, part)
    return slope
