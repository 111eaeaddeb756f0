"""Where each weight of an ensemble is in its one flat vector."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from downslope.models.net.scaling.inputs import Scaler

# Factors on the usual initial size of the weights. Larger ones make members differ more, and add noise.
BIN_START, OUTPUT_START, LEVEL_START = 0.2, 0.3, 0.3


@dataclass(frozen=True)
class Weights:
    """Views of a (members, size) array: `embeddings` (members, slots, width), and for each layer its
    `matrices` (members, inputs, outputs) and `biases` (members, 1, outputs)."""

    embeddings: Any
    matrices: list[Any]
    biases: list[Any]


@dataclass(frozen=True)
class Architecture:
    """`widths` runs from the dense inputs through the hidden layers to the outputs.

    Each level or sparse column has one of the `slots`, which is its embedding: a row of weights that is added
    to the first layer's sums, just as a one-hot input would add it. This class is also the `Layout` of a
    net's run.
    """

    widths: tuple[int, ...]
    slots: int
    members: int
    activation: str

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """One member's arrays, in the order in which they are stored."""
        shapes: dict[str, tuple[int, ...]] = {"embeddings": (self.slots, self.widths[1])}
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths), start=1):
            shapes |= {f"weights {layer}": (inputs, outputs), f"biases {layer}": (outputs,)}
        return shapes

    @cached_property
    def starts(self) -> list[int]:
        """Where each of `shapes` starts, and then where they end."""
        return [0, *accumulate(map(math.prod, self.shapes.values()))]

    @property
    def size(self) -> int:
        """The number of weights in one member."""
        return self.starts[-1]

    @property
    def dense_size(self) -> int:
        """The number of a member's weights that every row meets: all but the embeddings."""
        return self.size - self.starts[1]

    def split(self, params: Any) -> Weights:
        embeddings, *layers = self._arrays(params).values()
        return Weights(embeddings, layers[::2], [bias[:, None] for bias in layers[1::2]])

    def shape(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays by name. In an ensemble, the first axis of each is the member."""
        arrays = self._arrays(flat.reshape(self.members, self.size))
        return {name: part if self.members > 1 else part[0] for name, part in arrays.items() if part.size}

    def name(self, position: int) -> str:
        member, within = divmod(position, self.size)
        part = int(np.searchsorted(self.starts, within, side="right")) - 1
        name, shape = list(self.shapes.items())[part]
        place = [member] * (self.members > 1) + [*np.unravel_index(within - self.starts[part], shape)]
        return f"{name}[{', '.join(map(str, place))}]"

    def random_weights(self, scaler: Scaler, bias: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """He or LeCun initialisation, as (members, size), with `bias` at the outputs.

        A rare level's embedding starts at zero, and so stays near the mean effect until there is evidence
        against it.
        """
        params = np.zeros((self.members, self.size), np.float32)
        weights, gain = self.split(params), 2.0 if self.activation in ("relu", "silu") else 1.0
        for matrix in weights.matrices:
            matrix[:] = (random.random(matrix.shape, np.float32) - 0.5) * (12 * gain / matrix.shape[1]) ** 0.5
        weights.matrices[0][:, scaler.numbers :] *= BIN_START
        common = np.flatnonzero(scaler.shares > 0.01)
        weights.embeddings[:, common] = LEVEL_START * random.standard_normal(
            weights.embeddings[:, common].shape
        )
        weights.matrices[-1] *= OUTPUT_START
        weights.biases[-1][:] = bias
        return params

    def _arrays(self, params: Any) -> dict[str, Any]:
        return {
            name: params[:, start:end].reshape(len(params), *shape)
            for (name, shape), (start, end) in zip(self.shapes.items(), pairwise(self.starts), strict=True)
        }
