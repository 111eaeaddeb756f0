"""A random loss trains at a found rate, and a loss that never fell is a fault."""

import numpy as np
import pytest

from downslope import DescentWarning, InputError, minimize

WAYS = [
    {"method": "adam", "batch_size": 32, "epochs": 20},
    {"batch_size": 32, "epochs": 20},
    {"method": "momentum", "epochs": 200},
    {"epochs": 300},
]


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize(("scales", "unit"), [([1e-3, 1, 1e3], 1e6), ([1] * 20, 1e-6)])
def test_dropout_on_a_line_gives_its_ridge(scales, unit, options):
    """Dropping a fifth of the inputs is, on average, a ridge of a quarter of each one's mean square."""
    random = np.random.default_rng(0)
    x = random.normal(size=(400, len(scales))) * scales
    y = unit * (x / scales).sum(axis=1)

    def loss(p, x, y):
        return np.mean((x * (random.random(x.shape) > 0.2) / 0.8 @ p - y) ** 2)

    ridge = np.linalg.solve(x.T @ x + np.diag((x * x).sum(axis=0) / 4), x.T @ y)
    run = minimize(loss, np.zeros(len(scales)), data=(x, y), **options)
    assert np.sqrt(np.mean((run.params / ridge - 1) ** 2)) < 0.1


@pytest.mark.parametrize("method", ["gd", "adam"])
def test_a_torch_net_with_dropout_and_a_batch_norm_learns(method):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, x = torch.nn, torch.randn(500, 6)
    y = (x[:, 0] * x[:, 1] > 0).long()

    def accuracy(dropped):
        net = nn.Sequential(
            nn.Linear(6, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(dropped), nn.Linear(32, 2)
        )

        def loss(p, x, y):
            return nn.functional.cross_entropy(torch.func.functional_call(net, p, (x,)), y)

        run = minimize(
            loss, dict(net.named_parameters()), data=(x, y), batch_size=50, method=method, epochs=20
        )
        assert run.settings["slopes"] == "autodiff"
        return (torch.func.functional_call(net.eval(), run.params, (x,)).argmax(1) == y).float().mean()

    assert min(accuracy(0), accuracy(0.2)) > 0.9


@pytest.mark.parametrize("dropped", [0, 0.5])
def test_a_torch_module_that_keeps_its_own_weights_is_refused(dropped):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(3, 9), torch.nn.Dropout(dropped))
    with pytest.raises(InputError, match="functional_call"):
        minimize(lambda _: net(torch.ones(3)).square().sum(), list(net.parameters()))


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("options", [{"method": "adam"}, {"learning_rate": 0.1}, {"batch_size": 10}], ids=str)
def test_a_loss_that_never_fell_warns_unless_it_began_at_the_bottom(size, options):
    random = np.random.default_rng(0)
    options = {"start": np.zeros(size), "data": random.normal(size=40), "epochs": 5, **options}
    for loss in (
        lambda p, x: np.mean(x**2),
        lambda p, x: np.mean(x**2) + random.random() / 10,
        lambda p, x: np.mean((x * p[0] * p[1] - x) ** 2),
    ):
        with pytest.warns(DescentWarning, match="did not fall"):
            assert not minimize(loss, **options).converged
    assert minimize(lambda p, x: np.mean(x**2) + p @ p, **options).converged


@pytest.mark.parametrize(("rate", "kind"), [(1e-9, "no_fall"), (0.1, None), (2, "rate_too_big")])
def test_a_given_rate_on_a_random_loss_is_judged_past_the_noise(rate, kind, recwarn):
    random = np.random.default_rng(0)
    run = minimize(lambda p: (p - 5 + random.normal()) ** 2 / 1.5, 0, learning_rate=rate, epochs=60, tol=1e-9)
    assert [each.kind for each in run.findings] == [kind] * bool(kind)
