"""Dividing a slope by a measured curvature, and the directions in which the columns leave none to measure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.descent.point import Vector

# A column whose variance the others explain to all but this share is measured again with more care.
WEAK = 1e-9
SINGLE_WEAK = 1e-4  # The same, for a measure in float32.
VANISHED = 1e-40  # Of the largest curvature. A column with less lies only in rows that are certain.
SCIPY_WIDTH = 200  # From this width on, SciPy's triangular inverse is worth its import.


@dataclass(frozen=True, eq=False)
class Basis:
    """Directions in the core, as columns, for a table whose columns nearly or exactly depend on each other.

    Forming a curvature squares the columns, which loses any direction thinner than 1e-8. So the `weak`
    directions are multiplied out row by row, and join the core as columns of their own. Along the `null`
    ones the predictions do not change at all, and the descent leaves them out.
    """

    strong: np.ndarray
    weak: np.ndarray
    null: np.ndarray

    @classmethod
    def suspect(cls, matrix: np.ndarray, own_bend: np.ndarray) -> Self:
        """Split a curvature's directions by whether it can resolve them.

        `own_bend` is its diagonal before a tail was eliminated.
        """
        size = _sizes(own_bend)
        bends, directions = np.linalg.eigh(matrix / size / size[:, None])
        directions, is_strong = directions / size[:, None], bends > 10 * WEAK
        strong = directions[:, is_strong] / np.sqrt(bends[is_strong])
        return cls(strong, directions[:, ~is_strong], directions[:, :0])

    def settle(self, matrix: np.ndarray, own_bend: np.ndarray, round_off: np.ndarray) -> "Basis":
        """Tell null from weak, given the curvature with the weak columns added.

        `round_off` is the noise in each column of the core, as a share of its size.
        """
        core = len(self.strong)
        overlap = self.strong.T @ matrix[:core, core:]
        bends, turn = np.linalg.eigh(matrix[core:, core:] - overlap.T @ overlap)
        directions = (self.weak - self.strong @ overlap) @ turn
        noise = (round_off * _sizes(own_bend[:core])) @ np.abs(directions)
        floor = noise**2 + 1e-12 * own_bend[core:] @ turn**2 + 1e-14 * bends.max(initial=0.0)
        is_real = bends > floor
        weak = directions[:, is_real] / np.sqrt(bends[is_real])
        return Basis(self.strong, weak, directions[:, ~is_real])

    def root(self, matrix: np.ndarray, outputs: int, first: int) -> np.ndarray:
        """Like `inverse_root`, for a curvature over the core and the weak columns of `outputs` classes.

        Of all the steps that change the predictions alike, it gives the shortest in the entries from `first`
        on (those but the intercept), so a column given twice shares its effect evenly.
        """
        (core, strong), weak = self.strong.shape, self.weak.shape[1]
        turn = np.zeros((core + weak, strong + weak))
        turn[:core, :strong], turn[core:, strong:] = self.strong, np.eye(weak)
        back = np.hstack([self.strong, self.weak])
        if self.null.size:
            back -= self.null @ np.linalg.lstsq(self.null[first:], back[first:])[0]
        if outputs > 1:
            turn, back = np.kron(np.eye(outputs), turn), np.kron(np.eye(outputs), back)
        return back @ inverse_root(turn.T @ matrix @ turn)


@dataclass(frozen=True, eq=False)
class SchurBlocks:
    """The curvature of one output's tail and rest, which wraps around that of its core.

    `core`, `tail` and `rest` are positions in the output's vector. `lean` is how each of the tail's levels
    leans on the core's columns, and `mean` how each of the rest leans on the intercept.
    """

    core: np.ndarray
    tail: np.ndarray
    rest: np.ndarray
    tail_bend: np.ndarray
    lean: np.ndarray
    rest_bend: np.ndarray
    mean: np.ndarray

    def divide(self, root: np.ndarray, slope: Vector) -> Vector:
        """The tail is eliminated exactly (a Schur complement); the rest is only centred and scaled."""
        step, tail = np.empty(len(slope)), slope[self.tail]
        core = root @ ((slope[self.core] - tail @ self.lean) @ root)
        step[self.core], step[self.tail] = core, tail / self.tail_bend - self.lean @ core
        step[self.rest] = rest = (slope[self.rest] - self.mean * slope[0]) / self.rest_bend
        step[0] -= self.mean @ rest
        return step


def inverse_root(matrix: np.ndarray, by_scipy: bool = False) -> np.ndarray:
    """R with R @ R.T the inverse of `matrix`, whose diagonal is raised if round-off made it singular."""
    padding, by_scipy = 1e-14, len(matrix) >= (1 if by_scipy else SCIPY_WIDTH)
    while True:
        try:
            return _root_by_scipy(matrix) if by_scipy else np.linalg.inv(np.linalg.cholesky(matrix).T)
        except np.linalg.LinAlgError:
            if padding > 1e3:
                return np.diag(1 / _sizes(matrix.diagonal()))
            matrix, padding = matrix + np.diag(padding * _sizes(matrix.diagonal()) ** 2), padding * 30


def _root_by_scipy(matrix: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import dpotrf, dtrtri

    from downslope.engines.threads import notice_new_libraries

    notice_new_libraries()
    lower, failed = dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError
    return dtrtri(lower, lower=True, overwrite_c=True)[0].T


def with_classes_alike(matrix: np.ndarray, classes: int) -> np.ndarray:
    """The direction in which all classes move alike has no curvature; it is given an average one."""
    blocks = matrix.reshape(classes, -1, classes, len(matrix) // classes)
    return (blocks + blocks.trace(axis1=0, axis2=2)[:, None] / classes**2).reshape(matrix.shape)


def least_share(own_bend: np.ndarray, root: np.ndarray) -> float:
    """The least share of any column's variance that the others leave unexplained."""
    return (
        0.0 if has_vanished(own_bend).any() else 1 / (np.square(root).sum(axis=1) * own_bend).max(initial=1.0)
    )


def has_vanished(diagonal: np.ndarray) -> np.ndarray:
    return ~(diagonal > VANISHED * diagonal.max(initial=0.0))


def _sizes(diagonal: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(has_vanished(diagonal), 1.0, diagonal))
