"""A parsed formula: the target, and terms that are products of factors (Wilkinson and Rogers, 1973)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from downslope.arithmetic import Expression
from downslope.descent.run import Finding
from downslope.errors import InputError, RowError
from downslope.tables.cells import Numbers, label_text
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import AlsoFeature, Part, columns_of
from downslope.tables.targets import read_numbers
from downslope.words import listing

Kind = Literal["column", "category", "number", "poly", "smooth"]


@dataclass(frozen=True)
class Factor:
    """A bare "column" is a number or a category, as its cells say. `name` is the one that users see."""

    name: str = field(compare=False)
    kind: Kind
    expression: Expression = field(compare=False)
    degree: int = 1
    base: str | None = field(default=None, compare=False)
    key: str = ""  # The same however the arithmetic was spaced.

    @classmethod
    def of(cls, name: str, kind: Kind, expression: Expression, **options: Any) -> Self:
        return cls(name, kind, expression, key=repr(expression.to_json()), **options)

    @classmethod
    def column(cls, name: str, kind: Kind = "column", base: str | None = None) -> Self:
        return cls.of(name, kind, Expression.from_json([name]), base=base)


Term = tuple[Factor, ...]


class Target(AlsoFeature):
    """The left side, which stands where a column's name can."""

    expression: Expression

    @classmethod
    def of(cls, name: str, expression: Expression) -> Self:
        target = cls(name)
        target.expression = expression
        return target

    @property
    def columns(self) -> tuple[str, ...]:
        return self.expression.columns

    @property
    def is_computed(self) -> bool:
        return len(self.expression.steps) > 1

    def take(self, X: Any) -> Any:
        if not self.is_computed:
            return X[self.columns[0]]
        return evaluate(self, self.expression, self.numbers(X))

    def numbers(self, X: Any) -> dict[str, np.ndarray]:
        inputs, values = read_inputs(X), {}
        for column in self.columns:
            cells = inputs.cells(inputs.names.index(column))
            if not isinstance(cells, Numbers):
                raise text_error(self, column, cells.distinct)
            values[column] = cells.values.astype(np.float64, copy=False)
        return values

    def findings(self) -> list[Finding]:
        message = f"Predictions and scores are of {str(self)!r}, not of {listing(self.columns)}."
        return [Finding("computed_target", message)] if self.is_computed else []


@dataclass(frozen=True)
class Formula:
    """`terms` are in order of their degree. `absorbed` are those after the bar."""

    text: str
    target: Target | None
    terms: Sequence[Term]
    absorbed: Sequence[Term]
    has_intercept: bool
    has_dot: bool
    named: Sequence[str]  # Every column that the text names, even to leave it out.

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in (*self.terms, *self.absorbed) for factor in term]

    @property
    def columns(self) -> list[str]:
        """Those that the right side reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.expression.columns))


def choose_target(target: Target | None, X: Any, y: Any) -> Any:
    """The left side, or a `y` that is given beside it, as scikit-learn's scorers need one to be."""
    if target is None:
        return y
    if y is None or (isinstance(y, str) and y == target):
        return target
    if not (isinstance(y, str) or target.is_computed):
        return y
    # Nothing else tells wages from their logs.
    if not isinstance(y, str) and hasattr(X, "__len__") and set(target.columns) <= set(columns_of(X)):
        own = Part(X, target).gathered().y
        if np.allclose(own, read_numbers("y", y, len(own)), 1e-6, 1e-6 * np.abs(own).max()):
            return target
    raise InputError(
        f"The formula's left side makes {str(target)!r} the target, and y is something else. "
        f"Leave y out, and keep {listing(target.columns)} in the table."
    )


def evaluate(
    name: str, expression: Expression, values: Mapping[str, np.ndarray], strict: bool = True
) -> np.ndarray:
    """NaN where a cell is missing. Any other row with no finite value is refused, if `strict`."""
    result = expression.evaluate(values)
    if len(expression.steps) == 1 or np.isfinite(result).all():
        return result
    if not strict:
        return np.where(np.isfinite(result), result, np.nan)
    is_missing = np.any([np.isnan(values[column]) for column in expression.columns], axis=0)
    is_wrong = ~(np.isfinite(result) | is_missing)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        cells = " and ".join(f"{column!r} is {values[column][row]:g}" for column in expression.columns)
        advice = f" There {cells}. Leave such rows out, or change the formula."
        raise RowError(f"{str(name)!r} has no finite value", row, advice=advice)
    return np.where(is_missing, np.nan, result)


def text_error(name: str, column: str, labels: Iterable[Any]) -> InputError:
    example = "".join(f", such as {label_text(label)!r}" for label in list(labels)[:1])
    return InputError(f"{str(name)!r} needs numbers, but column {column!r} holds labels{example}.")
