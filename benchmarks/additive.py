"""Additive models beside mgcv's `bam`, boosted trees, and the explainable boosting machine's record."""

import json
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.timing import SHARED_DATA, best_time, show_row
from downslope import AdditiveClassifier, AdditiveRegressor

BAM = """
library(mgcv)
args <- commandArgs(TRUE)
cells <- readBin(args[1], "double", file.size(args[1]) / 8)
d <- as.data.frame(matrix(cells, ncol = 11, byrow = TRUE))
terms <- reformulate(sprintf("s(V%d, bs = 'cr', k = 20)", 1:10), "V11")
for (threads in 1:2) {
    seconds <- system.time(m <- bam(terms, binomial, d, discrete = TRUE, nthreads = threads))[["elapsed"]]
    cat(seconds, "\n")
}
writeBin(as.vector(m$linear.predictors), args[2])
"""


def curves(rows, columns, seed=0):
    """Waves, bumps, lines, kinks and noise, on even, normal and skewed columns."""
    random = np.random.default_rng(seed)
    draws = (
        lambda n: random.uniform(-2, 2, n),
        random.standard_normal,
        lambda n: random.gamma(3, 0.5, n) - 1.5,
    )
    X = np.column_stack([draws[at % 3](rows) for at in range(columns)])
    shapes = (
        lambda x: np.sin(2 * x),
        lambda x: np.exp(-2 * x**2),
        lambda x: 0.3 * x,
        np.abs,
        lambda x: 0 * x,
    )
    truth = sum(shapes[at % 5](X[:, at]) for at in range(columns))
    return X, truth - truth.mean(), random


def beside_bam():
    X, truth, random = curves(500_000, 10)
    y = random.logistic(truth) > 0
    AdditiveClassifier().fit(X[:500], y[:500])
    ours, model = best_time(lambda: AdditiveClassifier(pairs=0).fit(X, y))
    with tempfile.TemporaryDirectory() as folder:
        rows, logits, script = (Path(folder, name) for name in ("rows", "logits", "bam.R"))
        np.column_stack([X, y]).tofile(rows)
        script.write_text(BAM)
        output = subprocess.run(["Rscript", script, rows, logits], check=True, capture_output=True, text=True)
        errors = [
            root_mean_squared_error(truth, each) for each in (model.decision_function(X), np.fromfile(logits))
        ]
    problem = "500,000 × 10, two classes, no pairs (off the truth by {:.4f} and {:.4f})".format(*errors)
    show_row(problem, ours, "mgcv's bam", min(map(float, output.stdout.split())), 10)


def beside_trees():
    X, truth, random = curves(1_000_000, 20)
    truth += X[:, 0] * X[:, 1] / 2 + np.sin(X[:, 2] * X[:, 3]) + (X[:, 4] > 0) * X[:, 6]
    y = random.normal(truth)
    AdditiveRegressor().fit(X[:500], y[:500])
    ours, model = best_time(lambda: AdditiveRegressor().fit(X, y))
    theirs, trees = best_time(lambda: HistGradientBoostingRegressor(random_state=0).fit(X, y))
    errors = [root_mean_squared_error(truth, each.predict(X)) for each in (model, trees)]
    tracemalloc.start()
    AdditiveRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    problem = "1,000,000 × 20 with pairs, in {:.2f} GB (off the truth by {:.3f} and {:.3f})".format(
        peak, *errors
    )
    show_row(problem, ours, "boosted trees", theirs, 0.33)
    for rows in (1, 1000, 1_000_000):
        times = [best_time(lambda each=each, rows=rows: each.predict(X[:rows]))[0] for each in (model, trees)]
        show_row(f"predict {rows:,}", times[0], "boosted trees", times[1], 2)


def beside_the_machine():
    """On the split that `peers.json` used, in CPU seconds."""
    folder = SHARED_DATA / "tables"
    about = {Path(each["file"]).stem: each for each in json.loads((folder / "tables.json").read_text())}
    ratios, _ = [], AdditiveRegressor().fit(*curves(500, 3)[:2])  # That loads the kernels.
    for name, machine in json.loads((folder / "peers.json").read_text())["ebm"].items():
        table, target = pl.read_parquet(folder / f"{name}.parquet"), about[name]["target"]
        order = np.random.default_rng(0).permutation(len(table))
        held, fitted = table[order[: len(table) // 5]], table[order[len(table) // 5 :]]
        model = AdditiveClassifier() if about[name]["task"] == "binary" else AdditiveRegressor()
        began = time.process_time()
        model.fit(fitted, target)
        seconds = time.process_time() - began
        if about[name]["task"] == "binary":
            error = log_loss(held[target], model.predict_proba(held))
        else:
            error = root_mean_squared_error(held[target], model.predict(held))
        ratios.append((error / machine["error"], machine["cpu_seconds"] / seconds))
        show_row(
            f"{name}, with {ratios[-1][0]:.2f} of its error", seconds, "EBM", machine["cpu_seconds"], 100
        )
    print("\nMedians: {:.3f} of its error, and {:.0f}× its speed.".format(*np.median(ratios, axis=0)))


def run(word=""):
    warnings.simplefilter("ignore")
    if (
        word in "mgcv"
        and shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(mgcv)"], capture_output=True).returncode
    ):
        beside_bam()
    if word in "trees":
        beside_trees()
    if word in "tables" and (SHARED_DATA / "tables").exists():
        beside_the_machine()
