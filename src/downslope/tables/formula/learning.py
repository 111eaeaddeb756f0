"""From a parsed formula and the rows of a fit to the recipes of the design's columns.

A `Plan` needs only each raw column's type and levels. It surveys each block of rows, and the surveys add up
to what the recipes need besides: each level's weight, each number's mean, and the cells that have rows.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from downslope.errors import InputError, counting_from, nearest
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding, first_largest, level_name
from downslope.tables.formula.contrasts import Piece, pieces
from downslope.tables.formula.encoding import FormulaEncoding, RawColumns, cell_names
from downslope.tables.formula.polynomials import polynomials, quadrature
from downslope.tables.formula.recipes import Cross, Gap, Indicator, Levels, Product, Quantity, Recipe
from downslope.tables.formula.terms import Factor, Formula, Term, evaluate, text_error
from downslope.tables.ranges import Ranges
from downslope.tables.schema_inference import MOST_LEVELS
from downslope.words import listing

MOST_NUMBERS = 4000  # Columns of the design, which each cost a look at every row.


def source_columns(formula: Formula, categories: Collection[str]) -> tuple[list[str], list[int]]:
    """The raw columns to read, and the places of those that are categories whatever they hold.

    One that is used both as a number and as a category, such as a year, is listed twice.
    """
    uses = dict.fromkeys(
        (name, factor.kind == "category" or (factor.kind == "column" and name in categories))
        for factor in formula.factors
        for name in factor.expression.columns
    )
    return [name for name, _ in uses], [at for at, (_, is_category) in enumerate(uses) if is_category]


@dataclass(frozen=True)
class Survey:
    """`totals` has the weight and the exposure of each level of the categories that interact.

    `sums` has each number's weight and weighted sum, and `points` stand for its rows if it is a polynomial's.
    `cells` are each cross's seen ones. `gaps` are the columns that have a missing number.
    """

    totals: dict[str, np.ndarray]
    sums: dict[Factor, np.ndarray]
    points: dict[Factor, np.ndarray]
    cells: dict[Term, np.ndarray]
    gaps: set[str]
    ranges: Any

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            {key: each + other.totals[key] for key, each in self.totals.items()},
            {key: each + other.sums[key] for key, each in self.sums.items()},
            {key: np.hstack([each, other.points[key]]) for key, each in self.points.items()},
            {key: np.union1d(each, other.cells[key]) for key, each in self.cells.items()},
            self.gaps | other.gaps,
            self.ranges.merge(other.ranges),
        )


@dataclass(frozen=True)
class Plan:
    """`categories` are numbers that the user declared as codes. `is_exposure`: the offset is a log of one."""

    formula: Formula
    source: Encoding
    categories: Collection[str]
    is_exposure: bool

    @np.errstate(all="ignore")
    def survey(self, block: Block) -> Survey:
        """Of a block of the raw columns. Rows of weight 0 are checked, and do not count."""
        weight, found = block.weights, Survey({}, {}, {}, {}, set(), Ranges.of(block))
        exposure = weight * np.exp(block.offset) if self.is_exposure and block.offset is not None else weight
        counted = slice(None) if weight.all() else weight > 0
        with counting_from(block.first_row):
            raw = RawColumns(self.source, replace(block, first_row=0))
            for factor in self._numbers:
                values, weights = (
                    evaluate(factor.name, factor.expression, raw.numbers)[counted],
                    weight[counted],
                )
                if (is_missing := np.isnan(values)).any():
                    values, weights = values[~is_missing], weights[~is_missing]
                    columns = _columns([factor]) if factor.kind != "smooth" else []
                    found.gaps.update(name for name in columns if np.isnan(raw.numbers[name][counted]).any())
                found.sums[factor] = np.array([weights.sum(), weights @ values])
                if factor.kind == "poly":
                    found.points[factor] = quadrature(values, factor.degree)
        for term, piece in self._pieces:
            names = [each.name for each in piece if each.kind == "category" and len(piece) > 1]
            if len(names) == len(piece):
                found.cells[tuple(piece)] = _distinct(raw.keys(names, self.shape(names))[counted])
            for name, size in zip(names, self.shape(names), strict=True):
                if name not in found.totals and term not in self._absorbed:
                    totals = [np.bincount(raw.levels(name), each, size)[:-1] for each in (weight, exposure)]
                    found.totals[name] = np.array(totals)
        return found

    def shape(self, categories: Iterable[str]) -> list[int]:
        """Their counts of levels, with one more for unseen ones."""
        return [len(self.source.levels_by_name[name]) + 1 for name in categories]

    def encoding(self, survey: Survey) -> FormulaEncoding:
        design = _Design(self, survey)
        for term, piece in self._pieces:
            name = ":".join(map(self._title, term))
            if _is_codes(piece):
                design.add_category(name, piece, term in self._absorbed)
            else:
                design.add_numbers(name, piece)
        design.add_gaps()
        return design.encoding()

    @cached_property
    def _absorbed(self) -> list[Term]:
        return list({frozenset(term): self._typed(term) for term in self.formula.absorbed}.values())

    @cached_property
    def _pieces(self) -> list[tuple[Term, Piece]]:
        ignored = {self.source.names[at] for at in self.source.ignored}
        terms = [
            self._typed(term)
            for term in self.formula.terms
            if not any(factor.kind == "column" and factor.name in ignored for factor in term)
        ]
        earlier = [*self._absorbed, ()] if self.formula.has_intercept else []
        found = [*pieces(terms, earlier), *((term, dict.fromkeys(term, False)) for term in self._absorbed)]
        self._check_size(found)
        return found

    @cached_property
    def _numbers(self) -> list[Factor]:
        return list({each: None for _, piece in self._pieces for each in piece if each.kind != "category"})

    def _typed(self, term: Term) -> Term:
        """With each bare column as a category or a number."""
        levels, typed = self.source.levels_by_name, dict[Factor, None]()
        numbers = {self.source.names[at] for at in self.source.number_positions}
        for factor in term:
            if factor.kind == "column":
                is_number = factor.name in numbers and factor.name not in self.categories
                factor = replace(factor, kind="number" if is_number else "category")
            for column in factor.expression.columns if factor.kind != "category" else ():
                if column not in numbers:
                    raise text_error(factor.name, column, filter(None, levels.get(column, ())))
            typed[factor] = None
        return tuple(typed)

    def _title(self, factor: Factor) -> str:
        """A factor in its term's name."""
        is_twice = factor.kind == "category" and replace(factor, kind="number") in self._numbers
        return f"C({factor.name})" if is_twice else factor.name

    def _check_size(self, found: Sequence[tuple[Term, Piece]]) -> None:
        numbers = 0
        for term, piece in found:
            name = ":".join(each.name for each in term)
            shape = self.shape(each.name for each in piece if each.kind == "category")
            if not _is_codes(piece):
                loses_base = (loses for each, loses in piece.items() if each.kind == "category")
                levels = math.prod(size - 1 - loses for size, loses in zip(shape, loses_base, strict=True))
                numbers += levels * math.prod(each.degree for each in piece)
                if numbers > MOST_NUMBERS:
                    raise InputError(
                        f"With {name!r}, the formula makes {numbers:,} columns of numbers; the limit is "
                        f"{MOST_NUMBERS:,}. A number times a category takes one for each level."
                    )
            elif len(piece) > 1 and math.prod(shape) > (2**62 if term in self._absorbed else MOST_LEVELS):
                raise InputError(
                    f"The categories of {name!r} have over {MOST_LEVELS:,} combinations, which is the limit. "
                    "Group their levels. After the bar, only the combinations that occur count."
                )


