"""`s(x)` in a formula. The additive fit finds the curves, with the other terms unpenalised beside them.

Each curve then stands as a column of the design, so that all that a linear model can do still works.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.engines.threads import Threads
from downslope.models.additive.effect import Effect
from downslope.models.additive.fitting import Course, checked, own_terms
from downslope.models.additive.iteration import Iteration
from downslope.models.additive.model import TermSizes
from downslope.models.additive.purifying import fitted_effects
from downslope.models.additive.survey import take_survey
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem
from downslope.tables.block import Block
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.formula.recipes import Curve


def fit_smooths(problem: Problem, n_jobs: int | None) -> tuple[Problem, list[Effect]]:
    """The problem with the curves in place of the arguments of `s`, and the curves."""
    encoding: Any = problem.encoding
    curved = {("number", encoding.number_positions.index(position)) for position in encoding.smooth}
    with Threads(n_jobs) as threads, np.errstate(all="ignore"):
        threads.start()
        engine = checked(problem).engine(threads)
        survey = take_survey(problem, engine, threads, curved)
        terms = [
            term if term.axes and term.axes[0].source in curved else replace(term, spectra=term.spectra[:0])
            for term in own_terms(survey.columns)
        ]
        course = Course(Iteration(problem, engine, survey, terms), None, {})
        if course.follow(ModelOptions(progress=False), TermSizes(())).stop == "interrupted":
            raise KeyboardInterrupt
        effects = [each for each in fitted_effects(course.kept, {})[1] if each.axes[0].source in curved]
    for effect in effects:  # The classes' curves add up to 0. A flat one leaves the linear model a line.
        curves = effect.values[: max(1, len(effect.values) - 1)] if effect.values.any() else [_line(effect)]
        encoding = _with_curves(encoding, effect, curves)
    return replace(problem, encoding=encoding, table=_drawn(problem, encoding)), effects


def with_room_to_bend(encoding: Any, effects: Sequence[Effect]) -> FormulaEncoding:
    """With further slow waves beside each curve, as many as its degrees of freedom.

    The other coefficients' errors must allow for these, since the curve's shape was fitted too.
    """
    for effect in effects:
        (axis,), root = effect.axes, np.sqrt(effect.shares)
        position = encoding.number_positions[axis.column]
        own = [each.values for each in encoding.recipes if each.term == encoding.term_of(position)]
        rank = np.cumsum(effect.shares) - effect.shares / 2
        is_gap, wanted = (
            np.arange(axis.nodes) == axis.nodes - 1,
            round(effect.freedom / len(effect.values)) - 1,
        )
        line = _line(effect)
        waves = [is_gap, line, *(np.cos(np.pi * k * rank) for k in range(2, wanted + 3))]
        kept = [np.ones(axis.nodes), *own]
        for wave in waves:
            rest = wave - np.linalg.lstsq((kept * root).T, wave * root)[0] @ kept
            if len(kept) <= len(own) + wanted and (
                size := np.linalg.norm(rest * root)
            ) > 1e-3 * np.linalg.norm(wave * root):
                # Other terms may hold the line too. Left whole, it repeats them, and the curve does not.
                kept.append(line / np.linalg.norm(line * root) if wave is line else rest / size)
        encoding = _with_curves(encoding, effect, kept[1:])
    return encoding


def _line(effect: Effect) -> np.ndarray:
    knots, shares = effect.axes[0].knots, effect.shares[:-1]
    return np.append(knots - np.average(knots, weights=shares), 0.0)


def _with_curves(encoding: Any, effect: Effect, curves: Any) -> FormulaEncoding:
    """The first curve takes the term's place. Any that are new follow all other columns."""
    (axis,), names, recipes = effect.axes, list(encoding.names), list(encoding.recipes)
    position = encoding.number_positions[axis.column]
    old, known = recipes[position], sum(each.term == recipes[position].term for each in recipes)
    made = [
        Curve(old.term, old.columns, old.quantities, axis.knots.tolist(), [*map(float, each)])
        for each in curves
    ]
    recipes[position] = made[0]
    names += [f"{old.term}[{at + 1}]" for at in range(known, len(made))]
    return replace(encoding, names=names, recipes=recipes + made[known:])


def _drawn(problem: Problem, encoding: FormulaEncoding) -> Any:
    """The problem's rows, as `encoding` would give them."""
    table, before = problem.table, problem.encoding
    if not isinstance(table, Block):
        return replace(table, encoder=replace(table.encoder, encoding=encoding))
    numbers = np.empty((len(table), len(encoding.number_positions)))
    for at, position in enumerate(encoding.number_positions):
        if isinstance(recipe := encoding.recipes[position], Curve):
            numbers[:, at] = recipe.at(
                table.dense[:, before.number_positions.index(before.names.index(recipe.term))]
            )
        else:
            numbers[:, at] = table.dense[:, at]
    return replace(table, numbers=numbers)
