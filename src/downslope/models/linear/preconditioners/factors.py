"""Factors of a Hessian: its Cholesky root, its Schur blocks, and its null and nearly null spaces."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.descent.point import Vector

# A column whose variance the others explain to all but this share is measured again with more care.
WEAK = 1e-9
SINGLE_WEAK = 1e-4  # The same, for a Hessian in float32.
VANISHED = 1e-40  # Of the largest curvature. A column with less lies only in rows that are certain.
SCIPY_WIDTH = 200  # From this width on, SciPy's triangular inverse is worth its import.


@dataclass(frozen=True, eq=False)
class Subspaces:
    """Directions in the full block, as columns, where the table's columns nearly or exactly repeat.

    Forming a Hessian squares the columns, which loses any direction thinner than 1e-8. So the `weak`
    directions are multiplied out row by row, and join the block as columns of their own. Along the `null`
    ones the predictions do not change at all, and the descent leaves them out.
    """

    strong: np.ndarray
    weak: np.ndarray
    null: np.ndarray

    @classmethod
    def suspect(cls, matrix: np.ndarray, own_diagonal: np.ndarray) -> Self:
        """Split a curvature's directions by whether it can resolve them.

        `own_diagonal` is its diagonal before any elimination.
        """
        size = _sizes(own_diagonal)
        curvatures, directions = np.linalg.eigh(matrix / size / size[:, None])
        directions, is_strong = directions / size[:, None], curvatures > 10 * WEAK
        strong = directions[:, is_strong] / np.sqrt(curvatures[is_strong])
        return cls(strong, directions[:, ~is_strong], directions[:, :0])

    def settle(self, matrix: np.ndarray, own_diagonal: np.ndarray, round_off: np.ndarray) -> "Subspaces":
        """Tell null from weak, given the curvature with the weak columns added.

        `round_off` is the noise in each column of the block, as a share of its size.
        """
        full = len(self.strong)
        overlap = self.strong.T @ matrix[:full, full:]
        curvatures, turn = np.linalg.eigh(matrix[full:, full:] - overlap.T @ overlap)
        directions = (self.weak - self.strong @ overlap) @ turn
        noise = (round_off * _sizes(own_diagonal[:full])) @ np.abs(directions)
        floor = noise**2 + 1e-12 * own_diagonal[full:] @ turn**2 + 1e-14 * curvatures.max(initial=0.0)
        is_real = curvatures > floor
        weak = directions[:, is_real] / np.sqrt(curvatures[is_real])
        return Subspaces(self.strong, weak, directions[:, ~is_real])

    def root(self, matrix: np.ndarray, outputs: int, first: int) -> np.ndarray:
        """Like `inverse_root`, for a Hessian over the full and the weak columns of `outputs` classes.

        Of all the steps that change the predictions alike, it gives the shortest in the entries from `first`
        on (those but the intercept), so a column given twice shares its effect evenly.
        """
        (full, strong), weak = self.strong.shape, self.weak.shape[1]
        turn = np.zeros((full + weak, strong + weak))
        turn[:full, :strong], turn[full:, strong:] = self.strong, np.eye(weak)
        back = np.hstack([self.strong, self.weak])
        if self.null.size:
            back -= self.null @ np.linalg.lstsq(self.null[first:], back[first:])[0]
        if outputs > 1:
            turn, back = np.kron(np.eye(outputs), turn), np.kron(np.eye(outputs), back)
        return back @ inverse_root(turn.T @ matrix @ turn)


@dataclass(frozen=True, eq=False)
class SchurBlocks:
    """The eliminated and diagonal blocks of one output's Hessian.

    `full`, `eliminated` and `diagonal` are positions in the output's vector. `coupling` is each level's mean
    of the full columns, and `mean` that of each diagonal column, both weighted by curvature.
    """

    full: np.ndarray
    eliminated: np.ndarray
    diagonal: np.ndarray
    eliminated_curvature: np.ndarray
    coupling: np.ndarray
    diagonal_curvature: np.ndarray
    mean: np.ndarray

    def solve(self, root: np.ndarray, slope: Vector) -> Vector:
        """Block elimination, given the `root` of the inverse Schur complement."""
        step, eliminated = np.empty(len(slope)), slope[self.eliminated]
        full = root @ ((slope[self.full] - eliminated @ self.coupling) @ root)
        step[self.full], step[self.eliminated] = (
            full,
            eliminated / self.eliminated_curvature - self.coupling @ full,
        )
        step[self.diagonal] = diagonal = (
            slope[self.diagonal] - self.mean * slope[0]
        ) / self.diagonal_curvature
        step[0] -= self.mean @ diagonal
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


def with_gauge_fixed(matrix: np.ndarray, classes: int) -> np.ndarray:
    """Moving all classes alike (the *gauge*) has no curvature, so it is given an average one."""
    blocks = matrix.reshape(classes, -1, classes, len(matrix) // classes)
    return (blocks + blocks.trace(axis1=0, axis2=2)[:, None] / classes**2).reshape(matrix.shape)


def least_tolerance(own_diagonal: np.ndarray, root: np.ndarray) -> float:
    """One over the largest variance inflation factor: the least share of a column that is its own."""
    return (
        0.0
        if has_vanished(own_diagonal).any()
        else 1 / (np.square(root).sum(axis=1) * own_diagonal).max(initial=1.0)
    )


def has_vanished(diagonal: np.ndarray) -> np.ndarray:
    return ~(diagonal > VANISHED * diagonal.max(initial=0.0))


def _sizes(diagonal: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(has_vanished(diagonal), 1.0, diagonal))
