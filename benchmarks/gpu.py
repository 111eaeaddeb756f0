"""Fits on a GPU, beside scikit-learn and torch on the same card. Without a GPU it has no rows."""

import os
from functools import partial
from types import SimpleNamespace

from benchmarks.contest import contest
from benchmarks.timing import best_time, show_row
from downslope import InputError, LinearClassifier, NetRegressor
from downslope.tables.devices import array_module

ROWS, COLUMNS = 20_000_000, 128


def torch_lbfgs(torch, X, y, tol):
    params = torch.zeros(COLUMNS + 1, device="cuda", requires_grad=True)
    solver = torch.optim.LBFGS(
        [params], max_iter=500, tolerance_grad=tol, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def loss():
        solver.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(X @ params[1:] + params[0], y)
        value.backward()
        return value

    solver.step(loss)
    return SimpleNamespace(coef_=params.detach()[1:].cpu(), intercept_=params.detach()[0].cpu())


def scikit_learn(X, y, tol):
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    with config_context(array_api_dispatch=True):
        return LogisticRegression(C=float("inf"), tol=tol, max_iter=500).fit(X, y)


def logistic(torch):
    torch.manual_seed(0)
    X = torch.randn(ROWS, COLUMNS, device="cuda")
    for column in range(1, COLUMNS):
        X[:, column] = 0.9 * X[:, column - 1] + 0.19**0.5 * X[:, column]
    y = torch.bernoulli(torch.sigmoid(X @ torch.randn(COLUMNS, device="cuda") / 10))

    def objective(model):
        coef, intercept = (
            torch.as_tensor(part, device="cuda").double().ravel() for part in (model.coef_, model.intercept_)
        )
        raw = torch.cat([rows.double() @ coef for rows in X.split(1_000_000)]) + intercept
        return torch.nn.functional.binary_cross_entropy_with_logits(raw, y.double()).item()

    peers = {"torch L-BFGS": partial(torch_lbfgs, torch, X, y), "scikit-learn": partial(scikit_learn, X, y)}
    contest("logistic, float32 20,000,000 × 128", lambda: LinearClassifier().fit(X, y), peers, objective, 8)


def nets(torch, members=4, width=128, batch=256):
    X = torch.randn(200_000, 32, device="cuda")
    y, nn = X[:, 0].sin(), torch.nn

    def eager():
        for _ in range(members):
            net = nn.Sequential(
                nn.Linear(32, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
            ).cuda()
            solver = torch.optim.Adam(net.parameters(), 1e-3)
            for rows in torch.randperm(len(X), device="cuda").split(batch):
                solver.zero_grad()
                (net(X[rows])[:, 0] - y[rows]).square().mean().backward()
                solver.step()
        torch.cuda.synchronize()

    plain = {"method": "adam", "learning_rate": 1e-3, "epochs": 1, "batch_size": batch, "members": members}
    ours = partial(NetRegressor((width, width), "relu", device="cuda", **plain).fit, X, y)
    ours()
    show_row(
        f"an epoch of {members} nets, batches of {batch}",
        best_time(ours)[0],
        "eager torch",
        best_time(eager)[0],
        3,
    )


def run(only: str) -> None:
    try:
        array_module("cuda")
    except InputError:
        return
    os.environ["SCIPY_ARRAY_API"] = "1"
    import torch

    logistic(torch)
    nets(torch)
