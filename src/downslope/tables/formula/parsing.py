"""A formula's text as `terms`. It is never run as Python.

    formula = [factor "~"] side ["|" side]
    side    = factors, ".", 0 and 1, joined by + - : * / ^ and brackets
    factor  = column | function(arithmetic) | I(arithmetic) | s(arithmetic) | poly(arithmetic, k)
              | C(column [, base=level])

`arithmetic.py` reads each factor. formulaic then multiplies out a side, in which it sees only a stand-in
name for each factor.
"""

import graphlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from downslope import arithmetic
from downslope.arithmetic import Expression, Token
from downslope.errors import FormulaError, InputError, nearest
from downslope.tables.cells import label_text
from downslope.tables.formula.terms import Factor, Formula, Target, Term
from downslope.words import option

LONGEST = 20_000  # Characters.
MOST_TERMS = 4000  # Once multiplied out, counting repeats.
MOST_FACTORS = 6  # In one term.
MOST_DEGREE = 12  # Of a polynomial.

_TOKEN = re.compile(
    r"(?P<quoted>`[^`]+`)|(?P<text>'[^']*'|\"[^\"]*\")|(?P<number>\d[\w.]*)|(?P<name>[^\W\d][\w.]*)"
    r"|(?P<mark>\*\*|\S)"
)
_OPERATORS = ("+", "-", ":", "*", "/", "^", "**")
_SPECIAL = ("I", "C", "poly", "s")


def parse(
    text: Any, columns: Sequence[str] | None, taken: Collection[str] = (), has_y: bool = False
) -> Formula:
    """`columns` are the table's; None checks only the syntax. A dot stands for all but the `taken` ones.

    If the fit `has_y`, the table need not have the left side's columns.
    """
    if not isinstance(text, str):
        raise InputError(f"{option('formula')} must be text such as 'price ~ area + town', not {text!r}.")
    if len(text) > LONGEST:
        raise InputError(f"The formula has {len(text):,} characters, and may have at most {LONGEST:,}.")
    reader = _Reader(text, columns)
    *left, right = reader.split(reader.tokens, "~")
    main, *after_bar = reader.split(right, "|")
    target = _Reader(text, None if has_y else columns).target(left[0]) if left and left[0] else None
    absorbed = reader.absorbed(after_bar[0]) if after_bar else []
    used = {*taken, *(target.columns if target else ()), *(each.name for term in absorbed for each in term)}
    terms, has_intercept = reader.side(main, [name for name in columns or () if name not in used])
    has_dot = any(token.text == "." for token in main)
    named = [*(target.columns if target else ()), *reader.named]
    formula = Formula(text, target, terms, absorbed, has_intercept or bool(absorbed), has_dot, named)
    if target and not target.is_computed and target in formula.columns:
        raise InputError(f"The formula has its target, {str(target)!r}, on both sides.")
    if not (terms or formula.has_intercept or columns is None):
        raise InputError("The formula has no terms and no intercept, so there is nothing to fit.")
    return formula


