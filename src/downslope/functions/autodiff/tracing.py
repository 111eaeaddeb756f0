"""Reverse-mode automatic differentiation of plain NumPy code, on autograd's rules.

autograd's own traced arrays catch operators and ufuncs. Any other NumPy function, such as `np.dot` or
`np.diff`, takes them apart into single traced numbers, which is a thousand times slower. `Traced` is a
subclass that hands those functions to autograd's versions too. autograd's classes and its count of open
traces are left alone, so a program may use it meanwhile, in another thread or inside the function.
Its registries get entries for this package's own classes, and no others change.
"""

import math
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import autograd.numpy
import numpy as np
from autograd import tracer
from autograd.builtins import SequenceBox
from autograd.core import VJPNode, primitive_vjps
from autograd.numpy.numpy_boxes import ArrayBox

from downslope.descent.point import Vector
from downslope.functions.autodiff.conversions import through_conversions
from downslope.functions.autodiff.errors import CannotFollow, Converts, UnknownUfunc
from downslope.functions.autodiff.tape import SHORTCUTS, Operation, SparseSlope, Tape, backward, summed_to

# A traced operation on one number costs a hundred plain ones, so past these limits nudging is quicker.
MOST_TAKEN_APART = 4
MOST_OPERATIONS, MORE_PER_PARAMETER = 5_000, 100
OUTERMOST = -0.5  # autograd numbers its traces from 0, outermost first, and takes -1 for none.

_LOST_IN_A_FLOAT = "it computes with plain floats, as math and float() do"
_HOMES = {"numpy": autograd.numpy, "numpy.linalg": autograd.numpy.linalg}
_FLOAT, _PLAIN = np.dtype(float), {int, float, np.float64, np.ndarray}
_METHODS: dict[str, Any] = {
    "__add__": np.add,
    "__sub__": np.subtract,
    "__mul__": np.multiply,
    "__truediv__": np.divide,
    "__pow__": np.power,
    "__matmul__": np.matmul,
    "__neg__": np.negative,
    "sum": np.sum,
    "mean": np.mean,
}


def trace(
    total: Callable[[Any], Any], flat: Vector, at_any_cost: bool, converts: bool = False
) -> tuple[Any, Any]:
    """The value and the slope of `total`. `converts` changes NumPy meanwhile, to follow `np.asarray`."""
    root = Operation.new_root()
    budget = math.inf if at_any_cost else MOST_OPERATIONS + MORE_PER_PARAMETER * len(flat)
    tape = root.tape = Tape(budget, converts)
    try:
        params: Any = Traced(flat.copy(), root)
        with through_conversions() if converts else nullcontext():
            end = total(params)
        if tape.floated is not None:
            if not (end is tape.floated or (isinstance(end, float) and end == tape.floated._value)):
                raise CannotFollow(_LOST_IN_A_FLOAT)
            end = tape.floated
        if not isinstance(end, ArrayBox):  # A constant has no trace.
            end = end + 0 * params[0]
        value = end._value
        return value, backward(end._node, np.float64(1) if isinstance(value, float) else np.ones_like(value))
    finally:
        tape.floated = params = end = None
        for reference in tape.arrays:
            if (array := reference()) is not None:
                array.__class__, array._node = _Kept, None


class _Shown(tracer.Box):
    """A function that prints its loss or its parameters prints their numbers."""

    __slots__ = ("__weakref__",)

    def __repr__(self) -> str:
        return repr(self._value)

    def __str__(self) -> str:
        return str(self._value)

    def __format__(self, form: str) -> str:
        return format(self._value, form)


