"""A curve's formula, `readings ~ curve`: which of its names are columns, constants and parameters."""

import difflib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from downslope.arithmetic import FUNCTIONS, Expression, Name, parse, tokens
from downslope.descent.run import Finding
from downslope.errors import FormulaError, InputError, MissingColumnError, nearest
from downslope.tables.files import find_column
from downslope.tables.files.names import fold, tidy
from downslope.words import listing

EXAMPLE = '"level ~ first * exp(-decay * time)"'
MOST_PARAMETERS = 50
CONSTANTS = {"pi": math.pi, "π": math.pi}
_ALSO_WORDS = ("gamma", "min", "max", "sign")  # Functions whose names make natural parameters too.
_BACKTICKS = "A name with spaces or signs goes in `backticks`."
_TYPO = 0.75  # How alike a parameter and an unused column must be for a note. Two swapped letters in four.


@dataclass(frozen=True)
class Formula:
    text: str
    left: Expression
    right: Expression
    split: int

    @property
    def left_text(self) -> str:
        return tidy(self.text[: self.split]).replace("`", "")

    @property
    def target(self) -> Name:
        """The first column on the left."""
        return next((each for each in self.left.names if each.name not in CONSTANTS), self.left.names[0])

    def error(self, problem: str, name: Name) -> FormulaError:
        return FormulaError(problem, self.text, name.start, name.end)


@dataclass(frozen=True)
class Meanings:
    """What each name stands for. `readings` (on the left) and `inputs` give the file's name for each."""

    readings: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    constants: dict[str, float] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def parse_formula(text: str) -> Formula:
    marks = [each for each in tokens(text) if each.text in ("~", "=")]
    if not marks:
        raise InputError(f"The formula needs the column to fit, then ~, then the curve, as in {EXAMPLE}.")
    if len(marks) > 1:
        raise FormulaError(f"A formula has just one ~, as in {EXAMPLE}.", text, marks[1].start, marks[1].end)
    at = marks[0].start
    if not text[:at].strip() or not (left := parse(text, 0, at)).names:
        raise FormulaError(f"Name the column to fit before this, as in {EXAMPLE}.", text, at, at + 1)
    return Formula(text, left, parse(text, at + 1), at)


def meanings(formula: Formula, columns: Sequence[str], declared: Collection[str] = ()) -> Meanings:
    """`declared` names are those that a flag, such as --start, treats as parameters."""
    found = Meanings()
    for each in (formula.target, *formula.left.names):
        if each.name in CONSTANTS and each.name not in columns and each != formula.target:
            found.constants[each.name] = CONSTANTS[each.name]
        else:
            found.readings[each.name] = _column(formula, each, columns)
    for each in formula.right.names:
        if each.name not in (*found.inputs, *found.parameters):
            _assign(found, formula, each, columns, each.name in declared)
    _check(found, formula, columns)
    found.findings.extend(_typos(found, columns, declared))
    return found


def _column(formula: Formula, name: Name, columns: Sequence[str]) -> str:
    try:
        return find_column(name.name, columns)
    except MissingColumnError as error:
        raise formula.error(str(error), name) from None


def _assign(found: Meanings, formula: Formula, each: Name, columns: Sequence[str], is_declared: bool) -> None:
    name, uses = each.name, [use for use in formula.right.names if use.name == each.name]
    twins = [column for column in columns if fold(column).lstrip("# ") == fold(name)]
    # Beside its column, a name in another case is meant, as in sin(t / T) or `level ~ Level * ...`.
    is_pair = any(
        twin in found.readings.values()
        or (len(name) == 1 and twin in (use.name for use in formula.right.names))
        for twin in twins
    )
    is_constant = name in CONSTANTS or (name == "e" and all(use.is_base for use in uses))
    if tidy(name) in columns or each.is_quoted or (twins and not (is_pair or is_declared or is_constant)):
        found.inputs[name] = column = _column(formula, each, columns)
        if column in found.readings.values():
            raise formula.error(f"{column!r} is being fitted, so it cannot be in the curve too.", each)
        if column.lstrip("# ") != tidy(name) and not each.is_quoted:
            message = f"Read {name!r} as the column {column!r}. If it is a parameter, give it another name."
            found.findings.append(Finding("column_case", message))
    elif is_constant and not is_declared:
        found.constants[name] = CONSTANTS.get(name, math.e)
    else:
        _check_parameter(formula, uses, columns, is_declared)
        found.parameters.append(name)
        if twins and not is_declared:
            message = f"{name!r} is a parameter here, and not the column {twins[0]!r}."
            found.findings.append(Finding("parameter_name", message))
        elif name in ("e", "Pi", "PI") and not is_declared:
            message = f"{name!r} is a parameter here. The constants are written exp(1) and pi."
            found.findings.append(Finding("parameter_name", message))


def _check_parameter(formula: Formula, uses: list[Name], columns: Sequence[str], is_declared: bool) -> None:
    name = uses[0].name
    if not name.isidentifier():
        hint = nearest(name, columns) or nearest(name.rpartition(".")[2], CONSTANTS)
        problem = f"{name!r} is no column, and a parameter's name has only letters, digits and _.{hint}"
        raise formula.error(problem, uses[0])
    if name in FUNCTIONS and name not in _ALSO_WORDS and not is_declared:
        raise formula.error(f"{name} is a function. Write {name}(...).", uses[0])
    if name == "e" and (bases := [use for use in uses if use.is_base]) and not is_declared:
        problem = "This e could be Euler's number or the parameter. Write exp(...), or rename the parameter."
        raise formula.error(problem, bases[0])


def _check(found: Meanings, formula: Formula, columns: Sequence[str]) -> None:
    if not found.inputs:
        others = [column for column in columns if column not in found.readings.values()]
        for each in formula.right.names:
            if len(each.name) > 1 and (hint := nearest(each.name, others)):
                hint += "" if all(map(str.isidentifier, others)) else f" {_BACKTICKS}"
                raise formula.error(f"The curve uses no column, and {each.name!r} is none.{hint}", each)
        raise InputError(f"The curve uses no column of the file. The columns are {listing(columns, 12)}.")
    if not found.parameters:
        raise InputError(
            f"The curve has no parameter to fit. A parameter is a name that is no column, as in {EXAMPLE}."
        )
    if len(found.parameters) > MOST_PARAMETERS:
        raise InputError(
            f"The curve has {len(found.parameters)} parameters, and may have at most {MOST_PARAMETERS}."
        )


def _typos(found: Meanings, columns: Sequence[str], declared: Collection[str]) -> list[Finding]:
    """A mistyped column is a name that is no column, and so a parameter."""
    used = {*found.readings.values(), *found.inputs.values()}
    unused = {fold(column): column for column in columns if column not in used}
    return [
        Finding("parameter_name", f"{name!r} is a parameter here. Did you mean the column {unused[close]!r}?")
        for name in found.parameters
        if name not in declared and len(name) > 2
        for close in difflib.get_close_matches(fold(name), unused, 1, _TYPO)
    ]
