"""`converged` means that every coefficient is within a twentieth of its textbook standard error."""

import numpy as np
import polars as pl
import pytest

from downslope.models.linear.solver import choose


def errors_left(model, X, design, y, weight, offset):
    """The Newton decrement, which bounds the distance of every coefficient at once."""
    loss, raw = model.model_.loss, model.model_.answer(lambda raw: raw[0], X, offset)
    slope, weight = loss.row(raw, y, loss.shape)[1], weight / weight.mean()
    bend = np.exp((2 - loss.shape) * raw) if loss.link.multiplies else loss.curvature(raw, y, loss.shape)
    dispersion = np.mean(weight * slope**2 / bend) if loss.has_dispersion else 1.0
    slope, hessian = design.T @ (weight * slope), design.T @ (design * (weight * bend)[:, None])
    return np.sqrt(slope @ np.linalg.solve(hessian, slope) / dispersion)


@pytest.mark.parametrize("form", ["category", "dummies", "mixed into other columns"])
@pytest.mark.parametrize("loss", ["gamma", "poisson", "tweedie", "log"])
@pytest.mark.parametrize("seed", range(2))
def test_rare_levels_in_a_table_that_starts_from_a_sample(seed, loss, form, make, draw, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.solver.descend.EXACT_ROWS", 0)
    monkeypatch.setattr(choose, "LEAST_SAMPLE", 0)
    r, rows = np.random.default_rng(seed), 40_000
    level, x = r.integers(0, 4, rows), r.normal(size=(rows, 1))
    level[:96] = np.arange(96) % 16 + 4
    offset = np.where(level < 4, 8.0 * seed, 0.0) * (loss == "poisson")
    y = draw(loss, 2.5 * r.normal(size=20)[level] + 0.5 * x[:, 0] + offset + r.normal(size=rows) / 2) * 1.0
    if loss != "gamma":  # No level is separated.
        y[:16], y[16:32] = 1, 0
    weight, dummies = r.lognormal(0, seed, rows), np.eye(20)[level, 1:]
    X = {
        "category": pl.DataFrame({"x": x[:, 0], "level": level.astype(str)}),
        "dummies": np.c_[x, dummies],
        "mixed into other columns": np.c_[x, dummies + x],
    }[form]
    model = make(loss).fit(X, y, weight, offset)
    assert model.run_.converged
    assert model.run_.settings["sample_rows"] or form != "category"
    assert errors_left(model, X, np.c_[np.ones(rows), x, dummies], y, weight, offset) < 0.05
    assert model.run_.evaluations < 60


def test_thin_columns_beside_one_that_a_large_category_absorbs(r, make):
    x, level = r.uniform(1, 3, 4000), r.integers(0, 150, 4000)
    y = np.sin(9 * x) + r.normal(size=150)[level] + r.normal(size=4000) / 10
    powers = pl.DataFrame(x[:, None] ** np.arange(1, 10))
    X = powers.with_columns(level=level.astype(str), absorbed=r.normal(size=150)[level])
    design = np.c_[np.polynomial.legendre.legvander(x - 2, 9)[:, 1:], np.eye(150)[level]]
    best = design @ np.linalg.lstsq(design, y)[0]
    assert np.linalg.norm(make("squared").fit(X, y).predict(X) - best) < 0.05 * np.std(y - best)