class Traced(_Shown, ArrayBox):
    """Every method of autograd's array is wrapped below, so that its result is one of these too."""

    __slots__ = ()

    def __init__(self, value: Any, node: Operation) -> None:
        tracer.Box.__init__(self, value, OUTERMOST, node)
        node.tape.arrays.append(weakref.ref(self))

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        if not options and (result := _by_shortcut(function, args)) is not None:
            return result
        _check_options(options)
        twin = getattr(_HOMES.get(function.__module__), function.__name__, None)
        if hasattr(twin, "fun"):  # A primitive needs a rule for its slope, and sees no keyword arguments.
            usable = twin in primitive_vjps and any(isinstance(each, ArrayBox) for each in args)
            twin = twin if usable else None
        return _adopted((twin or function._implementation)(*args, **options))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and (result := _by_shortcut(ufunc, inputs)) is not None:
            return result
        _check_options(options)
        if ufunc not in tracer.trace_primitives_map:
            raise UnknownUfunc(f"it calls {ufunc.__name__}, whose slope is not known")
        return _adopted(ArrayBox.__array_ufunc__(self, ufunc, method, *inputs, **options))

    def __getitem__(self, index: Any) -> Any:
        value = self._value
        if type(index) not in (int, slice) or value.dtype is not _FLOAT:
            return _adopted(ArrayBox.__getitem__(self, index))
        shape = value.shape
        return Traced(value[index], Operation.of([self._node], lambda g: [SparseSlope(shape, index, g)]))

    @property
    def __array_interface__(self) -> Any:
        """NumPy looks for this just before it takes a sequence apart."""
        if self.size > MOST_TAKEN_APART and not self._node.tape.converts:
            raise Converts("it makes a new array of its parameters, as np.asarray does")
        raise AttributeError("__array_interface__")

    def __float__(self) -> float:
        """A float has no trace, so only the function's result may become one, as in `return float(loss)`."""
        tape = self._node.tape
        if tape.floated is not None and tape.floated is not self:
            raise CannotFollow(_LOST_IN_A_FLOAT)
        tape.floated = self
        return float(self._value)

    @property
    def T(self) -> Any:
        return self.transpose()

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def copy(self) -> "Traced":
        return self

    def item(self) -> Any:
        return self.reshape(())


class _Kept(_Shown, np.lib.mixins.NDArrayOperatorsMixin):
    """What a traced array becomes if the function keeps it, in a log or a cache: it acts as its value."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._value, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if isinstance(options.get("out", [None])[0], _Kept):  # `total += loss` gives a new, plain total.
            del options["out"]
        return getattr(ufunc, method)(*(x._value if isinstance(x, _Kept) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value, name)

    def __len__(self) -> int:
        return len(self._value)


def _check_options(options: dict[str, Any]) -> None:
    """autograd passes this to NumPy, and then takes the slope as if it had not been given."""
    if options.get("where", True) is not True:
        raise CannotFollow("it passes where= to NumPy")


def _by_shortcut(function: Any, operands: tuple[Any, ...]) -> Traced | None:
    """None leaves the operation to autograd."""
    shortcut = SHORTCUTS.get(function)
    if shortcut is None or len(operands) != getattr(function, "nin", len(shortcut.vjps)):
        return None
    values = [each._value if type(each) is Traced else each for each in operands]
    if not (_PLAIN.issuperset(map(type, values)) and shortcut.applies(*values)):
        return None
    result = shortcut.compute(*values)
    if result.dtype is not _FLOAT:
        return None
    parents, vjps = [], []
    for each, make in zip(operands, shortcut.vjps, strict=False):
        if type(each) is Traced:
            parents.append(each._node)
            vjps.append((make(result, *values), each._value.shape))
    return Traced(result, Operation.of(parents, lambda g: [summed_to(vjp(g), at) for vjp, at in vjps]))


def _adopted(result: Any) -> Any:
    """What autograd returned, with its arrays of this trace turned into `Traced` ones."""
    if type(result) is ArrayBox:
        return Traced(result._value, result._node) if result._trace == OUTERMOST else result
    if isinstance(result, SequenceBox | list | tuple):
        kind = type(tracer.getval(result))
        return getattr(kind, "_make", kind)(map(_adopted, result))
    return result


def _wrapped(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of autograd's array, by a shortcut where there is one."""
    is_reflected = name.startswith("__r") and f"__{name[3:]}" in _METHODS
    function = _METHODS.get(f"__{name[3:]}" if is_reflected else name)

    def wrapped(*args: Any, **options: Any) -> Any:
        _check_options(options)
        result = None if options else _by_shortcut(function, args[::-1] if is_reflected else args)
        return _adopted(method(*args, **options)) if result is None else result

    return wrapped


def _of_the_value(name: str) -> Callable[..., Any]:
    return lambda kept, *args: getattr(kept._value, name)(*args)


for _name in "getitem", "float", "int", "round", "hash", "reduce_ex":
    setattr(_Kept, f"__{_name}__", _of_the_value(f"__{_name}__"))
for _name, _method in vars(ArrayBox).items():
    if callable(_method) and _name not in vars(Traced):
        setattr(Traced, _name, _wrapped(_name, _method))
tracer.Box.types.add(Traced)
tracer.Box.type_mappings[Traced] = ArrayBox
tracer.notrace_primitives[Operation] = tracer.notrace_primitives[VJPNode]
