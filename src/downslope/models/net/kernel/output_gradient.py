"""The loss of a batch, and its gradient by the net's outputs, from which backpropagation starts.

A loss's row function is compiled by itself and called through its address. So any `Loss` trains a net, and
the large kernel, which takes seconds to compile, is the same for all of them.
"""

from typing import Any

from numba import types

from downslope.models.jit.compiling import address_of
from downslope.models.jit.vector_ir import intrinsic
from downslope.models.losses import Loss
from downslope.models.losses.classes import softmax
from downslope.models.net.kernel.state import TINY_SLOPE, Member, Net, Table

_ROW_SIGNATURE = types.UniTuple(types.float64, 2)(types.float64, types.float64, types.float64)


def row_loss_address(loss: Loss) -> int:
    """For `Net.row_loss`. A net with several outputs uses softmax, and needs none."""
    return address_of(loss.row, _ROW_SIGNATURE) if loss.outputs == 1 else 0


def output_deltas(net: Net, table: Table, member: Member, rows: Any, sums: Any) -> None:
    """Leave the slope of the batch's mean loss by each raw prediction in the last row of `derivatives`.

    The weighted sums of the rows' losses and of their squared slopes are added to `sums`.
    """
    layers = len(net.widths) - 1
    outputs = net.widths[layers]
    raw, delta = member.values[layers], member.derivatives[layers]
    loss_sum = squares = 0.0
    for i in range(len(rows)):
        target, weight = table.target[rows[i]], table.weight[rows[i]]
        part = net.loss_factor * weight / len(rows)
        if outputs > 1:
            slopes = delta[i * outputs : (i + 1) * outputs]
            loss_sum += weight * softmax(raw[i * outputs : (i + 1) * outputs], target, slopes)
            for k in range(outputs):
                slopes[k] = part * slopes[k] if abs(slopes[k]) > TINY_SLOPE else 0.0
        else:
            loss, slope = _call_row_loss(net.row_loss, raw[i] + table.offset[rows[i]], target, net.shape)
            loss_sum, squares = loss_sum + weight * loss, squares + weight * slope * slope
            delta[i] = 0.0 if abs(slope) < TINY_SLOPE else part * slope
    sums[0] += loss_sum
    sums[1] += squares


@intrinsic
def _call_row_loss(_: Any, address: Any, raw: Any, target: Any, shape: Any) -> Any:
    result, arguments = _ROW_SIGNATURE.return_type, _ROW_SIGNATURE.args

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(values[0], convention.get_function_type(result, arguments).as_pointer())
        # The status is ignored: arithmetic under NumPy's error model raises nothing.
        return convention.call_function(builder, function, result, arguments, values[1:])[1]

    return result(types.intp, *arguments), build