class _Reader:
    def __init__(self, text: str, columns: Sequence[str] | None) -> None:
        self.text, self.columns = text, None if columns is None else dict.fromkeys(columns)
        self.tokens = [Token(str(each.lastgroup), each[0], *each.span()) for each in _TOKEN.finditer(text)]
        self.named: dict[str, None] = {}
        self.end = Token("end", "", len(text), len(text) + 1)

    def split(self, tokens: list[Token], mark: str) -> list[list[Token]]:
        """What stands before and after a mark that may occur once, outside any brackets."""
        places = [at for at, depth in self.depths(tokens) if not depth and tokens[at].text == mark]
        if len(places) > 1:
            raise self.error(f"{mark!r} may stand only once here.", tokens[places[1]])
        return [tokens[: places[0]], tokens[places[0] + 1 :]] if places else [tokens]

    def depths(self, tokens: list[Token]) -> Iterator[tuple[int, int]]:
        """Each token's place, and how many brackets are open after it."""
        opened: list[Token] = []
        for at, token in enumerate(tokens):
            if token.text == "(":
                opened.append(token)
                if len(opened) > arithmetic.DEEPEST:
                    raise self.error(f"Brackets may be nested at most {arithmetic.DEEPEST} deep.", token)
            elif token.text == ")":
                if not opened:
                    raise self.error("This bracket was never opened.", token)
                opened.pop()
            yield at, len(opened)
        if opened:
            raise self.error("This bracket is never closed.", opened[-1])

    def target(self, tokens: list[Token]) -> Target:
        factor, length = self.factor(tokens)
        if length < len(tokens) or factor.kind not in ("column", "number"):
            problem = "The left side is one column, or a function of columns such as log(wage) or I(a / b)."
            raise self.error(problem, tokens[length % len(tokens)])
        return Target.of(factor.name, factor.expression)

    def absorbed(self, tokens: list[Token]) -> list[Term]:
        crossed = [replace(each, text=":") if each.text == "^" else each for each in tokens]  # As in fixest.
        terms = self.side(crossed, None)[0]
        if not terms or any(each.kind not in ("column", "category") for term in terms for each in term):
            raise self.error("After the bar come categories, as in | worker + firm + town:year.", tokens[0])
        return [tuple(replace(each, kind="category") for each in term) for term in terms]

    def side(self, tokens: list[Token], dot: list[str] | None) -> tuple[list[Term], bool]:
        """The terms, and whether there is an intercept. `dot` lists the columns that a dot stands for."""
        factors: dict[Factor, int] = {}
        bases: dict[str, str] = {}

        def stand_in(factor: Factor) -> str:
            if factor.base is not None and bases.setdefault(factor.name, factor.base) != factor.base:
                raise InputError(f"The formula gives {factor.name!r} two different bases.")
            return f"f{factors.setdefault(factor, len(factors))}"

        words, at, needs_value, tokens = [], 0, True, [*tokens, self.end]
        while at < len(tokens) - 1 or needs_value:
            token, length, before = tokens[at], 1, tokens[at - 1].text
            word = token.text
            if not needs_value:
                if word not in (*_OPERATORS, ")"):
                    raise self.unexpected(token)
                needs_value = word != ")"
            elif before in ("^", "**"):
                if word not in map(str, range(1, MOST_FACTORS + 1)) or tokens[at - 2].text not in (")", "."):
                    raise self.error("Write a power as I(x^2), and all pairs as (a + b + c)^2.", token)
                needs_value = False
            elif word != "(" and not (word in ("+", "-") and before in ("", "(")):
                if word == "." and dot is not None:
                    word = f"({' + '.join(stand_in(Factor.column(name)) for name in dot) or 'f - f'})"
                elif word not in ("0", "1") or {before, tokens[at + 1].text} & {":", "*", "/"}:
                    factor, length = self.factor(tokens[at:])
                    word = stand_in(factor)
                needs_value = False
            words.append(word)
            at += length
        known = [
            replace(each, base=bases.get(each.name)) if each.kind == "category" else each for each in factors
        ]
        products = _multiplied_out(" ".join(words))
        terms = [tuple(known[at] for at in product) for product in sorted(filter(None, products), key=len)]
        for term in terms:
            name = ":".join(factor.name for factor in term)
            if len(term) > MOST_FACTORS:
                raise InputError(f"The term {name!r} has {len(term)} factors; the limit is {MOST_FACTORS}.")
            if len(term) > 1 and any(factor.kind == "smooth" for factor in term):
                raise InputError(f"A smooth curve cannot be part of an interaction, as it is in {name!r}.")
        return terms, () in products

    def factor(self, tokens: list[Token]) -> tuple[Factor, int]:
        """The factor that `tokens` start with, and how many of them it takes."""
        first = tokens[0]
        if first.kind == "number":
            advice = "Put arithmetic in I(...), and a name that starts with a digit in `backticks`."
            raise self.error(f"A number cannot stand here. {advice}", first)
        if first.kind not in ("name", "quoted"):
            is_missing = first.text in (*_OPERATORS, ")", "")
            raise self.error("A term is missing here.", first) if is_missing else self.unexpected(first)
        if first.kind == "quoted" or len(tokens) == 1 or tokens[1].text != "(":
            return Factor.column(self.column(first.text.strip("`"), first)), 1
        length = 1 + next(at for at, depth in self.depths(tokens) if at and not depth)
        return self.call(tokens[:length]), length

    def call(self, tokens: list[Token]) -> Factor:
        function, name = tokens[0], " ".join(self.text[tokens[0].start : tokens[-1].end].split())
        if function.text in arithmetic.FUNCTIONS:
            return Factor.of(name, "number", self.arithmetic(tokens, function))
        if function.text not in _SPECIAL:
            raise self.error(f"There is no function {function.text!r}.{_instead_of(function.text)}", function)
        first, *options = self.split(tokens[2:-1], ",")
        expression, given = self.arithmetic(first, function), [each.text for rest in options for each in rest]
        if function.text == "C":
            if len(expression.steps) > 1 or (options and (given[:2] != ["base", "="] or len(given) < 3)):
                raise self.error("C takes a column, and perhaps its base: C(cover, base='basic').", function)
            return Factor.column(
                expression.columns[0], "category", self.level(options[0][2:]) if options else None
            )
        if function.text == "poly":
            degree = "".join(given).removeprefix("degree=")
            if degree not in map(str, range(1, MOST_DEGREE + 1)):
                raise self.error(f"poly takes a column and a degree from 1 to {MOST_DEGREE}.", function)
            return Factor.of(name, "poly", expression, degree=int(degree))
        if options:
            raise self.error(f"{function.text} takes one argument.", function)
        return Factor.of(name, "smooth" if function.text == "s" else "number", expression)

    def level(self, tokens: list[Token]) -> str:
        typed = self.text[tokens[0].start : tokens[-1].end]
        if len(tokens) == 1 and tokens[0].kind == "text":
            return typed[1:-1]
        try:
            return (
                typed if typed.isdecimal() else label_text(float({"True": 1, "False": 0}.get(typed, typed)))
            )
        except ValueError:
            raise self.error("Put the base in quotes, as in base='basic'.", tokens[0]) from None

    def arithmetic(self, tokens: list[Token], function: Token) -> Expression:
        start, end = (tokens[0].start, tokens[-1].end) if tokens else (function.end, function.end)
        try:
            expression = arithmetic.parse(self.text[start:end], may_compare=True)
        except FormulaError as error:
            raise FormulaError(error.problem, self.text, start + error.start, start + error.end) from None
        if not expression.names:
            raise self.error("This uses no column.", function)
        for use in expression.names:
            self.column(use.name, Token("name", use.name, start + use.start, start + use.end))
        return expression

    def column(self, name: str, token: Token) -> str:
        if self.columns is not None and name not in self.columns:
            typed = self.text[token.start :]
            whole = [each for each in self.columns if len(each) > len(name) and typed.startswith(each)]
            hint = f" Write {whole[0]!r} in `backticks`." if whole else nearest(name, self.columns)
            raise self.error(f"The table has no column {name!r}.{hint}", token)
        self.named[name] = None
        return name

    def unexpected(self, token: Token) -> FormulaError:
        if token.text in ("<", ">"):
            return self.error("Put a comparison in I(...), as in I(age < 25).", token)
        if token.kind == "mark" and token.text != "(":
            advice = (
                "A formula has columns, + - : * / ^, round brackets and functions, and is no Python code."
            )
            return self.error(f"{token.text!r} cannot be used here. {advice}", token)
        advice = "A column's name that has a space in it goes in `backticks`."
        return self.error(
            f"An operator, such as +, and a term should stand before {token.text!r}. {advice}", token
        )

    def error(self, problem: str, token: Token) -> FormulaError:
        return FormulaError(problem, self.text, token.start, token.end)


