"""How many degrees of freedom a linear fit used up, which makes its residuals smaller than new errors."""

from typing import Any

import numpy as np

from downslope.models.losses import Loss
from downslope.tables.block import Block

MOST_CELLS = 6_000_000  # Of a design whose singular values are worth finding.


def used_freedom(model: Any, sample: Block, raw: np.ndarray) -> float:
    """The trace of the hat matrix. A lasso's zeros do not count (Zou, Hastie and Tibshirani, 2007).

    Under a ridge it needs the design's spectrum. If `sample` lacks some of the rows, the columns are taken to
    be uncorrelated, and the trace is the fixed point of Dobriban and Wager (2018).
    """
    layout, rows, options = model.layout, model.run.settings["rows"], model.options
    lasso = options.get("l1_ratio") or 0.0
    is_active = model.free & ~(model.penalised & (model.table[0] == 0))
    shrunk, ridge = is_active & model.penalised, model.alpha * (1 - lasso)
    if not (ridge and shrunk.any()):
        return float(is_active.sum())
    loose = float((is_active & ~shrunk).sum())
    curvature = sample.weights / sample.weights.sum() * _curvature(model.loss, raw[0], sample.target)
    if not 0 < curvature.sum() < np.inf:
        return float(is_active.sum())
    unit = (model.scale if options.get("standardize", True) else np.ones(len(shrunk)))[shrunk]
    columns, mean = layout.shown[shrunk], model.mean[shrunk]
    if len(sample) == rows and rows * layout.width <= MOST_CELLS:
        design = np.nan_to_num(_design(layout, sample)[:, columns] - mean) / unit
        design -= np.average(design, 0, curvature)
        design *= np.sqrt(curvature)[:, None]
        spectrum = np.linalg.eigvalsh(design.T @ design if rows > len(columns) else design @ design.T).clip(0)
        return loose + float(np.sum(spectrum / (spectrum + ridge)))
    variances = np.where(layout.is_indicator[columns], mean * (1 - mean), model.scale[shrunk] ** 2)
    spectrum, low, high = curvature.sum() * variances / unit**2, 0.0, float(rows)
    for _ in range(30):
        used = (low + high) / 2
        is_more = loose + np.sum(spectrum / (spectrum + ridge / (1 - used / rows))) > used
        low, high = (used, high) if is_more else (low, used)
    return low


def _curvature(loss: Loss, raw: np.ndarray, target: np.ndarray) -> Any:
    """At a corner it is the errors' density, here that of normal ones at their middle."""
    if loss.has_corner:
        return 1 / (np.pi * np.abs(target - raw).mean())
    return loss.curvature(raw, target, loss.shape)


def _design(layout: Any, block: Block) -> np.ndarray:
    cells = np.hstack([block.dense, block.sparse.to_dense()])
    return layout.joined(np.ones((len(block), 1)), cells, np.isnan(cells[:, layout.flags.flagged]))
