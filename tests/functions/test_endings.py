"""`converged` must mean a bottom, also after a wild start, in a narrow valley and among many parameters."""

import math

import numpy as np
import pytest

from downslope import DescentWarning, minimize

either_slope = pytest.mark.parametrize("gradient", [None, "nudge"])
TIME = np.linspace(0, 1.15, 24)


def kinds(run):
    return [finding.kind for finding in run.findings]


@pytest.mark.parametrize(("start", "answer"), [(1e20, 5), (1e100, 5), (1, 3e-15), (1e-200, 5), (-1e9, 2e-6)])
def test_the_answer_is_exact_however_far_the_start_is_from_its_size(start, answer):
    run = minimize(lambda p: (p / answer - 1) ** 2, start)
    assert run.converged
    assert run.params == pytest.approx(answer, rel=1e-7, abs=0)


def test_many_parameters_from_a_distant_start(r):
    table, target = r.normal(size=(400, 200)), r.normal(size=400)
    run = minimize(lambda p: np.sum((table @ p - target) ** 2), np.full(200, 1e12))
    assert run.converged
    assert run.params == pytest.approx(np.linalg.lstsq(table, target)[0], abs=1e-5)


def test_a_bottom_on_the_edge_of_the_domain_is_the_result():
    assert minimize(np.sqrt, 4).params == pytest.approx(0, abs=1e-12)


@either_slope
@pytest.mark.parametrize("residuals", [False, True])
@pytest.mark.parametrize("joined", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a * np.exp(b)])
def test_parameters_that_only_act_together_are_named_and_have_no_errors(joined, residuals, gradient, r):
    level = 2 * TIME + 1 + 0.1 * r.normal(size=24)

    def misses(p):
        return joined(p["a"], p["b"]) * TIME + p["c"] - level

    loss = misses if residuals else lambda p: np.sum(misses(p) ** 2)
    run = minimize(loss, {"a": 1, "b": 3, "c": 0}, residuals=residuals, gradient=gradient)
    assert run.converged
    assert kinds(run) == ["undetermined"]
    assert "'a' and 'b':" in str(run.findings[0])
    with pytest.warns(DescentWarning, match="'a' and 'b'"):
        errors = run.standard_errors(None if residuals else "chi2")
    assert errors["a"] == errors["b"] == math.inf
    assert errors["c"] < 1


def test_a_narrow_valley_with_a_true_bottom_has_no_findings(r):
    seconds = 1.7e9 + 3600 * np.arange(50.0)
    level = 1e-5 * (seconds - seconds[0]) + r.normal(size=50)
    run = minimize(lambda p: p[0] * seconds + p[1] - level, [0, 0], residuals=True)
    assert (run.stop, run.findings) == ("converged", [])
    assert run.params == pytest.approx(np.polyfit(seconds, level, 1), rel=1e-6)


@pytest.mark.parametrize("residuals", [False, True])
def test_terms_that_have_merged_are_parted_again(residuals):
    level = np.round(0.1 * np.exp(-TIME) + 0.9 * np.exp(-3 * TIME) + 1.5 * np.exp(-5 * TIME), 6)

    def misses(p, terms=3):
        return sum(p[2 * at] * np.exp(-p[2 * at + 1] * TIME) for at in range(terms)) - level

    slow, slow_rate, fast, fast_rate = minimize(lambda p: misses(p, 2), [1, 2, 1, 5], residuals=True).params
    merged = [slow + 1, slow_rate, -1, slow_rate, fast, fast_rate]
    run = minimize(misses if residuals else lambda p: np.sum(misses(p) ** 2), merged, residuals=residuals)
    assert sorted(run.params[1::2]) == pytest.approx([1, 3, 5], rel=0.02)


def test_one_parameter_of_many_that_starts_on_a_gentle_ridge(r):
    table, answer = r.normal(size=(400, 199)), r.normal(size=199)
    run = minimize(lambda p: np.sum((table @ (p[1:] - answer)) ** 2) + (p[0] ** 2 - 1) ** 2, np.zeros(200))
    assert abs(run.params[0]) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("floor", [0, 10])
def test_one_parameter_of_many_that_runs_off(floor, r):
    answer = r.normal(size=199)
    with pytest.warns(DescentWarning, match="plateau"):
        run = minimize(lambda p: floor + np.sum((p[1:] - answer) ** 2) + np.exp(-p[0]), np.zeros(200))
    assert not run.converged


@pytest.mark.parametrize("size", [2, 5, 20])
def test_a_loss_that_fades_to_zero_along_one_parameter_has_no_bottom(size):
    with pytest.warns(DescentWarning, match="plateau"):
        run = minimize(lambda p: np.exp(-p[0]) + np.sum((p[1:] - 1) ** 2), np.arange(size) / size)
    assert not run.converged


@pytest.mark.parametrize("power", [2, 4, 8])
def test_a_flat_bottom_at_zero_does_not_pass_for_fading(power):
    assert minimize(lambda p: (p[0] - 3) ** power + (p[1] - 1) ** 2, [0, 0.5]).converged


@either_slope
def test_a_bottom_that_is_smooth_one_way_and_a_corner_another(gradient, r):
    centre = np.array([0.2, -0.3, 4.0])
    for start in r.normal(size=(4, 3)):
        run = minimize(lambda p: 500 + np.sum((p - centre) ** 2) + np.abs(p).sum(), start, gradient=gradient)
        assert run.converged
        assert run.params == pytest.approx([0, 0, 3.5], abs=1e-5)


def test_a_staircase_is_walked_to_its_foot():
    assert minimize(lambda p: round(p - 7) ** 2, 0).loss == 0


@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
def test_long_vectors_in_any_units(unit, r):
    weights, answer = np.linspace(1, 3, 12_001), r.normal(size=12_001)
    run = minimize(
        lambda p: np.sum(weights * (p / unit - answer) ** 2),
        np.zeros(12_001),
        gradient=lambda p: 2 * weights * (p / unit - answer) / unit,
    )
    assert run.converged
    assert np.abs(run.params / unit - answer).max() < 1e-6
