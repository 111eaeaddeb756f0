"""Masked, complex and broadcast residuals."""

import numpy as np
import pytest

from downslope import DescentWarning, InputError, minimize

TIME = np.linspace(0, 4, 30)
LEVEL = 10 * np.exp(-0.3 * TIME) + np.random.default_rng(0).normal(0, 0.1, 30)
KEPT = np.arange(30) % 5 > 0


def decay(p, time=TIME):
    return p[0] * np.exp(-p[1] * time)


@pytest.mark.parametrize("hidden", [-999, np.nan])
@pytest.mark.parametrize(
    "form", [lambda f, y: f - y, lambda f, y: y - f, lambda f, y: [(f - y)[:9], (f - y)[9:]]]
)
def test_masked_readings_are_left_out(form, hidden):
    level = np.ma.array(np.where(KEPT, LEVEL, hidden), mask=~KEPT)
    run = minimize(lambda p: form(decay(p), level), [5, 1], residuals=True)
    plain = minimize(lambda p: (decay(p) - LEVEL)[KEPT], [5, 1], residuals=True)
    assert run.params == pytest.approx(plain.params)
    assert run.standard_errors() == pytest.approx(plain.standard_errors(), rel=1e-5)


def test_masked_readings_are_left_out_of_batches():
    data = TIME, np.ma.array(np.where(KEPT, LEVEL, -999), mask=~KEPT)
    options = {"data": data, "batch_size": 10, "method": "adam", "epochs": 100, "residuals": True}
    run = minimize(lambda p, time, level: decay(p, time) - level, [9, 0.5], **options)
    assert run.params == pytest.approx([10, 0.3], rel=0.05)


def test_a_fit_gains_nothing_by_masking_its_own_residuals():
    target = np.log(TIME + 0.01)
    run = minimize(lambda p: np.ma.log(TIME + p) - target, 5, residuals=True)
    assert run.params == pytest.approx(0.01)
    with pytest.raises(InputError, match="masked at the start but not elsewhere"):
        minimize(lambda p: np.ma.log(TIME + p) - target, -1, residuals=True)
    with pytest.raises(InputError, match="Every residual is masked"):
        minimize(lambda p: np.ma.log(TIME + p) - target, -9, residuals=True)
    with pytest.raises(InputError, match="NaN at the start"):
        minimize(lambda p: np.ma.log(TIME + p).sum(), -9)


@pytest.mark.parametrize("gradient", [None, "autodiff"])
def test_complex_residuals_count_as_two(gradient):
    z = 50 / (1 + 0.7j * TIME) + np.random.default_rng(1).normal(size=60).view(complex)

    def misses(p):
        return p[0] / (1 + 1j * p[1] * TIME) - z

    run = minimize(misses, [10, 0], residuals=True, gradient=gradient)
    plain = minimize(lambda p: [misses(p).real, misses(p).imag], [10, 1], residuals=True, gradient="nudge")
    assert run.params == pytest.approx(plain.params)
    assert run.standard_errors() == pytest.approx(plain.standard_errors(), rel=1e-5)
    with pytest.raises(InputError, match="must be real"):
        minimize(lambda p: np.sum(misses(p) ** 2), [10, 1])


@pytest.mark.parametrize(
    "misses",
    [
        lambda p: decay(p) - LEVEL[:, None],
        lambda p: (decay(p)[:, None] - LEVEL) / (1 + TIME),
        lambda p: (decay(p) - LEVEL[:, None]) / (1 + TIME),
        lambda p: [decay(p) - np.ma.array(LEVEL, mask=~KEPT)[:, None], p],
    ],
)
def test_a_column_against_a_row_warns(misses):
    with pytest.warns(DescentWarning, match="30 × 30"):
        minimize(misses, [5, 1], residuals=True)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_square_image_is_no_mistake(noise):
    image = 2 * TIME - TIME[:, None] + np.random.default_rng(0).normal(0, noise, (30, 30))
    run = minimize(lambda p: p[0] * TIME + p[1] * TIME[:, None] - image, [1, 1], residuals=True)
    assert run.findings == []