def _instead_of(function: str) -> str:
    """Advice for those who know other programs' formulas, or who mistyped."""
    if function == "offset":
        return f" Give it beside the formula, with {option('offset', ...)}."
    known = {"factor": "C", "as.factor": "C", "bs": "s", "ns": "s", "cr": "s"}.get(function, function)
    return nearest(known.rpartition(".")[2], (*arithmetic.FUNCTIONS, *_SPECIAL)) or (
        f" A formula is no Python code. Its functions are {', '.join((*_SPECIAL, *arithmetic.FUNCTIONS))}."
    )


@lru_cache(maxsize=32)  # Each fold parses the same formula.
def _multiplied_out(side: str) -> tuple[tuple[int, ...], ...]:
    """Each term, as the numbers of its stand-ins. The intercept is the empty term."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser()
    try:
        _check_size(parser.get_ast(side))
        terms = parser.get_terms(side).root
    except (FormulaicError, TypeError):  # It fails so when the left of a / has no terms.
        raise InputError("The formula's terms cannot be multiplied out. Check its brackets.") from None
    return tuple(tuple(int(each.expr[1:]) for each in term.factors if each.expr != "1") for term in terms)


def _check_size(tree: Any) -> None:
    """Count the terms before they are made, since a few products of sums would take for ever."""
    children, waiting = {}, [tree]
    while waiting:
        node = waiting.pop()
        children[id(node)] = node, list(map(id, getattr(node, "args", ())))
        waiting += getattr(node, "args", ())
    sizes: dict[int, int] = {}
    for key in graphlib.TopologicalSorter({key: each[1] for key, each in children.items()}).static_order():
        node, inner = children[key][0], [sizes[each] for each in children[key][1]]
        symbol = node.operator.symbol if inner else ""
        if symbol in ("^", "**"):
            sizes[key] = inner[0] ** int(getattr(node.args[1], "token", MOST_TERMS))
        elif symbol in (":", "*"):
            sizes[key] = inner[0] * inner[1] + sum(inner) * (symbol == "*")
        else:
            sizes[key] = sum(inner) or 1
        if sizes[key] > MOST_TERMS + 1:
            raise InputError(f"The formula multiplies out to over {MOST_TERMS:,} terms, which is the limit.")
