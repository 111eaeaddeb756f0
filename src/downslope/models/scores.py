"""How good predictions are."""

import numpy as np

from downslope.models.losses import Loss
from downslope.models.model import likeliest


def scores(loss: Loss, raw: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> dict[str, float]:
    """Weighted scores of `raw` (outputs, rows). One that has no meaning on these rows is NaN."""
    if weight is not None and not weight.all():
        raw, target, weight = raw[:, weight > 0], target[weight > 0], weight[weight > 0]

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weight))

    if loss.has_classes:
        found = {"log_loss": mean(loss.on_rows(raw, target)[0]), "accuracy": mean(likeliest(raw) == target)}
        return found if loss.outputs > 1 else found | {"auc": auc(raw[0], target, weight)}
    error = loss.mean(raw) - target
    square, spread = mean(error**2), mean((target - mean(target)) ** 2)
    found = {"rmse": square**0.5, "mae": mean(np.abs(error)), "r2": 1 - square / spread if spread else np.nan}
    if loss.link.multiplies:
        found["deviance"] = 2 * mean(loss.on_rows(raw, target)[0] + loss.constant(target))
    return found


def auc(logit: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> float:
    """The chance that a positive row outranks a negative one; a tie counts half."""
    weight = np.ones(len(target)) if weight is None else weight
    ranks = np.unique(logit, return_inverse=True)[1]
    positive, negative = np.bincount(ranks, weight * target), np.bincount(ranks, weight * (1 - target))
    pairs = positive.sum() * negative.sum()
    return float((positive * (np.cumsum(negative) - negative / 2)).sum() / pairs) if pairs else np.nan
