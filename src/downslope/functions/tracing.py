"""Helping autograd to follow plain NumPy code.

autograd's traced arrays catch operators and ufuncs. Any other NumPy function, such as `np.dot` or `np.diff`,
takes them apart into single traced numbers, which is a thousand times slower. For as long as a slope is being
taken, the traced arrays get the hooks that hand those functions to autograd's own versions.

`np.asarray` and its kin ask no hook. For a function that needs it, the tracing thread alone sees stand-ins
for them, which let a traced array through.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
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

_LOST_IN_A_FLOAT = "The function computes with plain floats, which autograd cannot follow."
_HOMES = {"numpy": autograd.numpy, "numpy.linalg": autograd.numpy.linalg}
_CONVERTERS = {"array", "asarray", "asanyarray", "ascontiguousarray", "asarray_chkfinite"}
_lock, _users, _converting_users = threading.Lock(), 0, 0


class _Tracing(threading.local):
    """What this thread's trace may still spend, and the traced number that it has turned into a float."""

    operations = math.inf
    floated: ArrayBox | None = None
    converts = False


_now = _Tracing()


class _CountedNode(VJPNode):
    """One traced operation."""

    __slots__ = ()

    def __init__(self, *arguments: Any) -> None:
        _now.operations -= 1
        if _now.operations < 0:
            raise TypeError("The function takes too many small steps for autograd to follow quickly.")
        VJPNode.__init__(self, *arguments)


tracer.notrace_primitives[_CountedNode] = tracer.notrace_primitives[VJPNode]


def trace(total: Callable[[Any], Any], flat: Vector, at_any_cost: bool) -> tuple[Any, Any]:
    """The value and the slope of `total`."""

    def traced(params: Any) -> Any:
        value = total(params)
        if _now.floated is not None:
            if not (isinstance(value, float) and value == _now.floated._value):
                raise TypeError(_LOST_IN_A_FLOAT)
            return _now.floated
        return value if isinstance(value, ArrayBox) else value + 0 * params[0]  # A constant has no trace.

    _count(1)
    outer = _now.operations, _now.floated
    _now.operations = math.inf if at_any_cost else MOST_OPERATIONS + MORE_PER_PARAMETER * len(flat)
    _now.floated = None
    try:
        value, end = tracer.trace(_CountedNode.new_root(), traced, flat.copy())
        return value, backward_pass(1.0 if isinstance(value, float) else np.ones_like(value), end)
    finally:
        _now.operations, _now.floated = outer
        _count(-1)


def _to_float(box: ArrayBox) -> float:
    """A float has no trace, so only the function's result may become one, as in `return float(loss)`."""
    if _now.floated is not None:
        raise TypeError(_LOST_IN_A_FLOAT)
    _now.floated = box
    return float(box._value)


def _hand_over(
    box: ArrayBox, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    twin = getattr(_HOMES.get(function.__module__), function.__name__, None)
    if hasattr(twin, "fun"):  # A primitive needs a rule for its slope, and sees only positional arguments.
        usable = twin in primitive_vjps and any(isinstance(each, ArrayBox) for each in args)
        twin = twin if usable else None
    return (twin or function._implementation)(*args, **options)


def _refuse_long(box: ArrayBox) -> None:
    """NumPy looks for `__array_interface__` just before it takes a sequence apart."""
    if box.size > MOST_TAKEN_APART and _now.operations < math.inf:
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
        "item": lambda box: box.reshape(()),
        "__float__": _to_float,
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


class _ConvertingNumPy(ModuleType):
    """NumPy's own functions are never replaced, so other threads, and a compiler in one, see no change."""

    def __getattribute__(self, name: str) -> Any:
        found = ModuleType.__getattribute__(self, name)
        return partial(_convert, found) if name in _CONVERTERS and _now.converts else found


def _convert(converter: Callable[..., Any], *args: Any, **options: Any) -> Any:
    value, dtype = args[0] if args else None, args[1] if len(args) > 1 else options.get("dtype")
    if isinstance(value, ArrayBox) and np.dtype(dtype) == float and value.ndim >= options.get("ndmin", 0):
        return value
    return converter(*args, **options)


@contextmanager
def through_conversions() -> Iterator[None]:
    """Meanwhile `np.asarray(params)` leaves traced parameters as they are."""
    global _converting_users
    outer, _now.converts = _now.converts, True
    with _lock:
        _converting_users += 1
        np.__class__ = _ConvertingNumPy
    try:
        yield
    finally:
        _now.converts = outer
        with _lock:
            _converting_users -= 1
            if not _converting_users:
                np.__class__ = ModuleType
