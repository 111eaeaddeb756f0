"""How far a linear model's coefficients could be off: their variances, from the curvature at the fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.engines.engine import Engine, add_up
from downslope.models.linear.curvature import WEAK
from downslope.models.linear.design import Design, pieces
from downslope.models.linear.gram import Partition
from downslope.models.linear.measure import Effort, Measure
from downslope.models.linear.model import LinearModel
from downslope.models.linear.surface import Surface
from downslope.models.linear.units import Units
from downslope.models.losses import HUBER_CORNER, Loss
from downslope.tables.block import Block

MOST_COEFFICIENTS = 6000  # Whose whole curvature is inverted. The levels of the largest category are extra.
COMPILE_FROM = 3_000_000


@dataclass(frozen=True)
class Variances:
    """`of` is shaped like the model's table, with NaN where there is none. `freedom` is None for a normal."""

    of: np.ndarray
    repeated: np.ndarray
    freedom: float | None = None
    refusal: str | None = None


def variances(
    model: LinearModel, engine: Engine, moving: np.ndarray, robust: bool, repeats: bool
) -> Variances:
    """For the `moving` coefficients that have no penalty. `repeats` reads a weight as that many rows."""
    found = Variances(np.full(model.table.shape, np.nan), np.zeros(len(moving), bool))
    surface, params = _surface(model, engine, moving)
    loss, units, shown = model.loss, surface.units, model.names.columns
    partition = Partition.whole(units)
    if len(partition.core) * loss.outputs > MOST_COEFFICIENTS:
        return replace(found, refusal=f"not worked out past {MOST_COEFFICIENTS:,} coefficients")
    coef, robust = units.design_coef(params), robust or loss.has_scale
    rows, weight, pearson = add_up(engine.map(partial(_residuals, units.design, loss, coef)))
    surface = replace(surface, loss=_bent_for_inference(loss, robust), total_weight=weight)
    measure = Measure(surface, partition, Effort(engine), params)
    measure.factorise(None)
    basis = None if measure.least_share() > WEAK else measure.find_basis(np.full(len(partition.core), 1e-12))
    if basis is not None or loss.outputs > 1:
        measure = replace(
            measure, effort=Effort(engine, loss.outputs > 1), weak=basis.weak if basis else None
        )
        measure.factorise(basis)
    rank = len(units.chosen) - (basis.null.shape[1] if basis else 0)
    if basis is not None:
        found.repeated[:] = np.isin(shown, partition.core[basis.repeated()])
    cases = weight if repeats else rows
    if cases <= rank and (robust or loss.has_dispersion):
        return replace(found, refusal="no rows are left over to estimate the error")
    wanted = np.flatnonzero(moving & ~model.penalised & ~found.repeated)
    for output in range(loss.outputs):
        for some in np.array_split(wanted, 1 + len(wanted) * units.size // 2_000_000):
            contrasts = [_contrast(units, output, column) for column in shown[some]]
            steps = np.array([measure.divide(contrast) for contrast in contrasts]) * loss.shown / weight
            if robust and len(some):
                reach = np.array([units.design_step(step) for step in steps])
                work = partial(_sandwich, units.design, loss, coef, reach, repeats)
                found.of[output, some] = add_up(engine.map(work))[0]
            else:
                found.of[output, some] = [
                    contrast @ step for contrast, step in zip(contrasts, steps, strict=True)
                ]
    is_squared = loss.name == "squared"
    if robust:
        found.of[:] *= cases / (cases - rank) if is_squared else 1.0
    elif loss.has_dispersion:
        found.of[:] *= pearson / (cases - rank)
    return replace(found, freedom=cases - rank if is_squared and not robust else None)


def _surface(model: LinearModel, engine: Engine, moving: np.ndarray) -> tuple[Surface, np.ndarray]:
    """The surface that the model was fitted on, as far as its file tells, and the vector at the fit."""
    names, width = model.names, model.names.width
    free, mean, scale = names.spread_out(moving), names.spread_out(model.mean), names.spread_out(model.scale)
    scale[scale == 0] = 1.0
    unit = 1.0 if model.options.get("standardize", True) else scale
    ridge = model.alpha * names.spread_out(model.penalised) / unit**2
    dense = next(iter(engine.map(_dense_numbers)))
    centre = np.where((np.arange(width) > 0) & (np.arange(width) <= dense) & free[0], mean, 0.0)
    middle = centre[1 : 1 + dense]
    gappy = names.gappy if dense else names.gappy[:0]
    compiled = engine.cells * model.loss.outputs >= COMPILE_FROM
    design = Design(middle, mean[1 : 1 + dense] - middle, gappy, width - 1 - dense - len(gappy), compiled)
    coef = model.design_table()
    units = Units(design, names, model.loss.outputs, free, centre, scale, np.where(free, 0.0, coef))
    spans = zip(names.bases(mean), names.categories.values(), strict=True)
    units = replace(units, loose_bases=tuple((base, span) for base, span in spans if free[base]))
    coef[:, 0] += coef @ centre
    params = (coef * scale)[:, free].ravel()
    return Surface(engine, model.loss, units, ridge[free], 1.0, 0.0, 0.0), params


def _dense_numbers(block: Block) -> int:
    return block.dense.shape[1]


def _contrast(units: Units, output: int, column: int) -> np.ndarray:
    """How one of the user's coefficients changes with the vector."""
    row = np.zeros((units.outputs, len(units.free)))
    if column == 0:
        row[output] = -units.centre
        row[output, [base for base, _ in units.loose_bases]] = 1.0
    row[output, column] = 1.0
    return (row / units.scale)[:, units.free].ravel()


def _bent_for_inference(loss: Loss, robust: bool) -> Loss:
    """Plain errors use the curvature that the model expects, and robust ones the curvature that was seen."""
    if loss.has_scale:
        return replace(loss, row=None, curvature=_huber_curvature)  # type: ignore[arg-type]
    return (
        replace(loss, curvature=_expected_curvature)
        if loss.has_dispersion and loss.link == "log" and not robust
        else loss
    )


def _expected_curvature(raw: Any, target: Any, power: float) -> Any:
    return np.exp((2 - power) * raw)


def _huber_curvature(raw: Any, target: Any, scale: float) -> Any:
    return np.maximum(np.abs(raw - target) <= HUBER_CORNER * scale, 1e-9) / scale


def _residuals(design: Design, loss: Loss, coef: np.ndarray, block: Block) -> tuple[int, float, float]:
    """The rows, their weight, and Pearson's sum of squared residuals over their variance."""
    pearson = 0.0
    for piece in pieces(block) if loss.has_dispersion else ():
        mean = loss.mean(design.raw(piece, design.dense_columns(piece), coef))
        pearson += piece.weights @ (
            (piece.target - mean) ** 2 / (mean**loss.shape if loss.link == "log" else 1)
        )
    return len(block), block.weights.sum(), pearson


def _sandwich(
    design: Design, loss: Loss, coef: np.ndarray, reach: np.ndarray, repeats: bool, block: Block
) -> tuple[np.ndarray]:
    """The rows' summed squared influence on each coefficient; `reach` is (coefficients, outputs, width)."""
    total = np.zeros(len(reach))
    for piece in pieces(block, least=512):
        columns = design.dense_columns(piece)
        tilt = loss.on_rows(design.raw(piece, columns, coef), piece.target)[1]
        influence = sum(
            tilt[k] * design.raw(piece, columns, np.ascontiguousarray(reach[:, k]), offset=False)
            for k in range(loss.outputs)
        )
        total += np.square(influence) @ (piece.weights if repeats else piece.weights**2)
    return (total,)
