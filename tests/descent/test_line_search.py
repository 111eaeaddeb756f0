"""The Wolfe conditions, on smooth and cornered losses."""

import numpy as np
import pytest

from downslope.descent.bounds import Bounds
from downslope.descent.line_search import search_line
from downslope.descent.point import Point


@pytest.mark.parametrize("length", [1e-6, 1, 1e6])
def test_a_line_search_ends_lower_and_flatter(length, quadratic):
    here = (objective := quadratic(3)[1])(np.zeros(3))
    there = search_line(objective, here, -here.slope, length)
    assert there.loss < here.loss
    assert abs(there.slope @ here.slope) <= 0.9 * here.slope @ here.slope


@pytest.mark.parametrize("length", [1e-6, 0.7, 1e6])
def test_the_weak_conditions_end_past_a_corner(length):
    def objective(p):
        return Point(p, abs(p[0] - 1), np.sign(p - 1))

    assert (
        1 <= search_line(objective, objective(np.zeros(1)), np.ones(1), length, is_smooth=False).params[0] < 2
    )


def test_a_line_bends_along_the_bounds():
    def objective(p):
        return Point(p, (p - 1) @ (p - 1), 2 * (p - 1))

    bounds = Bounds(np.zeros(2), np.array([0.25, 9]))
    there = search_line(objective, objective(np.zeros(2)), np.ones(2), bounds=bounds)
    assert (there.params.tolist(), there.slope.tolist()) == ([0.25, 1], [-1.5, 0])
