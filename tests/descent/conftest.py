import pytest

from downslope.descent.point import Point


@pytest.fixture
def quadratic(r):
    """Makes a matrix of any size, and the objective with that Hessian whose bottom is 0, at ones."""

    def make(size):
        root = r.normal(size=(3 * size, size))
        matrix = root.T @ root
        return matrix, lambda p: Point(p, (p - 1) @ matrix @ (p - 1) / 2, matrix @ (p - 1))

    return make
