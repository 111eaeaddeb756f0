"""A whole model as a graph: reading the raw columns, the model's own `trace`, the offset and the link."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.errors import InputError
from downslope.models.export.formulas import expand
from downslope.models.export.graph import Node, Number, as_node, dot, lookup, place, where
from downslope.tables.encoding import Level
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.iso_dates import days

MOST_COLUMNS, MOST_LEVELS = 5000, 200_000
_DECIMAL = re.compile(r"(-?)([0-9]+)(?:\.([0-9]+))?")
_TRUTHS = dict.fromkeys(("0", "false", "f", "no", "n"), ("0", "false", "False"))
_TRUTHS |= dict.fromkeys(("1", "true", "t", "yes", "y"), ("1", "true", "True"))


@dataclass(frozen=True)
class Description:
    """`raw` has the raw predictions, without any offset. `model` is a `Model`, which imports this package.

    `numbers` are the raw columns of numbers and dates. `places` are those of the raw levels, and of a
    formula's cells among the ones that the fit saw.
    """

    model: Any
    inputs: dict[str, Node]
    numbers: dict[str, Number]
    places: list[Node]
    raw: list[Node]

    @classmethod
    def of(cls, model: Any) -> Self:
        encoding, source, spellings = model.encoding, model.encoding.source, model.origin.get("spellings", {})
        if len(encoding.names) > MOST_COLUMNS or encoding.slot_starts[-1] > MOST_LEVELS:
            raise InputError(
                f"The model has {len(encoding.names):,} columns and {encoding.slot_starts[-1]:,} levels. An "
                f"export may have up to {MOST_COLUMNS:,} and {MOST_LEVELS:,}."
            )
        inputs, numbers, places = {}, {}, {}
        for at in source.number_positions:
            name = source.names[at]
            value = inputs[name] = Node("date" if at in source.dates else "number", data=name)
            for code in _numbers_among(spellings.get(name, {}).get("missing", ())):
                value = where(Node("equal", (value, as_node(code))), np.nan, value)
            numbers[name] = Number(value, Node("isnan", (value,)))
        for name, levels in source.levels_by_name.items():
            if name in numbers:  # A formula uses it both ways.
                found = place(numbers[name].value, _numbers_among(filter(None, levels)))
                places[name] = numbers[name].or_else(
                    lookup(np.r_[0.0 : len(found.data), len(levels)], found), missing_place(levels)
                )
            else:
                places[name] = place(inputs.setdefault(name, Node("text", data=name)), levels)
        design: Any = [*numbers.values()], [*places.values()], []
        if isinstance(encoding, FormulaEncoding):
            design = expand(encoding, numbers, places)
        inputs = {name: inputs[name] for name in source.names if name in inputs}
        return cls(model, inputs, numbers, [*places.values(), *design[2]], model.trace(*design[:2]))

    def outputs(self) -> tuple[dict[str, Node], dict[str, Node], list[Node]]:
        """All the inputs, the outputs as `downslope predict` names them, and the classes' probabilities."""
        model, inputs, raw = self.model, dict(self.inputs), self.raw
        if model.run.stop == "diverged":
            raise InputError("The descent diverged, so there is no model to export.")
        if model.needs_offset and (name := model.origin.get("exposure")):
            exposure, rate = inputs.setdefault(name, Node("number", data=name)), np.exp(raw[0])
            return inputs, {"prediction": exposure * rate, "rate": rate}, []  # type: ignore[dict-item]
        if model.needs_offset:
            name = model.offset_name or unused("offset", inputs)
            raw = [raw[0] + inputs.setdefault(name, Node("number", data=name))]
        if model.classes is None:
            return inputs, {"prediction": model.loss.link.to_mean(raw[0])}, []
        logits: Any = raw if len(raw) > 1 else [as_node(0.0), *raw]
        top = _largest(logits)
        odds: Any = [np.exp(np.maximum(each - top, -700)) for each in logits]  # PostgreSQL refuses underflow.
        total = dot(odds)
        label = lookup(model.classes.tolist(), Node("first_equal", (top, *logits)))
        return inputs, {"prediction": label}, [each / total for each in odds]


def texts_of(levels: Sequence[Level]) -> dict[str, int]:
    """The place of each text that stands for a level.

    A database gives its columns types, so the code 07 may come as 7 or 7.0, and yes as true or 1.
    """
    places = {level: at for at, level in enumerate(levels) if level is not None}
    claims = [(text, at) for level, at in places.items() for text in _as_numbers(level)]
    if all(level.lower() in _TRUTHS for level in places):
        claims += [(text, at) for level, at in places.items() for text in _TRUTHS[level.lower()]]
    claimants = Counter(text for text, _ in set(claims))
    return places | {text: at for text, at in claims if claimants[text] == 1 and text not in places}


def _as_numbers(level: str) -> tuple[str, ...]:
    if not (found := _DECIMAL.fullmatch(level)):
        return ()
    whole, fraction = found[1] + (found[2].lstrip("0") or "0"), (found[3] or "").rstrip("0")
    return (f"{whole}.{fraction}",) if fraction else (whole, f"{whole}.0")


def missing_place(levels: Sequence[Level]) -> int:
    """A gap is a level that the fit never saw, unless it had some."""
    return levels.index(None) if None in levels else len(levels)


def unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def _largest(values: Sequence[Any]) -> Any:
    """By halves, so that the graph stays shallow."""
    half = len(values) // 2
    return np.maximum(_largest(values[:half]), _largest(values[half:])) if half else values[0]


def _numbers_among(texts: Iterable[str]) -> list[float]:
    """The texts that are numbers or dates, as numbers."""
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(float(text) if (day := days(text)) is None else day)
    return list(filter(np.isfinite, found))
