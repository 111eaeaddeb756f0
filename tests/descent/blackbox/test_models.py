"""The trust region's parts, each against its plain form."""

import numpy as np
import pytest

from downslope.descent.blackbox.hessians import Stencil, by_losses, by_residuals, by_slopes
from downslope.descent.blackbox.objective import BlackBox, measure_noise
from downslope.descent.blackbox.quadratic import Quadratic


@pytest.mark.parametrize("method", [by_losses, by_slopes, by_residuals])
def test_every_method_measures_the_same_hessian_along_turned_probes(method, quadratic, r):
    matrix, objective = quadratic(4)
    root = np.linalg.cholesky(matrix / 2).T
    box = BlackBox(lambda p: objective(p).loss, exact=objective, residuals=lambda p: root @ (p - 1))
    here, probes = objective(r.normal(size=4)), 0.3 * r.normal(size=(4, 4))
    slope, measured = method(box, here.params, here.loss, Stencil(probes, np.linalg.inv(probes)))
    assert slope == pytest.approx(here.slope)
    assert measured == pytest.approx(matrix, abs=1e-5)


@pytest.mark.parametrize("radius", [1e-3, 0.5, 1e3])
def test_a_trusted_step_keeps_its_radius_and_its_prediction(radius, quadratic, r):
    matrix, objective = quadratic(5)
    here, units = objective(np.zeros(5)), r.uniform(0.1, 10, 5)
    step, length, fall = Quadratic.of(here.slope, matrix, units).step(radius)
    assert length == pytest.approx(np.linalg.norm(step / units))
    assert length <= 1.1 * radius
    assert fall == pytest.approx(here.loss - objective(step).loss)


def test_noise_is_told_from_a_steep_trend(r):
    box = BlackBox(lambda p: 1e3 * p[0] ** 2 + 1e-5 * r.normal())
    assert 1e-5 < measure_noise(box, np.ones(1), 1e3, np.full(1, 1e-3)) < 1e-4
