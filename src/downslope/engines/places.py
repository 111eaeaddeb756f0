"""Where the rows of an X are: here, on disk or on a cluster."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.engines.engine import Source
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.tables.cells import is_dask, is_from
from downslope.tables.parts import Part


def locate(whole: Part, codes: bool = False) -> Part | Source:
    """The resolved part if its rows are in memory, and otherwise their source."""
    if isinstance(whole.X, np.ndarray):
        return whole.resolved()
    if isinstance(whole.X, str | os.PathLike):
        raise InputError("X is a path, not a table. Open it first, as with polars.scan_csv(path).")
    if _is_on_cluster(whole.X):
        from downslope.engines.cluster import open_cluster

        return open_cluster(whole)
    if is_from("polars", "LazyFrame", whole.X):
        from downslope.engines.disk import open_lazy

        found = open_lazy(whole, codes)
        return found.resolved() if isinstance(found, Part) else found
    return whole.resolved()


def for_each_row(work: Callable[[Part], np.ndarray], whole: Part, like: Callable[[], np.ndarray]) -> Any:
    """An answer for each row: a lazy Dask array for Dask input, with rows `like` these, or else NumPy's."""
    if isinstance(whole.X, np.ndarray):
        return work(whole.resolved())
    if _is_on_cluster(whole.X):
        from downslope.engines.cluster import map_rows

        return map_rows(work, whole, like())
    found = locate(whole)
    if isinstance(found, Part):
        return work(found)
    with Threads() as threads:
        return np.concatenate(list(found.map_parts(work, threads)))


def _is_on_cluster(X: Any) -> bool:
    return is_dask(X) or is_from("downslope.engines.cluster", "ScatteredFrame", X)
