"""From coefficients to what users see: a table of values for each term, with standard errors.

Each pair is *purified* (Lengerich, Tan, Chang, Hooker and Caruana, 2020): whatever its columns' own curves
can draw, over the fitted rows, is moved into them. That changes no prediction.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from downslope.engines.engine import add_up
from downslope.models.additive.axes import Axis, Source
from downslope.models.additive.effect import Effect
from downslope.models.additive.grid import Grid
from downslope.models.additive.iteration import Iteration
from downslope.tables.block import Block

# For the bands, each component keeps this prior variance, in squared standard errors. A curve that was
# shrunk flat or straight is not known to be so.
DOUBT = 2.0


def fitted_effects(fit: Iteration, signs: Mapping[Source, float]) -> tuple[np.ndarray, list[Effect]]:
    """The intercept (outputs,), and each other term with a mean of 0 over the rows."""
    design, grid = fit.design, fit.design.grid
    freedom = [float(fit.freedom[span].sum()) for span in design.spans]
    doubt = [
        DOUBT * fit.squared_error * term.spectra.sum(axis=0) * (len(term.axes) == 1) for term in design.terms
    ]
    fit.approximate(np.maximum(fit.variance, np.concatenate(doubt)), moved=0.01)
    draws = [_draws(fit, at) for at in range(len(design.terms))]
    independent = [_independent_variance(fit, at) for at in range(len(design.terms))]
    pairs = [at for at, axes in enumerate(grid.terms) if len(axes) == 2]
    shares = add_up(fit.engine.map(fit.passes.weights))[0] / fit.weight
    grams = add_up(fit.engine.map(partial(_grams, grid, pairs))) if pairs else ()
    own = {axes[0].source: at for at, axes in enumerate(grid.terms) if len(axes) == 1}
    for at, gram in zip(pairs, grams, strict=True):
        whole = _size(draws[at], gram)
        margins = _purify(draws[at], grid.terms[at], gram)
        moved = freedom[at] * (1 - _size(draws[at], gram) / whole) if whole else 0.0
        freedom[at] -= moved
        for axis, margin in zip(grid.terms[at], margins, strict=True):
            main = own[axis.source]
            draws[main] = _refined(margin, axis, grid.terms[main][0], draws[main])
            freedom[main] += moved / 2
    intercept, effects = np.zeros(fit.loss.outputs), []
    for at, (axes, nodes) in enumerate(zip(grid.terms, grid.spans, strict=True)):
        mean = shares[nodes] @ draws[at]
        centred, intercept = draws[at] - mean[:, None], intercept + mean[:, 0]
        values = centred[..., 0].copy()
        if len(axes) == 1 and not shares[nodes][-1]:  # A gap or a level that the fit never saw.
            values[:, -1] = 0.0
        if len(axes) == 1 and (
            sign := signs.get(axes[0].source)
        ):  # Round-off may leave a step the wrong way.
            values[:, :-1] = sign * np.maximum.accumulate(sign * values[:, :-1], axis=1)
        if axes:
            errors = np.sqrt(np.square(centred[..., 1:]).sum(axis=2) + independent[at])
            effects.append(Effect(axes, values, errors, shares[nodes], freedom[at]))
    return intercept, effects


def _draws(fit: Iteration, at: int) -> np.ndarray:
    """(outputs, nodes, 1 + joint): the values, and then a root of their covariance. Linear maps suit both."""
    term, span, posterior = fit.design.terms[at], fit.design.spans[at], fit.posterior
    if term.basis is None:
        return fit.coef[:, span, None]
    rows = np.flatnonzero((span.start <= posterior.joint) & (posterior.joint < span.stop))
    root = term.basis[:, posterior.joint[rows] - span.start] @ np.array(
        [each[rows] for each in posterior.roots]
    )
    return np.concatenate([(fit.coef[:, span] @ term.basis.T)[..., None], root], axis=2)


def _independent_variance(fit: Iteration, at: int) -> np.ndarray:
    term, span = fit.design.terms[at], fit.design.spans[at]
    own = fit.posterior.own[:, span] * ~np.isin(np.arange(span.start, span.stop), fit.posterior.joint)
    return own if term.basis is None else own @ np.square(term.basis).T


def _grams(grid: Grid, pairs: list[int], block: Block) -> tuple[np.ndarray, ...]:
    positions, weights = grid.kept_positions(block), np.ascontiguousarray(block.weights)
    return tuple(grid.histogram(positions, weights, at, at) for at in pairs)


def _size(draws: np.ndarray, gram: np.ndarray) -> float:
    """A pair's mean square over the rows. Its degrees of freedom are shared out in proportion to that."""
    return float(np.vdot(draws[..., 0] @ gram, draws[..., 0]))


def _purify(draws: np.ndarray, axes: tuple[Axis, ...], gram: np.ndarray) -> list[np.ndarray]:
    """Take from a pair, in place, the two curves that fit it best, and return them."""
    down, across = (axis.nodes for axis in axes)
    margins = np.hstack([np.repeat(np.eye(down), across, axis=0), np.tile(np.eye(across), (down, 1))])
    weighted = margins.T @ gram
    curves = np.linalg.pinv(weighted @ margins, 1e-10, hermitian=True) @ weighted @ draws
    first, second = np.split(curves, [down], axis=1)
    table = draws.reshape(len(draws), down, across, -1)
    table -= first[:, :, None]
    table -= second[:, None]
    return [first, second]


def _refined(margin: np.ndarray, coarse: Axis, fine: Axis, draws: np.ndarray) -> np.ndarray:
    """`draws` plus a curve along a coarser axis. A large category's have no root, and get none."""
    knots = fine.knots.astype(int) if fine.is_level else fine.knots
    position = np.append(coarse.locate(knots), coarse.nodes - 1)
    low, along, margin = position.astype(int), (position % 1)[:, None], margin[..., : draws.shape[2]]
    return draws + (1 - along) * margin[:, low] + along * margin[:, np.ceil(position).astype(int)]
