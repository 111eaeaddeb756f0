"""Backpropagation as array code. Every array's first axis is the member, so all members step at once.

`xp` is the array module, NumPy or CuPy. `kernel` does the same in compiled loops, and is tested against this.
"""

from dataclasses import dataclass
from typing import Any

from downslope.models.net.activations import Activation
from downslope.models.net.architecture import Weights


@dataclass(frozen=True)
class Batch:
    """`inputs` is (members, rows, inputs) and `codes` (members, rows, categories); a first axis of length 1
    serves all members. `sparse` is a SciPy matrix (rows, slots) for each member, or empty."""

    inputs: Any
    codes: Any
    sparse: list[Any]


def with_ramps(xp: Any, numbers: Any, sources: Any, ramps: Any) -> Any:
    """All the dense inputs: `numbers`, and then their ramps (see `Scaler`)."""
    if not len(sources):
        return numbers
    heights = numbers.take(sources, axis=-1)
    heights -= ramps[0]
    heights *= ramps[1]
    xp.minimum(xp.maximum(heights, 0, out=heights), 1, out=heights)
    heights -= ramps[2]
    heights *= ramps[3]
    return xp.concatenate([numbers, heights], axis=-1)


def forward(
    xp: Any, weights: Weights, activation: Activation, batch: Batch, masks: list[Any] | None = None
) -> tuple[list[Any], list[Any]]:
    """Each layer's values, from the inputs to the raw predictions, and each hidden layer's slopes.

    `masks` is None for a prediction, which needs no slopes. With dropout it has one for each hidden layer.
    """
    values, gates = [batch.inputs], []
    for layer, (matrix, bias) in enumerate(zip(weights.matrices, weights.biases, strict=True)):
        sums = values[-1] @ matrix
        sums += bias
        if layer == 0:
            _add_embeddings(xp, sums, weights.embeddings, batch)
        if layer < len(weights.matrices) - 1:
            sums, gate = activation(sums, masks is not None)
            if masks:
                sums, gate = sums * masks[layer], gate * masks[layer]
            gates.append(gate)
        values.append(sums)
    return values, gates


def backward(
    xp: Any, weights: Weights, batch: Batch, values: list[Any], gates: list[Any], blame: Any, slopes: Weights
) -> None:
    """Fill `slopes`, given `blame` (members, rows, outputs): the loss's slope by each raw prediction."""
    for layer in reversed(range(len(weights.matrices))):
        slopes.matrices[layer][...] = values[layer].swapaxes(1, 2) @ blame
        slopes.biases[layer][...] = blame.sum(axis=1, keepdims=True)
        if layer:
            blame = (blame @ weights.matrices[layer].swapaxes(1, 2)) * gates[layer - 1]
    if slopes.embeddings.size:
        slopes.embeddings[...] = 0
        xp.add.at(slopes.embeddings, (_members(xp, blame), batch.codes), blame[:, :, None])
    for member, matrix in enumerate(batch.sparse):
        slopes.embeddings[member] += matrix.T @ blame[member]


def _add_embeddings(xp: Any, sums: Any, embeddings: Any, batch: Batch) -> None:
    if batch.codes.size:
        sums += embeddings[_members(xp, sums), batch.codes].sum(axis=2)
    for member, matrix in enumerate(batch.sparse):
        sums[member] += matrix @ embeddings[member]


def _members(xp: Any, array: Any) -> Any:
    return xp.arange(len(array))[:, None, None]
