"""What a page adds to a fit. There is no peer, so each is held against the time that it is allowed."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import best_time, process_time, show_row
from downslope import LinearClassifier, LinearRegressor, NetRegressor

ROWS, ALLOWED_SECONDS = 1_000_000, 3.0


def _problems() -> dict:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 50))
    y = X @ random.normal(size=50) + random.logistic(size=ROWS)
    frame = pl.DataFrame(X[:, :10]).with_columns(
        town=pl.Series(random.integers(0, 500, ROWS)).cast(pl.String)
    )
    return {
        "a line, 1,000,000 × 1": (LinearRegressor(), X[:, :1], y),
        "logistic, 1,000,000 × 50": (LinearClassifier(), X, y > 0),
        "a frame with a category, 1,000,000 × 11": (LinearRegressor(), frame, y),
        "a net, 1,000,000 × 10": (NetRegressor(epochs=1), X[:, :10], y),
    }


def run(only: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "page.html")

        def show(name: str, seconds: float) -> None:
            show_row(f"{name} ({path.stat().st_size / 1e6:.1f} MB)", seconds, "the limit", ALLOWED_SECONDS, 1)

        if only in "the lesson, in a fresh process":
            code = "import sys; from downslope.report.lesson import write_lesson; write_lesson(sys.argv[1])"
            show("the lesson, in a fresh process", process_time(sys.executable, "-c", code, path))
        for name, (model, X, y) in _problems().items():
            if only in name:
                show(f"report on {name}", best_time(partial(model.fit(X, y).report, path, X, y), most=1)[0])
