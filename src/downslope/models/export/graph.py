"""A graph of operations on one row, which is recorded by running NumPy's arithmetic on its nodes (tracing).

| `op` | `args` | `data` | its value |
|---|---|---|---|
| number, date, text | | a column's name | that cell; a date as days since 1970 |
| constant | | a number, or an array | itself |
| place | a text or a number | the keys | the key's place among them, or else their count |
| lookup | a place | a table | that entry |
| interp | a number | knots, values | `numpy.interp` |
| dot | any number | their coefficients, and a constant | the sum |
| first_equal | a value, and others | | the place of the first of those that equals it |
| where, and each of `UFUNCS` | as in NumPy | | |

Only nets have several values in a row: `stack` joins numbers, `take` picks some, and `matmul` is a layer.
Those run in float32, from a node `single` up to a node `double`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from downslope.errors import InputError

INPUTS = ("number", "date", "text")
UFUNCS = (
    *("add", "subtract", "multiply", "divide", "power", "minimum", "maximum"),
    *("exp", "log", "sqrt", "absolute", "floor", "sin", "cos", "isnan", "equal", "greater", "logical_or"),
)
# Other functions are written in terms of those, so that no reader needs to know them.
_DERIVED: dict[str, Callable[..., Any]] = {
    "negative": lambda x: -1.0 * x,
    "sign": lambda x: where(x > 0, 1.0, where(np.equal(x, 0), 0.0, -1.0)),
    "heaviside": lambda x, at_zero: where(x > 0, 1.0, where(np.equal(x, 0), at_zero, 0.0)),
    "cbrt": lambda x: np.sign(x) * abs(x) ** (1 / 3),
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "expit": lambda x: 1 / (1 + np.exp(np.minimum(np.maximum(-x, -700), 700))),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "tanh": lambda x: 2 * _DERIVED["expit"](2 * x) - 1,
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
}


@dataclass(frozen=True, eq=False, repr=False)
class Node(NDArrayOperatorsMixin):
    op: str
    args: tuple["Node", ...] = ()
    data: Any = None

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Node":
        if (name := ufunc.__name__) in _DERIVED:
            return _DERIVED[name](*inputs)
        if name not in UFUNCS:
            raise InputError(f"A model whose formula uses {name} cannot be exported. Make that a column.")
        return Node(name, tuple(map(as_node, inputs)))


class Number(NamedTuple):
    """A column of `Block.numbers`. If it can be `missing`, the `value` means nothing in those rows."""

    value: Node
    missing: Node | None

    def filled(self, fill: float) -> Node:
        return self.or_else(self.value, fill)

    def or_else(self, present: Any, absent: Any) -> Node:
        return as_node(present) if self.missing is None else where(self.missing, absent, present)


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    return Node("constant", data=np.asarray(value, float) if np.ndim(value) else float(value))


def where(condition: Node, chosen: Any, other: Any) -> Node:
    return Node("where", (condition, as_node(chosen), as_node(other)))


def place(value: Node, keys: Sequence[Any]) -> Node:
    return Node("place", (value,), keys)


def lookup(table: Any, index: Node) -> Node:
    if index.op == "lookup":
        return lookup(np.asarray(table)[index.data.astype(np.intp)], index.args[0])
    return Node("lookup", (index,), np.asarray(table))


def interp(x: Node, knots: np.ndarray, values: np.ndarray) -> Node:
    if len(knots) == 1:
        return as_node(values[0])
    return Node("interp", (x,), (np.asarray(knots, float), np.asarray(values, float)))


def pieces(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """`interp` as lines, by the number of knots at or below x: a knot, the value there, and the slope."""
    return np.r_[knots[0], knots], np.r_[values[0], values], np.r_[0, np.diff(values) / np.diff(knots), 0]


def dot(terms: Sequence[Node], coefficients: Any = 1.0, constant: float = 0.0) -> Node:
    return Node("dot", tuple(terms), (np.full(len(terms), coefficients, float).tolist(), float(constant)))


def in_order(ends: Iterable[Node]) -> list[Node]:
    """All the nodes that `ends` need, each once and after its arguments."""
    done: dict[Node, None] = {}
    waiting = [(end, False) for end in ends][::-1]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            waiting += [(node, True), *((each, False) for each in node.args[::-1])]
    return list(done)
