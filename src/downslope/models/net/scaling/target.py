"""Standardising the target for a net, and the way back to the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.losses.quantile import weighted_quantiles
from downslope.models.net.scaling.inputs import Rows
from downslope.tables.block import Block

LARGEST_SPAN = 1e140


@dataclass(frozen=True)
class TargetScale:
    """The user's raw prediction is `centre + scale * output + offset`.

    Under a log link the target is divided by `size`, which is its mean if the loss allows, and `centre`
    includes the log of that. For classes, `scale` is the calibration factor on the logits.
    """

    centre: float = 0.0
    scale: float = 1.0
    size: float = 1.0

    def attach(self, rows: Rows, block: Block, loss: Loss, mean_weight: float) -> Rows:
        """`rows` with the target, weight and offset of `block`, in the net's units."""
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        if loss.link.adds:
            target, offset = (block.target - offset - self.centre) / self.scale, np.zeros(len(block))
        else:
            target, offset = block.target / self.size, offset + (self.centre - np.log(self.size))
        return replace(rows, target=target, weight=block.weights / mean_weight, offset=offset)

    def loss_factor(self, loss: Loss) -> float:
        """From half the deviance in the net's units to the loss that users see."""
        return loss.shown * (self.scale if loss.link.adds else self.size) ** (loss.degree or 0)


def learn_target_scale(sample: Block, loss: Loss, totals: np.ndarray, is_whole: bool) -> TargetScale:
    """`totals` are of the whole table, since a sample may miss a rare event."""
    weights, offset = sample.weights, np.zeros(len(sample)) if sample.offset is None else sample.offset
    if loss.has_classes:
        return TargetScale(centre=-float(np.average(offset, weights=weights)))
    if loss.link.multiplies:
        size = float(totals[1] / totals[0]) or 1.0
        exposure = offset.max() + np.log(np.average(np.exp(offset - offset.max()), weights=weights))
        return TargetScale(centre=float(np.log(size) - exposure), size=1.0 if loss.degree is None else size)
    target = sample.target - offset
    median = float(np.median(target))
    span = float(np.abs(target - median).max())
    if span > LARGEST_SPAN:
        raise InputError(f"The target spans {span:.3g}, so its squared errors overflow. Use larger units.")
    if loss.degree is None:  # In other units this would be another loss.
        return TargetScale(median)
    if span == 0:
        return TargetScale(median, (1e-12 if is_whole else 1.0) * (abs(median) or 1.0))
    if loss.has_corner:  # The net starts from the best constant, in units that wild targets do not swell.
        usual = float(np.median(np.abs(target - median)) or np.abs(target - median).mean())
        return TargetScale(float(weighted_quantiles(target, weights, loss.shape)), 1.5 * usual)
    if loss.has_scale and (usual := float(np.median(np.abs(target - median)))):
        return TargetScale(median, 1.5 * usual)
    shares = (target - median) / span  # Squares of a tiny target would vanish.
    mean = float(np.average(shares, weights=weights))
    deviation = float(np.sqrt(np.average((shares - mean) ** 2, weights=weights)))
    return TargetScale(median + mean * span, deviation * span)
