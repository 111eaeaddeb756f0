"""Backpropagation against nudges, and the compiled kernel against the array code."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

from downslope.engines.threads import Threads
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.net.backends.arrays import ArrayTrainer
from downslope.models.net.backends.trainer import AVERAGE, MEAN, PARAMS, SQUARE
from downslope.models.net.options import NetOptions
from downslope.models.net.training.learner import Learner

ROWS = 90
LOSSES = ["squared", "huber", "poisson", "gamma", "tweedie", "two classes", "four classes"]


def prepared(r, loss="squared", X=None, **options):
    """A compiled training, an array twin in float64, and the rows as each of them holds them."""
    if X is None:
        X = pd.DataFrame(
            {"a": r.normal(size=ROWS), "flag": r.random(ROWS) < 0.3, "b": r.lognormal(size=ROWS)}
        )
        X = X.assign(a=X.a.mask(X.index % 9 == 0), town=r.choice([*"abcdefghijklmnopq"], ROWS))
    has_classes = "classes" in loss
    y = np.arange(ROWS) % (2 if "two" in loss else 4) if has_classes else r.gamma(2, size=ROWS)
    options = NetOptions(
        **{"hidden_layer_sizes": (19, 5), "members": 2, "loss": "log" if has_classes else loss} | options
    )
    problem = options.pose(X, y, r.uniform(0.5, 2, ROWS), None if "four" in loss else r.normal(size=ROWS) / 5)
    learner = Learner.begin(problem, options, problem.block, ROWS, False, r)
    compiled, fold = learner.trainer, learner.fold(problem.block)
    start = compiled.flat(PARAMS)
    start += r.normal(size=len(start)) / 20
    compiled.start_from(start)
    twin = ArrayTrainer(
        compiled.architecture, compiled.scaler, compiled.loss, compiled.recipe, start.astype(float)
    )
    compiled.ridges = twin.ridges = r.exponential(2, len(twin.ridges)).astype(np.float32)
    return compiled, fold, twin, twin.hold(replace(fold.rows, numbers=fold.rows.numbers.astype(float)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_slopes_match_nudges(loss, activation, r):
    compiled, fold, twin, table = prepared(r, loss, activation=activation)
    with Threads(1) as threads:
        sums, slope = twin.measure(table, fold.indices, threads)
        start = twin.flat(PARAMS)

        def loss_at(params):
            twin.start_from(params)
            return twin.measure(table, fold.indices, threads)[0][0] * twin.loss.shown / ROWS

        for way in r.normal(size=(3, *start.shape)):
            nudged = (loss_at(start + 1e-7 * way) - loss_at(start - 1e-7 * way)) / 2e-7
            assert slope @ way.ravel() == pytest.approx(nudged, rel=1e-5, abs=1e-7)
        compiled_sums, compiled_slope = compiled.measure(fold.table, fold.indices, threads)
    assert compiled_sums[0] == pytest.approx(sums[0], rel=1e-5)
    assert_allclose(compiled_slope, slope, atol=2e-5 * np.abs(slope).max())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dropout": 0.3, "loss": "four classes"},
        {"loss": "huber", "hidden_layer_sizes": ()},
        {"X": scipy.sparse.random_array((ROWS, 600), density=0.02, rng=0), "categories": [3]},
        {"hidden_layer_sizes": (32, 64, 48, 32), "activation": "tanh"},  # Shapes for the tiles.
        {"method": "gd", "weight_decay": 0.1, "members": 1},
        {"method": "momentum", "learning_rate": 0.01},
        {"method": "adam", "learning_rate": 0.01, "activation": "tanh"},
    ],
    ids=lambda options: ",".join(options),
)
def test_the_kernel_takes_the_steps_of_the_array_code(options, r):
    compiled, fold, twin, table = prepared(r, batch_size=16, **options)
    start = twin.flat(PARAMS)
    with Threads(2) as threads:
        for _ in range(2):
            orders, shares = r.permuted(fold.indices, axis=1), r.random(6)
            expected = twin.learn(table, orders, shares, 0.2, threads)
            assert compiled.learn(fold.table, orders, shares, 0.2, threads)[0] == pytest.approx(
                expected[0], 1e-4
            )
        outputs = compiled.predict(fold.table, fold.indices, threads)
        assert_allclose(outputs, twin.predict(table, fold.indices, threads), atol=1e-3)
    assert np.abs(twin.flat(PARAMS) - start).max() > 0.01
    for vector in (PARAMS, AVERAGE):
        assert_allclose(compiled.flat(vector), twin.flat(vector), atol=2e-4)


@pytest.mark.parametrize("method", ["momentum", "adam"])
def test_a_dead_unit_leaves_no_subnormal_numbers(method, r):
    """Many processors are dozens of times as slow on those."""
    compiled, fold, _, _ = prepared(r, method=method, learning_rate=1e-3, activation="relu", batch_size=1)
    with Threads(1) as threads:
        compiled.learn(fold.table, fold.indices, np.ones(ROWS), 0.0, threads)
        size = compiled.architecture.size
        compiled.architecture.split(compiled.vectors[PARAMS, :, :size]).biases[0][..., 0] = -1e6
        for _ in range(15):
            compiled.learn(fold.table, fold.indices, np.ones(ROWS), 0.0, threads)
    sizes = np.abs([compiled.flat(MEAN), compiled.flat(SQUARE)])
    assert sizes[sizes > 0].min() >= np.finfo(np.float32).smallest_normal


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("relu", lambda x: x.clip(0)),
        ("tanh", np.tanh),
        ("logistic", scipy.special.expit),
        ("silu", lambda x: x * scipy.special.expit(x)),
    ],
)
def test_activations_match_their_formulas_far_out(name, formula):
    x = np.array([-1e4, -50, -3, -0.1, 0, 0.1, 3, 50, 1e4], np.float32)
    assert_allclose(ACTIVATIONS[name](x)[0], formula(x), atol=1e-6)
