"""Which rows each member learns from, and which it is judged on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from downslope.models.losses import Loss
from downslope.models.net.recipe import Recipe
from downslope.models.net.scaling.inputs import Rows
from downslope.models.splits import rotated_hold_outs


@dataclass(frozen=True)
class Fold:
    """Each member's `indices` (members, count) into `rows`.

    `table` is the same rows in the form that the trainer holds. `is_shared` says that all members have the
    same indices.
    """

    rows: Rows
    table: Any
    indices: np.ndarray
    is_shared: bool = False

    @property
    def sizes(self) -> list[int]:
        return [self.indices.shape[1]]

    def folds(self) -> list["Fold"]:
        return [self]

    @cached_property
    def weight(self) -> float:
        return float(self.rows.weight[self.indices].sum())

    def constant(self, loss: Loss) -> float:
        """What the sum of the losses lacks of half the deviance."""
        return float((self.rows.weight * loss.constant(self.rows.target))[self.indices].sum())


class Folds(Protocol):
    """The rows of one epoch, in folds that each fit in memory: one `Fold`, or the `Shards` of a file."""

    @property
    def sizes(self) -> list[int]: ...

    def folds(self) -> Iterable[Fold]: ...


def hold_out(
    every: Fold, recipe: Recipe, random: np.random.Generator, groups: np.ndarray | None
) -> tuple[Fold, Fold | None]:
    """Each member holds out a stretch of its own from one shuffled order, so the ensemble sees every row."""
    if not recipe.held_out:
        return every, None
    trained, held_out = rotated_hold_outs(len(every.rows), recipe.held_out, recipe.members, random, groups)
    return Fold(every.rows, every.table, trained), Fold(every.rows, every.table, held_out)
