"""A fitted ensemble of nets."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from downslope.descent.point import Layout
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.model import Arrays, Model
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Architecture, Weights
from downslope.models.net.passes import Batch, forward, with_ramps
from downslope.models.net.scaling import Scaler
from downslope.models.net.shortcut import Shortcut
from downslope.models.net.units import Units
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding

# Numbers in one layer of one piece of rows, over all members. Larger pieces fall out of the cache.
PIECE_NUMBERS = 130_000
THREADED_PIECES = 16  # Fewer are done before threads would have started.
# A net up to this size predicts in float64, which costs it little, and spares its users float32's round-off.
SMALL_WEIGHTS = 50_000


@dataclass(eq=False, kw_only=True)
class NetModel(Model):
    """The weights are `run.point.params`. The raw prediction is the mean of the members'."""

    kind = "net"

    architecture: Architecture
    scaler: Scaler
    units: Units

    def at(self, flat_params: np.ndarray) -> Self:
        """The same model with other weights, such as those of a point in `run.history.points`."""
        params: Any = np.asarray(flat_params, np.float32)
        if params.shape != self.run.point.params.shape:
            raise InputError(
                f"This net has {self.run.point.params.size:,} weights, not shape {params.shape}."
            )
        return replace(self, run=replace(self.run, point=replace(self.run.point, params=params)))

    def raw(self, block: Block) -> np.ndarray:
        outputs = np.empty((self.loss.outputs, len(block)))

        def fill(piece: Block) -> None:
            first = piece.first_row - block.first_row
            outputs[:, first : first + len(piece)] = self._summed_outputs(piece).T

        pieces = list(block.pieces(self._piece_rows))
        if len(pieces) < THREADED_PIECES:
            list(map(fill, pieces))
        else:
            with Threads(self.options.get("n_jobs")) as threads:
                list(threads.map(fill, pieces))
        outputs *= self.units.scale / self.architecture.members
        outputs += self.units.centre if block.offset is None else self.units.centre + block.offset
        return outputs.clip(-700.0, 700.0) if self.loss.link == "log" else outputs

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        saved = {"architecture": asdict(self.architecture), "units": asdict(self.units)}
        return saved, {f"scaler.{name}": array for name, array in self.scaler.arrays().items()}

    @classmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        architecture = Architecture(
            **saved["architecture"] | {"widths": tuple(saved["architecture"]["widths"])}
        )
        own = {
            name.removeprefix("scaler."): array
            for name, array in arrays.items()
            if name.startswith("scaler.")
        }
        return {
            "architecture": architecture,
            "scaler": Scaler(**own),
            "units": Units(**saved["units"]),
        }, architecture

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _summed_outputs(self, piece: Block) -> np.ndarray:
        scaler = self.scaler
        rows = scaler.scale(piece, self.encoding)
        sparse = [] if rows.sparse is None else [rows.sparse.to_scipy()] * self.architecture.members
        weights, activation = self._weights, ACTIVATIONS[self.architecture.activation]
        if len(piece) == 1 and self._shortcut:
            inputs, matrix = self._shortcut.inputs_and_matrix(rows.numbers[0])
            weights = Weights(weights.embeddings, [matrix, *weights.matrices[1:]], weights.biases)
        else:
            numbers = rows.numbers.astype(weights.embeddings.dtype, copy=False)
            inputs = with_ramps(np, numbers, scaler.ramp_sources, scaler.ramps)
        values, _ = forward(np, weights, activation, Batch(inputs, rows.codes[None], sparse))
        return np.add.reduce(values[-1])

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        scaler, matrix = self.scaler, self._weights.matrices[0]
        is_worth_it = matrix.size > SMALL_WEIGHTS and scaler.inputs > 4 * scaler.numbers
        return Shortcut.of(scaler, matrix) if is_worth_it else None

    @cached_property
    def _piece_rows(self) -> int:
        return max(64, PIECE_NUMBERS // (self.architecture.members * max(self.architecture.widths[1:])))

    @cached_property
    def _weights(self) -> Weights:
        """A level that the fit never saw gets the mean of its column's embeddings."""
        params = self.run.point.params.reshape(self.architecture.members, -1)
        weights = self.architecture.split(params.astype(float) if params.size <= SMALL_WEIGHTS else params)
        embeddings, starts = weights.embeddings.copy(), self.encoding.slot_starts
        for start, end in pairwise(starts):
            seen, unseen = (
                np.unique(self.scaler.level_slots[start : end - 1]),
                self.scaler.level_slots[end - 1],
            )
            embeddings[:, unseen] = self.scaler.shares[seen] @ embeddings[:, seen]
        return replace(weights, embeddings=embeddings)
