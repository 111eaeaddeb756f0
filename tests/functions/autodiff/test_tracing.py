"""Tracing a function must leave the rest of the program as it was."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import autograd
import cloudpickle
import numpy as np
import pytest

from downslope import minimize
from downslope.functions.autodiff.conversions import through_conversions
from downslope.functions.autodiff.tracing import trace

ANSWER = np.linspace(1, 2, 40)


def bowl(p):
    return np.sum((p - ANSWER) ** 2)


def test_autograd_in_another_thread_still_refuses_to_lose_a_slope():
    def meanwhile(p):
        with ThreadPoolExecutor(1) as pool:
            error = pool.submit(autograd.grad(lambda x: x * float(x)), 3.0).exception()
        assert isinstance(error, TypeError)
        assert autograd.tracer.trace_stack.top == depth + 1  # autograd's own trace, left open by its error.
        return bowl(p)

    depth = autograd.tracer.trace_stack.top
    assert trace(meanwhile, np.zeros(40), False)[1] == pytest.approx(-2 * ANSWER)


def test_a_function_may_use_autograd_itself():
    run = minimize(lambda p: bowl(autograd.elementwise_grad(lambda x: x**2 * p)(np.ones(40))), np.zeros(40))
    assert run.settings["slopes"] == "autodiff"
    assert run.params == pytest.approx(ANSWER / 2)


def test_a_function_may_descend_itself():
    def outer(p):
        return minimize(lambda q: (q[0] - p[0]) ** 2 + (q[1] - 1) ** 2 + (p[0] - 2) ** 2, [0, 0]).loss + 1

    assert minimize(outer, [0]).params == pytest.approx([2])


def test_descents_in_threads_agree_with_one_alone():
    def descend(shift):
        return minimize(
            lambda p: np.sum(np.cosh(np.asarray(p) - ANSWER - shift)), np.zeros(40), gradient="autodiff"
        )

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(descend, range(4)))
    for shift, run in enumerate(runs):
        assert (run.settings["slopes"], run.history.loss) == ("autodiff", descend(shift).history.loss)
    assert type(np) is ModuleType


def test_what_a_function_logs_is_numbers(capsys):
    log = []

    def logged(p):
        loss = bowl(p)
        log.append((p.copy(), loss))
        print(f"{loss:.3f}", p[0], round(float(loss)))
        return loss

    assert minimize(logged, np.zeros(40), learning_rate=0.1, epochs=5).settings["slopes"] == "autodiff"
    places, losses = zip(*log, strict=True)
    assert np.array(losses).dtype == np.array(places).dtype == float
    assert [round(each, 9) for each in losses] == pytest.approx([bowl(each) for each in places])
    assert min(losses) + 0 == min(pickle.loads(pickle.dumps(losses))) == min(map(float, losses))
    assert np.loadtxt(capsys.readouterr().out.splitlines())[:, 0] == pytest.approx(np.array(losses), abs=1e-3)


def test_a_value_kept_from_one_call_is_a_constant_in_the_next():
    state = {"last": 0.0, "total": 0.0}

    def remembering(p):
        loss = bowl(p) + 0 * state["last"]
        state["last"] = loss
        state["total"] += loss
        return loss

    run = minimize(remembering, np.zeros(40))
    assert run.settings["slopes"] == "autodiff"
    assert run.params == pytest.approx(ANSWER)


def test_the_parts_of_a_result_are_followed_too(r):
    matrix = np.cov(r.normal(size=(6, 30)))

    def loss(p):
        values, axes = np.linalg.eigh(matrix + np.diag(p))
        return np.sum(np.dot(axes, np.diag(values)) ** 2)

    assert trace(loss, np.ones(6), False)[1] == pytest.approx(2 * (matrix.diagonal() + 1))


def test_forced_autodiff_changes_numpy_only_for_a_function_that_needs_it():
    seen = set()
    minimize(lambda p: seen.add(type(np)) or bowl(p), np.zeros(40), gradient="autodiff")
    assert seen == {ModuleType}


def test_other_threads_see_numpy_as_it_is():
    original = np.asarray
    with pytest.raises(KeyboardInterrupt), through_conversions(), ThreadPoolExecutor(1) as pool:  # noqa: PT012
        assert np.asarray is not original
        assert pool.submit(lambda: np.asarray).result() is original
        assert pickle.loads(pool.submit(cloudpickle.dumps, np).result()) is np
        raise KeyboardInterrupt
    assert (np.asarray, type(np)) == (original, ModuleType)
