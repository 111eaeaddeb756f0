"""Two large categories, with clustered errors, against pyfixest's better demeaner."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.timing import best_time, show_row
from downslope import LinearRegressor

SIZES = [(400_000, 40_000, 1700), (4_000_000, 400_000, 17_000)]


def panel(rows, workers, firms, is_mixed):
    """Workers move at random; or each year one in twenty does, to a nearby firm."""
    r, years = np.random.default_rng(0), rows // workers
    if is_mixed:
        firm = r.integers(0, firms, rows)
    else:
        steps = (r.random((workers, years)) < 0.05) * r.integers(-5, 6, (workers, years))
        firm = ((r.integers(0, firms, (workers, 1)) + steps.cumsum(axis=1)) % firms).ravel()
    worker = np.repeat(np.arange(workers), years)
    effects = r.normal(size=workers)[worker] + r.normal(size=firms)[firm]
    x, z = r.normal(size=rows) + effects / 2, r.normal(size=rows)
    raw = 0.3 * x - 0.2 * z + 0.3 * effects
    targets = {"squared": raw + r.normal(size=rows), "poisson": r.poisson(np.exp(raw)).astype(float)}
    return pd.DataFrame({"x": x, "z": z, "worker": worker, "firm": firm, **targets})


def ours(loss, table):
    model = LinearRegressor(loss, formula=f"{loss} ~ x + z | worker + firm").fit(table)
    return model.summary(table, cluster="firm")["coef", "std_error"].to_numpy()


def theirs(loss, table, demeaner):
    import pyfixest

    fit = pyfixest.feols if loss == "squared" else pyfixest.fepois
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = fit(f"{loss} ~ x + z | worker + firm", table, vcov={"CRV1": "firm"}, demeaner=demeaner)
    return np.column_stack([found.coef(), found.se()])


def contest(name, loss, table, is_mixed):
    """On poorly mixed levels, alternating projections take thousands of passes, so they are not tried."""
    from pyfixest import LsmrDemeaner, MapDemeaner

    demeaners = [MapDemeaner()] * is_mixed + [LsmrDemeaner()] * (not is_mixed or len(table) < 1_000_000)
    our_time, found = best_time(partial(ours, loss, table))
    peers = {type(each).__name__: best_time(partial(theirs, loss, table, each), 1.0) for each in demeaners}
    best = min(peers, key=lambda each: peers[each][0])
    np.testing.assert_allclose(found, peers[best][1], rtol=1e-4)
    show_row(name, our_time, f"pyfixest {best}", peers[best][0], 2)


def run(only: str, sizes=SIZES) -> None:
    ours("poisson", panel(*SIZES[0], is_mixed=False))  # Loads or compiles the kernels.
    ours("squared", panel(*SIZES[0], is_mixed=False))
    for size, is_mixed, loss in product(sizes, (True, False), ("squared", "poisson")):
        name = "{}, {:,} rows, {:,} workers, {:,} firms, ".format(loss, *size)
        if only in (name := name + ("well mixed" if is_mixed else "poorly mixed")):
            contest(name, loss, panel(*size, is_mixed), is_mixed)