class _Design:
    """The design's columns, as they are added."""

    def __init__(self, plan: Plan, survey: Survey) -> None:
        self.plan, self.survey, self.source = plan, survey, plan.source
        self.names: list[str] = []
        self.recipes: list[Recipe] = []
        self.levels: dict[int, Any] = {}
        self.bases: dict[int, Any] = {}
        self.marked: dict[str, set[int]] = {key: set() for key in ("dates", "absorbed", "baseless", "smooth")}
        self.shares = {name: (weight / weight.sum()).tolist() for name, (weight, _) in survey.totals.items()}
        self.base_of = self._settled_bases()

    def add_numbers(self, term: str, piece: Piece) -> None:
        choices = [self._choices(factor, loses_base) for factor, loses_base in piece.items()]
        dates = [[self.source.names[at]] for at in self.source.dates]
        for backwards in product(*choices[::-1]):  # The first factor varies fastest, as in statsmodels.
            names, parts = zip(*backwards[::-1], strict=True)
            quantities = [each for each in parts if isinstance(each, Quantity)]
            indicators = [each for each in parts if isinstance(each, Indicator)]
            self._add(
                ":".join(names),
                Product(term, _columns(piece), quantities, indicators),
                smooth=quantities[0].fill is None,
                dates=len(parts) == 1 and quantities[0].expression.to_json() in dates,
            )

    def add_category(self, term: str, piece: Piece, is_absorbed: bool) -> None:
        columns, position = _columns(piece), len(self.names)
        has_base = is_absorbed or list(piece.values()) == [True]
        if len(columns) == 1:
            recipe: Recipe = Levels(term, columns)
            self.levels[position] = self.source.levels_by_name[columns[0]]
            if columns[0] in self.base_of:
                self.bases[position] = self.levels[position][self.base_of[columns[0]]]
        else:
            recipe = Cross(term, columns, self.plan.shape(columns), self.survey.cells[tuple(piece)].tolist())
            if not is_absorbed:
                left_out = [self.base_of[each.name] if loses else None for each, loses in piece.items()]
                recipe = replace(recipe, left_out=left_out, shares=[self.shares[each] for each in columns])
            elif len(recipe.seen) > MOST_LEVELS:
                raise InputError(
                    f"{term!r} has {len(recipe.seen):,} combinations; the limit is {MOST_LEVELS:,}."
                )
            if not len(recipe.cells):  # One of them has only its base.
                return
            self.levels[position] = cell_names(self.source, recipe, recipe.cells)
        self._add(":".join(columns), recipe, absorbed=is_absorbed, baseless=not has_base)

    def add_gaps(self) -> None:
        """One flag for each raw column, however many numbers are made from it. It joins the first's term."""
        terms: dict[str, str] = {}
        for recipe in self.recipes:
            for quantity in recipe.quantities if isinstance(recipe, Product) else ():
                for column in quantity.expression.columns if quantity.fill is not None else ():
                    terms.setdefault(column, recipe.term)
        for column in filter(self.survey.gaps.__contains__, terms):
            self._add(level_name(column, None), Gap(terms[column], [column]))

    def encoding(self) -> FormulaEncoding:
        formula, marked = self.plan.formula, {key: frozenset(each) for key, each in self.marked.items()}
        return FormulaEncoding(
            self.names,
            True,
            self.levels,
            bases=self.bases,
            zones={},
            text=formula.text,
            left_side=formula.target,
            has_intercept=formula.has_intercept,
            raw=self.source,
            recipes=self.recipes,
            ranges=self.survey.ranges,
            **marked,
        )

    def _add(self, name: str, recipe: Recipe, **marks: bool) -> None:
        for key in filter(marks.get, marks):
            self.marked[key].add(len(self.names))
        self.names.append(name)
        self.recipes.append(recipe)

    def _choices(self, factor: Factor, loses_base: bool) -> list[tuple[str, Quantity | Indicator]]:
        """A factor's own columns, each with its name."""
        name = factor.name
        if factor.kind == "category":
            return [
                (level_name(name, level), Indicator(name, at, self.shares[name][at]))
                for at, level in enumerate(self.source.levels_by_name[name])
                if not (loses_base and at == self.base_of[name])
            ]
        return [(each.name, each) for each in self._quantities(factor)]

    def _quantities(self, factor: Factor) -> Iterator[Quantity]:
        if factor.kind != "poly":
            weight, total = self.survey.sums[factor].tolist()
            fill = None if factor.kind == "smooth" else total / (weight or 1.0)
            yield Quantity(factor.name, factor.expression, fill)
            return
        found = polynomials(factor.expression, self.survey.points[factor], factor.degree)
        if len(found) < factor.degree:
            raise InputError(f"{factor.name!r} needs at least {factor.degree + 1} different values.")
        yield from (Quantity(f"{factor.name}[{at}]", each, 0.0) for at, each in enumerate(found, 1))

    def _settled_bases(self) -> dict[str, int]:
        """The level that was asked for; or else an ordered category's first; or else the largest.

        The fit itself finds the largest level of a category that does not interact.
        """
        source, levels = self.source, self.source.levels_by_name
        bases = {name: first_largest(exposure) for name, (_, exposure) in self.survey.totals.items()}
        bases |= {source.names[at]: source.levels[at].index(base) for at, base in source.bases.items()}
        for name, base in (
            (each.name, each.base) for each in self.plan.formula.factors if each.base is not None
        ):
            if base not in levels[name]:
                known = list(filter(None, levels[name]))
                hint = nearest(base, known[:10_000]) or f" Its levels are {listing(known)}."
                raise InputError(f"The formula's base {base!r} is no level of {name!r}.{hint}")
            bases[name] = levels[name].index(base)
        return bases


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Counting is several times as fast as sorting, where the keys are small."""
    return np.flatnonzero(np.bincount(keys)) if keys.max(initial=0) < len(keys) else np.unique(keys)


def _is_codes(piece: Piece) -> bool:
    return all(factor.kind == "category" for factor in piece)


def _columns(factors: Collection[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.expression.columns))
