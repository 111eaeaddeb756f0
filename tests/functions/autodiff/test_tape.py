"""The shortcuts against autograd's own rules."""

import operator

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from downslope.functions.autodiff.tape import SHORTCUTS
from downslope.functions.autodiff.tracing import trace

SHAPES = [(), (1,), (3,), (3, 1), (1, 3), (3, 3), (2, 3, 3)]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.matmul]


def check(loss, flat):
    value, slope = trace(lambda p: loss(np, p), flat, True)
    wanted = autograd.value_and_grad(lambda p: loss(anp, p))(flat)
    assert value == pytest.approx(wanted[0], rel=1e-13)
    assert slope == pytest.approx(wanted[1], rel=1e-11, abs=1e-13)


def cut(p, first, shape):
    return p[first : first + int(np.prod(shape))].reshape(shape) if shape else p[first]


@pytest.mark.parametrize("function", [*SHORTCUTS, *OPERATORS], ids=lambda each: each.__name__)
def test_every_shape_of_operand_traced_or_not(function, r):
    flat, checked = r.uniform(0.5, 2, 36), 0
    is_unary = function in (np.negative, np.exp, np.log, np.sum, np.mean)
    for shapes in [(x,) for x in SHAPES] if is_unary else [(x, y) for x in SHAPES for y in SHAPES]:
        plain = [cut(flat, 18 * at, shape) for at, shape in enumerate(shapes)]
        try:
            weights = r.normal(size=np.shape(function(*plain)))
        except (ValueError, TypeError):
            continue
        for traced in [{0}] if is_unary else [{0}, {1}, {0, 1}]:

            def loss(xp, p, shapes=shapes, traced=traced, plain=plain, weights=weights):
                operands = [cut(p, 18 * at, shapes[at]) if at in traced else x for at, x in enumerate(plain)]
                own = function if function in OPERATORS else getattr(xp, function.__name__)
                return xp.sum(own(*operands) * weights)

            check(loss, flat)
            checked += 1
    assert checked >= len(SHAPES)


@pytest.mark.parametrize(
    "loss",
    [
        lambda xp, p: sum((p[0] ** power).sum() for power in (0, 1, 2, 2.0, 0.5, -3)) + 2 ** p[1] + 3 / p[2],
        lambda xp, p: xp.sum(p + p) + p[0] * p[0] + p[[0, 0, 1]].mean() + p[::-2].sum() + p[-1],
        lambda xp, p: xp.sum((p + p[::-1] + p[1]) * p[p > 1].sum()),
        lambda xp, p: xp.sum(xp.sum(p.reshape(2, 3), 0) ** 2) + p.reshape(2, 3).mean(1)[1],
        lambda xp, p: xp.abs(xp.exp(1j * p)[1:].sum() * p[0]),
        lambda xp, p: xp.mean((1 - p * np.arange(6) - (np.arange(6) > 2) * p.astype(np.float64)) ** 2),
    ],
)
def test_mixed_with_the_operations_that_autograd_keeps(loss, r):
    check(loss, r.uniform(0.5, 2, 6))
