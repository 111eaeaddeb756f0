"""The state of an ensemble in training, and the interface that each back end implements."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from downslope.engines.threads import Threads
from downslope.models.losses import Loss
from downslope.models.net.architecture import Architecture
from downslope.models.net.backends.plan import MASK_STARTS, plan_steps
from downslope.models.net.recipe import Recipe
from downslope.models.net.scaling.inputs import Rows, Scaler
from downslope.tables.devices import to_host

# Weights times rows that a member takes in one call, about half a second. Ctrl-C is heard between calls.
WORK_A_CALL = 5_000_000_000
# Among few numeric columns it is rare that one is only noise. So the lasso has its full strength only from
# this many on. With none it has this share on levels and bins, and does not act on the numbers themselves.
MANY_NUMBERS, LEAST_LASSO_SHARE = 200, 0.65
# The vectors: the weights, their slopes, Adam's two moments, and the moving average of the weights.
PARAMS, SLOPE, MEAN, SQUARE, AVERAGE = range(5)


class Trainer(ABC):
    """The weights and the optimiser's state, which can be stepped on any number of blocks of rows.

    `vectors` is (5, members, size), and may be padded on the last axis. `loss` has its scale in the net's
    units. Row indices come as (members, count), since each member has rows and an order of its own. Methods
    that return *sums* give two weighted sums over rows and members: of the losses, and of their squared
    slopes. `lasso_shares` and `ridges` have an entry for each row of the first layer: the embeddings, and
    then the inputs.
    """

    def __init__(
        self, architecture: Architecture, scaler: Scaler, loss: Loss, recipe: Recipe, start: np.ndarray
    ) -> None:
        self.architecture, self.scaler, self.loss, self.recipe = architecture, scaler, loss, recipe
        pool = np.random.default_rng(0).random(
            MASK_STARTS + max(architecture.widths) if recipe.dropout else 0
        )
        self.masks = ((pool >= recipe.dropout) / (1 - recipe.dropout)).astype(np.float32)
        self._reset_penalties()
        self.start_from(start)

    def __copy__(self) -> Self:
        """A trainer that shares these vectors, until its `start_from` gives it its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def result(self) -> int:
        """Which of the vectors to predict with: the averaged weights, if they are kept."""
        return AVERAGE if self.recipe.averaging else PARAMS

    def flat(self, vector: int) -> np.ndarray:
        """A copy of one of the vectors, with one member after another."""
        return to_host(self.vectors[vector, :, : self.architecture.size]).flatten()

    def start_from(self, params: np.ndarray) -> None:
        """Take these weights, and reset the optimiser's state."""
        vectors = np.zeros((AVERAGE + 1, self.architecture.members, self.architecture.size), params.dtype)
        vectors[PARAMS] = vectors[AVERAGE] = params.reshape(vectors.shape[1:])
        self.steps, self.vectors = 0, self._place(vectors)

    def widen(self, scaler: Scaler) -> None:
        """Make room for the further slots of `scaler`, which start at zero."""
        end, vectors = self.architecture.starts[1], to_host(self.vectors)[..., : self.architecture.size]
        self.scaler, self.architecture = scaler, replace(self.architecture, slots=scaler.slots)
        self._reset_penalties()
        room = np.zeros((*vectors.shape[:2], self.architecture.starts[1] - end), vectors.dtype)
        self.vectors = self._place(np.concatenate([vectors[..., :end], room, vectors[..., end:]], axis=2))

    def learn(
        self, table: Any, orders: np.ndarray, shares: np.ndarray, lasso: float, threads: Threads
    ) -> np.ndarray:
        """Take a step on each batch of `orders`. `shares` is the rate's factor at each. Returns the sums."""
        plan, size = plan_steps(self.recipe, self.steps, shares, lasso), self.recipe.batch_size
        self.steps += len(plan)
        stride = max(1, WORK_A_CALL // (size * self.architecture.dense_size))
        sums = np.zeros(2)
        for at in range(0, len(plan), stride):
            sums += self._learn(
                table, orders[:, at * size : (at + stride) * size], plan[at : at + stride], threads
            )
        return sums

    def _reset_penalties(self) -> None:
        scaler, rows = self.scaler, self.scaler.slots + self.scaler.inputs
        crowding, self.ridges = scaler.numbers / MANY_NUMBERS, np.zeros(rows, np.float32)
        self.lasso_shares = np.full(rows, min(1, LEAST_LASSO_SHARE + crowding), np.float32)
        self.lasso_shares[len(scaler.shares) : scaler.slots] = 1  # The columns of a wide sparse matrix.
        self.lasso_shares[scaler.slots : scaler.slots + scaler.numbers] = min(1, crowding)

    @abstractmethod
    def hold(self, rows: Rows) -> Any:
        """`rows` as the table that the other methods take."""

    @abstractmethod
    def predict(self, table: Any, indices: np.ndarray, threads: Threads) -> np.ndarray:
        """The outputs (members, count, outputs) of `result`."""

    @abstractmethod
    def measure(self, table: Any, indices: np.ndarray, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """At `result`: the sums, and the slope of each member's mean loss, as one flat vector."""

    @abstractmethod
    def _learn(self, table: Any, orders: np.ndarray, plan: np.ndarray, threads: Threads) -> np.ndarray: ...

    @abstractmethod
    def _place(self, vectors: np.ndarray) -> Any:
        """`vectors`, where this kind of training keeps its arrays."""
