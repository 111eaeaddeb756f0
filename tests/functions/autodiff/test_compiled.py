"""Compiling a JAX function saves calls of it, and never changes the answer."""

import numpy as np
import pytest

from downslope import minimize

X = np.random.default_rng(0).normal(size=(70, 3))
Y = X @ [1, 2, 3]
BATCHES = {"batch_size": 16, "learning_rate": 0.02, "epochs": 40}


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


def squares(p, x, y, power):
    return ((x @ p - y) ** power).mean()


def test_a_long_descent_seldom_runs_the_python_and_takes_numpys_steps(jnp):
    calls = []
    run = minimize(lambda *given: calls.append(1) or squares(*given), jnp.zeros(3), data=(X, Y, 2), **BATCHES)
    assert len(calls) < run.evaluations / 2
    assert run.history.loss == pytest.approx(
        minimize(squares, np.zeros(3), data=(X, Y, 2), **BATCHES).history.loss
    )


def test_a_function_that_branches_on_its_parameters_runs_as_it_is(jnp):
    run = minimize(
        lambda p: (p - 2) ** 2 if p > 1 else 3 - 2 * p, jnp.zeros(()), learning_rate=0.2, epochs=50
    )
    assert run.params == pytest.approx(2)
    assert "without jax.jit" in run.explain()


def test_a_change_made_by_a_callback_is_seen(jnp):
    def path(start):
        goal = [1.0]

        def move(run):
            goal[0] += run.epochs == 45

        return minimize(
            lambda p: (p - goal[0]) ** 2, start, learning_rate=0.2, epochs=55, callback=move
        ).history

    assert path(jnp.zeros(())).loss == pytest.approx(path(0.0).loss)
