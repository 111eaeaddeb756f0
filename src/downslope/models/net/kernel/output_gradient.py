"""The loss of a batch, and its slope by each raw prediction."""

from typing import Any

from downslope.models.losses import amounts, classes, numbers
from downslope.models.net.kernel.state import TINY_SLOPE, Member, Net, Table

ROW_LOSSES = (
    numbers.squared,
    numbers.huber,
    amounts.poisson,
    amounts.gamma,
    amounts.tweedie,
    classes.logistic,
)


def output_deltas(net: Net, table: Table, member: Member, rows: Any, sums: Any) -> None:
    """Leave the slope of the batch's mean loss by each raw prediction in the last row of `derivatives`."""
    layers = len(net.widths) - 1
    outputs = net.widths[layers]
    raw, delta = member.values[layers], member.derivatives[layers]
    loss_sum = squares = 0.0
    for i in range(len(rows)):
        target, weight = table.target[rows[i]], table.weight[rows[i]]
        part = weight / len(rows)
        if outputs > 1:
            slopes = delta[i * outputs : (i + 1) * outputs]
            loss_sum += weight * classes.softmax(raw[i * outputs : (i + 1) * outputs], target, slopes)
            for k in range(outputs):
                slopes[k] = part * slopes[k] if abs(slopes[k]) > TINY_SLOPE else 0.0
        else:
            loss, slope = _row_loss(net.loss_kind, raw[i] + table.offset[rows[i]], target, net.shape)
            loss_sum, squares = loss_sum + weight * loss, squares + weight * slope * slope
            shown = 2.0 if net.loss_kind == 0 else 1.0  # The squared loss is descended as the plain MSE.
            delta[i] = 0.0 if abs(slope) < TINY_SLOPE else part * slope * shown
    sums[0] += loss_sum
    sums[1] += squares


def _row_loss(kind: int, raw: Any, target: Any, shape: Any) -> tuple[Any, Any]:
    if kind == 0:
        return numbers.squared(raw, target, shape)
    if kind == 1:
        return numbers.huber(raw, target, shape)
    if kind == 2:
        return amounts.poisson(raw, target, shape)
    if kind == 3:
        return amounts.gamma(raw, target, shape)
    if kind == 4:
        return amounts.tweedie(raw, target, shape)
    return classes.logistic(raw, target, shape)
