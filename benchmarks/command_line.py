"""The command line as whole processes, against a pandas and scikit-learn script that does the same job."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import process_time, show_row

DOWNSLOPE = sys.executable, "-m", "downslope"
CARRIERS = np.array(["post", "van", "bike", "rail", "air", "ship"])

# Read, encode, hold out, score, fit to all rows, save. It uses one split even where downslope uses five.
PEER_FIT = """
import pickle, sys
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

data, out, task, engine = sys.argv[1:]
X = pd.read_csv(data, engine=engine)
y = X.pop("y")
encode = make_column_transformer(
    (OneHotEncoder(drop="first", sparse_output=False), ["carrier"]), remainder="passthrough"
)
solver = LogisticRegression(solver="newton-cholesky") if task == "classes" else Ridge(1e-9, solver="cholesky")
model = make_pipeline(encode, solver)
X_known, X_held, y_known, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
model.fit(X_known, y_known)
if task == "classes":
    chance = model.predict_proba(X_held)[:, 1]
    print(metrics.log_loss(y_held, chance), metrics.roc_auc_score(y_held, chance))
else:
    print(metrics.root_mean_squared_error(y_held, model.predict(X_held)))
pickle.dump(model.fit(X, y), open(out, "wb"))
"""
PEER_PREDICT = """
import pickle, sys
import pandas as pd

model, data, out, engine = sys.argv[1:]
chances = pickle.load(open(model, "rb")).predict_proba(pd.read_csv(data, engine=engine))
pd.DataFrame(chances).assign(prediction=chances.argmax(axis=1)).to_csv(out, index=False)
"""


def write_table(path: Path, rows: int, columns: int, task: str) -> None:
    """Correlated numbers of seven digits, and one category."""
    random = np.random.default_rng(0)
    X = random.standard_normal((columns, rows))
    for column in range(1, columns):
        X[column] = 0.9 * X[column - 1] + 0.19**0.5 * X[column]
    carrier = random.integers(len(CARRIERS), size=rows)
    y = random.standard_normal(columns) @ X / columns**0.5 + 0.2 * carrier - 0.5 + random.logistic(size=rows)
    table = {f"x{at}": column for at, column in enumerate(X)}
    table |= {"carrier": CARRIERS[carrier], "y": (y > 0).astype(int) if task == "classes" else y}
    pl.DataFrame(table).write_csv(path, float_precision=6)


def race(name: str, ours: list[object], theirs: list[object], rows: int, goal: float) -> None:
    """On a large file the peer runs with pandas' default parser, and with its faster one."""
    process_time(*DOWNSLOPE, *ours, budget=0)  # A large table waits for the compiler once.
    own = process_time(*DOWNSLOPE, *ours, budget=6 if rows > 100_000 else 3)
    for engine in ("c", "pyarrow") if rows > 100_000 else ("c",):
        peer = process_time(sys.executable, "-c", *theirs, engine, budget=3)
        show_row(name, own, f"pandas ({engine} parser) and scikit-learn", peer, goal)


def run(only: str) -> None:
    problems = [(f"{rows:,} rows, classes", rows, 10, "classes", 2) for rows in (100, 10_000, 1_000_000)]
    for task in ("regression", "classes"):
        problems += [(f"first run, 1,000 rows, {task}", 1000, 10, task, 2)]
        problems += [(f"500 MB, {task}", 1_040_000, 50, task, 4)]
    for name, rows, columns, task, goal in problems:
        if only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            data, ours, theirs, out = (Path(folder, each) for each in ("t.csv", "ours", "theirs", "out.csv"))
            write_table(data, rows, columns, task)
            if name.startswith("first"):  # Were Numba used, this would make it compile.
                os.environ["NUMBA_CACHE_DIR"] = folder
            fit = ["fit", data, "--target", "y", "--out", ours]
            race(f"fit, {name}", fit, [PEER_FIT, data, theirs, task], rows, goal)
            if name.startswith("first"):
                del os.environ["NUMBA_CACHE_DIR"]
                assert not list(Path(folder).rglob("*.nbi")), "the first run would have waited for Numba"
            if name[0].isdigit() and "rows" in name:
                predict = ["predict", ours, data, "--out", out]
                race(f"predict, {name}", predict, [PEER_PREDICT, theirs, data, out], rows, goal)
