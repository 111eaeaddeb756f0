"""The command line as whole processes, against a pandas and scikit-learn script that does the same job."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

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
from sklearn.preprocessing import OneHotEncoder, StandardScaler

data, out, solver, engine = sys.argv[1:]
X = pd.read_csv(data, engine=engine)
y = X.pop("y")
texts = list(X.select_dtypes(exclude="number"))
levels = OneHotEncoder(drop="first", sparse_output=len(texts) > 1, handle_unknown="ignore")
encode = make_column_transformer((levels, texts), remainder="passthrough")
if solver == "net":
    from sklearn.neural_network import MLPClassifier

    model = make_pipeline(encode, StandardScaler(), MLPClassifier(early_stopping=len(y) > 1000))
elif y.dtype.kind == "f":
    model = make_pipeline(encode, Ridge(1e-9, solver=solver))
else:
    model = make_pipeline(encode, LogisticRegression(solver=solver, max_iter=1000))
X_known, X_held, y_known, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
model.fit(X_known, y_known)
if y.dtype.kind == "f":
    print(metrics.root_mean_squared_error(y_held, model.predict(X_held)))
else:
    chances = model.predict_proba(X_held)
    print(metrics.log_loss(y_held, chances, labels=model.classes_))
    print(chances.shape[1] == 2 and metrics.roc_auc_score(y_held, chances[:, 1]))
pickle.dump(model.fit(X, y), open(out, "wb"))
"""
PEER_PREDICT = """
import pickle, sys
import pandas as pd

model, data, out, engine = sys.argv[1:]
chances = pickle.load(open(model, "rb")).predict_proba(pd.read_csv(data, engine=engine))
pd.DataFrame(chances).assign(prediction=chances.argmax(axis=1)).to_csv(out, index=False)
"""
PEER_EVALUATE = """
import pickle, sys
import pandas as pd
from sklearn import metrics

model, data, engine = sys.argv[1:]
X = pd.read_csv(data, engine=engine)
y, chance = X.pop("y"), pickle.load(open(model, "rb")).predict_proba(X)[:, 1]
print(metrics.log_loss(y, chance), metrics.accuracy_score(y, chance > 0.5), metrics.roc_auc_score(y, chance))
"""


@dataclass(frozen=True)
class Case:
    """`classes` is 0 for a regression. `solver` is scikit-learn's fastest on this table, or "net"."""

    name: str
    rows: int
    numbers: int = 10
    categories: int = 1
    classes: int = 2
    solver: str = "newton-cholesky"
    goal: float = 2
    then: tuple[str, ...] = ()  # What is timed on the saved model.
    is_first_run: bool = False


CASES = [
    Case("100 rows, classes", 100, then=("predict one row", "evaluate")),
    Case("10,000 rows, classes", 10_000, then=("predict", "evaluate")),
    Case("1,000,000 rows, classes", 1_000_000, then=("predict", "evaluate")),
    Case("first run, 1,000 rows, regression", 1000, classes=0, solver="cholesky", is_first_run=True),
    Case("first run, 1,000 rows, classes", 1000, is_first_run=True),
    Case("500 MB, regression", 1_040_000, 50, classes=0, solver="cholesky", goal=4),
    Case("500 MB, classes", 1_040_000, 50, goal=4),
    Case("wide, 100 × 10,000, regression", 100, 10_000, classes=0, solver="cholesky"),
    Case("100 classes, 20,000 × 20", 20_000, 20, classes=100, solver="newton-cg"),
    Case("20 categories, 200,000 rows, classes", 200_000, 2, categories=20, solver="lbfgs"),
    Case("net, 100 rows, classes", 100, solver="net", then=("predict one row",)),
    Case("net, 10,000 rows, classes", 10_000, solver="net", then=("predict",)),
]


def write_table(path: Path, case: Case) -> None:
    """Correlated numbers of seven digits, and categories of 6 levels, then 10, 15, 20 and so on."""
    random, rows, outputs = np.random.default_rng(0), case.rows, case.classes if case.classes > 2 else 1
    X = random.standard_normal((case.numbers, rows))
    for column in range(1, case.numbers):
        X[column] = 0.9 * X[column - 1] + 0.19**0.5 * X[column]
    carrier = random.integers(len(CARRIERS), size=rows)
    table = {f"x{at}": column for at, column in enumerate(X)} | {"carrier": CARRIERS[carrier]}
    signal = random.standard_normal((outputs, case.numbers)) @ X / case.numbers**0.5 + 0.2 * carrier - 0.5
    for levels in range(10, 5 * case.categories + 5, 5):
        level = random.integers(levels, size=rows)
        table[f"group{levels}"] = "g" + pl.Series(level).cast(pl.String)
        signal += 0.3 * random.standard_normal(levels)[level]
    if outputs > 1:
        table["y"] = "c" + pl.Series((signal + random.gumbel(size=signal.shape)).argmax(0)).cast(pl.String)
    else:
        y = signal[0] + random.logistic(size=rows)
        table["y"] = (y > 0).astype(int) if case.classes else y
    pl.DataFrame(table).write_csv(path, float_precision=6)


def race(command: str, case: Case, ours: list[object], theirs: list[object]) -> None:
    """On a long file the peer runs with pandas' default parser and with its faster one; the best counts."""
    is_long = case.rows > 100_000
    process_time(*DOWNSLOPE, *ours, budget=0)  # A large table, or a net, waits for the compiler once.
    own = process_time(*DOWNSLOPE, *ours, budget=4 if is_long else 1.5)
    peer, engine = min(
        (process_time(sys.executable, "-c", *theirs, engine, budget=3 if is_long else 2), engine)
        for engine in ("c", "pyarrow")[: 1 + is_long]
    )
    show_row(f"{command}, {case.name}", own, f"pandas ({engine} parser) and scikit-learn", peer, case.goal)


def run_case(case: Case, folder: Path) -> None:
    data, row, ours, theirs, out = (folder / each for each in ("t.csv", "1.csv", "ours", "theirs", "out.csv"))
    write_table(data, case)
    pl.read_csv(data, n_rows=1).write_csv(row)
    fit = [
        "fit",
        data,
        "--target",
        "y",
        "--out",
        ours,
        "--model",
        "net" if case.solver == "net" else "linear",
    ]
    with patch.dict(os.environ, {"NUMBA_CACHE_DIR": str(folder)} if case.is_first_run else {}):
        race("fit", case, fit, [PEER_FIT, data, theirs, case.solver])
    assert not list(folder.rglob("*.nbi")), "the first run would have waited for Numba"
    later: dict[str, tuple[list[object], list[object]]] = {
        "predict": (["predict", ours, data, "--out", out], [PEER_PREDICT, theirs, data, out]),
        "predict one row": (["predict", ours, row, "--out", out], [PEER_PREDICT, theirs, row, out]),
        "evaluate": (["evaluate", ours, data], [PEER_EVALUATE, theirs, data]),
    }
    for command in case.then:
        race(command, case, *later[command])


def run(only: str) -> None:
    for case in CASES:
        if only in case.name:
            with tempfile.TemporaryDirectory() as folder:
                run_case(case, Path(folder))
