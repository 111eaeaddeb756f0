"""Orthonormal polynomials of a column, as R's `poly` gives them, from one pass over a table in parts.

Each part is summed up by its Gauss quadrature (Golub and Welsch, 1969): k + 1 weighted points on which every
polynomial up to degree 2k + 1 has the same sum as on its rows. So the parts' points together stand for all
rows, and no power of x is ever added up, which would lose the digits of, say, a date.
"""

import numpy as np

from downslope.arithmetic import Call, Expression

SPENT = 1e-10  # Of the column's spread. A smaller remainder means that its different values are used up.


def quadrature(values: np.ndarray, degree: int) -> np.ndarray:
    """The points and their weights, as two rows."""
    if not len(values):
        return np.empty((2, 0))
    centre, jacobi = _lanczos(values, np.ones(len(values)), degree + 1)
    points, vectors = np.linalg.eigh(jacobi)
    return np.array([centre + points, len(values) * vectors[0] ** 2])


def polynomials(x: Expression, points: np.ndarray, degree: int) -> list[Expression]:
    """Those from degree 1 up, each as a product over its roots. Fewer if `x` has too few different values."""
    if not points.size:
        return []
    centre, jacobi = _lanczos(points[0], points[1], degree + 1)
    found = []
    for order in range(1, len(jacobi)):
        steps: list = [float(points[1].sum() ** -0.5)]
        roots = centre + np.linalg.eigvalsh(jacobi[:order, :order])
        for root, norm in zip(roots.tolist(), np.diag(jacobi, -1).tolist(), strict=False):
            steps += [*x.steps, root, Call("-", 2), norm, Call("/", 2), Call("*", 2)]
        found.append(Expression(tuple(steps)))
    return found


def _lanczos(points: np.ndarray, weights: np.ndarray, size: int) -> tuple[float, np.ndarray]:
    """A centre, and the lower half of the Jacobi matrix of the points' distances from it."""
    centre = float(points[0] + np.average(points - points[0], weights=weights))
    points, basis, jacobi = points - centre, np.empty((size, len(points))), np.zeros((size + 1, size))
    basis[0] = np.sqrt(weights / weights.sum())
    for order in range(size):
        rest, known = points * basis[order], basis[: order + 1]
        jacobi[order, order] = rest @ basis[order]
        for _ in range(2):  # Twice keeps the basis orthogonal to round-off.
            rest -= (known @ rest) @ known
        jacobi[order + 1, order] = norm = np.linalg.norm(rest)
        if order + 1 == size or norm <= SPENT * jacobi[1, 0] + 4 * np.spacing(abs(centre)):
            break
        basis[order + 1] = rest / norm
    return centre, jacobi[: order + 1, : order + 1]
