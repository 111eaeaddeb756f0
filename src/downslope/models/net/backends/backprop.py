"""Backpropagation as array code. Every array's first axis is the member, so all members step at once.

`xp` is the array module, NumPy or CuPy. `kernel` does the same in compiled loops, and is tested against this.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from downslope.models.net.architecture import Weights


@dataclass(frozen=True)
class Batch:
    """`inputs` is (members, rows, inputs), or (rows, inputs) for all members alike.

    `embeddings[levels]` is (members, rows, categories, width); with no category, `levels` is None. `sparse`
    has a SciPy matrix (rows, slots) for each member, and `masks` dropout's factors for each hidden layer.
    `added` is anything else that goes into the first layer's sums.
    """

    inputs: Any
    levels: tuple[Any, Any] | None
    sparse: Sequence[Any] = ()
    masks: Sequence[Any] = ()
    added: Any = None


def with_bins(xp: Any, numbers: Any, sources: Any, bins: Any) -> Any:
    """All the dense inputs: `numbers`, and then their piecewise-linear encoding (see `Scaler`)."""
    if not len(sources):
        return numbers
    heights = numbers.take(sources, axis=-1)
    heights -= bins[0]
    heights *= bins[1]
    xp.minimum(xp.maximum(heights, 0, out=heights), 1, out=heights)
    heights -= bins[2]
    heights *= bins[3]
    return xp.concatenate([numbers, heights], axis=-1)


def forward(
    weights: Weights, activate: Callable[[Any], tuple[Any, Any]], batch: Batch
) -> tuple[list[Any], list[Any]]:
    """Each layer's values, from the inputs to the raw predictions; and each hidden layer's derivatives."""
    values, derivatives = [batch.inputs], []
    for layer, (matrix, bias) in enumerate(zip(weights.matrices, weights.biases, strict=True)):
        sums = values[-1] @ matrix
        sums += bias
        if layer == 0:
            _add_embeddings(sums, weights.embeddings, batch)
        if layer < len(weights.matrices) - 1:
            sums, derivative = activate(sums)
            if batch.masks:
                sums, derivative = sums * batch.masks[layer], derivative * batch.masks[layer]
            derivatives.append(derivative)
        values.append(sums)
    return values, derivatives


def backward(
    xp: Any,
    weights: Weights,
    batch: Batch,
    values: list[Any],
    derivatives: list[Any],
    delta: Any,
    slopes: Weights,
) -> None:
    """Fill `slopes`, given `delta` (members, rows, outputs): the loss's slope by each raw prediction."""
    for layer in reversed(range(len(weights.matrices))):
        xp.matmul(values[layer].swapaxes(1, 2), delta, out=slopes.matrices[layer])
        delta.sum(axis=1, keepdims=True, out=slopes.biases[layer])
        if layer:
            delta = (delta @ weights.matrices[layer].swapaxes(1, 2)) * derivatives[layer - 1]
    if slopes.embeddings.size:
        slopes.embeddings[...] = 0
    if batch.levels:
        xp.add.at(slopes.embeddings, batch.levels, delta[:, :, None])
    for member, matrix in enumerate(batch.sparse):
        slopes.embeddings[member] += matrix.T @ delta[member]


def _add_embeddings(sums: Any, embeddings: Any, batch: Batch) -> None:
    if batch.added is not None:
        sums += batch.added
    if batch.levels:
        sums += embeddings[batch.levels].sum(axis=2)
    for member, matrix in enumerate(batch.sparse):
        sums[member] += matrix @ embeddings[member]
