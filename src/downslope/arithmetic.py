"""Arithmetic that a user typed, parsed by recursive descent and worked out by NumPy. It never runs as Python.

    whole   = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
    sum     = product {("+" | "-") product}
    product = signed {("*" | "/") signed}
    signed  = ("+" | "-") signed | atom [("^" | "**") signed]
    atom    = number | name | `any name` | function "(" whole {"," whole} ")" | "(" whole ")"

Python's own parser would refuse names such as `yield` and `lambda`, and change the letters of `µ`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.errors import FormulaError, InputError, nearest
from downslope.words import count

LONGEST, DEEPEST = 2000, 40  # Characters, and levels of brackets, signs and powers.


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OTHERS = ("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "abs", "sign")
_OF_ONE = {
    **{name: getattr(np, name) for name in (*_OTHERS, *_TRIGONOMETRY)},
    **{f"{arc}{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRY for arc in ("a", "arc")},
    **{name: _special(name) for name in ("erf", "erfc", "gamma")},
    "ln": np.log,
    "lgamma": _special("gammaln"),
    "logistic": _special("expit"),
}
_OF_TWO = {"min": np.minimum, "max": np.maximum, "pow": np.power, "atan2": np.arctan2, "hypot": np.hypot}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_COMPARISONS = {  # They give 1 or 0 and, unlike NumPy's own, NaN for NaN.
    "<": lambda a, b: np.heaviside(b - a, 0.0),
    "<=": lambda a, b: np.heaviside(b - a, 1.0),
    ">": lambda a, b: np.heaviside(a - b, 0.0),
    ">=": lambda a, b: np.heaviside(a - b, 1.0),
    "==": lambda a, b: np.heaviside(-abs(a - b), 1.0),
    "!=": lambda a, b: np.heaviside(abs(a - b), 0.0),
}
_ACTIONS: dict[str, Any] = {**_OF_ONE, **_OF_TWO, **_OPERATORS, **_COMPARISONS, "negative": np.negative}
FUNCTIONS = (*_OF_ONE, *_OF_TWO)

_TOKEN = re.compile(
    r"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<quoted>`[^`]+`)|(?P<mark>\*\*|[<>=!]=|\S)"
)
# As they are pasted from a paper.
_SAME_AS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!="}


@dataclass(frozen=True)
class Name:
    """A name, and where it stands. `is_quoted`: in backticks. `is_base`: it is raised to a power."""

    name: str
    start: int
    end: int
    is_quoted: bool = False
    is_base: bool = False


@dataclass(frozen=True)
class Call:
    """An operator or a function, which takes the last `arguments` values."""

    action: str
    arguments: int


@dataclass(frozen=True)
class Expression:
    """`steps` are in postfix order. They are plain data, so an expression pickles."""

    steps: tuple[float | Name | Call, ...]

    @property
    def names(self) -> list[Name]:
        """Every use of a name, from left to right."""
        return [step for step in self.steps if isinstance(step, Name)]

    @property
    def columns(self) -> tuple[str, ...]:
        """Each name once."""
        return tuple(dict.fromkeys(use.name for use in self.names))

    def to_json(self) -> list[Any]:
        """A step is a number, a name, or an action with its count of arguments."""
        return [
            [step.action, step.arguments] if isinstance(step, Call) else getattr(step, "name", step)
            for step in self.steps
        ]

    @classmethod
    def from_json(cls, saved: list[Any]) -> Self:
        def step(each: Any) -> float | Name | Call:
            if isinstance(each, list):
                if each[0] not in _ACTIONS:
                    raise ValueError(f"There is no action {each[0]!r}.")
                return Call(*each)
            return Name(each, 0, 0) if isinstance(each, str) else float(each)

        return cls(tuple(map(step, saved)))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """`values` has a number or an array for each name. What has no value is NaN or infinite."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, Call):
                    stack[-step.arguments :] = [_ACTIONS[step.action](*stack[-step.arguments :])]
                else:
                    stack.append(values[step.name] if isinstance(step, Name) else step)
        return stack[0]


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int
    end: int


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    if len(text) > LONGEST:
        raise InputError(f"The formula has {len(text):,} characters, and may have at most {LONGEST:,}.")
    return [
        Token(str(each.lastgroup), _SAME_AS.get(each[0], each[0]), *each.span())
        for each in _TOKEN.finditer(text, start, len(text) if end is None else end)
    ]


def parse(text: str, start: int = 0, end: int | None = None, may_compare: bool = False) -> Expression:
    """The arithmetic in `text[start:end]`. A mistake is pointed out in the whole of `text`."""
    parser = _Parser(text, start, len(text) if end is None else end, may_compare)
    parser.whole()
    if parser.next.kind != "end":
        raise parser.after_value()
    return Expression(tuple(parser.steps))


