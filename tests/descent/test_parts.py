"""The small parts of a descent, each against its plain form."""

import io

import numpy as np
import pytest

from downslope import minimize
from downslope.descent.blackbox.hessians import Frame, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.objective import Terrain, measure_noise
from downslope.descent.blackbox.quadratic import Model
from downslope.descent.curvature import measure_bowl
from downslope.descent.history import NUMBERS_KEPT, History
from downslope.descent.line_search import search_line
from downslope.descent.point import Point
from downslope.descent.quasi_newton import LbfgsMemory
from downslope.functions.shapes import read_start


def quadratic(r, size):
    """A matrix, and the objective with that curvature whose bottom is 0, at ones."""
    root = r.normal(size=(3 * size, size))
    matrix = root.T @ root
    return matrix, lambda p: Point(p, (p - 1) @ matrix @ (p - 1) / 2, matrix @ (p - 1))


@pytest.mark.parametrize("steps", [0, 2, 4, 11])
def test_step_memory_is_bfgs_on_the_latest_steps(steps, r):
    _, objective = quadratic(r, 7)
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


@pytest.mark.parametrize("length", [1e-6, 1, 1e6])
def test_a_line_search_ends_lower_and_flatter(length, r):
    here = (objective := quadratic(r, 3)[1])(np.zeros(3))
    there = search_line(objective, here, -here.slope, length)
    assert there.loss < here.loss
    assert abs(there.slope @ here.slope) <= 0.9 * here.slope @ here.slope


@pytest.mark.parametrize("size", [3, 200])
def test_a_bowl_knows_its_sharpness_and_its_bottom(size, r):
    matrix, objective = quadratic(r, size)
    here = objective(r.normal(size=size))
    bowl = measure_bowl(objective, here, here, None)
    assert bowl.sharpest == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=0.01)
    assert bowl.remaining == pytest.approx(here.loss, rel=1e-3)
    assert not bowl.is_bottom(here, here)


@pytest.mark.parametrize("survey", [by_losses, by_slopes, by_residuals])
def test_every_survey_measures_the_same_bowl_in_a_turned_frame(survey, r):
    matrix, objective = quadratic(r, 4)
    root = np.linalg.cholesky(matrix / 2).T
    terrain = Terrain(lambda p: objective(p).loss, exact=objective, residuals=lambda p: root @ (p - 1))
    here, probes = objective(r.normal(size=4)), 0.3 * r.normal(size=(4, 4))
    slope, measured = survey(terrain, here.params, here.loss, Frame(probes, np.linalg.inv(probes)))
    assert slope == pytest.approx(here.slope)
    assert measured == pytest.approx(matrix, abs=1e-5)


@pytest.mark.parametrize("radius", [1e-3, 0.5, 1e3])
def test_a_trusted_step_keeps_its_radius_and_its_promise(radius, r):
    matrix, objective = quadratic(r, 5)
    here, units = objective(np.zeros(5)), r.uniform(0.1, 10, 5)
    step, length, fall = Model.of(here.slope, matrix, units).step(radius)
    assert length == pytest.approx(np.linalg.norm(step / units))
    assert length <= 1.1 * radius
    assert fall == pytest.approx(here.loss - objective(step).loss)


def test_noise_is_told_from_a_steep_trend(r):
    terrain = Terrain(lambda p: 1e3 * p[0] ** 2 + 1e-5 * r.normal())
    assert 1e-5 < measure_noise(terrain, np.ones(1), 1e3, np.full(1, 1e-3)) < 1e-4


def test_a_history_keeps_every_loss_and_a_bounded_path():
    layout, start = read_start(np.zeros(5000))
    history = History(layout)
    for epoch in range(500):
        history.add(Point(start + epoch, epoch, start))
    assert history.loss == list(range(500))
    assert len(history.points) * len(start) <= NUMBERS_KEPT + len(start)
    assert (history.params[0][0], history.params[-1][0]) == (0, 499)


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


@pytest.mark.parametrize("wanted", [None, True])
def test_a_closed_error_stream_gets_no_progress_bar(monkeypatch, wanted):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr("sys.stderr", closed)
    assert minimize(lambda x: (x - 3) ** 2, 0.0, progress=wanted).converged
