"""Errors for rows in the order of time, whose noise may linger for some lags (Newey and West, 1987).

The meat adds the product of every two rows' influences, with a weight that falls in a straight line from 1 at
no distance to 0 past `lags`. That equals the summed squares of all moving sums of `lags + 1` rows, over their
length, so more lags cost no more time.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.engines.engine import Engine
from downslope.models.linear.inference.leverage import Whitened, Whitener


def newey_west_meat(whitener: Whitener, engine: Engine, lags: int) -> np.ndarray:
    return whitener.add_up(engine, partial(_stretch, lags))[0].meat


@dataclass(frozen=True, eq=False)
class _Stretch:
    """The meat of some consecutive rows, and the influences (rank, rows) of the first and last `lags`."""

    lags: int
    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray

    def __add__(self, later: "_Stretch") -> "_Stretch":
        lags, meat = self.lags, partial(_meat, self.lags)
        across = meat(np.hstack([self.tail, later.head])) - meat(self.tail) - meat(later.head)
        head, tail = np.hstack([self.head, later.head]), np.hstack([self.tail, later.tail])
        return _Stretch(lags, self.meat + later.meat + across, head[:, :lags], _last(tail, lags))


def _stretch(lags: int, piece: Whitened) -> tuple[_Stretch]:
    influence = piece.influence(piece.block.weights)
    return (_Stretch(lags, _meat(lags, influence), influence[:, :lags].copy(), _last(influence, lags)),)


def _last(influence: np.ndarray, rows: int) -> np.ndarray:
    return influence[:, max(0, influence.shape[1] - rows) :].copy()


def _meat(lags: int, influence: np.ndarray) -> np.ndarray:
    totals = np.pad(influence, [(0, 0), (lags + 1, lags)]).cumsum(axis=1)
    moving = totals[:, lags + 1 :] - totals[:, : -lags - 1]
    return moving @ moving.T / (lags + 1)
