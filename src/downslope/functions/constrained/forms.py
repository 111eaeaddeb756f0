"""SciPy's forms of a constraint (a dict, `LinearConstraint`, `NonlinearConstraint`), checked and made alike.

The two classes are known by their fields, so that SciPy is not imported.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent.run import warn
from downslope.errors import InputError, check_choice, nearest

KEYS = ("type", "fun", "jac", "args", "name")


@dataclass(frozen=True, eq=False)
class Form:
    """`low <= fun(params, *args) <= high`, or the same of `matrix` times the flat parameters."""

    name: str
    low: Any
    high: Any
    fun: Any = None
    jac: Callable[..., Any] | None = None
    args: tuple[Any, ...] = ()
    matrix: Any = None


def read_forms(constraints: Any, size: int) -> list[Form]:
    """`size` is how many numbers the start holds."""
    is_single = isinstance(constraints, Mapping | str) or not isinstance(constraints, Iterable)
    listed = [constraints] if is_single else constraints
    return [_read(each, f"constraints[{at}]", size) for at, each in enumerate(listed)]


def _read(given: Any, name: str, size: int) -> Form:
    if isinstance(given, Mapping):
        return _from_dict(given, name)
    if not (hasattr(given, "lb") and (hasattr(given, "A") or hasattr(given, "fun"))):
        hint = " Give SciPy's Bounds with bounds=." if hasattr(given, "lb") else ""
        raise InputError(
            f'{name} must be a dict such as {{"type": "ineq", "fun": f}}, which means f(params) >= 0, or '
            f"SciPy's LinearConstraint or NonlinearConstraint, not {given!r:.60}.{hint}"
        )
    if np.any(getattr(given, "keep_feasible", False)):
        warn(f"keep_feasible of {name} is ignored: on the way to the bottom, only bounds always hold.")
    if hasattr(given, "A"):
        return Form(name, given.lb, given.ub, matrix=_matrix(given.A, name, size))
    jac = given.jac if callable(given.jac) else None
    return Form(_titled(name, given.fun), given.lb, given.ub, given.fun, jac)


def _from_dict(given: Mapping[Any, Any], name: str) -> Form:
    for key in given:
        if key not in KEYS:
            raise InputError(
                f"{name} has the key {key!r}, but takes only {', '.join(KEYS)}.{nearest(key, KEYS)}"
            )
    kind, fun, jac, args = given.get("type"), given.get("fun"), given.get("jac"), given.get("args", ())
    kind = kind.lower() if isinstance(kind, str) else kind
    check_choice(f"The type of {name}", kind, ("eq", "ineq"))
    if not (jac is None or callable(jac)):
        raise InputError(f"The jac of {name} must be a function of the parameters, not {jac!r:.60}.")
    titled = _titled(name, fun)
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    return Form(str(given.get("name", titled)), 0.0, 0.0 if kind == "eq" else np.inf, fun, jac, args)


def _titled(name: str, fun: Any) -> str:
    """The place in the list, and the function's own name if it has one."""
    if not callable(fun):
        raise InputError(f"The fun of {name} must be a function of the parameters, not {fun!r:.60}.")
    own = getattr(fun, "__name__", "")
    return f"{name} ({own})" if own.isidentifier() else name


def _matrix(given: Any, name: str, size: int) -> Any:
    is_sparse = hasattr(given, "tocsr")
    matrix = given.tocsr().astype(float) if is_sparse else np.atleast_2d(np.asarray(given, float))
    if matrix.ndim != 2 or matrix.shape[1] != size:
        raise InputError(
            f"The matrix of {name} has the shape {matrix.shape}, but needs a column for each of the "
            f"{size:,} numbers in start."
        )
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise InputError(f"The matrix of {name} holds a NaN or an infinity.")
    return matrix
