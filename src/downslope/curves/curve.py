"""The user's curve `function(x, first, second, ...)`, asked about a flat vector of its parameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from downslope.descent.point import Vector
from downslope.errors import InputError, nearest
from downslope.functions.shapes import Shape, read_start
from downslope.words import count, listing, option


@dataclass(eq=False)
class Curve:
    """The first `positional` of the parameters in `shape` are passed in order, and the others by name."""

    function: Callable[..., Any]
    shape: Shape
    positional: int
    calls: int = 0

    def __call__(self, x: Any, params: np.ndarray) -> np.ndarray:
        self.calls += 1
        named = list(self.shape.build(params.copy()).items())
        in_order = (value for _, value in named[: self.positional])
        answer = self.function(x, *in_order, **dict(named[self.positional :]))
        values = np.ma.filled(answer, np.nan) if np.ma.isMaskedArray(answer) else np.asarray(answer)
        if values.dtype.kind not in "fiubc":
            hint = " Is its return missing?" if answer is None else ""
            raise InputError(f"The curve must return numbers, but returned {answer!r:.60}.{hint}")
        return values


def read_curve(function: Any, start: Any, fixed: Any) -> tuple[Curve, Vector]:
    """The curve and its start, which is NaN where none is known."""
    if not callable(function):
        raise InputError(f"The curve must be a function of x and the parameters, not {function!r:.60}.")
    names, positional, defaults = _parameters(function, start)
    given = defaults | _by_name(start, names)
    if isinstance(fixed, Mapping):
        _check_names(fixed, names, "fixed")
        given |= {name: value for name, value in fixed.items() if name in names and name not in given}
    given = {name: value for name, value in given.items() if value is not None}
    shape, flat = read_start({name: given.get(name, 0.0) for name in names})
    flat[[shape.positions(name, "start")[0] for name in names if name not in given]] = np.nan
    return Curve(function, Shape(shape.tree), positional), flat


def _parameters(function: Callable[..., Any], start: Any) -> tuple[list[str], int, dict[str, Any]]:
    """Their names, how many are passed in order, and the defaults that serve as a start."""
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some compiled functions have no signature.
        arguments = [inspect.Parameter("params", inspect.Parameter.VAR_POSITIONAL)]
    names: list[str] = []
    defaults: dict[str, Any] = {}
    positional, is_in_order = 0, True
    named = list(start) if isinstance(start, Mapping) else []
    for at, each in enumerate(arguments):
        is_number = isinstance(each.default, Real) and not isinstance(each.default, bool)
        if each.kind is each.VAR_POSITIONAL:
            if start is None and not names:
                raise InputError(
                    f"The curve takes *{each.name}, which does not tell how many parameters it has. Name "
                    "them, or give start a value (or None) for each."
                )
            amount = 0 if start is None or named else np.size(start) - len(names)
            names += [name for name in named if name not in names] + [
                f"{each.name}{n}" for n in range(amount)
            ]
            positional = len(names)
        elif each.kind is each.VAR_KEYWORD:
            names += [name for name in named if name not in names]
        elif at:
            by_place = each.kind is not each.KEYWORD_ONLY
            if each.default is each.empty or each.name in named or (is_number and by_place):
                names.append(each.name)
                positional += by_place and is_in_order
                defaults |= {each.name: each.default} if is_number else {}
            else:
                is_in_order = False
    if not names:
        raise InputError("The curve has no parameters. Write it as function(x, first, second, ...).")
    return names, positional, defaults


def _by_name(start: Any, names: list[str]) -> dict[str, Any]:
    if start is None:
        return {}
    if isinstance(start, Mapping):
        _check_names(start, names, "start")
        if strange := [key for key in start if key not in names]:
            raise InputError(f"start must be keyed by the curve's parameters, not by {strange[0]!r}.")
        return dict(start)
    values = list(start) if np.iterable(start) and not isinstance(start, str) else [start]
    if len(names) == 1 and len(values) > 1:
        return {names[0]: values}
    if len(values) != len(names):
        raise InputError(
            f"start has {count(len(values), 'value')}, but the curve has {count(len(names), 'parameter')}: "
            f"{listing(names)}. To give only some, use a dict."
        )
    return dict(zip(names, values, strict=True))


def _check_names(keys: Mapping[Any, Any], names: list[str], what: str) -> None:
    for key in keys:
        if isinstance(key, str) and key not in names and key.partition("[")[0] not in names:
            raise InputError(
                f"{option(what)} names {key!r}, but the curve has {listing(names)}.{nearest(key, names)}"
            )
