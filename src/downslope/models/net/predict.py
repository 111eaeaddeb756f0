"""A fitted ensemble's outputs for new rows: by array code for a few, and otherwise by the compiled kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from downslope.engines.threads import Threads
from downslope.models.jit.buffers import aligned
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.architecture import Architecture, Weights
from downslope.models.net.backends.backprop import Batch, forward
from downslope.models.net.knots import Knots
from downslope.models.net.scaling.inputs import Rows, Scaler
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding

# Numbers in one layer of a piece of rows, and looked up for it, over all members. More leave the cache.
PIECE_NUMBERS, PIECE_LOOKUPS = 130_000, 1_000_000
# The kernel takes a piece a batch at a time. Larger pieces would leave a thread idle, or take much memory.
COMPILED_PIECE_ROWS, COMPILED_PIECE_NUMBERS = 1536, 2_000_000
THREADED_PIECES = 16  # Fewer are done before threads would have started.
# A net up to this size predicts in float64, which costs it little, and spares its users float32's round-off.
SMALL_WEIGHTS = 50_000


@dataclass(eq=False)
class Predictor:
    """Built once for a model and then cached. `fitted` is the flat vector of all members' weights."""

    architecture: Architecture
    scaler: Scaler
    encoding: Encoding
    fitted: np.ndarray

    def summed_outputs(self, block: Block, is_compiled: bool, n_jobs: int | None) -> np.ndarray:
        """The sum over the members, as float64 (outputs, rows)."""
        architecture = self.architecture
        outputs = np.empty((architecture.widths[-1], len(block)))
        by_members: Callable[[Rows], np.ndarray] = (
            partial(self._by_kernel, self._net) if is_compiled else self._by_arrays
        )

        def fill(piece: Block) -> None:
            first, rows = piece.first_row - block.first_row, self.scaler.scale(piece, self.encoding)
            outputs[:, first : first + len(piece)] = np.add.reduce(by_members(rows)).T

        pieces = list(block.pieces(self._compiled_piece_rows if is_compiled else self._piece_rows))
        if is_compiled or len(pieces) >= THREADED_PIECES:
            with Threads(n_jobs) as threads:
                list(threads.map(fill, pieces))
        else:
            list(map(fill, pieces))
        return outputs

    def _by_kernel(self, net: Any, rows: Rows) -> np.ndarray:
        from downslope.models.net.kernel import launch

        every = np.arange(len(rows))[None]
        return launch.predict(net, launch.table_of(rows), self._params, every, Threads(1))

    def _by_arrays(self, rows: Rows) -> np.ndarray:
        weights, knots, activation = (
            self._without_bins,
            self._knots,
            ACTIVATIONS[self.architecture.activation],
        )
        numbers = rows.numbers.astype(weights.embeddings.dtype, copy=False)
        levels = (slice(None), rows.codes) if rows.codes.size else None
        sparse = () if rows.sparse is None else [rows.sparse.to_scipy()] * self.architecture.members
        added = knots.added(numbers) if len(knots.columns) else None
        return forward(weights, activation, Batch(numbers, levels, sparse, added=added))[0][-1]

    @cached_property
    def _net(self) -> Any:
        """This loads the kernel's BLAS, which must be done before the threads hold that to one each."""
        from downslope.models.net.kernel import launch

        sums = self._knots.sums.reshape(self.architecture.members, -1)
        placed = aligned(*sums.shape, np.float32)
        placed[:, : sums.shape[1]] = sums
        return launch.net_of(self.architecture, self.scaler)._replace(knot_sums=placed)

    @cached_property
    def _knots(self) -> Knots:
        return Knots.of(self.scaler, self.weights.matrices[0][:, self.scaler.numbers :])

    @cached_property
    def _without_bins(self) -> Weights:
        first, *others = self.weights.matrices
        return replace(self.weights, matrices=[first[:, : self.scaler.numbers], *others])

    @cached_property
    def _piece_rows(self) -> int:
        members, widths = self.architecture.members, self.architecture.widths
        looked_up = 2 * len(self._knots.columns) * widths[1] * members
        return max(8, min(PIECE_NUMBERS // (members * max(widths[1:])), PIECE_LOOKUPS // max(1, looked_up)))

    @property
    def _compiled_piece_rows(self) -> int:
        return min(COMPILED_PIECE_ROWS, 64 + COMPILED_PIECE_NUMBERS // self.scaler.numbers)

    @cached_property
    def weights(self) -> Weights:
        if self.fitted.size > SMALL_WEIGHTS:
            return self.architecture.split(self._params)
        return self._with_unseen_levels(self.fitted.reshape(self.architecture.members, -1).astype(float))

    @cached_property
    def _params(self) -> np.ndarray:
        members, size = self.architecture.members, self.architecture.size
        params = aligned(members, size, np.float32)
        params[:, :size] = self.fitted.reshape(members, size)
        self._with_unseen_levels(params)
        return params

    def _with_unseen_levels(self, params: np.ndarray) -> Weights:
        """Give a level that the fit never saw the mean of its column's embeddings, in place."""
        weights, slots = self.architecture.split(params), self.scaler.level_slots
        for start, end in pairwise(self.encoding.slot_starts):
            seen = np.unique(slots[start : end - 1])
            weights.embeddings[:, slots[end - 1]] = self.scaler.shares[seen] @ weights.embeddings[:, seen]
        return weights
