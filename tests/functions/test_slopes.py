import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

from downslope import DescentWarning, InputError, minimize


def bowl(p):
    return np.sum((p - 3) ** 2)


def writes_in_place(p):
    errors = np.zeros(len(p))
    errors[:] = p - 3
    return errors @ errors


def hides_a_parameter(p):
    return bowl(p[:-1]) + (getattr(p, "_value", p)[-1] - 3) ** 2


def spoils_its_argument(p):
    p -= 3
    return p @ p


@pytest.mark.parametrize("size", [2, 8, 40])
@pytest.mark.parametrize(
    ("loss", "source"),
    [
        (bowl, "autodiff"),
        (spoils_its_argument, "autodiff"),
        (lambda p: np.dot(p - 3, p - 3) + np.linalg.norm(np.concatenate([np.diff(p), [1.0]])), "autodiff"),
        (lambda p: sum(math.cosh(each - 3) for each in p), "nudging"),
        (lambda p: ((pd.Series(p, dtype=float) - 3) ** 2).sum(), "nudging"),
        (writes_in_place, "nudging"),
        (hides_a_parameter, "nudging"),
    ],
)
def test_autodiff_is_used_only_where_it_is_right(loss, source, size):
    run = minimize(loss, np.zeros(size))
    assert run.params == pytest.approx(np.full(size, 3), abs=1e-6)
    assert f"Slopes came from {source}" in run.explain()


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda p: math.cosh(p[0]) + math.cosh(p[1]), "it computes with plain floats"),
        (lambda p: bowl(special.exprel(p)), "it calls exprel, whose slope is not known"),
        (lambda p: bowl(p.tolist() * np.ones(2)), "it then raised AttributeError"),
    ],
)
def test_what_stopped_autodiff_is_told(loss, cause):
    assert f"autograd cannot follow the function: {cause}" in minimize(loss, [1, 1]).explain()


def test_many_parameters_are_followed_through_scipy_special():
    run = minimize(lambda p: np.sum((special.expit(p) - 0.75) ** 2), np.zeros(40))
    assert (run.settings["slopes"], run.params) == ("autodiff", pytest.approx(np.full(40, math.log(3))))


def test_autodiff_that_goes_wrong_only_later():
    run = minimize(lambda p: bowl(p) if p[0] < 1 else hides_a_parameter(p), np.zeros(30) - np.arange(30))
    assert run.params == pytest.approx(np.full(30, 3))


def test_forcing_autodiff_where_it_cannot_work():
    with pytest.raises(InputError, match="cannot follow"):
        minimize(lambda p: math.cosh(p), 1, gradient="autodiff")


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize(("factor", "cause"), [(-1, "sign is wrong"), (0.5, "factor of 0.5"), (0, "missing")])
def test_a_wrong_formula_is_named_and_set_aside(factor, cause, size):
    factors = np.where(np.arange(size) == size - 2, factor, 1)
    with pytest.warns(DescentWarning, match=rf"wrong for 'params\[{size - 2}\]'\..*{cause}"):
        run = minimize(bowl, np.zeros(size), gradient=lambda p: 2 * (p - 3) * factors)
    assert [finding.kind for finding in run.findings] == ["wrong_gradient"]
    assert run.params == pytest.approx(np.full(size, 3))


def test_a_formula_that_is_right_only_at_the_start_itself():
    with pytest.warns(DescentWarning, match="wrong for 'x'"):
        minimize(lambda p: (p["x"] - 3) ** 2, {"x": 0}, gradient=lambda p: {"x": p["x"] - 6})


@pytest.mark.parametrize("seed", range(20))
def test_a_right_formula_is_never_blamed(seed):
    r = np.random.default_rng(seed)
    size = r.choice([1, 4, 40])
    units, scale = 10 ** r.uniform(-6, 6, size), 10 ** r.uniform(-9, 9)
    run = minimize(
        lambda p: scale * np.sum(np.cosh(p / units - 1)),
        units * r.normal(size=size),
        gradient=lambda p: scale * np.sinh(p / units - 1) / units,
    )
    assert (run.findings, run.settings["slopes"]) == ([], "formula")
    assert run.params == pytest.approx(units, rel=1e-5, abs=0)


def test_a_formula_of_the_wrong_shape():
    with pytest.raises(InputError, match=r"gradient has the shape \(3,\)"):
        minimize(bowl, [0, 0], gradient=lambda p: np.zeros(3))


@pytest.mark.parametrize("size", [2, 30])
def test_torch(size):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, y = torch.randn(100, size), torch.randn(100)
    run = minimize(lambda p: ((x @ p["w"] - y) ** 2).mean(), {"w": torch.zeros(size)})
    assert torch.allclose(run.params["w"], torch.linalg.lstsq(x, y[:, None]).solution[:, 0], atol=1e-3)
    assert run.converged
    assert "autodiff (torch)" in run.explain()


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    run = minimize(lambda p: jnp.sum(jnp.cosh(p - 3)), jnp.zeros(2))
    assert (run.params.dtype, run.params.tolist()) == (jnp.float32, pytest.approx([3, 3]))
    assert "autodiff (JAX)" in run.explain()


def short_of_a_line(p):
    x = np.linspace(1, 2, 40)
    short = np.where(x < 1.5, 10, 5) - p[0] - p[1] * x
    return np.sum(short**2, where=short > 0) / 40 + 0.01 * p @ p


def written_through_a_view(past):
    def loss(p):
        moved = p - 1
        head, squares = moved[:1], np.sum(moved**2)
        if p[0] > past:
            head += 2
        return squares + np.sum(moved)

    return loss


def scaled_through_a_view(p):
    moved = p - 1
    head = moved[:1]
    if p[0] > 0.2:
        head *= 0.5
    return np.sum(moved**2) + p[0]


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.2, "epochs": 60}], ids=str)
@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize(
    "loss", [short_of_a_line, written_through_a_view(-9), written_through_a_view(0.1), scaled_through_a_view]
)
@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_where_autograd_errs_the_run_is_that_of_nudging(loss, size, options):
    run, nudged = (minimize(loss, np.zeros(size), gradient=way, **options) for way in (None, "nudge"))
    assert run.loss == pytest.approx(loss(run.params))
    assert run.loss == pytest.approx(nudged.loss, rel=1e-4, abs=1e-4)
