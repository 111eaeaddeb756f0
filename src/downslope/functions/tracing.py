"""Helping autograd to follow plain NumPy code.

autograd's traced arrays catch operators and ufuncs. Any other NumPy function, such as `np.dot` or `np.diff`,
takes them apart into single traced numbers, which is a thousand times slower. For as long as a slope is being
taken, the traced arrays get the hooks that hand those functions to autograd's own versions.
"""

import threading
from collections.abc import Callable
from typing import Any

import autograd.numpy
import numpy as np
from autograd.core import make_vjp, primitive_vjps
from autograd.numpy.numpy_boxes import ArrayBox

from downslope.descent.point import Vector

MOST_TAKEN_APART = 4  # Tracing a longer array number by number is slower than nudging.

_HOMES = {"numpy": autograd.numpy, "numpy.linalg": autograd.numpy.linalg}
_lock, _users = threading.Lock(), 0


def trace(total: Callable[[Any], Any], flat: Vector, at_any_cost: bool) -> tuple[Any, Any]:
    """The value and the slope of `total`."""
    _count(1)
    if at_any_cost:
        _patient.add(threading.get_ident())
    try:
        backward, value = make_vjp(total, flat.copy())
        return value, backward(1.0 if isinstance(value, float) else np.ones_like(value))
    finally:
        _patient.discard(threading.get_ident())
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
    if box.size > MOST_TAKEN_APART and threading.get_ident() not in _patient:
        raise TypeError(
            "The function turns its parameters into a new array, which autograd cannot follow quickly."
        )
    raise AttributeError("__array_interface__")


_patient: set[int] = set()  # The threads whose user asked for autodiff by name.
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
