"""How many held-out targets of the public tables lie in their 90% intervals, in all and by prediction."""

import json
import time
import warnings

import numpy as np
import polars as pl

import downslope
from benchmarks.timing import SHARED_DATA

MOST_ROWS = 30_000  # For the slower models.


def show_header() -> None:
    print("| table | model | covered | by fifth of the prediction | first call |\n|---|---|---|---|---|")


def models(table):
    loss = "poisson" if table["task"] == "counts" else "squared"
    yield f"linear, {loss}", downslope.LinearRegressor(loss)
    if table["file"] != "flights.parquet":
        other = "tweedie" if table["task"] == "counts" else "gamma"
        yield f"linear, {other}", downslope.LinearRegressor(other)
    yield f"additive, {loss}", downslope.AdditiveRegressor(loss)
    yield f"net, {loss}", downslope.NetRegressor(loss=loss)


def run(only: str) -> None:
    listed = SHARED_DATA / "tables" / "tables.json"
    for table in json.loads(listed.read_text()) if listed.exists() else ():
        if table["task"] not in ("regression", "counts"):
            continue
        name, target = table["file"].removesuffix(".parquet"), table["target"]
        rows = pl.read_parquet(listed.parent / table["file"])
        rows = rows[np.random.default_rng(0).permutation(len(rows))]
        test, train = rows.head(len(rows) // 5), rows.slice(len(rows) // 5)
        for kind, model in models(table):
            if only not in f"{name} {kind}":
                continue
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model.fit(train if "linear" in kind else train.head(MOST_ROWS), target)
                began = time.process_time()
                model.predict_interval(test.head(1))
                seconds = time.process_time() - began
                (low, high), order = model.predict_interval(test).T, np.argsort(model.predict(test))
            inside = (low <= test[target].to_numpy()) & (test[target].to_numpy() <= high)
            fifths = " ".join(f"{part.mean():.0%}" for part in np.array_split(inside[order], 5))
            print(
                f"| {name} | {kind} | {inside.mean():.1%} | {fifths} | {seconds * 1e3:.0f} ms |", flush=True
            )
