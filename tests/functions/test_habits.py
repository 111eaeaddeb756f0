"""Functions and options as people write them out of habit from other minimisers."""

import math
from types import ModuleType

import numpy as np
import pytest
from scipy import linalg, optimize

from downslope import DescentWarning, InputError, minimize

ANSWER = np.linspace(1, 2, 40)


CONVERTING = [
    lambda p: np.sum((np.asarray(p, dtype=float) - ANSWER) ** 2),
    lambda p: np.sum((np.array(p) - np.array(ANSWER.tolist())) ** 2),
    lambda p: optimize.rosen(p / ANSWER),
]


@pytest.mark.parametrize("loss", CONVERTING)
def test_by_default_numpy_is_left_alone_and_a_conversion_is_named(loss):
    seen = set()
    run = minimize(lambda p: seen.add(type(np)) or loss(p), np.zeros(40))
    assert (seen, run.settings["slopes"]) == ({ModuleType}, "nudge")
    assert "as np.asarray does. gradient='autodiff' may get past that" in run.explain()
    assert run.params == pytest.approx(ANSWER)


@pytest.mark.parametrize(
    ("loss", "gradient"),
    [
        *((each, "autodiff") for each in CONVERTING),
        (lambda p: float(np.sum((p - ANSWER) ** 2)), None),
        (lambda p: np.sum((p - ANSWER) ** 2).item(), None),
    ],
)
def test_conversions_do_not_cost_the_autodiff(loss, gradient):
    run = minimize(loss, np.zeros(40), gradient=gradient)
    assert run.settings["slopes"] == "autodiff"
    assert run.params == pytest.approx(ANSWER)
    assert type(np) is ModuleType


@pytest.mark.parametrize(
    "loss", [lambda p: (p[0] - 2) ** 2 + math.cosh(p[1] - 1), lambda p: 2 * float(np.sum((p - [2, 1]) ** 2))]
)
def test_a_float_on_the_way_to_the_loss_is_nudged(loss):
    run = minimize(loss, [0, 1])
    assert run.settings["slopes"] == "nudge"
    assert run.params == pytest.approx([2, 1])


def test_one_pair_of_bounds_serves_all_parameters():
    assert minimize(lambda p: -np.log(p), 0.5, bounds=(0, 1)).params == 1
    assert minimize(lambda p: np.sum((p - [-1, 2]) ** 2), [1, 1], bounds=(0, None)).params == pytest.approx(
        [0, 2]
    )


@pytest.mark.parametrize(
    "bounds", [([0, 0, 4], [1, 5, 5]), ([0, 0, 4], None), optimize.Bounds([0, 0, 4], [1, 5, 5])]
)
def test_bounds_as_lows_and_highs(bounds):
    run = minimize(lambda p: np.sum((p - [-1, 2, 3]) ** 2), [0.5, 1, 4.5], bounds=bounds)
    assert run.params == pytest.approx([0, 2, 4])


def test_residuals_may_be_written_into_one_buffer_or_change_in_number():
    x, buffer = np.linspace(0, 3, 20), np.empty(20)
    y = 2 * np.exp(-x)
    run = minimize(lambda p: np.subtract(p[0] * np.exp(-p[1] * x), y, out=buffer), [1, 3], residuals=True)
    assert run.params == pytest.approx([2, 1])
    run = minimize(lambda p: (p[0] * np.exp(-p[1] * x) - y)[int(p[1] > 1) :], [1, 1], residuals=True)
    assert run.params == pytest.approx([2, 1])


def test_residuals_may_come_in_parts_of_any_length():
    run = minimize(lambda p: [p[0] - np.array([1, 2, 3]), p[1] - np.array([4, 6])], [0, 0], residuals=True)
    assert run.params == pytest.approx([2, 5])


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (lambda w, b: w * w + b * b, {}, "all the parameters in its first argument"),
        (lambda p: (p @ p, 2 * p), {}, "gradient="),
        (lambda p: -np.log(p).sum(), {"bounds": (0, 1)}, r"'params\[0\]' is on a bound"),
        (lambda p: p @ p, {"bounds": ([0, 0], [5, 5])}, r"could be \(lows, highs\)"),
        (lambda p: p, {"residuals": True, "gradient": lambda p: np.eye(2)}, "residuals @ jacobian"),
        (lambda p, rows: p @ p, {"data": {"x": np.ones(9)}, "batch_size": 3}, "a tuple of them"),
        (lambda p, x, y: np.sum(x - y), {"data": (np.ones(9), np.ones(5)), "batch_size": 3}, "5 and 9"),
    ],
)
def test_a_habit_that_does_not_fit_is_named(loss, options, message):
    with pytest.raises(InputError, match=message):
        minimize(loss, [0, 0.5], **options)


def test_a_type_error_inside_the_function_stays_the_users_own():
    with pytest.raises(TypeError, match="has no len"):
        minimize(lambda p: len(p), 0)


@pytest.mark.parametrize("rate", [None, 0.1])
def test_an_error_of_arithmetic_that_blocks_the_way_is_shown(rate):
    def loss(p):
        return (p[0] - 1) ** 2 + (p[1] - 2) ** 2 + (1 // 0 if p[0] > 0.5 else 0)

    with pytest.warns(DescentWarning, match="raised ZeroDivisionError"):
        minimize(loss, [0, 0], learning_rate=rate)


@pytest.mark.parametrize(
    "fails",
    [lambda p: math.log(-p), lambda p, root=math.sqrt: root(-p), lambda p: linalg.det([[p * np.inf]])],
)
def test_a_value_error_of_arithmetic_is_shown_and_not_raised(fails):
    with pytest.warns(DescentWarning, match="raised ValueError"):
        minimize(lambda p: (p - 1) ** 2 + (fails(p) if p > 0.5 else 0), 0, learning_rate=0.1)


def refuses(p):
    raise ValueError(f"math domain error: NaN beyond {math.floor(p)}")


@pytest.mark.parametrize(
    ("fails", "words"), [(refuses, "NaN"), (lambda p: np.ones(2) + np.ones(3), "shapes")]
)
def test_any_other_value_error_is_raised_whatever_it_says(fails, words):
    with pytest.raises(ValueError, match=words):
        minimize(lambda p: (p - 1) ** 2 + (fails(p) if p > 0.5 else 0), 0, learning_rate=0.1)


def test_a_bug_in_a_later_branch_of_the_formula_is_the_users_own():
    with pytest.raises(ValueError, match="invalid literal"):
        minimize(
            lambda p: np.sum((p - 1) ** 2), [0, 0], gradient=lambda p: 2 * (p - 1) if p[0] < 0.5 else int("x")
        )
