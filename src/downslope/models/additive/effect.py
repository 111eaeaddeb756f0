"""A fitted term, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from downslope.models.additive.axes import Axis
from downslope.tables.calendar import Clock

_ARRAYS = ("values", "errors", "shares")


@dataclass(frozen=True, eq=False)
class Effect:
    """`values` and their standard `errors` are (outputs, nodes), where a pair's last axis varies fastest.

    `shares` are the nodes' shares of the fitted rows, and `freedom` the effective degrees of freedom.
    """

    axes: tuple[Axis, ...]
    values: np.ndarray
    errors: np.ndarray
    shares: np.ndarray
    freedom: float

    def at(self, positions: Sequence[np.ndarray], table: np.ndarray | None = None) -> np.ndarray:
        """The values (outputs, rows), or another `table`, interpolated at a position along each axis."""
        grid = (self.values if table is None else table).reshape(-1, *(axis.nodes for axis in self.axes))
        sides = [
            ((each.astype(np.intp), 1 - each % 1), (np.ceil(each).astype(np.intp), each % 1))
            for each in positions
        ]
        corners = (zip(*corner, strict=True) for corner in product(*sides))
        return np.sum([grid[:, *nodes] * np.prod(shares, axis=0) for nodes, shares in corners], axis=0)


def effects_to_parts(effects: Sequence[Effect]) -> tuple[list[Any], dict[str, np.ndarray]]:
    """For the model file."""
    saved = [
        {
            "axes": [[*axis.source, axis.knots.tolist(), *map(list, axis.clock or ())] for axis in each.axes],
            "freedom": each.freedom,
        }
        for each in effects
    ]
    return saved, {
        f"effect.{at}.{name}": getattr(each, name) for at, each in enumerate(effects) for name in _ARRAYS
    }


def effects_from_parts(saved: list[Any], arrays: dict[str, np.ndarray]) -> list[Effect]:
    known: dict[Any, Axis] = {}  # Effects that shared an axis do so again, which saves locating rows twice.

    def axis(kind: str, column: int, knots: list[float], *zone: list[float]) -> Axis:
        clock = Clock(*map(tuple, zone)) if zone else None
        return known.setdefault((kind, column, *knots), Axis(kind, column, np.array(knots), clock))

    return [
        Effect(
            tuple(axis(*parts) for parts in each["axes"]),
            freedom=each["freedom"],
            **{name: arrays[f"effect.{at}.{name}"] for name in _ARRAYS},
        )
        for at, each in enumerate(saved)
    ]
