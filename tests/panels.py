"""Panels of workers and firms, and their textbook algebra on a matrix of indicator columns."""

import numpy as np
import polars as pl


def panel(r, workers, firms, years=4, moving=0.1):
    """Workers move to nearby firms, so with a small share `moving`, the firms mix poorly."""
    steps = (r.random((workers, years)) < moving) * r.integers(-3, 4, (workers, years))
    firm = ((r.integers(0, firms, (workers, 1)) + steps.cumsum(axis=1)) % firms).ravel()
    worker, year = np.divmod(np.arange(len(firm)), years)
    effects = (r.normal(size=workers)[worker] + r.normal(size=firms)[firm]) / 3
    x, z = r.normal(size=(2, len(firm))) + effects
    raw = 0.4 * x - 0.2 * z + effects
    columns = {"x": x, "z": z, "worker": worker, "firm": firm, "year": year, "w": r.uniform(0.5, 3, len(x))}
    return pl.DataFrame(columns | {"y": raw + r.normal(size=len(x)), "n": r.poisson(np.exp(raw))})


def indicators(table, *names):
    return np.hstack([table[name].to_dummies().to_numpy() for name in names]).astype(float)
