"""The CPU back end, which hands its work to the compiled `kernel`."""

from typing import Any

import numpy as np

from downslope.descent.first_order.rules import RULES
from downslope.engines.threads import Threads
from downslope.models.jit.buffers import aligned
from downslope.models.net.backends.trainer import PARAMS, SLOPE, Trainer
from downslope.models.net.kernel import launch
from downslope.models.net.kernel.output_gradient import row_loss_address
from downslope.models.net.kernel.state import Net, Table
from downslope.models.net.scaling.inputs import Rows


class CompiledTrainer(Trainer):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled vectors start anywhere in a cache line, and may be a read-only map of a file."""
        vars(self).update(state, vectors=self._place(state["vectors"]))

    def hold(self, rows: Rows) -> Table:
        return launch.table_of(rows)

    def predict(self, table: Any, indices: np.ndarray, threads: Threads) -> np.ndarray:
        return launch.predict(self._net(), table, self.vectors[self.result], indices, threads)

    def measure(self, table: Any, indices: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        vectors = self.vectors
        sums = launch.backpropagate(self._net(), table, vectors[self.result], vectors, indices, threads)
        slope = self.flat(SLOPE)
        vectors[SLOPE, :, : self.architecture.starts[1]] = 0  # The kernel adds to the embeddings' slopes.
        return sums, slope

    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray:
        vectors, size = self.vectors, self.recipe.batch_size
        return launch.backpropagate(self._net(), table, vectors[PARAMS], vectors, orders, threads, plan, size)

    def _place(self, vectors: np.ndarray) -> np.ndarray:
        kinds, members, size = vectors.shape
        placed = aligned(kinds * members, size, np.float32).reshape(kinds, members, -1)
        placed[..., :size] = vectors
        return placed

    def _net(self) -> Net:
        """With copies, since Numba would compile anew for a read-only array."""
        return launch.net_of(self.architecture, self.scaler)._replace(
            masks=self.masks.copy(),
            lasso_shares=self.lasso_shares.copy(),
            ridges=self.ridges.copy(),
            row_loss=row_loss_address(self.loss),
            loss_factor=float(self.loss.shown),
            rule_kind=list(RULES).index(self.recipe.rule),
            shape=float(self.loss.shape),
            square_memory=self.recipe.square_memory,
        )