class _Parser:
    """One method for each rule of the grammar. Each takes its tokens, and adds its steps."""

    def __init__(self, text: str, start: int, end: int, may_compare: bool) -> None:
        self.text, self.depth, self.comparisons = text, 0, [*_COMPARISONS] * may_compare
        self.ahead = [Token("end", "", end, end + 1), *reversed(tokens(text, start, end))]
        self.steps: list[float | Name | Call] = []

    @property
    def next(self) -> Token:
        return self.ahead[-1]

    def take(self, *marks: str) -> str | None:
        return self.ahead.pop().text if self.next.text in marks else None

    def whole(self) -> None:
        self.sum()
        if operator := self.take(*self.comparisons):
            self.sum()
            self.steps.append(Call(operator, 2))
            if self.next.text in self.comparisons:
                raise self.error("Write a range as (age >= 18) * (age < 25).", self.next)

    def sum(self) -> None:
        self.product()
        while operator := self.take("+", "-"):
            self.product()
            self.steps.append(Call(operator, 2))

    def product(self) -> None:
        self.signed()
        while operator := self.take("*", "/"):
            self.signed()
            self.steps.append(Call(operator, 2))

    def signed(self) -> None:
        if self.depth > DEEPEST:
            raise self.error(f"Brackets, signs and powers may be nested at most {DEEPEST} deep.", self.next)
        self.depth += 1
        if sign := self.take("+", "-"):
            self.signed()
            self.steps += [Call("negative", 1)] if sign == "-" else []
        else:
            self.atom()
            if self.take("^"):
                self.signed()
                self.steps.append(Call("^", 2))
        self.depth -= 1

    def atom(self) -> None:
        token = self.ahead.pop()
        if token.kind == "number":
            if np.isinf(float(token.text)):
                raise self.error("This number is too large.", token)
            self.steps.append(float(token.text))
        elif token.kind == "name" and self.next.text == "(":
            self.call(token)
        elif token.kind in ("name", "quoted"):
            self.name(token)
        elif token.text == "(":
            self.whole()
            self.close(token)
        elif token.kind == "end" or token.text in (*_OPERATORS, ")", ","):
            raise self.error("A number or a name is missing here.", token)
        else:
            raise self.stray(token)

    def name(self, token: Token) -> None:
        is_quoted = token.kind == "quoted"
        if not is_quoted and (raised := re.search("[⁰¹²³⁴-⁹]", token.text)):  # Regex counts these as letters.
            at = token.start + raised.start()
            raise FormulaError("Write a power as x^2.", self.text, at, at + 1)
        self.steps.append(
            Name(token.text.strip("`"), token.start, token.end, is_quoted, self.next.text == "^")
        )

    def call(self, function: Token) -> None:
        name, opening, arguments = function.text, self.ahead.pop(), 1
        if name not in FUNCTIONS:
            hint = nearest(name.rpartition(".")[2], FUNCTIONS) if len(name) > 1 else ""
            hint = hint or (
                f" To multiply, write {name} * (...). A column's name that has brackets goes in `backticks`."
                f" The functions are {', '.join(FUNCTIONS)}."
            )
            raise self.error(f"There is no function {name!r}.{hint}", function)
        self.whole()
        while self.take(","):
            self.whole()
            arguments += 1
        self.close(opening)
        if arguments != (wanted := 1 if name in _OF_ONE else 2):
            raise self.error(f"{name} takes {count(wanted, 'argument')}, not {arguments}.", function)
        self.steps.append(Call(name, arguments))

    def close(self, opening: Token) -> None:
        if self.next.kind == "end":
            raise self.error("This bracket is never closed.", opening)
        if not self.take(")"):
            raise self.after_value()

    def after_value(self) -> FormulaError:
        """For a token that follows a whole value, and is no operator."""
        token = self.next
        if token.text == ")":
            return self.error("This bracket was never opened.", token)
        if token.kind == "mark" and token.text != "(":
            return self.stray(token)
        problem = f"An operator, such as *, is missing before {token.text!r}."
        return self.error(f"{problem} A column's name that has a space in it goes in `backticks`.", token)

    def stray(self, token: Token) -> FormulaError:
        problems = {
            "`": "This backtick needs a name and another backtick after it.",
            ",": "A comma only parts a function's arguments. Write decimals with a point, as in 0.5.",
        }
        if self.comparisons:
            problems["="] = "Write == to compare."
            problems |= dict.fromkeys("&|", "Multiply comparisons for 'and', and take their max for 'or'.")
            problems |= dict.fromkeys(
                "'\"", "Only numbers can be compared. A category has a term for each level."
            )
        problem = problems.get(token.text)
        advice = "A formula has + - * / ^, round brackets, functions, and any column's name in `backticks`."
        return self.error(problem or f"{token.text!r} cannot be used here. {advice}", token)

    def error(self, problem: str, token: Token) -> FormulaError:
        return FormulaError(problem, self.text, token.start, token.end)
