"""Predicting from one dict and from many rows: in Python, and through each export."""

import sqlite3
import tempfile
import warnings
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import downslope
from benchmarks.timing import best_time

FITTED_ROWS, ROWS, SQLITE_ROWS = 10_000, 500_000, 20_000


def show_header() -> None:
    print("| model | one dict | 500,000 rows | with intervals | ONNX Runtime | DuckDB | SQLite |")
    print("|---|---|---|---|---|---|---|")


def table(rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Eight numbers, one of them with gaps, three categories and a date."""
    r = np.random.default_rng(0)
    x, codes, days = (
        r.normal(size=(8, rows)),
        r.integers([[3], [10], [50]], size=(3, rows)),
        r.integers(1000, size=rows),
    )
    y = (
        np.sin(x).sum(axis=0)
        + x[0] * x[1]
        + np.cos(codes).sum(axis=0)
        + np.sin(days / 58)
        + r.normal(size=rows)
    )
    x[2, ::20] = np.nan
    columns = {f"x{at}": each for at, each in enumerate(x)}
    columns |= {f"kind{at}": "k" + pl.Series(each).cast(pl.String) for at, each in enumerate(codes)}
    return pl.DataFrame(columns | {"day": pl.Series(days + 19_000).cast(pl.Date)}), y


def run(only: str) -> None:
    X, y = table(ROWS)
    models = {
        "linear": downslope.LinearRegressor(),
        "linear, with a formula": downslope.LinearRegressor(formula="~ . + x0:x1 + kind0:x3 + I(x4^2)"),
        "additive": downslope.AdditiveRegressor(),
        "net": downslope.NetRegressor(),
    }
    for name, model in models.items():
        if only in name:
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
                show(name, ours(model.fit(X[:FITTED_ROWS], y[:FITTED_ROWS]), X, Path(folder)))
    if only in (name := "scikit-learn's linear pipeline"):
        show(name, [*theirs(X, y), *[None] * 4])


def ours(model, X, folder):
    row = X.row(1, named=True) | {"day": "2023-05-06"}
    yield best_time(lambda: [model.predict(row) for _ in range(100)], 0.5)[0] / 100
    seconds, expected = best_time(lambda: model.predict(X), 1)
    yield seconds
    yield best_time(lambda: model.predict_interval(X), 1)[0]
    model.export(folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    plain = X.with_columns(pl.col("day").cast(pl.Float64))
    parts = [{each.name: each.to_numpy() for each in part} for part in plain.iter_slices(5000)]
    seconds, found = best_time(lambda: [session.run(None, part)[0] for part in parts], 1)
    assert np.allclose(np.concatenate(found), expected, atol=1e-3)
    yield seconds
    if model.model_.kind == "net":
        yield from (None, None)
        return
    model.export(folder / "m.sql")
    database = duckdb.connect()
    database.from_arrow(X.to_arrow()).to_table("data")
    seconds, found = best_time(lambda: database.sql((folder / "m.sql").read_text()).fetchnumpy(), 1)
    assert np.allclose(found["prediction"], expected)
    yield seconds
    model.export(folder / "m.sql", dialect="sqlite")
    lite, some = sqlite3.connect(":memory:"), X[:SQLITE_ROWS].with_columns(pl.col("day").cast(pl.String))
    lite.execute(f"CREATE TABLE data ({', '.join(X.columns)})")
    lite.executemany(f"INSERT INTO data VALUES ({', '.join('?' * X.width)})", some.rows())
    seconds, found = best_time(lambda: lite.execute((folder / "m.sql").read_text()).fetchall(), 1)
    assert np.allclose(np.ravel(found), expected[:SQLITE_ROWS])
    yield seconds * ROWS / SQLITE_ROWS  # Scaled up from the first rows.


def theirs(X, y):
    X = X.with_columns(pl.col("day").cast(pl.Float64))
    kinds = [name for name in X.columns if "kind" in name]
    encoder = make_column_transformer((OneHotEncoder(), kinds), remainder=SimpleImputer(add_indicator=True))
    model, row = (
        make_pipeline(encoder, LinearRegression()).fit(X[:FITTED_ROWS], y[:FITTED_ROWS]),
        X.row(1, named=True),
    )
    return best_time(lambda: model.predict(pl.DataFrame([row])), 0.5)[0], best_time(
        lambda: model.predict(X), 1
    )[0]


def show(name, times) -> None:
    one, *many = times
    cells = [f"{one * 1e6:,.0f} µs", *("" if each is None else f"{each * 1e3:,.0f} ms" for each in many)]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
