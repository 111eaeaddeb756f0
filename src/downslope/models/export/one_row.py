"""One dict through a model's graph, as straight-line Python. Array code spends far longer on setting out.

The source has only fixed forms and numbered variables: each name, level and number is passed as a value.
A row that is out of the ordinary gets no answer here, and `Model.answer` then warns of it or refuses it.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from datetime import date
from functools import partial
from operator import mul
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.models.export.description import Description, missing_place
from downslope.models.export.graph import Node, in_order, pieces
from downslope.tables.cells import EXACT_BELOW, label_text
from downslope.tables.iso_dates import days

Scorer = Callable[[dict[str, Any], Any], np.ndarray | None]
MOST_PRODUCTS = 100_000  # Of columns and outputs. Past it, array code is as quick, and needs no compiling.
SHORT_SUM = 200  # Terms that are quicker written out. Python's compiler recurses into a sum.

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "equal": "==", "greater": ">"}
_FORMS = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in (_OPERATORS | {"logical_or": "or"}).items()},
    **{op: f"math.{op}({{0}})" for op in ("exp", "log", "sqrt", "sin", "cos")},
    "power": "math.pow({0}, {1})",
    "minimum": "min({0}, {1})",
    "maximum": "max({0}, {1})",
    "absolute": "abs({0})",
    "floor": "{0} // 1",
    "isnan": "{0} != {0}",
    "where": "{1} if {0} else {2}",
    "number": "read_number(row[{data}])",
    "date": "read_date(row[{data}])",
    "text": "row[{data}]",
    "place": "{data}({0})",
    "lookup": "{data}[int({0})]",
}


def one_row_scorer(model: Any) -> Scorer:
    """From a row and its offset to the raw predictions (outputs, 1), or to None."""
    encoding = model.encoding
    products = len(encoding.names) * model.loss.outputs
    if model.kind == "net" or not encoding.named or encoding.source.rounded or products > MOST_PRODUCTS:
        return _no_answer
    try:
        score = _compiled(Description.of(model))
    except InputError:
        return _no_answer

    def scorer(row: dict[str, Any], offset: Any) -> np.ndarray | None:
        try:
            if (offset is None and model.needs_offset) or (offset is not None and model.loss.outputs > 1):
                return None
            shift = 0.0 if offset is None else _read_number(row[offset] if type(offset) is str else offset)
            raw = score(row)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None
        return np.array(raw)[:, None] + shift if raw and math.isfinite(sum(raw) + shift) else None

    return scorer


def _no_answer(row: dict[str, Any], offset: Any) -> None:
    return None


def _compiled(description: Description) -> Callable[[dict[str, Any]], list[float] | None]:
    program, ranges = _Program(), description.model.raw_ranges
    names, numbers = program.names, [number.value for number in description.numbers.values()]
    for node in in_order([*numbers, *description.places, *description.raw]):
        names[node] = (
            program.held(node.data) if node.op == "constant" else program.assigned(program.code(node))
        )
    for number, limits in zip(numbers, ranges.limits.T.tolist() if ranges else (), strict=False):
        least, most = map(program.held, limits)
        program.lines.append(f"if {names[number]} < {least} or {names[number]} > {most}: return None")
    program.lines.append(f"return [{', '.join(names[each] for each in description.raw)}]")
    exec("\n ".join(["def score(row):", *program.lines]), program.values)
    return program.values["score"]


class _Program:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {"math": math, "mul": mul, "bisect": bisect_right}
        self.values |= {"read_number": _read_number, "read_date": _read_date}
        self.lines, self.names, self.found = list[str](), dict[Node, str](), dict[Any, str]()

    def held(self, value: Any) -> str:
        self.values[name := f"c{len(self.values)}"] = value
        return name

    def assigned(self, code: str) -> str:
        self.lines.append(f"{(name := f'v{len(self.lines)}')} = {code}")
        return name

    def code(self, node: Node) -> str:
        args = [self.names[each] for each in node.args]
        if node.op == "interp":
            return self._interp(args[0], *node.data)
        if node.op != "dot":
            return _FORMS[node.op].format(*args, data=node.data is None or self.held(_prepared(node)))
        sizes, constant = node.data
        if len(args) > SHORT_SUM:
            return f"sum(map(mul, {self.held(sizes)}, [{', '.join(args)}]), {self.held(constant)})"
        products = (f"{self.held(size)} * {arg}" for size, arg in zip(sizes, args, strict=True))
        return " + ".join([self.held(constant), *products])

    def _interp(self, x: str, knots: np.ndarray, values: np.ndarray) -> str:
        """Curves that have the same knots, as those of several classes do, share the search."""
        if (key := (x, knots.tobytes())) not in self.found:
            self.found[key] = self.assigned(f"bisect({self.held(knots.tolist())}, {x})")
        knot, value, slope = (
            f"{self.held(each.tolist())}[{self.found[key]}]" for each in pieces(knots, values)
        )
        return f"{value} + ({x} - {knot}) * {slope}"


def _prepared(node: Node) -> Any:
    if node.op == "place":
        places = {key: at for at, key in enumerate(node.data)} | {None: missing_place(node.data)}
        return partial(_place_of_cell, places) if node.args[0].op == "text" else places.__getitem__
    return node.data.tolist() if node.op == "lookup" else node.data


def _read_number(cell: Any) -> float:
    if cell is None:
        return math.nan
    if not isinstance(cell, int | float) or math.isinf(cell):
        raise TypeError
    return float(cell)


def _read_date(cell: Any) -> float:
    if isinstance(cell, str | date) and (value := days(str(cell))) is not None:
        return value
    if cell is None:
        return math.nan
    raise TypeError


def _place_of_cell(places: dict[Any, int], cell: Any) -> int:
    if isinstance(cell, int) or (isinstance(cell, float) and abs(cell) < EXACT_BELOW):
        cell = label_text(cell)
    return places[cell]
