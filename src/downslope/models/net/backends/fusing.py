"""Kernel fusion for CuPy. Launching a GPU kernel costs more than a small net's arithmetic does."""

from collections.abc import Callable
from functools import cache, partial
from inspect import isfunction
from types import FunctionType
from typing import Any


@cache
def fused(xp: Any, function: Callable[..., Any], *first_arguments: Callable[..., Any]) -> Callable[..., Any]:
    """`partial(function, *first_arguments)`, as one kernel if the array module `xp` can make one."""
    if not hasattr(xp, "fuse"):
        return partial(function, *first_arguments)
    rebound, *arguments = (_with_module(xp, each) for each in (function, *first_arguments))
    return xp.fuse(kernel_name=function.__name__)(partial(rebound, *arguments))


def _with_module(xp: Any, function: Any) -> Any:
    """A copy in which, as in all that it calls, `np` means `xp`: CuPy traces only its own ufuncs."""
    names = dict(function.__globals__, np=xp)
    for name in function.__code__.co_names:
        if isfunction(names.get(name)) and names[name] is not function:  # `exp` names `np.exp`.
            names[name] = _with_module(xp, names[name])
    return FunctionType(function.__code__, names)
