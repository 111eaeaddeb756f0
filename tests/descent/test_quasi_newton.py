"""BFGS and L-BFGS against the textbook's formulas."""

from functools import partial

import numpy as np
import pytest

from downslope.descent.quasi_newton import LbfgsMemory, bfgs_update


@pytest.mark.parametrize("steps", [0, 2, 4, 11])
def test_step_memory_is_bfgs_on_the_latest_steps(steps, quadratic, r):
    _, objective = quadratic(7)
    points, memory = [objective(r.normal(size=7)) for _ in range(steps + 1)], LbfgsMemory(4)
    inverse = np.diag(guess := r.uniform(1, 2, 7))
    for at in range(steps):
        memory.remember(points[at], points[at + 1])
        if at >= steps - 4:
            step, change = points[at + 1].params - points[at].params, points[at + 1].slope - points[at].slope
            turn = np.eye(7) - np.outer(step, change) / (step @ change)
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
    slope = r.normal(size=7)
    assert memory.direction(slope, lambda each: each * guess) == pytest.approx(-inverse @ slope)


def test_a_coarse_memory_of_long_vectors_agrees_with_a_fine_one(r):
    weights, memories = r.uniform(1, 9, 70_001), (LbfgsMemory(6), LbfgsMemory(6, coarse=True))
    for step in r.normal(size=(8, len(weights))):
        for memory in memories:
            memory.add(step, weights * step, float(step @ (weights * step)))
    slope = r.normal(size=len(weights))
    fine, coarse = (memory.direction(slope, lambda each: each / 5) for memory in memories)
    assert np.abs(coarse - fine).max() < 1e-5
    # The newest change of slope must lead back along the newest step.
    assert np.abs(memories[0].direction(weights * step, lambda each: each / 5) + step).max() < 1e-9


@pytest.mark.parametrize("inverse", [False, True])
def test_the_dense_update_of_a_hessian_or_its_inverse(inverse, quadratic, r):
    hessian, step = quadratic(5)[0], r.normal(size=5)
    change = quadratic(5)[0] @ step
    turn = np.eye(5) - np.outer(step, change) / (step @ change)
    wanted = turn @ np.linalg.inv(hessian) @ turn.T + np.outer(step, step) / (step @ change)
    matrix = np.linalg.inv(hessian) if inverse else hessian
    assert not bfgs_update(matrix, step, -change, 0.0, inverse=inverse)
    assert not bfgs_update(matrix, step, change, 1e3, 1e4, inverse=inverse)
    assert bfgs_update(matrix, step, change, 0.0, inverse=inverse)
    assert matrix == pytest.approx(wanted if inverse else np.linalg.inv(wanted))


def test_a_rescaled_guess_needs_no_size(quadratic, r):
    objective, memory = quadratic(6)[1], LbfgsMemory(4)
    memory.remember(objective(r.normal(size=6)), here := objective(r.normal(size=6)))
    small, large = (memory.direction(here.slope, partial(np.multiply, by), True) for by in (1e-9, 1e9))
    assert small == pytest.approx(large)


def test_a_memory_that_leads_uphill_is_forgotten():
    memory, slope = LbfgsMemory(4), np.array([0.0, 1.0])
    memory.add(np.array([1.0, 0.0]), np.array([1.0, 0.0]), 1.0)
    assert memory.direction(slope, np.negative).tolist() == [0, 1]
    assert not len(memory)
