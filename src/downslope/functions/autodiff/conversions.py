"""Letting a traced array through `np.asarray` and its kin, which no array class can override.

This is the one place that changes what the rest of a program can see. So it is used only under
`gradient="autodiff"`, for a function that needs it, while that is traced. NumPy's functions are never
replaced: the module gets a subclass that shows stand-ins to the tracing threads alone. A stand-in does as the
original for any other value.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox

_CONVERTERS = {"array", "asarray", "asanyarray", "ascontiguousarray", "asarray_chkfinite"}
_lock = threading.Lock()
_threads: list[int] = []  # One entry for each open trace.


@contextmanager
def through_conversions() -> Iterator[None]:
    """Meanwhile, in this thread, `np.asarray(params)` leaves traced parameters as they are."""
    _threads.append(threading.get_ident())
    try:
        _set_class()
        yield
    finally:
        _threads.remove(threading.get_ident())
        _set_class()


def _set_class() -> None:
    with _lock:
        np.__class__ = _ConvertingNumPy if _threads else ModuleType


class _ConvertingNumPy(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        found = ModuleType.__getattribute__(self, name)
        return (
            partial(_convert, found) if name in _CONVERTERS and threading.get_ident() in _threads else found
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle, which Dask and joblib use, knows a module only by its exact type."""
        return import_module, ("numpy",)


def _convert(converter: Callable[..., Any], *args: Any, **options: Any) -> Any:
    value, dtype = args[0] if args else None, args[1] if len(args) > 1 else options.get("dtype")
    if isinstance(value, ArrayBox) and np.dtype(dtype) == float and value.ndim >= options.get("ndmin", 0):
        return value
    return converter(*args, **options)
