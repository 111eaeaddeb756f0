"""Helping autograd to follow plain NumPy code.

autograd's traced arrays catch operators and ufuncs. Any other NumPy function, such as `np.dot` or `np.diff`,
takes them apart into single traced numbers, which is a thousand times slower. For as long as a slope is being
taken, the traced arrays get the hooks that hand those functions to autograd's own versions.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

import autograd.numpy
import numpy as np
from autograd import tracer
from autograd.core import VJPNode, backward_pass, primitive_vjps
from autograd.numpy.numpy_boxes import ArrayBox

from downslope.descent.point import Vector

# A traced operation on one number costs a hundred plain ones, so past these limits nudging is quicker.
MOST_TAKEN_APART = 4
MOST_OPERATIONS, MORE_PER_PARAMETER = 5_000, 100

_HOMES = {"numpy": autograd.numpy, "numpy.linalg": autograd.numpy.linalg}
_lock, _users = threading.Lock(), 0


class _Allowance(threading.local):
    operations = math.inf


_left = _Allowance()


class _CountedNode(VJPNode):
    """One traced operation."""

    __slots__ = ()

    def __init__(self, *arguments: Any) -> None:
        _left.operations -= 1
        if _left.operations < 0:
            raise TypeError("The function takes too many small steps for autograd to follow quickly.")
        VJPNode.__init__(self, *arguments)


tracer.notrace_primitives[_CountedNode] = tracer.notrace_primitives[VJPNode]


def trace(total: Callable[[Any], Any], flat: Vector, at_any_cost: bool) -> tuple[Any, Any]:
    """The value and the slope of `total`."""

    def traced(params: Any) -> Any:
        value = total(params)
        return (
            value if isinstance(value, ArrayBox) else value + 0 * params[0]
        )  # autograd warns of a constant.

    _count(1)
    outer = _left.operations
    _left.operations = math.inf if at_any_cost else MOST_OPERATIONS + MORE_PER_PARAMETER * len(flat)
    try:
        value, end = tracer.trace(_CountedNode.new_root(), traced, flat.copy())
        return value, backward_pass(1.0 if isinstance(value, float) else np.ones_like(value), end)
    finally:
        _left.operations = outer
        _count(-1)


def _hand_over(
    box: ArrayBox, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    twin = getattr(_HOMES.get(function.__module__), function.__name__, None)
    if hasattr(
        twin, "fun"
    ):  # A primitive needs a rule for its slope, and sees only its positional arguments.
        usable = twin in primitive_vjps and any(isinstance(each, ArrayBox) for each in args)
        twin = twin if usable else None
    return (twin or function._implementation)(*args, **options)


def _refuse_long(box: ArrayBox) -> None:
    """NumPy looks for `__array_interface__` just before it takes a sequence apart."""
    if box.size > MOST_TAKEN_APART and _left.operations < math.inf:
        raise TypeError(
            "The function turns its parameters into a new array, which autograd cannot follow quickly."
        )
    raise AttributeError("__array_interface__")


_HOOKS = {
    name: hook
    for name, hook in {
        "__array_function__": _hand_over,
        "__array_interface__": property(_refuse_long),
        "dot": lambda box, other: autograd.numpy.dot(box, other),
        "copy": lambda box: box,
    }.items()
    if not hasattr(ArrayBox, name)
}


def _count(change: int) -> None:
    """Put the hooks in for the first user, and take them out after the last, leaving autograd as it was."""
    global _users
    with _lock:
        _users += change
        for name, hook in _HOOKS.items():
            if _users == change == 1:
                setattr(ArrayBox, name, hook)
            elif not _users:
                delattr(ArrayBox, name)
